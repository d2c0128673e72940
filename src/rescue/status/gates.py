"""Whether a gate was seen to exit 0. Nothing is run: only transcripts count."""

from collections.abc import Callable

from msgspec import Struct

from rescue.effects.shell import Command, split
from rescue.journal.model import Attempt, ToolCall

_HARMLESS_FLAGS = frozenset({"-q", "-v", "-vv", "--quiet", "--verbose", "--silent"})


class Gate(Struct, frozen=True):
    command: str
    label: str  # the call whose salvage it vouches for
    passed: bool
    detail: str
    file: str = ""
    line: int = 0


def gate_seen(gate: str, label: str, attempts: list[Attempt], restored_at: Callable[[Attempt], int | None]) -> Gate:
    """The last run of it after the restore is the one that counts."""
    wanted = [_words(command) for command in split(gate)]
    seen = Gate(gate, label, False, "not seen to run" + " after the salvage arrived" * bool(label))
    for attempt in sorted(attempts, key=lambda attempt: attempt.started or 0):
        if (place := restored_at(attempt)) is not None:
            for tool in attempt.tools[place + 1 :]:
                if tool.name == "Bash" and (detail := _outcome(wanted, tool)):
                    seen = Gate(gate, label, detail == "exited 0", detail, tool.file, tool.line)
    return seen


def _words(command: Command) -> list[str]:
    return [word for word in command.words if word not in _HARMLESS_FLAGS]


def _outcome(wanted: list[list[str]], tool: ToolCall) -> str:
    commands = split(tool.target.strip())
    words = [_words(command) for command in commands]
    starts = [start for start in range(len(words)) if wanted and words[start : start + len(wanted)] == wanted]
    if not starts:
        return ""
    if tool.unanswered:
        return "was started, but its end was not seen"
    if tool.outcome == "error":
        return "failed" if starts[-1] + len(wanted) == len(commands) else "was part of a command that failed"
    passes_status = {"", "&&", ")", *(["|"] if any("pipefail" in it.words for it in commands) else [])}
    may_be_skipped = starts[-1] > 0 and commands[starts[-1] - 1].then == "||"
    if may_be_skipped or any(it.then not in passes_status for it in commands[starts[-1] + len(wanted) - 1 :]):
        return "ran, but a pipe or another command hid its exit status"
    return "exited 0"
