"""Findings about how an attempt went."""

from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from rescue.claude.tool_names import (
    INTERRUPTED,
    INVALID_INPUT,
    SHELLS,
    checks_on_a_background_command,
    has_a_plain_target,
)
from rescue.claude.transcripts.conversation import text_at
from rescue.claude.transcripts.steps import waits_for_the_model
from rescue.claude.transcripts.tools import has_invalid_input
from rescue.findings.model import Hit
from rescue.findings.retries import subject_of_denial
from rescue.journal.model import CAUSE_WORDS, Attempt, Call, Spot
from rescue.support.text import duration

_ENDING = "its ending"
_UNAPPROVED = "A tool call needed an approval that nobody was there to give."
_LOOP = 3
_SLOW_FACTOR = 3
_SLOW_SECONDS = 120
_FINDING_OF_FATE = {
    "denied": ("command-denied", "A tool call was denied."),
    "timed_out": ("command-timed-out", "A command timed out, so its work may be half done."),
    "backgrounded": ("command-backgrounded", "A command went to the background, and nobody looked at it again."),
}

# A request times out after ten minutes, and its retry leaves a line.
_SILENCE_SECONDS = 20 * 60


def last_trace(attempt: Attempt) -> tuple[str, Spot]:
    """Return the last thing that the evidence has of an attempt, and where it stands."""
    ending = attempt.ending
    if ending.cause == "launch_failed":
        return ending.message.partition("\n")[0][:100], ending.spot
    if attempt.transcripts and ending.cause in ("usage_limit", "api_error"):
        return ending.message, ending.spot
    if ending.cause == "no_structured_output" and attempt.last_words:
        return attempt.last_words, ending.spot
    if ending.cause in ("script_error", "stopped") and INTERRUPTED in text_at(ending.spot):
        return INTERRUPTED, ending.spot
    if attempt.tools:
        last_tool = attempt.tools[-1]
        if has_a_plain_target(last_tool):
            return last_tool.target, last_tool.spot
    return attempt.id, ending.spot


def about_attempt(call: Call, attempt: Attempt, usual_seconds: float) -> Iterator[Hit]:
    """Give the findings about how it went. `usual_seconds` is 0 when there are too few like calls to tell."""
    yield from _about_tool_calls(attempt)
    yield from _invalid_input_loops(attempt)
    yield from _sleeps_of(attempt)
    if call.origin == "turn":  # the person saw how it ended
        return
    if attempt.ending.cause == "stall":
        yield from _about_stall(call, attempt)
    if attempt.ending.cause == "interrupted":
        message = "It was interrupted and not started again: cause unknown."
        yield Hit("interrupted", message, INTERRUPTED, attempt.ending.spot, event=_ENDING)
    if attempt is call.standing and attempt.ending.cause not in ("", "skipped", "result_lost"):
        yield replace(_missing_result(attempt), event=_ENDING)
    if usual_seconds and attempt.seconds > max(_SLOW_FACTOR * usual_seconds, _SLOW_SECONDS):
        message = f"It took {duration(attempt.seconds)}, where its like took {duration(usual_seconds)}."
        yield Hit("slow", message, *last_trace(attempt))


def _about_stall(call: Call, attempt: Attempt) -> Iterator[Hit]:
    same_key = [other for other in call.attempts if other.key == attempt.key and other is not attempt]
    started = attempt.started or 0
    if any((other.started or 0) > started for other in same_key):
        message = f"The stall watchdog started it again after {duration(attempt.seconds)}, and it began from the start."
        yield Hit("restarted", message, *last_trace(attempt), event=_ENDING)
    if same_key and attempt.transcripts:
        message = 'This says "interrupted by user", but the same key was started again: it was the stall watchdog.'
        yield Hit("watchdog", message, INTERRUPTED, attempt.ending.spot, event=_ENDING)


def _missing_result(attempt: Attempt) -> Hit:
    cause = attempt.ending.cause
    if cause == "empty_result":
        quote = '"result"' if attempt.journalled else attempt.id
        return Hit("empty-result", "Its result is blank.", quote, attempt.ending.spot)
    quote, spot = last_trace(attempt)
    habit = quote if cause == "launch_failed" else ""
    return Hit("never-returned", f"It never gave a result: {CAUSE_WORDS[cause]}.", quote, spot, habit=habit)


def _about_tool_calls(attempt: Attempt) -> Iterator[Hit]:
    for index, tool in enumerate(attempt.tools):
        was_stopped_for_it = tool.unapproved and attempt.ending.cause == "lacked_tool"  # its ending tells of that
        if tool.fate not in _FINDING_OF_FATE or was_stopped_for_it:
            continue
        if tool.fate == "backgrounded" and any(map(checks_on_a_background_command, attempt.tools[index + 1 :])):
            continue
        name, message = _FINDING_OF_FATE[tool.fate]
        if tool.unapproved:
            message = _UNAPPROVED
        quote = tool.target if tool.name in SHELLS else tool.name
        event = subject_of_denial(tool) if tool.fate == "denied" else ""
        yield Hit(name, message, quote, tool.spot, event=event)


def _invalid_input_loops(attempt: Attempt) -> Iterator[Hit]:
    for (name, is_invalid), group in groupby(attempt.tools, lambda tool: (tool.name, has_invalid_input(tool))):
        tools = list(group)
        if is_invalid and len(tools) >= _LOOP:
            message = f"It gave {name} invalid input {len(tools)} times in a row."
            yield Hit("invalid-input-loop", message, INVALID_INPUT, Spot(tools[0].file, tools[0].output_line))


def _sleeps_of(attempt: Attempt) -> Iterator[Hit]:
    if attempt.seconds < _SILENCE_SECONDS or len(attempt.transcripts) != 1 or attempt.revives:
        return
    waits = waits_for_the_model(attempt.transcripts[0], attempt.first_line, attempt.ending.spot.line)
    for seconds, timestamp, spot in waits:
        if seconds >= _SILENCE_SECONDS:
            message = f"Nothing happened for {duration(seconds)} while it waited for the model."
            yield Hit("machine-slept", f"{message} The machine probably slept.", timestamp, spot)
