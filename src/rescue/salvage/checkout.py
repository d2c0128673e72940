"""What agents without a worktree left in the checkout that they shared with the user."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from rescue.effects.conduct import Conduct
from rescue.effects.written import absolute, inside, slashed
from rescue.inventory.changes import Change, Changes, FileStatus, describe, read_status
from rescue.inventory.repository import Repository
from rescue.journal.model import Attempt, Run
from rescue.salvage.leftovers import within_limit
from rescue.salvage.rebuild import recorded_root
from rescue.salvage.snapshot import Leftover, Snapshot, read_snapshot
from rescue.secrets import mask
from rescue.text import count, file_name, one_line, some

_SLACK_SECONDS = 2
_KILLED_COMMAND_SECONDS = 600  # a command that never answered may have gone on writing


@dataclass
class SharedCheckout:
    leftovers: list[Leftover] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # uncommitted, and written by no agent that we can see


def in_checkout(
    run: Run, conduct: Conduct, folder: Path, repository: Repository | None, saved: dict[str, Path]
) -> SharedCheckout:
    unfinished = [it for it in run.attempts if not it.completed and it.tools]
    unfinished = [
        it for it in unfinished if conduct.written(it).paths or (conduct.written(it).commands and not it.worktree)
    ]
    if not unfinished:
        return SharedCheckout()
    checkout = _Checkout(run, conduct, folder, repository)
    shared = SharedCheckout()
    for attempt in unfinished:
        name = f"checkout-{file_name(attempt.id)}"
        snapshot = checkout.snapshot(name, attempt)
        if snapshot.files or snapshot.unsaved or (snapshot.remarks and name not in saved):
            shared.leftovers.append(Leftover(snapshot, attempt.id))
        elif name in saved and (copy := read_snapshot(saved[name])):
            shared.leftovers.append(Leftover(copy, attempt.id, saved=saved[name]))
    theirs = {change.path for it in shared.leftovers for change in it.snapshot.files}
    shared.others = sorted(checkout.dirty.keys() - theirs - checkout.named_by_any) if shared.leftovers else []
    return shared


class _Checkout:
    def __init__(self, run: Run, conduct: Conduct, folder: Path, repository: Repository | None) -> None:
        self.run, self.conduct, self.repository = run, conduct, repository
        self.root = repository.root if repository else folder
        below = os.path.relpath(folder.resolve(), self.root.resolve())
        self.recorded_root = slashed(run.cwd or str(folder)).removesuffix(f"/{below}")
        status = read_status(repository.git, Changes(), ignored=False) if repository else {}
        self.dirty: dict[str, FileStatus] = {
            path: it for path, it in status.items() if not (path.endswith("/") or _belongs_to_a_tool(path))
        }

    @cached_property
    def tracked(self) -> set[str]:
        return set(self.repository.git.fields("ls-files", "-z")) if self.repository else set()

    def named_by(self, attempt: Attempt) -> list[str]:
        cwd = slashed(attempt.cwd) or self.recorded_root
        paths = (absolute(it, cwd) for it in self.conduct.written(attempt).paths)
        elsewhere = [it for it in paths if not (attempt.worktree and inside(it, recorded_root(attempt)))]
        found = (inside(path, self.recorded_root) for path in elsewhere)
        named = [path for path in dict.fromkeys(found) if path and not _belongs_to_a_tool(path)]
        folders = tuple(f"{path}/" for path in named)
        return list(dict.fromkeys(named + [path for path in self.dirty if path.startswith(folders)]))

    @cached_property
    def named_by_any(self) -> set[str]:
        attempts = self.run.attempts if self.dirty else []
        return {path for it in attempts if not it.worktree for path in self.named_by(it)}

    def snapshot(self, name: str, attempt: Attempt) -> Snapshot:
        named = self.named_by(attempt)
        # What is tracked and clean has been committed or put back since.
        paths = [path for path in named if path in self.dirty or path not in self.tracked]
        commands = [] if attempt.worktree else self.conduct.written(attempt).commands
        unnamed = [
            it for it in self.dirty if commands and it not in self.named_by_any and self._changed_during(it, attempt)
        ]
        files: list[Change] = []
        for path in paths + unnamed:
            with suppress(OSError):
                change = describe(self.root, path, self.dirty.get(path, "untracked"))
                files += [change] if change.status != "deleted" or path in self.dirty else []
        end = self._window(attempt)[1]
        later = [it.path for it in files if it.path in named and self._modified(it.path) > end]
        remarks = []
        if later:
            remarks.append(f"Changed again after the agent ended, perhaps by you: {some(later, 10, 200)}.")
        if unnamed:
            remarks.append(f"Changed while its shell commands ran, so perhaps its own: {some(unnamed, 10, 200)}.")
        may_be_more = bool(commands and (files or self.dirty or not self.repository))
        if may_be_more:
            last = one_line(mask(commands[-1].target), 80)
            remarks.append(f"{count(len(commands), 'shell command')} may have written more; the last was `{last}`.")
        kept, unsaved = within_limit(tuple(files))
        head = self.repository.head if self.repository else ""
        return Snapshot(
            name,
            "checkout",
            str(self.root),
            head,
            files=kept,
            unsaved=unsaved,
            remarks=tuple(remarks),
            may_be_more=may_be_more,
        )

    def _window(self, attempt: Attempt) -> tuple[float, float]:
        overrun = _KILLED_COMMAND_SECONDS if attempt.tools[-1].outcome == "unknown" else _SLACK_SECONDS
        return (attempt.started or 0) - 0.05, (attempt.ended or float("inf")) + overrun

    def _changed_during(self, path: str, attempt: Attempt) -> bool:
        start, end = self._window(attempt)
        return start <= self._modified(path) <= end

    def _modified(self, path: str) -> float:
        try:
            return (self.root / path).lstat().st_mtime
        except OSError:
            return 0.0


def _belongs_to_a_tool(path: str) -> bool:
    return (
        ".claude/" in path
        and re.search(r"(?:^|/)\.claude/(?:worktrees/|rescue/|settings\.local\.json$)", path) is not None
    )
