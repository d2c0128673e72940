"""Findings about how an attempt went."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice
from pathlib import Path

from msgspec.structs import replace

from rescue.claude.transcripts import messages
from rescue.claude.transcripts.conversation import text_at
from rescue.claude.transcripts.tools import has_invalid_input
from rescue.findings.model import Hit
from rescue.journal.model import CAUSE_WORDS, Attempt, Call, Spot
from rescue.support.lines import moment, read_lines
from rescue.support.text import duration

_INTERRUPTED = "[Request interrupted by user"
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
_TOOLS_THAT_FOLLOW_UP = frozenset({"BashOutput", "TaskOutput", "KillShell", "TaskStop", "Monitor"})

# A request times out after ten minutes, and its retry leaves a line.
_SILENCE_SECONDS = 20 * 60


def last_trace(attempt: Attempt) -> tuple[str, Spot]:
    """The last thing that the evidence has of an attempt, and where it stands."""
    ending = attempt.ending
    if ending.cause == "launch_failed":
        return ending.message.partition("\n")[0][:100], ending.spot
    if attempt.transcripts and ending.cause in ("usage_limit", "api_error"):
        return ending.message, ending.spot
    if ending.cause == "no_structured_output" and attempt.last_words:
        return attempt.last_words, ending.spot
    if ending.cause in ("script_error", "stopped") and _INTERRUPTED in text_at(ending.spot):
        return _INTERRUPTED, ending.spot
    if attempt.tools:
        last_tool = attempt.tools[-1]
        if last_tool.name in ("Bash", "Write", "Edit", "Read"):
            return last_tool.target, last_tool.spot
    return attempt.id, ending.spot


def about_attempt(call: Call, attempt: Attempt, usual_seconds: float) -> Iterator[Hit]:
    """`usual_seconds` is 0 when there are too few like calls to tell."""
    yield from _about_tool_calls(attempt)
    yield from _invalid_input_loops(attempt)
    yield from _sleeps_of(attempt)
    if call.origin == "turn":  # the person saw how it ended
        return
    if attempt.ending.cause == "stall":
        yield from _about_stall(call, attempt)
    if attempt.ending.cause == "interrupted":
        message = "It was interrupted and not started again: cause unknown."
        yield Hit("interrupted", message, _INTERRUPTED, attempt.ending.spot, event=_ENDING)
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
        yield Hit("watchdog", message, _INTERRUPTED, attempt.ending.spot, event=_ENDING)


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
        later = attempt.tools[index + 1 :]
        # A background command prints to a file whose name ends in .output.
        if tool.fate == "backgrounded" and any(
            it.name in _TOOLS_THAT_FOLLOW_UP or ".output" in it.target for it in later
        ):
            continue
        name, message = _FINDING_OF_FATE[tool.fate]
        quote = tool.target if tool.name == "Bash" else tool.name
        yield Hit(name, _UNAPPROVED if tool.unapproved else message, quote, tool.spot)


def _invalid_input_loops(attempt: Attempt) -> Iterator[Hit]:
    for (name, is_invalid), group in groupby(attempt.tools, lambda tool: (tool.name, has_invalid_input(tool))):
        tools = list(group)
        if is_invalid and len(tools) >= _LOOP:
            message = f"It gave {name} invalid input {len(tools)} times in a row."
            yield Hit("invalid-input-loop", message, "InputValidationError", Spot(tools[0].file, tools[0].output_line))


def _sleeps_of(attempt: Attempt) -> Iterator[Hit]:
    if attempt.seconds < _SILENCE_SECONDS or len(attempt.transcripts) != 1 or attempt.revives:
        return
    path = attempt.transcripts[0]
    asked_at = None
    with suppress(OSError):
        lines = enumerate(read_lines(Path(path)), 1)
        for number, raw in islice(lines, attempt.first_line - 1, attempt.ending.spot.line or None):
            line = messages.decode(raw)
            if not line or line.type not in ("user", "assistant", "system"):
                continue
            now = moment(line.timestamp)
            is_an_answer = line.type == "assistant" and b'"<synthetic>"' not in raw  # which a reopened session gets
            if is_an_answer and now and asked_at and now - asked_at >= _SILENCE_SECONDS:
                message = f"Nothing happened for {duration(now - asked_at)} while it waited for the model."
                yield Hit(
                    "machine-slept", f"{message} The machine probably slept.", str(line.timestamp), Spot(path, number)
                )
            asked_at = now if line.type != "assistant" else None
