"""Every link within the manual leads to a file, and to a heading in it."""

import re
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.world import PROJECT

PAGES = sorted([*PROJECT.glob("*.md"), *PROJECT.glob("docs/**/*.md"), *PROJECT.glob("playbooks/*.md")])


def parsed(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def links_in(page):
    inline = [child for token in parsed(page) for child in token.children or ()]
    return [token.attrs.get("href") or token.attrs["src"] for token in inline if token.type in ("link_open", "image")]


def anchors_in(page):
    """As GitHub makes them. A heading that is repeated gets a number."""
    anchors = set()
    for opening, heading in pairwise(parsed(page)):
        if opening.type != "heading_open":
            continue
        text = "".join(child.content for child in heading.children)
        anchor = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
        candidates = [anchor, *(f"{anchor}-{number}" for number in range(1, len(anchors) + 1))]
        anchors.add(next(candidate for candidate in candidates if candidate not in anchors))
    return anchors


def dead_links_in(page):
    dead = []
    for link in links_in(page):
        parts = urlsplit(link)
        if parts.scheme:
            continue
        target = page.parent / unquote(parts.path) if parts.path else page
        if not target.exists() or (parts.fragment and unquote(parts.fragment) not in anchors_in(target)):
            dead.append(link)
    return dead


@pytest.mark.parametrize("page", [pytest.param(page, id=str(page.relative_to(PROJECT))) for page in PAGES])
def test_a_page_has_no_dead_link(page):
    assert dead_links_in(page) == []


def test_a_missing_file_and_a_missing_heading_are_both_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# What `it` says, and why\n## Same\n## Same\n"
        "[a](#what-it-says-and-why) [b](page.md#same-1) [c](https://example.com/x) `[d](code.md)`\n\n"
        "| Table |\n| --- |\n| [e](gone.md) [f](page.md#gone) |\n"
    )
    assert dead_links_in(page) == ["gone.md", "page.md#gone"]
