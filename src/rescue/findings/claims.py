"""Findings that come from checking what a result claims against the world."""

import os
import re
from collections.abc import Iterator
from typing import Any

from rescue.effects.published import ITEM_URL, Published
from rescue.findings.model import Hit
from rescue.inventory.reconcile import urls_in_result
from rescue.inventory.survey import Inventory
from rescue.journal.model import Attempt, Call
from rescue.journal.quotes import never_shown, strings_in

_MAX_CLAIMS = 20
_COMMIT = re.compile(r"[Cc]ommit(?:ted)?(?: (?:as|in|at|is|hash|sha))?:? [`(*]*([0-9a-f]{7,40})\b")
_OPENED = re.compile(r"\b(?:[Oo]pened|[Cc]reated|[Ff]iled) (?:an? )?(?:PR|pull request|issue) #(\d{1,9})\b")
_COMMIT_FIELD = re.compile(r"(?i)(?:commit|sha)(?:_?(?:sha|hash|id))?s?")
_PATH = r"(?:/|\./)?(?:[\w.@-]+/)*[\w@-][\w.@-]*\.[A-Za-z]\w{0,7}"
_FILE = re.compile(
    rf"""(?mx) (?: (?:^[-* ]*|\.\ |\bI(?:.ve|\ have)?\ |\band\ ) (?i:created|wrote|saved|added)
                   (?:\ the|\ a)? (?:\ new)? (?:\ \w+\ (?:to|at|in))? (?:\ file)? :?[ ]
                 | \b(?:written|saved)\ to\  | \b[Ff]iles?\ created:\s+(?:[-*]\ )? )
        `?({_PATH})(?![\w/(])"""
)
# Without a folder, `Node.js` and `config.load` look like files too.
_BARE_FILE = re.compile(r"(?![A-Z]\w*\.js)\S+\.(?:md|txt|json|ya?ml|toml|csv|html|css|py|[jt]sx?|go|rs|rb|java|sh|sql)")
_FILE_FIELD = re.compile(r"(?i)files?_?(?:created|written|added)|(?:created|written|new|output)_?(?:files?|path)")
_CITED_URL = re.compile(r"https?://[\w.-]+\.[a-z]{2,}[\w./%?=&~+:-]*", re.ASCII)
_NOT_A_SOURCE = re.compile(r"://(?:[\w.-]*\.)?(?:example\.\w+|w3\.org|json-schema\.org|\w+\.(?:test|local|invalid))\b")
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)


def _in_fields(value: Any, name: re.Pattern[str]) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from strings_in(item) if name.fullmatch(str(key)) else _in_fields(item, name)


def false_claims(call: Call, attempt: Attempt, published: Published, inventory: Inventory) -> Iterator[Hit]:
    spot, prompt = attempt.ending.spot, call.prompt or ""
    text = "\n".join(strings_in(attempt.result))

    def made_up(claims: list[str]) -> list[str]:
        """Only a transcript can show that the agent never saw a thing."""
        unknown = [claim for claim in dict.fromkeys(claims) if claim not in prompt][:_MAX_CLAIMS]
        return never_shown(attempt, unknown) if attempt.transcripts and call.prompt is not None else []

    hub = inventory.hub
    urls = urls_in_result(attempt)
    for url in urls:
        if hub.number_in(url) in hub.absent:
            yield Hit("phantom-pr", "GitHub has no such pull request or issue.", url, spot)
    if not any(effect.kind in ("pr", "issue") for effect in published.effects):
        for url in made_up([it for it in urls if not hub.item_at(it) and hub.number_in(it) not in hub.absent]):
            yield Hit(
                "phantom-pr", "It gives this link, but never made or saw it. GitHub did not confirm it.", url, spot
            )
        for found in _OPENED.finditer(text) if "#" in text else ():
            if int(found[1]) not in hub.items and len(made_up([f"/{found[1]}", f"#{found[1]}"])) == 2:
                yield Hit("phantom-pr", "It says that it opened this, but ran nothing that did.", found[0], spot)
    if inventory.repository:
        commits = _COMMIT.findall(text) if "ommit" in text else []
        commits += [it for it in _in_fields(attempt.result, _COMMIT_FIELD) if re.fullmatch(r"[0-9a-f]{7,40}", it)]
        unseen = made_up(commits)
        for commit in sorted(set(unseen) - inventory.repository.git.existing_commits(unseen).keys()):
            yield Hit("phantom-commit", "The repository has no such commit, and the agent never saw it.", commit, spot)
        paths = _FILE.findall(text) if re.search("reated|rote|aved|dded|ritten", text) else []
        paths = [path for path in paths if "/" in path or _BARE_FILE.fullmatch(path)]
        paths += [it for it in _in_fields(attempt.result, _FILE_FIELD) if re.fullmatch(_PATH, it)]
        for path in dict.fromkeys(paths):
            if not _may_exist(path, attempt, inventory):
                yield Hit("phantom-file", "It says that it wrote this file, which is not there.", path, spot)
    if "://" in text:
        cited = (url.rstrip(".,:?") for url in _CITED_URL.findall(_CODE.sub(" ", text)))
        sources = {re.sub(r"^https?://(?:www\.)?|/$", "", it): it for it in cited if _is_source(it)}
        if unseen := made_up(list(sources)):
            message = f"It cites {len(unseen)} of its {len(sources)} links without having fetched or been shown them."
            yield Hit("unfetched-url", message, sources[unseen[0]], spot)


def _is_source(url: str) -> bool:
    return not (ITEM_URL.match(url) or _NOT_A_SOURCE.search(url))


def _may_exist(path: str, attempt: Attempt, inventory: Inventory) -> bool:
    """It is on disk or on a branch, or the agent wrote it and it has gone since."""
    assert inventory.repository
    name = os.path.basename(path)
    if any(name in tool.target and tool.outcome == "ok" and tool.name != "Read" for tool in attempt.tools):
        return True
    worktree = inventory.worktrees.get(attempt.worktree)
    folders = (attempt.cwd, str(inventory.repository.root), worktree.path if worktree else "")
    if not attempt.transcripts or any(os.path.lexists(os.path.join(it, path)) for it in folders if it):
        return True
    if "/" not in path and not never_shown(attempt, [name]):
        return True
    return bool(inventory.repository.git.maybe("rev-list", "-1", "--all", "--", f":(top)*{path.removeprefix('./')}"))
