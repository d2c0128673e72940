"""Whether the files that a completed call wrote in the shared checkout are still there, and where else they are.

Its result only says that it wrote them. If they have been stashed or cleaned away since, reusing it loses its work.
"""

import fnmatch
import os
from collections.abc import Callable, Container
from functools import cache, cached_property
from pathlib import Path

from msgspec import Struct

from rescue.claude.locate import modified
from rescue.claude.transcripts.tools import WRITING_TOOLS
from rescue.inventory.changes import Change, digest_of
from rescue.inventory.git import nul_terminated
from rescue.inventory.repository import Repository, paths_committed
from rescue.journal.model import Attempt, Call, Run
from rescue.salvage.snapshot import FILES, MANIFEST, read_snapshot
from rescue.support.text import file_name

_SECONDS_OF_SLACK = 0.05
_PATTERN_SIGNS = "*?{["  # what the shell made of these is unknown


class MissingWork(Struct):
    in_stash: dict[str, list[str]] = {}  # by the commit to take them from
    in_copy: dict[str, list[str]] = {}  # by the name of our copy
    on_another_branch: list[str] = []
    nowhere: list[str] = []
    packed: bool = False  # it has not left this checkout: it has yet to arrive, from a pack
    to_delete: list[str] = []  # as the work did

    @property
    def recoverable(self) -> list[str]:
        return [path for paths in (*self.in_stash.values(), *self.in_copy.values(), self.to_delete) for path in paths]


def name_of_copy(attempt: Attempt) -> str:
    return f"checkout-{file_name(attempt.id)}"


class MissingWorkFinder:
    def __init__(
        self, repository: Repository, dirty: Container[str], saved: dict[str, Path], run: Run, branch: str
    ) -> None:
        self.repository = repository
        self.root = repository.root
        self.git = repository.git
        self.dirty = dirty
        self.saved = saved
        self.run = run
        self.tips = ["HEAD", *([repository.branches[branch]] if branch in repository.branches else [])]
        self.bases: dict[str, str] = {}  # the commit that each stash or copy was made on
        self.started = int(run.started or 0)  # git counts in whole seconds
        self.last_activity = max((attempt.ended or 0 for attempt in run.attempts), default=0) + _SECONDS_OF_SLACK

    def by_call(
        self, written_by: Callable[[Attempt], list[str]], was_removed: Callable[[str], bool]
    ) -> dict[str, MissingWork]:
        # Many agents write the same files.
        was_removed, is_gone = cache(was_removed), cache(self._is_gone)
        found = {call.id: MissingWork() for call in self.run.calls}
        for call in self.run.calls:
            missing = found[call.id]
            for attempt in _sharing_attempts(call):
                for path in dict.fromkeys(written_by(attempt)):
                    if was_removed(path):
                        missing.to_delete += self._back_again(path)
                    elif is_gone(path) and not self._may_be_a_pattern(path, attempt):
                        self._look_for(path, missing)
            for attempt in call.attempts:
                if self._is_all_packed and not attempt.worktree:
                    self._add_packed(attempt, missing)
        # A log or a build product is not what a result stands for.
        nowhere = nul_terminated(path for missing in found.values() for path in missing.nowhere)
        ignored = self.git.maybe("check-ignore", "-z", "--stdin", stdin=nowhere).split("\0") if nowhere else []
        for missing in found.values():
            missing.nowhere = [path for path in missing.nowhere if path not in ignored]
        return {call_id: missing for call_id, missing in found.items() if missing != MissingWork()}

    @cached_property
    def _is_all_packed(self) -> bool:
        """Once an agent has worked here, what the pack holds is out of date."""
        return all(attempt.from_a_pack for attempt in self.run.attempts)

    def _files_in_copy(self, name: str) -> tuple[Change, ...]:
        if name in self.saved and (copy := read_snapshot(self.saved[name])):
            return copy.files
        return ()

    def _add_packed(self, attempt: Attempt, missing: MissingWork) -> None:
        name = name_of_copy(attempt)
        for file in self._files_in_copy(name):
            here = self.root / file.path
            is_there = os.path.lexists(here)
            if file.guessed or file.path in self.dirty or (is_there and file.path not in self.repository.tracked):
                continue
            if file.status == "deleted" and is_there:
                missing.to_delete.append(file.path)
            elif file.status != "deleted" and not (is_there and digest_of(here) == file.digest):
                missing.in_copy.setdefault(name, []).append(file.path)
        missing.packed = bool(missing.recoverable)

    def _back_again(self, removed: str) -> list[str]:
        """Return the files there whose deletion a stash or a copy shows, and that have been put back since the run."""
        below = [path for path in self.deleted if path == removed or path.startswith(f"{removed}/")]
        paths = below or fnmatch.filter(self.deleted, removed)
        return [path for path in paths if os.path.lexists(self.root / path) and self._is_gone(path)]

    def _may_be_a_pattern(self, path: str, attempt: Attempt) -> bool:
        """Return whether the path may be a shell's pattern.

        app/[id]/page.tsx is a plain name if a tool wrote it, or if there was such a file.
        """
        if not any(sign in path for sign in _PATTERN_SIGNS) or path in self.stashed or path in self.copied:
            return False
        return not any(tool.name in WRITING_TOOLS and tool.target.endswith(path) for tool in attempt.tools)

    def _is_gone(self, path: str) -> bool:
        if path in self.dirty or self._was_committed(path):
            return False
        file = self.root / path
        if os.path.lexists(file):
            # It is as in HEAD. If it became so during the run, an agent meant that.
            return path in self.repository.tracked and modified(file) > self.last_activity
        if path in self.stashed or path in self.copied:
            return True
        # Deleting a file changes its folder's time. If that was during the run, an agent did it in some unseen way.
        folder = next(parent for parent in file.parents if os.path.isdir(parent))
        return modified(folder) > self.last_activity

    def _was_committed(self, path: str) -> bool:
        """Return whether a commit holds the work on this file.

        A stash or a copy shows that the file was uncommitted then, so only a later commit can hold that work.
        """
        if path not in self.committed:
            return False
        base = self.bases.get(self.stashed.get(path) or self.copied.get(path, ""))
        if not base or not self.git.existing_commits([base]):
            return True
        return bool(self.git.maybe("rev-list", "-1", *self.tips, f"^{base}", "--", f":(literal){path}"))

    def _look_for(self, path: str, missing: MissingWork) -> None:
        if stash := self.stashed.get(path):
            missing.in_stash.setdefault(stash, []).append(path)
        elif copy := self.copied.get(path):
            missing.in_copy.setdefault(copy, []).append(path)
        elif path in self.committed_anywhere:
            missing.on_another_branch.append(path)
        else:
            missing.nowhere.append(path)

    @cached_property
    def committed(self) -> set[str]:
        if not self.run.started:
            return set()
        return set(paths_committed(self.git, *self.tips, since=self.started))

    @cached_property
    def committed_anywhere(self) -> set[str]:
        return set(paths_committed(self.git, "--branches", "--remotes", since=self.started))

    @cached_property
    def stashed(self) -> dict[str, str]:
        """For each path in a stash from the run or after it, the newest commit that has it."""
        stashed: dict[str, str] = {}
        for made, stash, base, untracked, _ in reversed(self.repository.stashes):
            if made >= self.started:
                self.bases |= dict.fromkeys([stash, *untracked], base)
                stashed |= dict.fromkeys(self.git.files_changed(base, stash), stash)
                for commit in untracked:
                    stashed |= dict.fromkeys(self.git.fields("ls-tree", "-r", "-z", "--name-only", commit), commit)
        return stashed

    @cached_property
    def deleted(self) -> list[str]:
        """The paths that a stash, or an earlier plan's copy of the checkout, has as deleted."""
        paths = []
        for stash in dict.fromkeys(self.stashed.values()):
            listed = self.git.files_changed(self.bases[stash], stash, "--diff-filter=D")
            paths += [path for path in listed if self.stashed.get(path) == stash]
        for name in self._copies_oldest_first:
            if snapshot := read_snapshot(self.saved[name]):
                paths += [file.path for file in snapshot.files if file.status == "deleted" and not file.guessed]
        return list(dict.fromkeys(paths))

    @cached_property
    def _copies_oldest_first(self) -> list[str]:
        ours = {name_of_copy(attempt) for attempt in self.run.attempts}
        copies = [name for name in self.saved if name.partition("~")[0] in ours]
        return sorted(copies, key=lambda name: modified(self.saved[name] / MANIFEST))

    @cached_property
    def copied(self) -> dict[str, str]:
        """For each path that an earlier plan copied from the checkout, the newest such copy."""
        copied = {}
        for name in self._copies_oldest_first:
            snapshot = read_snapshot(self.saved[name])
            self.bases[name] = ""
            if not snapshot:
                continue
            self.bases[name] = snapshot.head
            for file in snapshot.files:
                if os.path.lexists(self.saved[name] / FILES / file.path):
                    copied[file.path] = name
        return copied


def _sharing_attempts(call: Call) -> list[Attempt]:
    if not call.standing or not call.completed or call.standing.worktree or call.standing.from_a_pack:
        return []
    return call.conversation_of(call.standing)
