"""Findings about a result that is hollow, is only a part of itself, or gives up."""

import json
from collections.abc import Iterator
from typing import Any

from rescue.claude.transcripts.conversation import strings_in
from rescue.findings.fields import Fields
from rescue.findings.model import Hit
from rescue.findings.wording import sentence_around
from rescue.journal.model import Attempt, Call
from rescue.support.patterns import regex

# "test", "TODO", "xxx", "a1"
_PLACEHOLDER = regex(r"(?i)\W*(?:test(?:ing)?|todo|tbd|placeholder|dummy|sample|string|foo|bar|[a-z]|x+)?\W*\d?")
# "Good. Now let me run the tests:", "I'll start by reading the parser."
_ONLY_ANNOUNCES = regex(
    r"""(?ix) (?:[^\n]{0,120}[.!]\s+)? (?:(?:now|next|first),?\ )?
      (?: let\ me\ (?!know) | let.s\ (?!say|assume|suppose|imagine)
        | I(?:.ll|\ will|.m\ going\ to|\ need\ to)\ (?!not|wait|leave|keep|stop|be\b) )
      (?:[^\n.]|\.(?=\S)){1,200} [.:…]*"""
)
# "I'll report when it finishes.", "Waiting for the build.", "Should I go ahead?"
_WAITS_OR_ASKS = regex(
    r"(?i)\b(?:I.ll|I will|will) (?:report|let you know|update you|get back|follow up|check back|be notified|wait)\b"
    r"|(?:^|[.!]\s)(?:still |now )?waiting (?:for|on)\b|\bplease (?:confirm|advise|clarify)\b|\?\W*$"
)
_LONGEST_NON_ANSWER = 600
_QUOTED = 80
_LONGEST_FILLER = 20  # characters of one text
_SHRUNK_FACTOR = 5
_SHRUNK_LENGTH = 120  # characters of the whole result as JSON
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


def hollow(call: Call, attempt: Attempt) -> Iterator[Hit]:
    result = attempt.result
    spot = attempt.ending.spot
    if _is_blank(result):
        first_key = next(iter(result), "result")
        yield Hit("empty-result", "Every field of its result is blank.", f'"{first_key}"', spot)
    elif _is_placeholder(result, attempt.drafts):
        message = "The schema rejected its drafts, then accepted what looks like a placeholder."
        longest_text = max(strings_in(result), key=len, default="")
        yield Hit("placeholder", message, longest_text or attempt.id, spot)

    if attempt.cut_off_start:
        message = "Its reply was split at the output limit, and the script got only the end. The facts have the whole."
        yield Hit("cut-result", message, result[:_QUOTED], spot)
    elif call.origin != "turn" and isinstance(result, str) and _ONLY_ANNOUNCES.fullmatch(result.strip()):
        yield Hit("only-announces", "Its result only says what it will do next.", result.strip(), spot)


def only_announces_or_asks(result: Any) -> bool:
    """Tell whether a short reply ends by promising more, or with a question for a person who is not there."""
    text = result.strip() if isinstance(result, str) else ""
    return len(text) <= _LONGEST_NON_ANSWER and bool(_ONLY_ANNOUNCES.fullmatch(text) or _WAITS_OR_ASKS.search(text))


def _is_blank(result: Any) -> bool:
    """Tell whether all fields are blank. An empty list is an answer, and so is a blank `error`."""
    if not isinstance(result, dict):
        return False
    if not result:
        return True

    has_blank_text = False
    for name, value in result.items():
        if name.lower().startswith(("error", "warning")):
            continue
        if isinstance(value, str) and not value.strip():
            has_blank_text = True
        elif value not in ([], {}):
            return False
    return has_blank_text


def _is_placeholder(result: Any, drafts: tuple[Any, ...]) -> bool:
    if not drafts:
        return False
    texts = list(strings_in(result))
    only_reshapes_a_draft = any(set(texts) == set(strings_in(draft)) for draft in drafts)
    if only_reshapes_a_draft and any(len(text) > _LONGEST_FILLER for text in texts):
        return False

    length = len(json.dumps(result))
    longest_draft = max(len(json.dumps(draft)) for draft in drafts)
    if length < min(longest_draft / _SHRUNK_FACTOR, _SHRUNK_LENGTH):
        return True
    fillers = [text for text in texts if _PLACEHOLDER.fullmatch(text)]
    return len(fillers) > len(texts) / 2 and length < longest_draft


def quote_of_giving_up(words: str, fields: Fields) -> str:
    """Return the status or the sentence in which the result gives up, or nothing."""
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
