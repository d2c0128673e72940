"""Repeat a transcript's Write and Edit calls on the files of a commit, in memory."""

import re
from collections.abc import Container
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec import Struct

from rescue.claude import tool_names
from rescue.claude.paths import LOCAL_SETTINGS
from rescue.claude.transcripts.conversation import full_inputs
from rescue.claude.transcripts.tools import WRITING_TOOLS
from rescue.inventory.git import Git
from rescue.journal.effects.activity import Activity
from rescue.journal.effects.published import commits
from rescue.journal.effects.written import Written, absolute, inside, slashed
from rescue.journal.model import Attempt, ToolCall
from rescue.support.secrets import mask
from rescue.support.text import one_line


class RepeatedEdits(Struct):
    rebuilt: dict[str, bytes]  # the files that now differ from the commit
    lost: list[str]  # what cannot be rebuilt: a path, or a phrase that names a command


def recorded_root(attempt: Attempt) -> str:
    """Return the top of the attempt's worktree, as the transcript names it."""
    # /repo/wf_1c9e-3 out of /repo/wf_1c9e-3/src
    found = re.match(rf"(?s).*/{re.escape(attempt.worktree)}(?=/|$)", slashed(attempt.cwd))
    if found:
        return found[0]
    return attempt.cwd


def repeat_edits(git: Git, base: str, attempts: list[Attempt], activity: Activity, staged: set[str]) -> RepeatedEdits:
    """Repeat the transcripts' edits in memory.

    `attempts` worked in one worktree, one after another. The index still has the files named in `staged`.
    """
    editor = _Editor(git, base, attempts, staged)
    editor.repeat_writing_tools()
    for attempt in attempts:
        editor.note_shell_writes(activity.written(attempt))
    return editor.result()


class _Editor:
    def __init__(self, git: Git, base: str, attempts: list[Attempt], staged: set[str]) -> None:
        self.git = git
        self.base = base
        self.staged = staged
        self.root = recorded_root(attempts[-1])
        self.cwd = slashed(attempts[-1].cwd)
        self.tools = [tool for attempt in attempts for tool in attempt.tools]

        # By identity, because two calls can be equal in every field.
        self.positions = {id(tool): position for position, tool in enumerate(self.tools)}
        self.last_commit_position = max((self.positions[id(tool)] for tool in filter(commits, self.tools)), default=-1)
        # The files that the agent's own commits changed
        self.committed = set(git.files_changed_since_fork(base, "HEAD") if self.last_commit_position >= 0 else ())
        self.contents: dict[str, bytes | None] = {}  # None: there is no such file
        self.lost: dict[str, None] = {}  # a set that keeps its order

    def repeat_writing_tools(self) -> None:
        writing_tools = [tool for tool in self.tools if tool.name in WRITING_TOOLS and tool.outcome != "error"]
        for tool, tool_input in full_inputs(writing_tools):
            path = self._in_worktree(tool.target)
            if not path:
                continue
            already_in_base = path in self.committed and self.positions[id(tool)] < self.last_commit_position
            if not already_in_base:
                self._repeat(tool, tool_input, path)

    def note_shell_writes(self, written: Written) -> None:
        """Note what shell commands wrote.

        A shell command cannot be repeated, so what it wrote is lost unless git has it.
        """
        since_commit = [tool for tool in written.commands if self.positions[id(tool)] > self.last_commit_position]
        commands = [tool.target for tool in since_commit]

        for recorded_path in written.by_shell:
            path = self._in_worktree(recorded_path)
            if not path or path in self.staged:
                continue
            written_again = any(PurePosixPath(path).name in command for command in commands)
            if path not in self.committed or written_again:
                self.lost[path] = None

        for command in commands:
            names_its_files = any(PurePosixPath(path).name in command for path in written.by_shell)
            if not names_its_files and "git " not in command:
                self.lost[f"whatever `{one_line(mask(command), 80)}` wrote"] = None

    def result(self) -> RepeatedEdits:
        changed = {}
        for path, content in self.contents.items():
            if content is not None and content != self.git.file_in(self.base, path):
                changed[path] = content

        edits = RepeatedEdits(rebuilt={}, lost=list(self.lost))
        for path, content in changed.items():
            # Nothing can be saved below a file, and below a link it would land wherever that leads.
            if _is_below_any(path, changed) or _is_below_any(path, self.staged):
                edits.lost.append(path)
            else:
                edits.rebuilt[path] = content
        return edits

    def _repeat(self, tool: ToolCall, tool_input: dict[str, Any], path: str) -> None:
        if path not in self.contents:
            self.contents[path] = self.git.file_in(self.base, path)

        content = _after_tool(self.contents[path], tool.name, tool_input)
        if content is not None:
            self.contents[path] = content
        if content is None and path not in self.staged:
            self.lost[path] = None
        elif tool.name == tool_names.FILE_WRITER:  # it replaces the whole file, so an earlier loss no longer matters
            self.lost.pop(path, None)

    def _in_worktree(self, recorded_path: str) -> str | None:
        """Return the path from the top of the worktree, or None if it lies outside or is the runtime's own file."""
        path = inside(absolute(recorded_path, self.cwd), self.root)
        if path == LOCAL_SETTINGS:
            return None
        return path


def _is_below_any(path: str, others: Container[str]) -> bool:
    return any(str(parent) in others for parent in Path(path).parents)


def _after_tool(content: bytes | None, tool_name: str, tool_input: dict[str, Any]) -> bytes | None:
    """Return the file after a Write, Edit or MultiEdit, or None when the call cannot be repeated on this content."""
    if tool_name == tool_names.FILE_WRITER:
        tool_input = {"old_string": "", "new_string": tool_input.get("content")}
    edits = tool_input.get("edits")
    for edit in edits if isinstance(edits, list) else [tool_input]:
        match edit:
            case {"old_string": "", "new_string": str(new)}:  # this is how an Edit creates a file
                content = new.encode("utf-8", "replace")
            case {"old_string": str(old), "new_string": str(new)} if content is not None:
                content = _replaced(content, old.encode("utf-8", "replace"), new.encode("utf-8", "replace"), edit)
            case _:
                return None
        if content is None:
            return None
    return content


def _replaced(content: bytes, old: bytes, new: bytes, edit: dict[str, Any]) -> bytes | None:
    # The tool takes plain newlines even for a file that has Windows ones.
    if old not in content and b"\r\n" in content:
        old, new = old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")
    if old in content:
        return content.replace(old, new, -1 if edit.get("replace_all") else 1)
    return None
