"""What agents without a worktree left in the checkout that they shared with the user."""

import math
import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.paths import is_made_by_a_tool
from rescue.claude.sandbox import is_a_sandbox_stand_in
from rescue.inventory.changes import Change, describe
from rescue.inventory.repository import Repository
from rescue.inventory.status import FileStatus, read_status
from rescue.journal.effects.activity import Activity
from rescue.journal.effects.written import absolute, inside, slashed
from rescue.journal.model import Attempt, Run
from rescue.salvage.edits import recorded_root
from rescue.salvage.leftovers import within_limit
from rescue.salvage.missing_work import MissingWork, MissingWorkFinder, name_of_copy
from rescue.salvage.snapshot import Leftover, Snapshot, read_snapshot
from rescue.support.secrets import mask
from rescue.support.text import count, one_line, some

_SECONDS_BEFORE_START = 0.05
_SECONDS_AFTER_END = 2
_SECONDS_OF_CLOCK_ERROR = 1
_UNPLACED = "Where some of its commands wrote is unknown: they named a variable, or a folder made at run time."


class SharedCheckout(Struct):
    leftovers: list[Leftover] = []
    others: list[str] = []  # uncommitted, and written by no agent that we can see
    missing: dict[str, MissingWork] = {}  # by completed call


def in_checkout(
    run: Run, activity: Activity, folder: Path, repository: Repository | None, saved: dict[str, Path], branch: str
) -> SharedCheckout:
    """Return what agents left in the shared checkout.

    `branch` is the one that the run worked on, if the checkout has left it.
    """
    checkout = _Checkout(run, activity, folder, repository)
    shared = SharedCheckout()
    for attempt in run.attempts:
        if attempt.tools and (leftover := _leftover_of(attempt, checkout, saved)):
            shared.leftovers.append(leftover)
    if repository:
        finder = MissingWorkFinder(repository, checkout.dirty, saved, run, branch)
        shared.missing = finder.by_call(checkout.written_by, checkout.may_have_been_removed)
    if shared.leftovers:
        copied = {change.path for leftover in shared.leftovers for change in leftover.snapshot.files}
        shared.others = sorted(checkout.dirty.keys() - checkout.named_by_any - copied)
    return shared


class _Checkout:
    def __init__(self, run: Run, activity: Activity, folder: Path, repository: Repository | None) -> None:
        self.run = run
        self.activity = activity
        self.repository = repository
        self.root = repository.root if repository else folder
        self.head = repository.head if repository else ""
        self.dirty = _dirty_files(repository)
        self._written_by: dict[str, list[str]] = {}

        # The run may have been started in a subfolder, and the repository may have moved since.
        self.subfolder = os.path.relpath(folder.resolve(), self.root.resolve())
        self.recorded_root = slashed(run.cwd or str(folder)).removesuffix(f"/{self.subfolder}")

    @cached_property
    def named_by_any(self) -> set[str]:
        """The paths that any agent without a worktree wrote to. Only dirty files are ever looked up in it."""
        sharing = [attempt for attempt in self.run.attempts if self.dirty and not attempt.worktree]
        return {path for attempt in sharing for path in self.named_by(attempt)}

    def written_by(self, attempt: Attempt) -> list[str]:
        """Return the paths here that the attempt's tool calls name.

        Even an agent with a worktree can write outside it.
        """
        if attempt.id not in self._written_by:
            self._written_by[attempt.id] = self._relative(self.activity.named_files(attempt).paths, attempt)
        return self._written_by[attempt.id]

    def _relative(self, recorded_paths: list[str], attempt: Attempt) -> list[str]:
        cwd = slashed(attempt.cwd) or self.recorded_root
        root = self.recorded_root
        if attempt.from_a_pack and not attempt.worktree:
            root = cwd.removesuffix(f"/{self.subfolder}")
        paths = []
        for recorded_path in recorded_paths:
            whole_path = absolute(recorded_path, cwd)
            path = inside(whole_path, root)
            in_its_worktree = attempt.worktree and inside(whole_path, recorded_root(attempt))
            if path and not in_its_worktree and not is_made_by_a_tool(path):
                paths.append(path)
        return paths

    @cached_property
    def removed(self) -> list[str]:
        return [
            path
            for attempt in self.run.attempts
            for path in self._relative(self.activity.named_files(attempt).removed, attempt)
        ]

    def may_have_been_removed(self, path: str) -> bool:
        """Return whether some agent itself deleted this path, or a folder that holds it."""
        return any(fnmatchcase(path, pattern) or path.startswith(f"{pattern}/") for pattern in self.removed)

    def named_by(self, attempt: Attempt) -> list[str]:
        """Return the paths here that the attempt wrote to, and the dirty files below any that is a folder."""
        # A command can name a file and fail. If that is older than the attempt, it is somebody else's.
        started = (attempt.started or 0) - _SECONDS_OF_CLOCK_ERROR
        named = [path for path in self.written_by(attempt) if not 0 < self._last_touched(path) < started]
        folders = tuple(f"{path}/" for path in named)
        named += [path for path in self.dirty if path.startswith(folders)]
        return list(dict.fromkeys(named))

    def snapshot(self, name: str, attempt: Attempt) -> Snapshot:
        named = self.named_by(attempt)
        uncommitted = [path for path in named if not self._is_tracked_and_clean(path)]
        commands = []
        if not attempt.worktree:
            commands = self.activity.written(attempt).commands
        unnamed = []
        if commands and not attempt.from_a_pack:
            unnamed = self._unnamed_changes_during(attempt)
        files = self._describe(uncommitted) + [replace(file, guessed=True) for file in self._describe(unnamed)]
        known_to_be_clean = self.repository is not None and not files and not self.dirty
        left_work_open = not known_to_be_clean and not attempt.completed
        may_be_more = left_work_open and bool(commands)

        remarks = list(self._remarks_on_files(attempt, [file.path for file in files if file.path in named], unnamed))
        if left_work_open and self.activity.written(attempt).unplaced:
            remarks.append(_UNPLACED)
        if may_be_more:
            last = one_line(mask(commands[-1].target), 80)
            remarks.append(f"{count(len(commands), 'shell command')} may have written more; the last was `{last}`.")
        snapshot = Snapshot(name, "checkout", str(self.root), self.head, files=tuple(files), may_be_more=may_be_more)
        return within_limit(replace(snapshot, remarks=tuple(remarks)))

    def _is_tracked_and_clean(self, path: str) -> bool:
        """Return whether the file has been committed or put back since."""
        return self.repository is not None and path not in self.dirty and path in self.repository.tracked

    def _remarks_on_files(self, attempt: Attempt, named: list[str], unnamed: list[str]) -> Iterator[str]:
        if changed_later := [path for path in named if self._modified(path) > _latest_possible_write(attempt)]:
            yield f"Changed again after the agent ended, perhaps by you: {some(changed_later, 10, 200)}."
        if unnamed:
            paths = some(unnamed, 10, 200)
            yield f"Changed while its shell commands ran, so perhaps its own, or perhaps a person's: {paths}."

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

    def _last_touched(self, path: str) -> float:
        """Return when the file last changed. Unlike its time of modification, this also changes when it is moved."""
        try:
            return os.lstat(f"{self.root}/{path}").st_ctime
        except (OSError, ValueError):
            return 0.0

    def _modified(self, path: str) -> float:
        try:
            return (self.root / path).lstat().st_mtime
        except OSError:
            return 0.0


def _leftover_of(attempt: Attempt, checkout: _Checkout, saved: dict[str, Path]) -> Leftover | None:
    """Return the files that are there now. Failing that, an earlier copy of them. Failing that, any remarks."""
    name = name_of_copy(attempt)
    if attempt.completed and not checkout.dirty and checkout.repository and name not in saved:
        return None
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
        is_a_stand_in = status == "untracked" and is_a_sandbox_stand_in(repository.root, path)
        if not is_another_repository and not is_a_stand_in and not is_made_by_a_tool(path):
            dirty[path] = status
    return dirty


def _latest_possible_write(attempt: Attempt) -> float:
    if not attempt.ended:
        return math.inf
    return attempt.last_possible_write + _SECONDS_AFTER_END
