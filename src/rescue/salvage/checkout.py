"""What agents without a worktree left in the checkout that they shared with the user."""

import math
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from rescue.effects.conduct import Conduct
from rescue.effects.written import absolute, inside, slashed
from rescue.inventory.changes import Change, describe
from rescue.inventory.repository import Repository
from rescue.inventory.status import FileStatus, read_status
from rescue.journal.model import Attempt, Run, ToolCall
from rescue.journal.paths import is_made_by_a_tool
from rescue.salvage.edits import recorded_root
from rescue.salvage.leftovers import within_limit
from rescue.salvage.snapshot import Leftover, Snapshot, read_snapshot
from rescue.secrets import mask
from rescue.text import count, file_name, one_line, some

_SECONDS_BEFORE_START = 0.05
_SECONDS_AFTER_END = 2
_KILLED_COMMAND_SECONDS = 600  # a command that never answered may have gone on writing


@dataclass
class SharedCheckout:
    leftovers: list[Leftover] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # uncommitted, and written by no agent that we can see


def in_checkout(
    run: Run, conduct: Conduct, folder: Path, repository: Repository | None, saved: dict[str, Path]
) -> SharedCheckout:
    attempts = [attempt for attempt in run.attempts if _may_have_left_files(attempt, conduct)]
    if not attempts:
        return SharedCheckout()

    checkout = _Checkout(run, conduct, folder, repository)
    leftovers = []
    for attempt in attempts:
        leftover = _leftover_of(attempt, checkout, saved)
        if leftover:
            leftovers.append(leftover)
    if not leftovers:
        return SharedCheckout()

    others = checkout.dirty.keys() - checkout.named_by_any
    for leftover in leftovers:
        others -= {change.path for change in leftover.snapshot.files}
    return SharedCheckout(leftovers, sorted(others))


def _may_have_left_files(attempt: Attempt, conduct: Conduct) -> bool:
    if attempt.completed or not attempt.tools:
        return False
    # Even an agent with a worktree can write outside it, by naming the path.
    return bool(conduct.written(attempt).paths or _commands_in_checkout(attempt, conduct))


def _commands_in_checkout(attempt: Attempt, conduct: Conduct) -> list[ToolCall]:
    """The attempt's shell commands that may have written in the shared checkout."""
    if attempt.worktree:
        return []
    return conduct.written(attempt).commands


class _Checkout:
    def __init__(self, run: Run, conduct: Conduct, folder: Path, repository: Repository | None) -> None:
        self.run = run
        self.conduct = conduct
        self.repository = repository
        self.root = repository.root if repository else folder
        self.head = repository.head if repository else ""
        self.dirty = _dirty_files(repository)

        # The run may have been started in a subfolder, and the repository may have moved since.
        subfolder = os.path.relpath(folder.resolve(), self.root.resolve())
        self.recorded_root = slashed(run.cwd or str(folder)).removesuffix(f"/{subfolder}")

    @cached_property
    def tracked(self) -> set[str]:
        if not self.repository:
            return set()
        return set(self.repository.git.fields("ls-files", "-z"))

    @cached_property
    def named_by_any(self) -> set[str]:
        """The paths that any agent without a worktree wrote to. Only dirty files are ever looked up in it."""
        paths: set[str] = set()
        if not self.dirty:
            return paths
        for attempt in self.run.attempts:
            if not attempt.worktree:
                paths.update(self.named_by(attempt))
        return paths

    def named_by(self, attempt: Attempt) -> list[str]:
        """The paths here that the attempt wrote to, and the dirty files below any that is a folder."""
        cwd = slashed(attempt.cwd) or self.recorded_root
        named = []
        for recorded_path in self.conduct.written(attempt).paths:
            full_path = absolute(recorded_path, cwd)
            if attempt.worktree and inside(full_path, recorded_root(attempt)):
                continue
            path = inside(full_path, self.recorded_root)
            if path and not is_made_by_a_tool(path):
                named.append(path)

        folders = tuple(f"{path}/" for path in named)
        named += [path for path in self.dirty if path.startswith(folders)]
        return list(dict.fromkeys(named))

    def snapshot(self, name: str, attempt: Attempt) -> Snapshot:
        named = self.named_by(attempt)
        # What is tracked and clean has been committed or put back since.
        uncommitted = [path for path in named if path in self.dirty or path not in self.tracked]
        commands = _commands_in_checkout(attempt, self.conduct)
        unnamed = self._unnamed_changes_during(attempt) if commands else []
        files = self._describe(uncommitted + unnamed)

        remarks = []
        changed_later = self._changed_after(attempt, [change.path for change in files if change.path in named])
        if changed_later:
            remarks.append(f"Changed again after the agent ended, perhaps by you: {some(changed_later, 10, 200)}.")
        if unnamed:
            remarks.append(f"Changed while its shell commands ran, so perhaps its own: {some(unnamed, 10, 200)}.")
        known_to_be_clean = self.repository is not None and not files and not self.dirty
        may_be_more = bool(commands) and not known_to_be_clean
        if may_be_more:
            last = one_line(mask(commands[-1].target), 80)
            remarks.append(f"{count(len(commands), 'shell command')} may have written more; the last was `{last}`.")

        kept, unsaved = within_limit(tuple(files))
        return Snapshot(
            name=name,
            kind="checkout",
            source=str(self.root),
            head=self.head,
            files=kept,
            unsaved=unsaved,
            remarks=tuple(remarks),
            may_be_more=may_be_more,
        )

    def _describe(self, paths: list[str]) -> list[Change]:
        files = []
        for path in paths:
            try:
                change = describe(self.root, path, self.dirty.get(path, "untracked"))
            except OSError:
                continue
            # A missing file is a change only if git misses it too.
            if change.status != "deleted" or path in self.dirty:
                files.append(change)
        return files

    def _unnamed_changes_during(self, attempt: Attempt) -> list[str]:
        start = (attempt.started or 0) - _SECONDS_BEFORE_START
        end = _latest_possible_write(attempt)
        unnamed = [path for path in self.dirty if path not in self.named_by_any]
        return [path for path in unnamed if start <= self._modified(path) <= end]

    def _changed_after(self, attempt: Attempt, paths: list[str]) -> list[str]:
        end = _latest_possible_write(attempt)
        return [path for path in paths if self._modified(path) > end]

    def _modified(self, path: str) -> float:
        try:
            return (self.root / path).lstat().st_mtime
        except OSError:
            return 0.0


def _leftover_of(attempt: Attempt, checkout: _Checkout, saved: dict[str, Path]) -> Leftover | None:
    """The files that are there now. Failing that, an earlier copy of them. Failing that, any remarks."""
    name = f"checkout-{file_name(attempt.id)}"
    snapshot = checkout.snapshot(name, attempt)
    if snapshot.files or snapshot.unsaved:
        return Leftover(snapshot, attempt.id)
    if name in saved:
        copy = read_snapshot(saved[name])
        if copy:
            return Leftover(copy, attempt.id, saved=saved[name])
    elif snapshot.remarks:
        return Leftover(snapshot, attempt.id)
    return None


def _dirty_files(repository: Repository | None) -> dict[str, FileStatus]:
    if not repository:
        return {}
    dirty = {}
    for path, status in read_status(repository.git, ignored=False).paths.items():
        is_another_repository = path.endswith("/")
        if not is_another_repository and not is_made_by_a_tool(path):
            dirty[path] = status
    return dirty


def _latest_possible_write(attempt: Attempt) -> float:
    if not attempt.ended:
        return math.inf
    if attempt.tools[-1].outcome == "unknown":
        return attempt.ended + _KILLED_COMMAND_SECONDS
    return attempt.ended + _SECONDS_AFTER_END
