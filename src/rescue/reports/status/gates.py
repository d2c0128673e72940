"""Whether a gate, such as `make test`, was seen to pass after the saved work had been restored."""

from collections.abc import Callable

from rescue.claude.tool_names import POSIX_SHELL
from rescue.generator.checklist.progress import Gate
from rescue.journal.effects.shell import Command, split
from rescue.journal.model import Attempt, ToolCall

_HARMLESS_FLAGS = frozenset({"-q", "-v", "-vv", "--quiet", "--verbose", "--silent"})
_PASSED = "exited 0"


def gate_seen(gate: str, label: str, attempts: list[Attempt], restored_at: Callable[[Attempt], int | None]) -> Gate:
    """Return how the gate went. Its last run after the restore is the one that counts."""
    wanted = [_significant_words(command) for command in split(gate)]
    never_ran = "not seen to run after the salvage arrived" if label else "not seen to run"
    seen = Gate(gate, label, passed=False, detail=never_ran)
    for attempt in sorted(attempts, key=lambda attempt: attempt.started or 0):
        place = restored_at(attempt)
        if place is None:
            continue
        for tool in attempt.tools[place + 1 :]:
            if outcome := _outcome(wanted, tool):
                seen = Gate(gate, label, outcome == _PASSED, outcome, tool.file, tool.line)
    return seen


def _significant_words(command: Command) -> list[str]:
    return [word for word in command.words if word not in _HARMLESS_FLAGS]


def _outcome(wanted: list[list[str]], tool: ToolCall) -> str:
    """Return how the gate last went in this tool call, or "" if the call did not run it."""
    if tool.name != POSIX_SHELL or not wanted:
        return ""
    commands = split(tool.target.strip())
    words = list(map(_significant_words, commands))
    starts = [start for start in range(len(words)) if words[start : start + len(wanted)] == wanted]
    if not starts:
        return ""
    first, last = starts[-1], starts[-1] + len(wanted) - 1
    if tool.unanswered:
        return "was started, but its end was not seen"
    if tool.outcome == "error":
        return "failed" if last == len(commands) - 1 else "was part of a command that failed"
    may_be_skipped = first > 0 and commands[first - 1].then == "||"
    if may_be_skipped or not _failure_would_show(commands, last):
        return "ran, but a pipe or another command hid its exit status"
    return _PASSED


def _failure_would_show(commands: list[Command], place: int) -> bool:
    """Return whether the whole script fails when the command at `place` does."""
    passing_status_on = {"", "&&", ")"}
    if any("pipefail" in command.words for command in commands):
        passing_status_on.add("|")
    return all(command.then in passing_status_on for command in commands[place:])
