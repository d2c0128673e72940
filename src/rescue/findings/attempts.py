"""Findings about how an attempt went."""

from collections.abc import Iterator

from rescue.findings.model import Hit
from rescue.journal.model import CAUSE_WORDS, Attempt, Call, Spot
from rescue.journal.quotes import text_at
from rescue.text import duration

_INTERRUPTED = "[Request interrupted by user"
_SLOW_FACTOR = 3
_SLOW_SECONDS = 120
_FATES = {
    "denied": ("command-denied", "A tool call was denied."),
    "timed_out": ("command-timed-out", "A command timed out, so its work may be half done."),
    "backgrounded": ("command-backgrounded", "A command went to the background, and nobody looked at it again."),
}
_FOLLOWS_UP = frozenset({"BashOutput", "TaskOutput", "KillShell", "TaskStop", "Monitor"})


def last_trace(attempt: Attempt) -> tuple[str, Spot]:
    """The last thing that the evidence has of an attempt."""
    ending = attempt.ending
    if attempt.transcripts and ending.cause in ("usage_limit", "api_error"):
        return ending.message, ending.spot
    if ending.cause == "no_structured_output" and attempt.last_words:
        return attempt.last_words, ending.spot
    if ending.cause in ("script_error", "stopped") and _INTERRUPTED in text_at(ending.spot):
        return _INTERRUPTED, ending.spot
    if attempt.tools and (last := attempt.tools[-1]).name in ("Bash", "Write", "Edit", "Read"):
        return last.target, Spot(last.file, last.line)
    return attempt.id, ending.spot


def about_attempt(call: Call, attempt: Attempt, usual_seconds: float) -> Iterator[Hit]:
    ending = attempt.ending
    again = [it for it in call.attempts if it.key == attempt.key and (it.started or 0) > (attempt.started or 0)]
    if ending.cause == "stall" and again:
        message = f"It was silently started again after {duration(attempt.seconds)}, and did its work from the start."
        yield Hit("restarted", message, *last_trace(attempt))
    if ending.cause == "stall" and attempt.transcripts:
        message = 'This says "interrupted by user", but the same key was started again: it was the stall watchdog.'
        if again or any(it.key == attempt.key for it in call.attempts if it is not attempt):
            yield Hit("watchdog", message, _INTERRUPTED, ending.spot)
    if ending.cause == "interrupted":
        yield Hit("interrupted", "It was interrupted and not started again: cause unknown.", _INTERRUPTED, ending.spot)
    if attempt is call.standing and ending.cause == "empty_result":
        yield Hit("empty-result", "Its result is blank.", '"result"' if attempt.journalled else attempt.id, ending.spot)
    elif attempt is call.standing and ending.cause:
        yield Hit("never-returned", f"It never gave a result: {CAUSE_WORDS[ending.cause]}.", *last_trace(attempt))
    if usual_seconds and attempt.seconds > max(_SLOW_FACTOR * usual_seconds, _SLOW_SECONDS):
        message = f"It took {duration(attempt.seconds)}, where its like took {duration(usual_seconds)}."
        yield Hit("slow", message, *last_trace(attempt))
    yield from _commands(attempt)


def _commands(attempt: Attempt) -> Iterator[Hit]:
    for place, tool in enumerate(attempt.tools):
        later = attempt.tools[place + 1 :] if tool.fate == "backgrounded" else ()
        if tool.fate in _FATES and not any(it.name in _FOLLOWS_UP or ".output" in it.target for it in later):
            yield Hit(*_FATES[tool.fate], tool.target if tool.name == "Bash" else tool.name, Spot(tool.file, tool.line))
