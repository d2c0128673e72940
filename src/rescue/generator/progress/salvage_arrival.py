"""Whether saved work reached its successor, a commit and the remote, and whether the gates were then seen to pass."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from rescue.inventory.git import Git
from rescue.journal.effects.shell import Command, split
from rescue.journal.model import Attempt, ToolCall
from rescue.planner.case import Case
from rescue.planner.model import Salvage
from rescue.salvage.snapshot import Snapshot, read_snapshot

ARRIVAL_WORDS = {
    "waiting": "is saved, and no agent has taken it up yet",
    "restored": "has been restored, but not committed yet",
    "committed": "has been committed",
    "pushed": "has been pushed",
    "taken over": "has been taken over",
}
_HARMLESS_FLAGS = frozenset({"-q", "-v", "-vv", "--quiet", "--verbose", "--silent"})


_PASSED = "exited 0"


class Arrival(Struct, frozen=True):
    label: str
    state: Literal["waiting", "restored", "committed", "pushed", "taken over"]
    arrived: bool
    branch: str = ""
    absent: tuple[str, ...] = ()  # carried files that are in no commit of that branch


def restored_at(item: Salvage, attempt: Attempt) -> int | None:
    """The place among its tool calls by which the attempt had run the restore commands. -1 if none were needed."""
    needed = _proof_of_restore(item)
    if not needed:
        return -1
    for place, tool in enumerate(attempt.tools):
        if tool.name == "Bash" and tool.outcome == "ok":
            needed -= _git_commands(tool.target)
            if not needed:
                return place
    return None


def _proof_of_restore(item: Salvage) -> set[tuple[str, str]]:
    """The commands that apply its patches and unpack its whole files, or without any, the last restore command."""
    lines = item.restore.split("\n")
    applying = {(verb, file) for line in lines for verb, file in _git_commands(line) if verb == "apply"}
    return applying or _git_commands(lines[-1])


def _git_commands(script: str) -> set[tuple[str, str]]:
    """The verb and the last word of each, since an agent may add options of its own."""
    found = set()
    for command in split(script):
        words = ["apply", command.words[-1]] if command.program == "tar" else command.git
        if words and "--check" not in words:
            found.add((words[0], words[-1]))
    return found


def arrival_of(item: Salvage, heirs: list[Attempt], case: Case) -> Arrival:
    if item.kind == "checkout" and not item.restore:
        if any(attempt.completed for attempt in heirs):
            return Arrival(item.label, "taken over", arrived=True)
        return Arrival(item.label, "waiting", arrived=False)

    restored = any(restored_at(item, attempt) is not None for attempt in heirs)
    not_arrived = Arrival(item.label, "restored" if restored else "waiting", arrived=False, branch=item.branch)
    repository = case.inventory.repository
    snapshot = read_snapshot(Path(item.folder))
    if not repository or not snapshot:
        return not_arrived

    for tip in _tips_to_search(item, heirs, case, repository.branches):
        if not _builds_on(repository.git, tip.commit, snapshot):
            continue
        absent = _untouched_files(repository.git, tip.commit, snapshot, item)
        # A successor that restored a file may go on to edit it. If none was seen to, only the saved bytes prove it.
        if not absent and not restored:
            absent = _files_unlike_their_copy(repository.git, tip.commit, item)
        if not absent and tip.pushed:
            return Arrival(item.label, "pushed", arrived=True, branch=tip.branch)
        # Commits that were saved are on their local branch from the start, so without patches that shows nothing.
        if not absent and item.patches:
            return Arrival(item.label, "committed", arrived=True, branch=tip.branch)
        if absent and restored and tip.branch == item.branch and not not_arrived.absent:
            not_arrived = replace(not_arrived, absent=tuple(absent))
    return not_arrived


class _Tip(NamedTuple):
    branch: str
    commit: str
    pushed: bool


def _tips_to_search(item: Salvage, heirs: list[Attempt], case: Case, local: Mapping[str, str]) -> list[_Tip]:
    """The tips of the branches that the work may have gone to, the remote's first."""
    remotes = case.inventory.remotes
    heir_ids = {attempt.id for attempt in heirs}
    pushes = [
        effect.ref for effect in case.inventory.effects.made if effect.kind == "push" and effect.attempt in heir_ids
    ]
    last_on = [case.activity.published[attempt.id].branch for attempt in heirs]
    branches = dict.fromkeys([item.branch, *pushes, *last_on, remotes.default_branch])
    tips = [_Tip(name, remotes.branches[name], pushed=True) for name in branches if name in remotes.branches]
    return tips + [_Tip(name, local[name], pushed=False) for name in branches if name in local]


def _builds_on(git: Git, tip: str, snapshot: Snapshot) -> bool:
    """Whether `tip` has every commit that was saved, or an equivalent of it."""
    if len(git.existing_commits([tip, snapshot.head])) < len({tip, snapshot.head}):
        return False
    # git cherry marks with a plus each commit that has no equivalent.
    return not snapshot.unpushed or "+" not in git.maybe("cherry", tip, snapshot.head)


def _untouched_files(git: Git, tip: str, snapshot: Snapshot, item: Salvage) -> list[str]:
    """The carried files that are the same at `tip` as in the commit that they were saved on."""
    changed = set(git.files_changed(snapshot.head, tip))
    return [path for path in item.patches.get("work", []) if path not in changed]


def _files_unlike_their_copy(git: Git, tip: str, item: Salvage) -> list[str]:
    unlike = []
    for path in item.patches.get("work", []):
        copy = Path(item.folder, "files", path)
        if not copy.is_file() or copy.is_symlink():
            continue
        saved_blob = git.maybe("hash-object", f"--path={path}", "--", copy)
        if saved_blob != git.maybe("rev-parse", f"{tip}:{path}"):
            unlike.append(path)
    return unlike


class Gate(Struct, frozen=True):
    command: str
    label: str  # the call whose salvage it vouches for
    passed: bool
    detail: str
    file: str = ""
    line: int = 0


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
            if outcome := _outcome(wanted, tool):
                seen = Gate(gate, label, outcome == _PASSED, outcome, tool.file, tool.line)
    return seen


def _significant_words(command: Command) -> list[str]:
    return [word for word in command.words if word not in _HARMLESS_FLAGS]


def _outcome(wanted: list[list[str]], tool: ToolCall) -> str:
    """How the gate last went in this tool call, or "" if the call did not run it."""
    commands = split(tool.target.strip()) if tool.name == "Bash" and wanted else []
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
    """Whether the whole script fails when the command at `place` does."""
    passing_status_on = {"", "&&", ")"}
    if any("pipefail" in command.words for command in commands):
        passing_status_on.add("|")
    return all(command.then in passing_status_on for command in commands[place:])
