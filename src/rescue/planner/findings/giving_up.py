"""The finding about a result that says it could not do the task."""

from collections.abc import Iterator

from rescue.journal.model import Attempt
from rescue.planner.findings.fields import Fields
from rescue.planner.findings.model import Hit
from rescue.planner.findings.wording import sentence_around
from rescue.support.patterns import regex

# "I was unable to complete", "I give up", "I don't have permission"
_GAVE_UP = regex(
    r"""(?ix) (?: \bI(?:\ was|\ am|.m)?\ | \A\W* ) (?:unable\ to|not\ able\ to|wasn.t\ able\ to|could\ ?n.t|can\ ?n?.t)
      \ (?:complete|finish|proceed|continue|fix|implement|resolve|do\ th(?:is|at|e\ task)|g(?:o|et)\ any\ further)\b
    | \bI(?:.m|\ am|\ have|.ve|\ have\ to|\ must)?\ g(?:ive|iving|ave|iven)\ up\b
    | \bI(?:.ve|\ have|.m)\ (?:run\ )?out\ of\ (?:ideas|options|leads)\b
    | \bI(?:.ll)?\ (?:have\ to|must)\ hand\ (?:this|it)\ (?:one\ )?back\b
    | \A\W* I\ do\ ?n.t\ have\ (?:permission|access)\b | \A\W* (?:status\W+blocked\b|blocked[.:!])"""
)
# "I wasn't able to deploy it", at the start of a short result. Not to find or check a thing may be the very answer.
_OPENS_WITH_FAILURE = regex(
    r"""(?ix) \A (?:\W*\w+\W*\n)? \W* (?:(?:sorry|unfortunately|despite[\w ]+)\W+)?
      (?: (?: I(?:\ was|\ am|.m)\ (?:unable|not\ able)\ to | I\ (?:was|have|wo)n.t\ (?:been\ |be\ )?able\ to
            | I\ (?:could\ ?n.t|can\ ?n?.t|(?:did\ ?n.t\ manage|failed)\ to) )
          \ (?!find|locate|see|spot|tell|say|think|identify|determine|reproduce|verify|confirm|check|run|test|break)\w+
        | I(?:.m|\ am)\ stuck | I(?:.ve|\ have)?\ hit\ a\ (?:dead\ end|wall) | this\ can\ ?n?.t\ be\ done )"""
)
_SHORT_RESULT = 400  # characters
# The end of "I couldn't fix it there, so I patched the caller"
_FOUND_ANOTHER_WAY = regex(
    r"(?i)(?:[^.]|\.\S){0,150}\b"
    r"(?:so I(?! can| could| have to|(?:.m)? stop)|instead|but (?:I|here)|and (?:used|switched|went|wrote))\b"
)
# Testing for a word is far quicker than running its pattern.
_SIGNS = ("able to", "'t", "\u2019t", "not ", " up", " out of ", "locked", "failed to", "stuck", " hit a ", " hand ")


def gave_up(attempt: Attempt, words: str, fields: Fields) -> Iterator[Hit]:
    if quote := _admission(words, fields):
        yield Hit("gave-up", "It says that it did not do the task.", quote, attempt.ending.spot)


def _admission(words: str, fields: Fields) -> str:
    """The status or the sentence in which the result gives up, or nothing."""
    if status := fields.quote_of_giving_up():
        return status
    if not any(sign in words for sign in _SIGNS):
        return ""
    admissions = list(_GAVE_UP.finditer(words))
    if len(words) < _SHORT_RESULT:
        admissions += _OPENS_WITH_FAILURE.finditer(words)
    for found in admissions:
        if not _FOUND_ANOTHER_WAY.match(words, found.end()):
            return sentence_around(words, found).rpartition("\n")[2]
    return ""
