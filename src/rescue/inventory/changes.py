"""The files of a checkout that differ from its last commit, ignored ones included."""

import errno
import filecmp
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Literal

from msgspec import Struct

from rescue.inventory.git import Git, GitFailed
from rescue.secrets import SNIFFED_BYTES, looks_secret

FileStatus = Literal["untracked", "modified", "deleted", "ignored", "conflicted", "reconstructed"]

MAX_FILES = 100_000
RUNTIME_FILES = frozenset({".claude/settings.local.json"})
_CACHE_NAME = re.compile(
    r"node_modules|bower_components|__pycache__|.*\.(?:pyc|tsbuildinfo|egg-info)|\.(?:pytest|mypy|ruff)_cache"
    r"|\.(?:hypothesis|tox|nox|venv|gradle|next|nuxt|svelte-kit|turbo|parcel-cache|angular|dart_tool)"
    r"|\.(?:eslintcache|DS_Store)"
)
_CACHE_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")


class Change(Struct, frozen=True):
    path: str
    status: FileStatus
    size: int = 0
    mode: int = 0  # as lstat gives it
    secret: bool = False
    digest: str = ""  # set once it is saved


@dataclass
class Changes:
    files: list[Change] = field(default_factory=list)
    staged: list[str] = field(default_factory=list)  # "mode object path" of each index entry that HEAD does not have
    nested: list[str] = field(default_factory=list)  # repositories and submodules, which cannot be saved
    unreadable: list[str] = field(default_factory=list)
    # The mode and blob in HEAD of each path that the index may have changed and the working tree changed back.
    in_head: dict[str, tuple[str, str]] = field(default_factory=dict)


def describe(root: Path, path: str, status: FileStatus) -> Change:
    """Never follows a link, whether the file is one or lies behind one."""
    full = root / path
    try:
        found = full.lstat()
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise
        return Change(path, "deleted")
    behind_link = any((root / parent).is_symlink() for parent in Path(path).parents[:-1])
    if behind_link or not (stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)):
        return Change(path, "deleted")
    start = b""
    if stat.S_ISREG(found.st_mode):
        with full.open("rb") as file:
            start = file.read(SNIFFED_BYTES)
    return Change(path, status, found.st_size, found.st_mode, looks_secret(path, start))


def read_status(git: Git, changes: Changes, ignored: bool) -> dict[str, FileStatus]:
    """The status of each path. What is staged, and any changed submodule, goes into `changes`."""
    options = ["--untracked-files=all", "--no-renames", "--ignore-submodules=none"]
    paths: dict[str, FileStatus] = {}
    for line in git.fields("status", "--porcelain=v2", "-z", *options, *(["--ignored=matching"] if ignored else [])):
        *facts, path = line.split(" ", {"1": 8, "u": 10}.get(line[0], 1))
        if line[0] == "#" or path in RUNTIME_FILES:
            continue
        if line[0] in "?!":
            paths.setdefault(path, "untracked" if line[0] == "?" else "ignored")
        elif facts[2].startswith("S"):
            changes.nested.append(path)
        elif line[0] == "u":
            paths[path], changes.in_head[path] = "conflicted", (facts[4], facts[8])
        else:
            paths[path] = "untracked" if int(facts[3]) == 0 else "modified"
            if facts[1][0] != ".":
                changes.staged.append(f"{facts[4]} {facts[7]} {path}")
            if facts[1][0] == "D" or "." not in facts[1] or int(facts[3]) == 0:
                changes.in_head[path] = (facts[3], facts[6])
    return paths


def git_mode(mode: int) -> str:
    return "000000" if not mode else "120000" if stat.S_ISLNK(mode) else "100755" if mode & 0o100 else "100644"


def _as_in_head(git: Git, change: Change, mode: str, blob: str) -> bool:
    if git_mode(change.mode) != mode or not change.mode:
        return git_mode(change.mode) == mode
    if stat.S_ISLNK(change.mode):
        return git.text("hash-object", "--stdin", stdin=os.fsencode(os.readlink(git.folder / change.path))) == blob
    return git.text("hash-object", "--", change.path) == blob


def read_changes(git: Git, main: Path) -> Changes:
    root, changes = git.folder, Changes()
    paths = read_status(git, changes, ignored=True) | _hidden_from_status(git, changes)
    files = dict(islice(_files(root, paths, changes), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise GitFailed(f"it has more than {MAX_FILES:,} changed files")
    for path, status in files.items():
        try:
            change = describe(root, path, paths.get(path, status))
            if path in changes.in_head:
                worth_saving = not _as_in_head(git, change, *changes.in_head[path])
            else:
                copied = change.status == "ignored" and _same_file(root / path, main / path)
                worth_saving = not copied and (status != "ignored" or change.status != "deleted")
            changes.files += [change] if worth_saving else []
        except OSError:
            changes.unreadable.append(path)
    changes.files.sort(key=lambda change: change.path)
    changes.nested = sorted(set(changes.nested))
    return changes


def _hidden_from_status(git: Git, changes: Changes) -> dict[str, FileStatus]:
    """Edits under assume-unchanged or skip-worktree, and submodules that are checked out."""
    hidden: dict[str, FileStatus] = {}
    for line in git.fields("ls-files", "-z", "-v", "--stage"):
        if line[0] == "H" and not line.startswith("H 160000"):
            continue
        facts, _, path = line.partition("\t")
        flag, mode, blob, _ = facts.split()
        if mode == "160000":
            changes.nested += [path] if (git.folder / path).is_dir() and any((git.folder / path).iterdir()) else []
        elif flag in "hSs" and (git.folder / path).is_file() and git.maybe("hash-object", "--", path) != blob:
            hidden |= {} if path in RUNTIME_FILES else {path: "modified"}
    return hidden


def _files(root: Path, paths: dict[str, FileStatus], changes: Changes) -> Iterator[tuple[str, FileStatus]]:
    for path, status in paths.items():
        if status == "ignored":
            yield from (
                (it, status) for it in _without_caches(root, path.rstrip("/"), changes) if it not in RUNTIME_FILES
            )
        elif path.endswith("/"):  # git does not look inside another repository
            changes.nested.append(path.rstrip("/"))
        else:
            yield path, status


def _without_caches(root: Path, start: str, changes: Changes) -> Iterator[str]:
    """Walk what git ignores, leaving out what a build makes again."""
    # A cache that ignores its own content, as a virtual environment does, is listed by git file by file.
    if any(_is_cache(root / parent) for parent in Path(start).parents[:-1]):
        return
    waiting = [start]
    while waiting:
        path = waiting.pop()
        full = root / path
        try:
            if _is_cache(full):
                continue
            if full.is_symlink() or not full.is_dir():
                yield path
            elif ".git" in (names := os.listdir(full)):
                changes.nested.append(path)
            else:
                waiting += (f"{path}/{name}" for name in names)
        except OSError:
            changes.unreadable.append(path)


def _is_cache(path: Path) -> bool:
    if _CACHE_NAME.fullmatch(path.name):
        return True
    return not path.is_symlink() and any(os.path.lexists(path / marker) for marker in _CACHE_MARKERS)


def _same_file(ours: Path, theirs: Path) -> bool:
    if ours.is_symlink() or theirs.is_symlink():
        return ours.is_symlink() and theirs.is_symlink() and os.readlink(ours) == os.readlink(theirs)
    filecmp.clear_cache()
    return theirs.is_file() and filecmp.cmp(ours, theirs, shallow=False)
