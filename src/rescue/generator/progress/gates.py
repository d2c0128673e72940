"""Whether a gate was seen to exit 0. Nothing is run: only transcripts count."""

from collections.abc import Callable
from enum import Enum

from msgspec import Struct

from rescue.journal.effects.shell import Command, split
from rescue.journal.model import Attempt, ToolCall

_HARMLESS_FLAGS = frozenset({"-q", "-v", "-vv", "--quiet", "--verbose", "--silent"})


class Gate(Struct, frozen=True):
    command: str
    label: str  # the call whose salvage it vouches for
    passed: bool
    detail: str
    file: str = ""
    line: int = 0


class _GateResult(Enum):
    """How one run of a gate went. Each value is the wording for the user."""

    PASSED = "exited 0"
    FAILED = "failed"
    PART_OF_A_FAILURE = "was part of a command that failed"
    UNFINISHED = "was started, but its end was not seen"
    STATUS_HIDDEN = "ran, but a pipe or another command hid its exit status"


def gate_seen(gate: str, label: str, attempts: list[Attempt], restored_at: Callable[[Attempt], int | None]) -> Gate:
    """How the gate went. Its last run after the restore is the one that counts."""
    wanted = [_significant_words(command) for command in split(gate)]
    never_ran = "not seen to run after the salvage arrived" if label else "not seen to run"
    seen = Gate(gate, label, passed=False, detail=never_ran)
    for attempt in sorted(attempts, key=lambda attempt: attempt.started or 0):
        place = restored_at(attempt)
        if place is None:
            continue
        for tool in attempt.tools[place + 1 :]:
            outcome = _outcome(wanted, tool)
            if outcome is not None:
                seen = Gate(gate, label, outcome is _GateResult.PASSED, outcome.value, tool.file, tool.line)
    return seen


def _significant_words(command: Command) -> list[str]:
    return [word for word in command.words if word not in _HARMLESS_FLAGS]


def _outcome(wanted: list[list[str]], tool: ToolCall) -> _GateResult | None:
    """How the gate went in this tool call, or None if the call did not run it."""
    if tool.name != "Bash":
        return None
    commands = split(tool.target.strip())
    first = _last_occurrence(wanted, commands)
    if first is None:
        return None
    last = first + len(wanted) - 1

    if tool.unanswered:
        return _GateResult.UNFINISHED
    if tool.outcome == "error":
        if last == len(commands) - 1:
            return _GateResult.FAILED
        return _GateResult.PART_OF_A_FAILURE
    may_be_skipped = first > 0 and commands[first - 1].then == "||"
    if may_be_skipped or not _failure_would_show(commands, last):
        return _GateResult.STATUS_HIDDEN
    return _GateResult.PASSED


def _last_occurrence(wanted: list[list[str]], commands: list[Command]) -> int | None:
    """The place at which the gate's commands last start among `commands`."""
    if not wanted:
        return None
    words = [_significant_words(command) for command in commands]
    for start in reversed(range(len(words))):
        if words[start : start + len(wanted)] == wanted:
            return start
    return None


def _failure_would_show(commands: list[Command], place: int) -> bool:
    """Whether the whole script fails when the command at `place` does."""
    passing_status_on = {"", "&&", ")"}
    if any("pipefail" in command.words for command in commands):
        passing_status_on.add("|")
    return all(command.then in passing_status_on for command in commands[place:])
