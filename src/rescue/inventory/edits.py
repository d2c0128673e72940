"""Whether the files that a killed agent wrote still hold what it wrote.

A file's time only shows that nobody has touched it. A command can outlive its agent, and switching branches away and
back gives a file a new time, so where a file is newer than the agent its content decides.
"""

import glob
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from rescue.claude import tool_names
from rescue.claude.transcripts.conversation import full_inputs
from rescue.claude.transcripts.tools import WRITING_TOOLS
from rescue.inventory.git import Git
from rescue.inventory.repository import Repository, paths_committed
from rescue.inventory.status import read_status
from rescue.journal.effects.activity import Activity
from rescue.journal.effects.published import commits
from rescue.journal.effects.written import absolute, inside
from rescue.journal.model import Attempt, ToolCall
from rescue.support.system import changed_at

_SECONDS_OF_SLACK = 0.05  # between a file's time and a transcript's
_PATTERN_SIGNS = frozenset("$*?{[")


class Edits(NamedTuple):
    lost: list[str]
    touched: list[str]  # written since by somebody else, and as far as can be told still with the agent's edit


class Checkout:
    """The shared checkout or a worktree, and the attempts that worked in it."""

    def __init__(self, root: Path, attempts: list[Attempt], activity: Activity, repository: Repository | None) -> None:
        self.root = root
        self.activity = activity
        self.repository = repository
        self.first_agent_started = min(attempt.started or 0 for attempt in attempts)
        self.last_agent_ended = max(_end_of(attempt) for attempt in attempts)

    def edits_of(self, conversation: list[Attempt]) -> Edits:
        missing, newer = self._missing_and_newer(conversation)
        edits = Edits(lost=missing, touched=[])
        by_text = self._compare_texts(conversation, newer)
        since = _first_second_of_its_commits(conversation)
        for path in newer:
            is_intact = by_text.get(path)
            if is_intact is None:
                is_intact = self._is_changed_or_committed(path, since)
            if is_intact:
                edits.touched.append(path)
            else:
                edits.lost.append(path)

        for written in map(self.activity.written, conversation):
            if written.has_unseen_edits or written.unplaced or written.changed_unnamed_files:
                edits.lost.extend(path for path in self._stashed_after(conversation[-1]) if path not in edits.lost)
                break
        return edits

    def _missing_and_newer(self, conversation: list[Attempt]) -> tuple[list[str], list[str]]:
        """Return the agent's files that somebody else has removed, and those that have been written since."""
        named: list[str] = []
        removed: list[str] = []
        for attempt in conversation:
            named += self.paths_named(attempt)
            removed += self._plain_paths(self.activity.written(attempt).removed, attempt)
            removed += self._all_relative(self.activity.written(attempt).swept, conversation[0])

        missing = []
        newer = []
        for path in dict.fromkeys(named):
            file = self.root / path
            if not os.path.lexists(file):
                if not any(Path(path).is_relative_to(gone) for gone in removed):
                    missing.append(path)
            elif not file.is_dir() and changed_at(file) > _end_of(conversation[-1]):
                newer.append(path)
        return missing, newer

    def _stashed_after(self, attempt: Attempt) -> list[str]:
        """Return what a stash has taken out of this checkout since, and has not put back.

        Any of it may be the agent's.
        """
        if not self.repository:
            return []
        git = Git(self.root)
        paths = []
        for stash in self.repository.stashes:
            if stash.made >= int(attempt.ended or 0) and stash.branch == self._branch:
                taken = self._as_in_head.intersection(git.files_changed(stash.base, stash.commit))
                paths += sorted(taken.difference(git.files_changed(stash.base, "HEAD")))
        return paths

    @cached_property
    def _branch(self) -> str:
        return Git(self.root).maybe("branch", "--show-current") or "HEAD"

    def paths_named(self, attempt: Attempt) -> list[str]:
        """Return the paths here that the attempt wrote to, and those that fit a pattern which it wrote to."""
        written = self.activity.written(attempt).paths
        paths = self._plain_paths(written, attempt)
        for pattern in self._all_relative(written, attempt):
            if self._is_a_pattern(pattern):
                paths += glob.glob(pattern, root_dir=self.root)
        return paths

    def _plain_paths(self, recorded: Iterable[str], attempt: Attempt) -> list[str]:
        return [path for path in self._all_relative(recorded, attempt) if not self._is_a_pattern(path)]

    def _is_a_pattern(self, path: str) -> bool:
        return not _PATTERN_SIGNS.isdisjoint(path) and not (self.root / path).exists()

    def _all_relative(self, recorded: Iterable[str], attempt: Attempt) -> list[str]:
        return list(filter(None, (self._relative(path, attempt) for path in recorded)))

    def _relative(self, path: str, attempt: Attempt) -> str | None:
        return inside(absolute(path, attempt.cwd), str(self.root))

    def _compare_texts(self, conversation: list[Attempt], paths: list[str]) -> dict[str, bool]:
        """Return whether each file holds its last Write or Edit.

        Only those that no agent wrote last can be judged so.
        """
        last_edits = self._last_edits(conversation)
        path_of = {
            last_edits[path]: path
            for path in paths
            if path in last_edits and changed_at(self.root / path) > self.last_agent_ended
        }
        return {
            path_of[edit]: _holds_the_text_of(edit, given, self.root / path_of[edit])
            for edit, given in full_inputs(list(path_of))
        }

    def _is_changed_or_committed(self, path: str, since: int) -> bool:
        if not self.repository or path not in self._as_in_head:
            return True
        return self._last_commits.get(path, -1) >= since

    @cached_property
    def _last_commits(self) -> dict[str, int]:
        return paths_committed(Git(self.root), "HEAD", since=self.first_agent_started)

    @cached_property
    def _as_in_head(self) -> set[str]:
        git = Git(self.root)
        return set(git.fields("ls-files", "-z")) - read_status(git, ignored=False).paths.keys()

    def _last_edits(self, conversation: list[Attempt]) -> dict[str, ToolCall]:
        """Return the last Write or Edit of each file, unless a later command may have changed the file."""
        last: dict[str, ToolCall] = {}
        for attempt in conversation:
            written = self.activity.written(attempt)
            commands = set(map(id, written.commands))
            for tool in attempt.tools:
                if tool.name in WRITING_TOOLS and tool.outcome == "ok":
                    last[self._relative(tool.target, attempt) or ""] = tool
                elif id(tool) in commands:
                    if written.changed_unnamed_files and tool.outcome != "unknown":
                        last.clear()
                    last = {path: edit for path, edit in last.items() if os.path.basename(path) not in tool.target}
        return last


def _first_second_of_its_commits(conversation: list[Attempt]) -> int:
    """Return since when a commit may be the agent's. Git's times are whole seconds, so its first is in doubt."""
    first_second = int(conversation[0].started or 0)
    if any(any(map(commits, attempt.tools)) for attempt in conversation):
        return first_second
    return first_second + 1


def _holds_the_text_of(edit: ToolCall, given: dict[str, Any], file: Path) -> bool:
    try:
        content = file.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return False
    text = str(given.get("content", given.get("new_string", ""))).replace("\r\n", "\n")
    if edit.name == tool_names.FILE_WRITER:
        return text == content
    return text in content


def _end_of(attempt: Attempt) -> float:
    return (attempt.ended or 0) + _SECONDS_OF_SLACK
