"""A result's own words, and the findings that judge only those."""

import re
from collections.abc import Iterator
from typing import Any

from rescue.findings.model import Hit
from rescue.journal.model import Attempt, Call
from rescue.journal.quotes import strings_in

_READ_AT_EACH_END = 1500  # a result states its outcome first or last
_QUOTED = re.compile(
    r'```.*?(?:```|\Z)|`[^`\n]*`|"[^"\n]*"|“[^”\n]*”|(?<!\w)\'[^\n]*?\'(?!\w)|^[ \t]*>[^\n]*', re.S | re.M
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
