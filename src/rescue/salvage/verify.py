"""The guard before a worktree is removed: does it hold anything that neither its saved copy nor a remote has?"""

import os
from pathlib import Path

from rescue.claude.paths import PLANS, WORKTREES
from rescue.claude.sessions import lock_holder
from rescue.errors import GitFailed, RescueError
from rescue.inventory.git import require_git
from rescue.inventory.repository import Remotes, Repository, open_repository, read_remotes
from rescue.inventory.trash import crosses_file_systems
from rescue.inventory.worktrees import inspect, locate
from rescue.salvage.earlier_copies import missing_from
from rescue.salvage.leftovers import saved_copies, snapshot_of
from rescue.support.text import one_line


def unsaved_work(path: Path, plan_folder: Path | None = None, for_a_move: bool = False) -> list[str]:
    """Return one line for each thing that removing the worktree at `path` would lose."""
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

    plans = [plan_folder] if plan_folder else sorted(repository.main.glob(f"{PLANS}/*"), key=os.path.getmtime)[::-1]
    copies = [saved_copies([plan]).get(path.name) for plan in plans] or [None]
    # One copy that holds everything is enough, so the one that lacks least counts.
    missing = min((list(missing_from(copy, snapshot_of(worktree))) for copy in copies), key=len)
    if worktree.is_locked_by_a_person or lock_holder(Path(worktree.git_dir, "locked")):
        missing.append(
            f"it is locked ({one_line(worktree.lock or '', 60) or 'no reason given'}), so somebody may need it"
        )
    return [*worktree.obstacles, *missing]


def _repository_of(path: Path) -> Repository:
    """Return the worktree's repository.

    Git is first asked from outside the worktree, which may have lost its .git file or be gone.
    """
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
