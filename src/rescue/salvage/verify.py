"""The guard before a worktree is removed: does it hold anything that neither its saved copy nor a remote has?"""

import hashlib
import os
import stat
from pathlib import Path

from rescue.errors import RescueError
from rescue.inventory.changes import Change
from rescue.inventory.git import GitFailed, require_git
from rescue.inventory.repository import Remotes, Repository, open_repository, read_remotes
from rescue.inventory.worktrees import Worktree, inspect, locate
from rescue.salvage.leftovers import saved_copies
from rescue.salvage.snapshot import BUNDLE, STAGED, Snapshot, digest_of, read_snapshot
from rescue.text import count, one_line


def unsaved_work(path: Path, plan_folder: Path | None = None) -> list[str]:
    """One line for each thing that removing the worktree at `path` would lose."""
    require_git()
    path = Path(os.path.abspath(path))
    repository = _repository_of(path)
    found = locate(repository, path.name)
    if Path(found.path).resolve() != path.resolve() or not (found.git_dir or found.present):
        if os.path.lexists(path):
            raise RescueError(f"{path} is not a worktree that an agent made.\nGive a folder under .claude/worktrees.")
        return []
    worktree = inspect(repository, Remotes(), path.name)
    if worktree.unpushed:  # only commits of its own are a reason to ask the remotes
        worktree = inspect(repository, read_remotes(repository, offline=False), path.name)
    folders = [plan_folder] if plan_folder else sorted(repository.main.glob(".claude/rescue/*"), key=os.path.getmtime)
    copies = [copy for folder in folders if (copy := saved_copies([folder]).get(path.name))]
    comparisons = [_compare(worktree, copy, read_snapshot(copy)) for copy in reversed(copies)]
    return [*worktree.obstacles, *min(comparisons or [_compare(worktree, path, None)], key=len)]


def _repository_of(path: Path) -> Repository:
    """Asked from outside the worktree, which may have lost its .git file or be gone."""
    try:
        for folder in (next(it for it in path.parents if it.is_dir()), *([path] if path.is_dir() else [])):
            if repository := open_repository(folder):
                return repository
    except GitFailed as error:
        raise RescueError(f"git cannot open the repository of {path}: {error}\nNothing was removed.") from None
    raise RescueError(f"{path} is in no git repository.\nGive a folder under .claude/worktrees.")


def _compare(worktree: Worktree, folder: Path, copy: Snapshot | None) -> list[str]:
    copy = copy or Snapshot(worktree.name, "worktree", worktree.path)
    saved = {change.path: change for change in copy.files}
    problems = [
        f"{one_line(change.path)} {'has changed since it was' if change.path in saved else 'is not'} saved"
        for change in worktree.files
        if not _is_saved(Path(worktree.path), change, folder, saved.get(change.path))
    ]
    kept_staged = copy.staged if (folder / STAGED).is_file() else ()
    problems += [
        f"what is staged of {one_line(it.split(' ', 2)[2])} is not saved"
        for it in set(worktree.staged) - set(kept_staged)
    ]
    bundled = copy.unpushed if worktree.unpushed and _is_whole(folder / BUNDLE) else ()
    if commits := set(worktree.unpushed) - set(bundled):
        problems.append(f"{count(len(commits), 'commit')} on no remote and in no saved copy")
    if worktree.operation and worktree.operation != copy.operation:
        problems.append(f"a {worktree.operation} is under way")
    return problems


def _is_saved(root: Path, change: Change, folder: Path, saved: Change | None) -> bool:
    if not saved or change.status == "deleted":
        return bool(saved and saved.status == "deleted")
    try:
        same_kind = stat.S_IFMT(change.mode) == stat.S_IFMT(saved.mode) and not (change.mode ^ saved.mode) & 0o100
        return same_kind and digest_of(root / change.path) == digest_of(folder / "files" / change.path)
    except OSError:
        return False


def _is_whole(bundle: Path) -> bool:
    """A pack ends with the hash of the rest of it."""
    try:
        header, _, pack = bundle.read_bytes().partition(b"\n\n")
    except OSError:
        return False
    digest = hashlib.sha256() if b"sha256" in header else hashlib.sha1(usedforsecurity=False)
    digest.update(pack[: -digest.digest_size])
    return pack.endswith(digest.digest())
