"""Tell an agent that gave up at a refusal from one that did its task. The runtime records both as a result."""

from itertools import takewhile
from typing import Any

from rescue.claude.transcripts import messages
from rescue.claude.transcripts.tools import STRUCTURED_OUTPUT, is_a_refusal, nobody_could_decide
from rescue.journal.model import ToolCall
from rescue.support.lines import read_tail
from rescue.support.patterns import regex
from rescue.support.text import some

LONGEST_HOLLOW_RESULT = 200
_LONGEST_EXCUSE = 2000
_LAST_CALLS = 6  # a refused one, and then each try at its structured output
_IS_ERROR = b'"is_error":true'
_TAIL_BYTES = 2**15
_REFUSAL_WORDS = ("permission", "approv", "denied", "refused", "not allowed", "blocked", "stream closed")
_COULD_NOT = regex(r"\b(?:could ?n.t|can.t|can ?not|(?:n.t|not) able|unable|(?:give|gave|giving) up)\b")
_NEEDS = regex(r"\b(?:need|requir|grant)")


def may_have_given_up(result: Any, transcript: str) -> bool:
    """Return whether the transcript is worth reading for `refusal_it_gave_up_at`. This reads at most its end."""
    text = str(result)
    if len(text) > LONGEST_HOLLOW_RESULT and not _is_an_excuse(text):
        return False
    try:
        tail = read_tail(transcript, _TAIL_BYTES)
    except OSError:
        return False
    return _IS_ERROR in tail and any(_is_a_refusal(raw) for raw in tail.split(b"\n") if _IS_ERROR in raw)


def _is_a_refusal(raw: bytes) -> bool:
    line = messages.decode(raw)
    if not line or not line.message:  # the tail begins inside this line
        return b'"toolDenialKind"' in raw
    errors = [messages.text_of(block.content) for block in line.message.blocks if block.is_error]
    return bool(line.tool_denial_kind) or any(map(is_a_refusal, errors))


def refusal_it_gave_up_at(result: Any, tools: list[ToolCall]) -> str:
    """Say which calls were refused, if the agent then answered without doing its task. Otherwise return ""."""
    if not any(tool.fate == "denied" for tool in tools[-_LAST_CALLS:]):  # which spares nearly every agent the rest
        return ""
    steps = [tool for tool in tools if tool.name != STRUCTURED_OUTPUT]
    refused = list(takewhile(lambda tool: tool.fate == "denied", reversed(steps)))
    if not refused:
        return ""

    text = str(result)
    is_an_excuse = _is_an_excuse(text)
    is_hollow = is_an_excuse or len(text) <= LONGEST_HOLLOW_RESULT
    names = some(dict.fromkeys(tool.name for tool in refused))
    if is_hollow and any(map(nobody_could_decide, refused)):
        return f"its requests for permission to use {names} could not be answered"
    if len(refused) == len(steps) and (is_an_excuse or (is_hollow and len(refused) > 1)):
        return f"every one of its tool calls was refused: {names}"
    # To be told no once by a rule or a hook, and to say so, is part of doing a task.
    if is_an_excuse and (len(refused) > 1 or refused[0].unapproved):
        return f"it was refused {names}, and said that it could not go on"
    return ""


def names_a_refusal(text: str) -> bool:
    """Return whether the text has a word without which no long result counts as an excuse."""
    words = text.lower()
    return any(word in words for word in _REFUSAL_WORDS)


def _is_an_excuse(text: str) -> bool:
    if len(text) <= LONGEST_HOLLOW_RESULT:
        return names_a_refusal(text) or bool(_COULD_NOT.search(text.lower()))
    if len(text) > _LONGEST_EXCUSE or not names_a_refusal(text):
        return False
    return bool(_COULD_NOT.search(text.lower()) or _NEEDS.search(text.lower()))
