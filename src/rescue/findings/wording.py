"""Findings that come from reading a result."""

import json
import re
from collections.abc import Iterator
from typing import Any

from rescue.effects.shell import split
from rescue.findings.model import Hit
from rescue.journal.model import Attempt, Call
from rescue.journal.quotes import strings_in

_READ_AT_EACH_END = 1500  # a result states its outcome first or last
_QUOTED = re.compile(
    r'```.*?(?:```|\Z)|`[^`\n]*`|"[^"\n]*"|“[^”\n]*”|(?<!\w)\'[^\n]*?\'(?!\w)|^[ \t]*>[^\n]*', re.S | re.M
)
_PLACEHOLDER = re.compile(
    r"(?i)\W*(?:test(?:ing)?|todo|tbd|placeholder|dummy|sample|example|string|foo|bar|[a-z]|x+)?\W*\d?"
)
_SAYS_DONE = re.compile(
    r"(?im)(?:^|[.!] )\W*(?:all )?(?:done|completed?|finished|implemented|fixed)\b"
    r"|\b(?:task|work|implementation|feature|migration|fix|change|refactor)s? "
    r"(?:is |are )?(?:now )?(?:done|completed?)\b"
    r"|\bI(?:'ve| have)? (?:successfully )?(?:implemented|completed|finished)\b"
)
_STILL_FAILING = re.compile(
    r"(?i)\b(?:(?:[1-9]\d*|some|several|one|two|three|the) (?:\w+ )?(?:tests?|checks?|build) (?:is |are )?(?:still )?"
    r"(?:fails?|failing|broken)\b|(?:but|however|although),? (?:\w+ ){0,3}tests? failed|tests? (?:are )?still fail\w*"
    r"|[1-9]\d* failed\b|(?:still |am |is |are |but )blocked (?:by|on)"
    r"|remaining blockers?\b|blockers?: (?!none|no\b|n/a)\w)"
)
_IN_THE_PAST = re.compile(
    r"(?i)\b(?:before|previously|initially|originally|without|expected|if|when|was|were|no|now pass)\b"
)
_SAYS_PASSING = re.compile(r"(?i)\ball (?:\d+ )?(?:the )?tests (?:now )?pass\w*|\btests are (?:all )?(?:passing|green)")
_TEST_COMMAND = re.compile(
    r"(?:\S+ ){0,2}(?:pytest|jest|vitest|rspec)\b|(?:npm|pnpm|yarn|make|cargo|go) (?:run )?test\b"
)
_GAVE_UP = re.compile(
    r"(?i)\bI(?: was| am|'m)? (?:unable to|not able to|wasn't able to|could ?n[o']t|can ?n?[o']t) "
    r"(?:complete|finish|proceed|continue|do th(?:is|at|e task))\b"
    r"|\bI(?:'m| am| have|'ve)? g(?:ive|iving|ave|iven) up\b"
    r"|\A\W*(?:unable to|could not|cannot) (?:complete|finish|proceed)\b"
)
_ABSENCE = re.compile(
    r"(?i)\b(?:found no|(?:did|could) ?n[o']t find|no \w+(?: \w+)? (?:were |was )?found|no (?:matches|results|hits)"
    r"|returned nothing)\b[^.\n]{0,120}[.,;]? (?:so|therefore|thus|hence|(?:which|this) (?:proves|means|confirms))\b"
    r"[^.\n]{0,80}\b(?:safe|unused|never|not exist|doesn't exist|no \w+|dead|secure|not used)"
)
_HEDGE = re.compile(
    r"(?i)\b(?:I (?:think|guess|believe|suspect|assume)|probably|not (?:sure|certain)|might be|should work)\b"
)
_ASKS_FOR_ANSWER = re.compile(
    r"(?i)\?|\b(?:return|report|repl|respon|output|answer|list|summar|tell|say|give|descri|explain)"
)
_ONLY_ACKNOWLEDGES = re.compile(
    r"(?i)\W*(?:all done|done|finished|(?:task )?completed?|I(?:'ve| have) (?:finished|completed|done))\b[\w ]{0,40}\W*"
)
_DONE_VALUES = frozenset({"done", "success", "succeeded", "complete", "completed", "ok", "fixed"})


def own_words(result: Any) -> str:
    """The result's prose, without what it merely quotes."""
    text = "\n".join(strings_in(result))
    if len(text) > 2 * _READ_AT_EACH_END:
        head, tail = text[:_READ_AT_EACH_END], text[-_READ_AT_EACH_END:]
        in_code = text.count("```", 0, -_READ_AT_EACH_END) % 2
        return _QUOTED.sub("\n", head) + "\n" + _QUOTED.sub("\n", "```" * in_code + tail)
    return _QUOTED.sub("\n", text)


def sentence_around(text: str, found: re.Match[str]) -> str:
    start = max(text.rfind(". ", 0, found.start()) + 1, text.rfind("\n", 0, found.start()) + 1, found.start() - 100)
    end = re.search(r"\.(?: |$)|\n|$", text[found.end() : found.end() + 100])
    return text[start : found.end() + (end.start() if end else 0)].strip()


def serious(attempt: Attempt) -> Iterator[Hit]:
    result, spot = attempt.result, attempt.ending.spot
    texts = list(strings_in(result))
    if isinstance(result, dict) and texts and all(isinstance(it, str) and not it.strip() for it in result.values()):
        yield Hit("empty-result", "Every field of its result is blank.", f'"{next(iter(result))}"', spot)
    elif attempt.drafts and _is_placeholder(result, texts, attempt.drafts):
        message = (
            f"The schema rejected {len(attempt.drafts)} of its drafts, then accepted what looks like a placeholder."
        )
        yield Hit("placeholder", message, max(texts, key=len, default="") or attempt.id, spot)
    words = own_words(result)
    lower = words.lower()  # testing for a word is far quicker than running its pattern
    if quote := _done_but_failing(attempt, words, lower):
        yield Hit("done-but-failing", "It says that it is done, but tests fail or something blocks it.", quote, spot)
    if any(it in lower for it in ("able to", "n't", "not ", " up")) and (found := _GAVE_UP.search(words)):
        yield Hit("gave-up", "It says that it did not do the task.", sentence_around(words, found), spot)


def _is_placeholder(result: Any, texts: list[str], drafts: tuple[Any, ...]) -> bool:
    if any(set(texts) == set(strings_in(draft)) for draft in drafts if any(len(it) > 20 for it in texts)):
        return False
    longest = max(len(json.dumps(draft)) for draft in drafts)
    shrunk = len(json.dumps(result)) < min(longest / 5, 120)
    filler = sum(bool(_PLACEHOLDER.fullmatch(text)) for text in texts)
    return shrunk or (2 * filler > len(texts) and longest > len(json.dumps(result)))


def _done_but_failing(attempt: Attempt, words: str, lower: str) -> str:
    fields = {re.sub(r"[\W_]", "", it.lower()): it for it in attempt.result} if isinstance(attempt.result, dict) else {}
    values = {name: attempt.result[key] for name, key in fields.items()}
    done = any(values.get(it) is True for it in ("done", "success", "ok", "completed", "complete"))
    done |= any(str(values.get(it)).lower() in _DONE_VALUES for it in ("status", "outcome", "state"))
    for name, value in values.items() if done else ():
        failing = (
            re.fullmatch(r"blockers?|tests?fail\w*|fail\w*tests?", name) and value and str(value).lower() != "none"
        )
        if failing or (re.fullmatch(r"(?:all)?(?:tests?|build)(?:pass\w*|ok|green)", name) and value is False):
            return f'"{fields[name]}"'
    if any(it in lower for it in ("fail", "block", "broken")) and (done or _SAYS_DONE.search(words)):
        for found in _STILL_FAILING.finditer(words):
            if not _IN_THE_PAST.search(sentence := sentence_around(words, found)):
                return sentence
    if "tests" in lower and (claim := _SAYS_PASSING.search(words)):
        for tool in reversed(attempt.tools):
            commands = split(tool.target) if tool.name == "Bash" and re.search("test|jest|rspec", tool.target) else []
            if commands and any(_TEST_COMMAND.match(" ".join(it.words)) for it in commands):
                failed = tool.outcome == "error" and _TEST_COMMAND.match(" ".join(commands[-1].words))
                return sentence_around(words, claim) if failed else ""
    return ""


def stylistic(call: Call, attempt: Attempt) -> Iterator[Hit]:
    words, spot = own_words(attempt.result), attempt.ending.spot
    if found := _ABSENCE.search(words):
        yield Hit("absence-as-proof", "It concludes from having found nothing.", found[0], spot)
    opening = re.split(r"(?<=[.!?])\s|\n", words.strip(), maxsplit=1)[0]
    if isinstance(attempt.result, str) and (found := _HEDGE.search(opening)):
        yield Hit("hedged", "It hedges its main claim.", sentence_around(opening, found), spot)
    said_nothing = isinstance(attempt.result, str) and _ONLY_ACKNOWLEDGES.fullmatch(attempt.result)
    if said_nothing and attempt.tools and call.prompt and not _ASKS_FOR_ANSWER.search(call.prompt):
        yield Hit(
            "no-return-spec", "Its prompt never said what to return, and it returned no facts.", attempt.result, spot
        )
