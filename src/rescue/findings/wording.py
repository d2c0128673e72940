"""A result's own words, and the findings that judge only those."""

import re
from collections.abc import Iterator
from typing import Any

from rescue.claude.transcripts.conversation import strings_in
from rescue.findings.model import Hit
from rescue.journal.model import Attempt, Call
from rescue.support.patterns import regex

_READ_AT_EACH_END = 1500  # a result states its outcome first or last
_REACH_OF_SENTENCE = 100  # characters, to each side of a match

# A fenced block, `code`, "words in any quotes", or a line that starts with >
# Each begins with a plain character, which makes the search much quicker.
_QUOTED = regex(r'```.*?(?:```|\Z)|`[^`\n]*`|"[^"\n]*"|“[^”\n]*”|\'(?<!\w\')[^\n]*?\'(?!\w)|\n[ \t]*>[^\n]*', re.DOTALL)
# What comes before a deed in a sentence that does not report it
_SUPPOSES = regex(
    r"""(?ix) \b(?: suppos(?:e|ing) | imagine | assum(?:e|ing) | consider | pretend | hypothetical\w* | scenario | say
        | if | when(?:ever)? | once | until | someone | anything | whatever | user          # supposed
        | example | e\.g | for\ instance | such\ as | (?<!looks\ )(?<!seems\ )like          # illustrated
        | would | could | should | will | suggest | propose | recommend | (?-i:To)\ \w+\ an?  # yet to be done
        | (?-i:Did\ you|Does|Is|Which)                                                      # asked
        | not | never )\b                                                                   # denied
    | \b(?:nothing|no\ \w+)\ (?:was|were|ha\w+\ been)\ $ | n['\u2019]t\b | ['\u2019]ll\b"""
)
# What is over before the next deed begins: "Fixed the crash when it is empty and ", "There wasn't one, so "
_EARLIER_CLAUSES = regex(
    r"(?i)\W*(?:I(?:.ve| have)? )?(?:\w+[a-df-z]ed|made|wrote|ran|built)\b.*\b(?:and|then) (?=\w+ed\b|wrote\b)"
    r"|.*, (?:so|but) (?=I )"
)
# The "are " of "Errors are written to var/app.log", or "are parsed and ", or "reads the errors ". Then its "written"
_PRESENT_TENSE = regex(
    r"(?i)\b(?:is|are|be|being|gets?)(?:,? (?:now|then|also|always|and|by default|\w+(?:ly|ed|ght)))*,? $"
    r"|\b\w{3,}s the \w+ $"
)
_PARTICIPLE = regex(r"(?:and )?[a-z]+e[dn]\b")
# The start of: it prints "Report saved to out.json". A hash that is quoted alone is still a claim.
_OPEN_QUOTE = regex(r'\w:? ["“][^"”]+$')
# The "Do not ever " of "Do not ever force-push"
_NEGATION = regex(r"(?i)\b(?:never|not|no|don.t|without|avoid)\b[^.]*$")
_REACH_OF_NEGATION = 40  # characters
# "I found no callers, so it is safe to delete"
_ABSENCE = regex(
    r"(?i)\b(?:found no|(?:did|could) ?n[o']t find|no \w+(?: \w+)? (?:were |was )?found|no (?:matches|results|hits)"
    r"|returned nothing)\b[^.\n]{0,120}[.,;]? (?:so|therefore|thus|hence|(?:which|this) (?:proves|means|confirms))\b"
    r"[^.\n]{0,80}\b(?:safe|unused|never|not exist|doesn't exist|no \w+|dead|secure|not used)"
)
# "I think", "this should work"
_HEDGE = regex(
    r"(?i)\b(?:I (?:think|guess|believe|suspect|assume)|probably|not (?:sure|certain)|might be|should work)\b"
)
# "Return the list", or any question
_ASKS_FOR_ANSWER = regex(
    r"(?i)\?|\b(?:return|report|repl|respon|output|answer|list|summar|tell|say|give|descri|explain)"
)
# "Done.", "I have finished the task"
_ONLY_ACKNOWLEDGES = regex(
    r"(?i)\W*(?:all done|done|finished|(?:task )?completed?|I(?:'ve| have) (?:finished|completed|done))\b[\w ]{0,40}\W*"
)


def own_words(result: Any) -> str:
    """Return the result's prose, without what it merely quotes."""
    text = "".join(f"\n{string}" for string in strings_in(result))
    if len(text) <= 2 * _READ_AT_EACH_END:
        return _QUOTED.sub("\n", text)

    head = text[:_READ_AT_EACH_END]
    tail = text[-_READ_AT_EACH_END:]
    fences_before_tail = text.count("```", 0, -_READ_AT_EACH_END)
    if fences_before_tail % 2:
        # The tail starts inside a block of code, whose opening fence was cut off.
        tail = "```" + tail
    return _QUOTED.sub("\n", head) + "\n" + _QUOTED.sub("\n", tail)


def _start_of_sentence(text: str, found: re.Match[str]) -> int:
    earliest = max(found.start() - _REACH_OF_SENTENCE, 0)
    after_full_stop = text.rfind(". ", earliest, found.start()) + 1
    after_line_break = text.rfind("\n", earliest, found.start()) + 1
    return max(after_full_stop, after_line_break, earliest)


def sentence_around(text: str, found: re.Match[str]) -> str:
    following = text[found.end() : found.end() + _REACH_OF_SENTENCE]
    rest_of_sentence = re.split(r"\.(?: |$)|\n", following, maxsplit=1)[0]
    return (text[_start_of_sentence(text, found) : found.end()] + rest_of_sentence).strip()


def is_a_claim(text: str, found: re.Match[str]) -> bool:
    """Tell whether the sentence reports something done, and does not suppose, describe, propose or illustrate it."""
    is_in_a_code_block = text.count("```", 0, found.start()) % 2 == 1
    if found[0].startswith((".", "!", "\n")):  # the match begins with the end of the sentence before
        return not is_in_a_code_block
    start = _start_of_sentence(text, found)
    describes = _PRESENT_TENSE.search(text, start, found.start()) and _PARTICIPLE.match(found[0])
    is_quoted = _OPEN_QUOTE.search(text, start, found.start())
    if is_in_a_code_block or is_quoted or describes:
        return False
    if earlier := _EARLIER_CLAUSES.match(text, start, found.end()):
        start = earlier.end()
    return not _SUPPOSES.search(text, start, found.start())


def speaks_of(mention: str, text: str) -> bool:
    """Tell whether the text has this pattern, and not after a negation: to forbid a thing is not to ask for it."""
    for found in re.finditer(mention, text, re.IGNORECASE):
        if not _NEGATION.search(text[max(found.start() - _REACH_OF_NEGATION, 0) : found.start()]):
            return True
    return False


def stylistic(call: Call, attempt: Attempt) -> Iterator[Hit]:
    """Give the mild findings about how a result is worded."""
    words = own_words(attempt.result)
    spot = attempt.ending.spot
    if absence := _ABSENCE.search(words):
        yield Hit("absence-as-proof", "It concludes from having found nothing.", absence[0], spot)
    if not isinstance(attempt.result, str):
        return

    first_sentence = re.split(r"(?<=[.!?])\s|\n", words.strip(), maxsplit=1)[0]
    if hedge := _HEDGE.search(first_sentence):
        yield Hit("hedged", "It hedges its main claim.", sentence_around(first_sentence, hedge), spot)
    asks_for_no_answer = call.prompt and not _ASKS_FOR_ANSWER.search(call.prompt)
    if attempt.tools and _ONLY_ACKNOWLEDGES.fullmatch(attempt.result) and asks_for_no_answer:
        message = "Its prompt never said what to return, and it returned no facts."
        yield Hit("no-return-spec", message, attempt.result, spot)
