"""What git says has changed in a checkout, with a name for each field of its output."""

import os
from pathlib import PurePath
from typing import Literal, NamedTuple, Self

from msgspec import Struct

from rescue.claude.paths import LOCAL_SETTINGS
from rescue.inventory.git import Git, in_records

FileStatus = Literal["untracked", "modified", "deleted", "ignored", "conflicted", "reconstructed"]

# The modes that git gives to a path.
NO_MODE = "000000"
PLAIN_MODE = "100644"
EXECUTABLE_MODE = "100755"
LINK_MODE = "120000"
SUBMODULE_MODE = "160000"

# Options of diff-index that leave out conflicts, and files that `git add -N` has only announced.
ONLY_STAGED = ("--diff-filter=u", "--ita-invisible-in-index")

_UNCHANGED = "."
_DELETED = "D"
_CONFLICT = "UU"
# Tags of `git ls-files -v`: h is assume-unchanged, S is skip-worktree, and s is both.
_HIDING_TAGS = ("h", "S", "s")


class IndexEntry(NamedTuple):
    """One path in git's index or in a commit. A manifest stores it as "mode blob path"."""

    mode: str
    blob: str
    path: str

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*text.split(" ", 2))


class Status(Struct):
    paths: dict[str, FileStatus] = {}
    staged: list[str] = []  # each index entry that HEAD does not have, as text
    submodules: list[str] = []  # and other repositories in tracked folders
    conflicts: list[str] = []  # "mode blob stage\tpath" of each side of each conflict
    # What HEAD has of each path that the index may have changed and the working tree changed back.
    in_head: dict[str, IndexEntry] = {}


class _ChangedLine(NamedTuple):
    """1 .M N... 100644 100644 100644 3f2a9c1 3f2a9c1 src/app.py"""

    states: str  # one letter for the index, and one for the working tree
    submodule: str
    head_mode: str
    index_mode: str
    worktree_mode: str
    head_blob: str
    index_blob: str
    path: str


def read_status(git: Git, ignored: bool) -> Status:
    options = ["--untracked-files=all", "--no-renames", "--ignore-submodules=none"]
    if ignored:
        options.append("--ignored=matching")

    status = Status()
    for line in git.fields("status", "--porcelain=v2", "-z", *options):
        kind, _, rest = line.partition(" ")
        if kind in ("?", "!") and rest != LOCAL_SETTINGS:
            # After `git rm --cached` a path is listed twice, and the line about the index comes first.
            status.paths.setdefault(rest, "untracked" if kind == "?" else "ignored")
        elif kind == "1":
            _add_changed(status, _ChangedLine(*rest.split(" ", 7)))
        elif kind == "u":  # a conflict has a mode and a blob for each of the base, our side and theirs
            _, submodule, _, mode, _, _, _, blob, _, path = rest.split(" ", 9)
            _add_changed(status, _ChangedLine(_CONFLICT, submodule, mode, "", "", blob, "", path))
    return status


def _add_changed(status: Status, line: _ChangedLine) -> None:
    if line.path == LOCAL_SETTINGS:
        return
    if line.submodule.startswith("S"):
        status.submodules.append(line.path)
        return

    if line.states == _CONFLICT:
        status.paths[line.path] = "conflicted"
        status.in_head[line.path] = IndexEntry(line.head_mode, line.head_blob, line.path)
        return
    in_index = line.states[0]
    is_new = line.head_mode == NO_MODE
    status.paths[line.path] = "untracked" if is_new else "modified"
    if in_index != _UNCHANGED:
        status.staged.append(" ".join(IndexEntry(line.index_mode, line.index_blob, line.path)))

    changed_in_both = _UNCHANGED not in line.states
    if is_new or changed_in_both or in_index == _DELETED:
        status.in_head[line.path] = IndexEntry(line.head_mode, line.head_blob, line.path)


def add_hidden_changes(git: Git, status: Status) -> None:
    """Add what `git status` leaves out: edits under assume-unchanged or skip-worktree, and repositories within."""
    tracked_folders = set()
    for line in git.fields("ls-files", "-z", "-v", "--stage"):
        facts, _, path = line.partition("\t")
        tag, mode, blob, stage = facts.split()
        tracked_folders.add(path.rpartition("/")[0])
        if stage != "0":
            status.conflicts.append(f"{mode} {blob} {stage}\t{path}")
        elif mode == SUBMODULE_MODE:
            folder = git.folder / path
            if folder.is_dir() and any(folder.iterdir()):
                status.submodules.append(path)
        elif tag in _HIDING_TAGS and path != LOCAL_SETTINGS and _differs_from_blob(git, path, blob):
            status.paths[path] = "modified"
    # Git looks for no repository in a folder that has tracked files.
    folders = {str(parent) for folder in tracked_folders for parent in (PurePath(folder), *PurePath(folder).parents)}
    status.submodules += [folder for folder in folders - {"."} if os.path.lexists(git.folder / folder / ".git")]


def filtered_paths(git: Git) -> set[str]:
    """Return the files that go through a clean filter. Git LFS loses nothing that way, and is slow to ask."""
    has_a_filter = ("--", ".", ":(exclude,attr:!filter)", ":(exclude,attr:filter=lfs)")
    return set(git.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard", *has_a_filter))


def _differs_from_blob(git: Git, path: str, blob: str) -> bool:
    return (git.folder / path).is_file() and git.maybe("hash-object", "--", path) != blob


def staged_in_index(git: Git) -> list[str]:
    """Return the same as `Status.staged`, for a worktree whose folder is gone."""
    fields = git.fields("diff-index", "--cached", "-z", *ONLY_STAGED, "HEAD")
    staged = []
    for facts, path in in_records(fields, 2):
        _head_mode, mode, _head_blob, blob, _state = facts.split()
        staged.append(" ".join(IndexEntry(mode, blob, path)))
    return staged
