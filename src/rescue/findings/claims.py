"""Findings that come from checking what a result claims against the world."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from rescue.effects.links import urls_in_result
from rescue.effects.published import Published
from rescue.effects.urls import TICKET_URL
from rescue.findings.attempts import last_trace
from rescue.findings.model import Hit
from rescue.findings.wording import sentence_around
from rescue.forge.model import Hub
from rescue.inventory.repository import Repository
from rescue.inventory.survey import Inventory
from rescue.journal.model import Attempt, Call
from rescue.journal.quotes import never_shown, strings_in

_MAX_CLAIMS = 20

# Opened PR #12
_OPENED = re.compile(r"\b(?:[Oo]pened|[Cc]reated|[Ff]iled) (?:an? )?(?:PR|pull request|issue) #(\d{1,9})\b")

# 1a2b3c4
_HASH = r"[0-9a-f]{7,40}"
# Committed as `1a2b3c4`
_COMMITTED = re.compile(rf"[Cc]ommit(?:ted)?(?: (?:as|in|at|is|hash|sha))?:? [`(*]*({_HASH})\b")
# commit_sha
_COMMIT_FIELD = re.compile(r"(?i)(?:commit|sha)(?:_?(?:sha|hash|id))?s?")

# ./docs/notes.md
_PATH = r"(?:/|\./)?(?:[\w.@-]+/)*[\w@-][\w.@-]*\.[A-Za-z]\w{0,7}"
# "I created the file docs/notes.md", "written to notes.md", "Files created: notes.md"
_WROTE_FILE = re.compile(
    rf"""(?mx) (?: (?:^[-* ]*|\.\ |\bI(?:.ve|\ have)?\ |\band\ ) (?i:created|wrote|saved|added)
                   (?:\ the|\ a)? (?:\ new)? (?:\ \w+\ (?:to|at|in))? (?:\ file)? :?[ ]
                 | \b(?:written|saved)\ to\  | \b[Ff]iles?\ created:\s+(?:[-*]\ )? )
        `?({_PATH})(?![\w/(])"""
)
# "Write your findings to notes/auth.md"
_ASKS_FOR_A_FILE = re.compile(
    rf"(?m)(?:^[-*\d. ]*|\. |\b(?:and|then) )(?i:write|save) "
    r"(?:your|it|them|the (?:\w+ )?(?:report|results?|findings|summary|notes|plan|output))"
    rf"(?: \w+)? (?:in)?to `?({_PATH})(?![\w/(])"
)
# "Suppose someone makes commit abc1234", "e.g. saved to out.json"
_SUPPOSES = re.compile(
    r"(?i)\b(?:suppose|imagine|say|if|when(?:ever)?|once|would|could|should|will|example|e\.g|scenario|like|user|someone"
    r"|not|never)\b|n.t\b"
)
# The "Errors are " of "Errors are written to var/app.log"
_DESCRIBES = re.compile(r"(?i)\b(?:is|are|be|being|gets?)(?: now| then| also| always| \w+ly)? $")
# Created, write: a quick test before the slow ones above
_VERB_OF_WRITING = re.compile("reated|rote|rite |ave |aved|dded|ritten")
# notes.md. Without a folder, `Node.js` and `config.load` look like files too.
_BARE_FILE = re.compile(r"(?![A-Z]\w*\.js)\S+\.(?:md|txt|json|ya?ml|toml|csv|html|css|py|[jt]sx?|go|rs|rb|java|sh|sql)")
# files_created, outputPath
_FILE_FIELD = re.compile(r"(?i)files?_?(?:created|written|added)|(?:created|written|new|output)_?(?:files?|path)")

# https://docs.python.org/3/library/re.html
_CITED_URL = re.compile(r"https?://[\w.-]+\.[a-z]{2,}[\w./%?=&~+:-]*", re.ASCII)
# https://api.example.com, http://www.w3.org/2000/svg
_NOT_A_SOURCE = re.compile(r"://(?:[\w.-]*\.)?(?:example\.\w+|w3\.org|json-schema\.org|\w+\.(?:test|local|invalid))\b")
# The "https://www." and the last "/", in which two links to one page may differ
_URL_TRIMMINGS = re.compile(r"^https?://(?:www\.)?|/$")
# `inline code` or a fenced block
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)


def false_claims(call: Call, attempt: Attempt, published: Published, inventory: Inventory) -> Iterator[Hit]:
    text = "\n".join(strings_in(attempt.result))
    yield from _denied_tickets(attempt, inventory.hub)
    if not any(effect.kind in ("pr", "issue") for effect in published.effects):
        yield from _made_up_ticket_urls(call, attempt, inventory.hub)
        yield from _made_up_ticket_numbers(call, attempt, text, inventory.hub)
    if inventory.repository:
        yield from _made_up_commits(call, attempt, text, inventory.repository)
        yield from _missing_files(attempt, text, inventory)
        yield from _promised_files(call, attempt, inventory)
    yield from _unfetched_sources(call, attempt, text)


def _made_up(claims: Iterable[str], call: Call, attempt: Attempt) -> list[str]:
    """The claims that the agent was never shown. Only a transcript can show that it never saw a thing."""
    if not attempt.transcripts or call.prompt is None:
        return []
    not_in_prompt = [claim for claim in dict.fromkeys(claims) if claim not in call.prompt]
    return never_shown(attempt, not_in_prompt[:_MAX_CLAIMS])


def _is_a_claim(text: str, found: re.Match[str]) -> bool:
    """Whether the sentence reports something done, and does not suppose, describe, propose or illustrate it."""
    is_in_a_code_block = text.count("```", 0, found.start()) % 2 == 1
    before = sentence_around(text, found).partition(found[0].strip(". "))[0]
    return not is_in_a_code_block and not _SUPPOSES.search(before) and not _DESCRIBES.search(before)


def _promised_files(call: Call, attempt: Attempt, inventory: Inventory) -> Iterator[Hit]:
    prompt = call.prompt or ""
    if not attempt.tools or call.origin == "turn" or not _VERB_OF_WRITING.search(prompt):
        return
    for found in _ASKS_FOR_A_FILE.finditer(prompt):
        if _is_a_claim(prompt, found) and not _may_exist(found[1], attempt, inventory):
            message = f"It was asked to write {found[1]}, which is not there."
            yield Hit("promised-file", message, *last_trace(attempt), event=found[1])


def _denied_tickets(attempt: Attempt, hub: Hub) -> Iterator[Hit]:
    for url in urls_in_result(attempt):
        if hub.denies(url):
            yield Hit("phantom-pr", "The forge has no such pull request or issue.", url, attempt.ending.spot)


def _made_up_ticket_urls(call: Call, attempt: Attempt, hub: Hub) -> Iterator[Hit]:
    unchecked = [url for url in urls_in_result(attempt) if not hub.item_at(url) and not hub.denies(url)]
    for url in _made_up(unchecked, call, attempt):
        if not _made_up([f"#{url.rpartition('/')[2]}"], call, attempt):  # it made a link of a number that it saw
            continue
        message = "It gives this link, but never made or saw it. The forge did not confirm it."
        yield Hit("phantom-pr", message, url, attempt.ending.spot)


def _made_up_ticket_numbers(call: Call, attempt: Attempt, text: str, hub: Hub) -> Iterator[Hit]:
    if "#" not in text:
        return
    for claim in _OPENED.finditer(text):
        number = claim[1]
        if hub.has_number(int(number)):
            continue
        spellings = [f"/{number}", f"#{number}"]
        if len(_made_up(spellings, call, attempt)) == len(spellings):
            message = "It says that it opened this, but ran nothing that did."
            yield Hit("phantom-pr", message, claim[0], attempt.ending.spot)


def _made_up_commits(call: Call, attempt: Attempt, text: str, repository: Repository) -> Iterator[Hit]:
    claimed = []
    if "ommit" in text:
        claimed += [found[1] for found in _COMMITTED.finditer(text) if _is_a_claim(text, found)]
    for value in _strings_in_fields(attempt.result, _COMMIT_FIELD):
        if re.fullmatch(_HASH, value):
            claimed.append(value)

    unseen = _made_up(claimed, call, attempt)
    existing = repository.git.existing_commits(unseen)
    for commit in sorted(set(unseen) - existing.keys()):
        message = "The repository has no such commit, and the agent never saw it."
        yield Hit("phantom-commit", message, commit, attempt.ending.spot)


def _missing_files(attempt: Attempt, text: str, inventory: Inventory) -> Iterator[Hit]:
    claimed = []
    if _VERB_OF_WRITING.search(text):
        for found in _WROTE_FILE.finditer(text):
            if ("/" in found[1] or _BARE_FILE.fullmatch(found[1])) and _is_a_claim(text, found):
                claimed.append(found[1])
    for value in _strings_in_fields(attempt.result, _FILE_FIELD):
        if re.fullmatch(_PATH, value):
            claimed.append(value)

    for path in dict.fromkeys(claimed):
        if not _may_exist(path, attempt, inventory):
            message = "It says that it wrote this file, which is not there."
            yield Hit("phantom-file", message, path, attempt.ending.spot, event=path)


def _may_exist(path: str, attempt: Attempt, inventory: Inventory) -> bool:
    """The file is on disk or on a branch, or the agent wrote it and it has gone since."""
    assert inventory.repository
    if not attempt.transcripts:
        return True
    name = os.path.basename(path)
    if any(name in tool.target and tool.outcome == "ok" and tool.name != "Read" for tool in attempt.tools):
        return True

    if any(tool.name == "Read" and tool.outcome == "ok" and tool.target.endswith(path) for tool in attempt.tools):
        return True

    folders = [attempt.cwd, str(inventory.repository.root)]
    if worktree := inventory.worktrees.get(attempt.worktree):
        folders.append(worktree.path)
    for folder in folders:
        if folder and os.path.lexists(os.path.join(folder, path)):
            return True

    # A bare name that the agent was shown may be in any folder.
    if "/" not in path and not never_shown(attempt, [name]):
        return True
    pathspec = f":(top)*{path.removeprefix('./')}"
    return bool(inventory.repository.git.maybe("rev-list", "-1", "--all", "--", pathspec))


def _unfetched_sources(call: Call, attempt: Attempt, text: str) -> Iterator[Hit]:
    if "://" not in text:
        return
    url_of_page = {}
    for cited in _CITED_URL.findall(_CODE.sub(" ", text)):
        url = cited.rstrip(".,:?")
        if not TICKET_URL.match(url) and not _NOT_A_SOURCE.search(url):
            url_of_page[_URL_TRIMMINGS.sub("", url)] = url

    unseen = _made_up(url_of_page, call, attempt)
    if unseen:
        message = f"It cites {len(unseen)} of its {len(url_of_page)} links without having fetched or been shown them."
        yield Hit("unfetched-url", message, url_of_page[unseen[0]], attempt.ending.spot)


def _strings_in_fields(value: Any, field_name: re.Pattern[str]) -> Iterator[str]:
    """The strings under each key of this name, at any depth."""
    if isinstance(value, list):
        for element in value:
            yield from _strings_in_fields(element, field_name)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if field_name.fullmatch(str(key)):
                yield from strings_in(inner)
            else:
                yield from _strings_in_fields(inner, field_name)
