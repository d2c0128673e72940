"""Findings that come from checking what a result claims against the world."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from rescue.claude.tool_names import is_mcp_tool, is_web_tool
from rescue.claude.transcripts.conversation import Used, never_shown, strings_in, turns_of
from rescue.findings.fields import strings_in_fields
from rescue.findings.files import missing_files
from rescue.findings.model import Hit
from rescue.findings.wording import is_a_claim
from rescue.inventory.forge.query import ForgeAnswer
from rescue.inventory.survey import GetInventory
from rescue.journal.effects.published import Published
from rescue.journal.effects.urls import TICKET_URL, urls_in_result
from rescue.journal.model import Attempt, Call
from rescue.support.patterns import regex

_MAX_CLAIMS = 20

# "Opened PR #12", "I've raised a draft pull request (#12)", "PR #12 is now open"
_OPENED = regex(
    r"""(?imx) (?:^[^\w\n]*|[.!—]\ |\bI(?:.ve|\ have)?\ |\b(?:and|also|then)\ )
               (?:opened|created|filed|raised|submitted)
               (?: (?:\ [\w-]+){0,3}? [ *]+ (?:PR|pull\ request|issue)s? )? [\s:(*-]{1,6} \#(\d{1,9})\b
    | \b(?:PR|pull\ request|issue)\ \#(\d{1,9})\**\ (?:is\ (?:now\ open|up)|(?:has\ been\ )?(?:opened|created|filed))\b
      (?!\ by)"""
)
_STANDS_FOR_ANY_REPOSITORY = regex(r"(?i)/(?:(?:your-|my-?)?(?:owner|org|user)/(?:your-|my-?)?repo|foo/bar)/")
_BEFORE_A_NUMBER = ("#", "!", "GH-", "gh-", "pr/", "PR ", "pr ", "MR ", "issue ", "Issue ", "pull request ")
# `gh issue list`, or a fetch of api.github.com
_ASKS_A_FORGE = regex(r"(?i)\b(?:gh|glab) |api\.github\.com|/api/v4/")

# 1a2b3c4
_HASH = r"[0-9a-f]{7,40}"
# "Committed as `1a2b3c4`", "**Commit:** 1a2b3c4"
_COMMITTED = regex(rf"[Cc]ommit(?:ted)?(?: (?:as|in|at|is|hash|sha|SHA))?[:*]* [`(*]*({_HASH})\b")
# A word of digits and letters that is no part of a path, a colour or a longer id
_BARE_HASH = regex(rf"(?<![\w/#.:=-])(?=[a-f]*\d)(?=\d*[a-f])({_HASH})(?![\w/-])")
_HASH_IN_A_BLOCK_OF_ITS_OWN = regex(rf"```\n({_HASH})\n```")
# What people write when they mean any hash: abc1234, a1b2c3d
_STANDS_FOR_ANY_HASH = regex(r"abc|def|123|a1b2|b2c3|a3b2|c3d4|d4e5")
_SPEAKS_OF_COMMITTING = regex(r"(?i)\b(?:commit(?:s|ted)?|pushed|amended|landed|merged)\b")
_REACH_OF_TOPIC = 200  # characters
# commit_sha
_COMMIT_FIELD = regex(r"(?i)(?:commit|sha)(?:_?(?:sha|hash|id))?s?")

# https://docs.python.org/3/library/re.html
_CITED_URL = regex(r"https?://[\w.-]+\.[a-z]{2,}[\w./%?=&~+:-]*", re.ASCII)
# https://api.example.com, http://www.w3.org/2000/svg
_NOT_A_SOURCE = regex(r"://(?:[\w.-]*\.)?(?:example\.\w+|w3\.org|json-schema\.org|\w+\.(?:test|local|invalid))\b")
# The "https://www." and the last "/", in which two links to one page may differ
_URL_TRIMMINGS = regex(r"^https?://(?:www\.)?|/$")
# `inline code` or a fenced block
_CODE = regex(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)


def false_claims(call: Call, attempt: Attempt, published: Published, inventory: GetInventory) -> Iterator[Hit]:
    text = "\n".join(strings_in(attempt.result))
    urls = list(urls_in_result(attempt))
    for url in urls:
        if inventory().forge_answer.denies(url):
            yield Hit("phantom-pr", "The forge has no such pull request or issue.", url, attempt.ending.spot)
    if all(effect.url for effect in published.effects if effect.kind in ("pr", "issue")):
        if urls:
            yield from _made_up_ticket_urls(call, attempt, urls, inventory().forge_answer)
        yield from _made_up_ticket_numbers(call, attempt, text, inventory)
    yield from _made_up_commits(call, attempt, text, inventory)
    yield from missing_files(call, attempt, text, inventory)
    yield from _unfetched_sources(call, attempt, text)


def _made_up(claims: Iterable[str], call: Call, attempt: Attempt) -> list[str]:
    """Return the claims that the agent was never shown. Only a transcript can show that it never saw a thing."""
    if not attempt.transcripts or call.prompt is None:
        return []
    not_in_prompt = [claim for claim in dict.fromkeys(claims) if claim not in call.prompt]
    return never_shown(attempt, not_in_prompt[:_MAX_CLAIMS])


def _made_up_ticket_urls(call: Call, attempt: Attempt, urls: list[str], forge_answer: ForgeAnswer) -> Iterator[Hit]:
    unchecked = [url for url in urls if not forge_answer.item_at(url) and not forge_answer.denies(url)]
    for url in _made_up(unchecked, call, attempt):
        if not _STANDS_FOR_ANY_REPOSITORY.search(url) and not _saw_ticket(url.rpartition("/")[2], call, attempt):
            message = "It gives this link, but never made or saw it. The forge did not confirm it."
            yield Hit("phantom-pr", message, url, attempt.ending.spot, "medium")


def _made_up_ticket_numbers(call: Call, attempt: Attempt, text: str, inventory: GetInventory) -> Iterator[Hit]:
    if "#" not in text:
        return
    for claim in _OPENED.finditer(text):
        number = claim[1] or claim[2]
        if not is_a_claim(text, claim) or inventory().forge_answer.has_number(int(number)):
            continue
        if _made_up([f"/{number}"], call, attempt) and not _saw_ticket(number, call, attempt):
            message = "It says that it opened this, but ran nothing that did."
            quote = claim[0].lstrip(".!*- \n").rpartition("\n")[2]
            is_refuted = inventory().forge_answer.is_whole
            yield Hit("phantom-pr", message, quote, attempt.ending.spot, "high" if is_refuted else "medium")


def _saw_ticket(number: str, call: Call, attempt: Attempt) -> bool:
    """Tell whether the agent was shown this number. If so, it has only made a link of it."""
    spellings = [lead_in + number for lead_in in _BEFORE_A_NUMBER]
    if len(_made_up(spellings, call, attempt)) < len(spellings):
        return True
    # Elsewhere a bare number is more likely that of a line.
    bare_number = re.compile(rf"(?<![\w.-])(?<!\d:){number}(?![\w-]|:\d)")  # and no part of a date
    for used in turns_of(attempt):
        if not isinstance(used, Used) or not _may_ask_a_forge(used):
            continue
        if bare_number.search(f"{used.target}\n{used.output}"):
            return True
    return False


def _may_ask_a_forge(used: Used) -> bool:
    return is_mcp_tool(used.tool) or is_web_tool(used.tool) or bool(_ASKS_A_FORGE.search(used.target))


def _made_up_commits(call: Call, attempt: Attempt, text: str, inventory: GetInventory) -> Iterator[Hit]:
    claimed = list(islice(_commits_claimed_in(text), _MAX_CLAIMS))
    for value in strings_in_fields(attempt.result, _COMMIT_FIELD):
        if re.fullmatch(_HASH, value):
            claimed.append(value)

    unseen = _made_up(claimed, call, attempt)
    if not unseen or not (repository := inventory().repository):
        return
    for commit in sorted(set(unseen) - repository.git.existing_commits(unseen).keys()):
        message = "The repository has no such commit, and the agent never saw it."
        yield Hit("phantom-commit", message, commit, attempt.ending.spot)


def _commits_claimed_in(text: str) -> Iterator[str]:
    if not re.search(_HASH, text):
        return
    text = _HASH_IN_A_BLOCK_OF_ITS_OWN.sub(r"\1", text)
    for found in _COMMITTED.finditer(text):
        if is_a_claim(text, found):
            yield found[1]
    for found in _BARE_HASH.finditer(text):
        is_on_topic = _SPEAKS_OF_COMMITTING.search(text, max(found.start() - _REACH_OF_TOPIC, 0), found.end())
        if is_on_topic and not _STANDS_FOR_ANY_HASH.search(found[1]) and is_a_claim(text, found):
            yield found[1]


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
