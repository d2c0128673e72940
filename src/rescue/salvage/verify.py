"""The guard before a worktree is removed: does it hold anything that neither its saved copy nor a remote has?"""

import os
import stat
from pathlib import Path

from rescue.errors import GitFailed, RescueError
from rescue.inventory.changes import Change
from rescue.inventory.git import require_git
from rescue.inventory.processes import lock_holder
from rescue.inventory.repository import Remotes, Repository, open_repository, read_remotes
from rescue.inventory.status import IndexEntry
from rescue.inventory.trash import crosses_file_systems
from rescue.inventory.worktrees import Worktree, inspect, locate
from rescue.journal.paths import PLANS, WORKTREES, is_runtime_lock
from rescue.salvage.bundle import is_whole_bundle
from rescue.salvage.leftovers import saved_copies
from rescue.salvage.snapshot import BUNDLE, FILES, STAGED, Snapshot, digest_of, read_snapshot
from rescue.support.text import count, one_line


def unsaved_work(path: Path, plan_folder: Path | None = None, for_a_move: bool = False) -> list[str]:
    """One line for each thing that removing the worktree at `path` would lose."""
    require_git()
    path = Path(os.path.abspath(path))
    repository = _repository_of(path)
    if not _is_agents_worktree(repository, path):
        if os.path.lexists(path):
            raise RescueError(f"{path} is not a worktree that an agent made.\nGive a folder under {WORKTREES}.")
        return []

    if for_a_move and crosses_file_systems(path, repository):
        raise RescueError(
            f"{path} is on another file system than {repository.common}, so it cannot be moved whole.\n"
            "Keep it, or remove it by hand once `rescue verify` passes."
        )

    worktree = inspect(repository, Remotes(), path.name)
    if worktree.unpushed:  # only commits of its own are a reason to ask the remotes
        worktree = inspect(repository, read_remotes(repository, offline=False), path.name)

    copy_folders = _copies_newest_first(repository, path.name, plan_folder)
    if copy_folders:
        # One copy that holds everything is enough, so the one that lacks least counts.
        comparisons = [_missing_from(folder, read_snapshot(folder), worktree) for folder in copy_folders]
        missing = min(comparisons, key=len)
    else:
        missing = _missing_from(path, None, worktree)
    if worktree.lock is not None and (
        not is_runtime_lock(worktree.lock) or lock_holder(Path(worktree.git_dir, "locked"))
    ):
        missing.append(f"it is locked ({one_line(worktree.lock, 60) or 'no reason given'}), so somebody may need it")
    return [*worktree.obstacles, *missing]


def _repository_of(path: Path) -> Repository:
    """Git is first asked from outside the worktree, which may have lost its .git file or be gone."""
    nearest_parent = next(parent for parent in path.parents if parent.is_dir())
    try:
        repository = open_repository(nearest_parent)
        if not repository and path.is_dir():
            repository = open_repository(path)
    except GitFailed as error:
        raise RescueError(f"git cannot open the repository of {path}: {error}\nNothing was removed.") from None
    if not repository:
        raise RescueError(f"{path} is in no git repository.\nGive a folder under {WORKTREES}.")
    return repository


def _is_agents_worktree(repository: Repository, path: Path) -> bool:
    worktree = locate(repository, path.name)
    if Path(worktree.path).resolve() != path.resolve():
        return False
    return bool(worktree.git_dir) or worktree.present


def _copies_newest_first(repository: Repository, name: str, plan_folder: Path | None) -> list[Path]:
    plan_folders = [plan_folder] if plan_folder else _plan_folders_oldest_first(repository)
    copies = []
    for folder in reversed(plan_folders):
        copy = saved_copies([folder]).get(name)
        if copy:
            copies.append(copy)
    return copies


def _plan_folders_oldest_first(repository: Repository) -> list[Path]:
    return sorted(repository.main.glob(f"{PLANS}/*"), key=os.path.getmtime)


def _missing_from(folder: Path, copy: Snapshot | None, worktree: Worktree) -> list[str]:
    """What the worktree has and the copy in `folder` has not."""
    if not copy:
        copy = Snapshot(worktree.name, "worktree", worktree.path)
    missing = [
        *_missing_files(folder, copy, worktree),
        *_missing_staged(folder, copy, worktree),
        *_missing_commits(folder, copy, worktree),
    ]
    if copy.conflicts and not set(worktree.conflicts) <= set(copy.conflicts):
        missing.append("its conflicts are not those that were saved")
    if worktree.operation and worktree.operation != copy.operation:
        missing.append(f"a {worktree.operation} is under way")
    return missing


def _missing_files(folder: Path, copy: Snapshot, worktree: Worktree) -> list[str]:
    saved = {change.path: change for change in copy.files}
    missing = []
    for change in worktree.files:
        if change.path not in saved:
            missing.append(f"{one_line(change.path)} is not saved")
        elif not _is_as_saved(Path(worktree.path), change, folder, saved[change.path]):
            missing.append(f"{one_line(change.path)} has changed since it was saved")
    return missing


def _missing_staged(folder: Path, copy: Snapshot, worktree: Worktree) -> list[str]:
    entries = set(worktree.staged)
    if (folder / STAGED).is_file():
        entries -= set(copy.staged)
    return [f"what is staged of {one_line(IndexEntry.parse(entry).path)} is not saved" for entry in sorted(entries)]


def _missing_commits(folder: Path, copy: Snapshot, worktree: Worktree) -> list[str]:
    commits = set(worktree.unpushed)
    if commits and is_whole_bundle(folder / BUNDLE):
        commits -= set(copy.unpushed)
    if not commits:
        return []
    return [f"{count(len(commits), 'commit')} on no remote and in no saved copy"]


def _is_as_saved(root: Path, change: Change, folder: Path, saved: Change) -> bool:
    if change.status == "deleted":
        return saved.status == "deleted"
    if stat.S_IFMT(change.mode) != stat.S_IFMT(saved.mode):
        return False
    if (change.mode & stat.S_IXUSR) != (saved.mode & stat.S_IXUSR):
        return False
    try:
        return digest_of(root / change.path) == digest_of(folder / FILES / change.path)
    except OSError:
        return False
