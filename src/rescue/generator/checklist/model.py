"""The parts of a checklist. Text that an agent could have shaped is a `code` span, which no format interprets."""

import re
from typing import Literal

from msgspec import Struct

from rescue.planner.model import PlannedCall
from rescue.support.secrets import mask
from rescue.support.text import one_line

# https://github.com/acme/shop/pull/12, with no character that could end a link or an attribute
_SAFE_LINK = re.compile(r"https?://[\w.:-]+/[\w./#%+-]*", re.ASCII)


class Span(Struct, frozen=True):
    kind: Literal["text", "code", "link"]
    text: str


class Bullet(Struct, frozen=True):
    done: bool | None  # None for a plain remark
    text: str
    spans: tuple[Span, ...]
    command: str = ""


class Section(Struct, frozen=True):
    title: str
    items: tuple[Bullet, ...]


class Checklist(Struct, frozen=True):
    run_id: str
    name: str
    sections: tuple[Section, ...]
    calls: tuple[PlannedCall, ...]


def code(text: str) -> Span:
    return Span("code", one_line(mask(text), 600))


def link(url: str) -> Span:
    if _SAFE_LINK.fullmatch(url):
        return Span("link", url)
    return code(url)


def detail(lead: str, text: str) -> list[str | Span]:
    """The text as code after its lead, or nothing when there is no text, as in a shared copy."""
    if not text:
        return []
    return [lead, code(text)]


def task(done: bool, *parts: str | Span, command: str = "") -> Bullet:
    """A bullet with a box."""
    return _bullet(done, parts, command)


def remark(*parts: str | Span) -> Bullet:
    """A bullet with no box."""
    return _bullet(None, parts, command="")


def _bullet(done: bool | None, parts: tuple[str | Span, ...], command: str) -> Bullet:
    spans = []
    for part in parts:
        span = Span("text", part) if isinstance(part, str) else part
        if span.text:
            spans.append(span)
    text = "".join(span.text for span in spans)
    return Bullet(done, text, tuple(spans), command)
