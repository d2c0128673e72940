"""Where on this machine a run worked."""

from pathlib import Path

from msgspec import Struct

from rescue.claude.paths import split_worktree_path
from rescue.errors import GitFailed, RescueError
from rescue.inventory.git import require_git
from rescue.inventory.repository import Repository, open_repository
from rescue.inventory.worktrees import plain_worktree_of
from rescue.journal.model import Attempt, Run
from rescue.support.text import one_line


class Place(Struct, frozen=True):
    folder: Path
    repository: Repository | None

    @property
    def root(self) -> Path:
        """The top of the checkout, or the folder itself if that is in no repository."""
        if not self.repository:
            return self.folder
        return self.repository.root

    @property
    def git_dir(self) -> Path | None:
        if not self.repository:
            return None
        return self.repository.common


def launch_folder(run: Run, given: Path | None) -> Path:
    """Return the folder that the run was launched from, which may be gone."""
    if given or not run.cwd:
        return (given or Path()).absolute()
    return Path("/", run.cwd.replace("\0", ""))


def find_place(run: Run, given: Path | None = None, must_exist: bool = True) -> Place:
    try:
        return _find_place(run, given)
    except RescueError:
        if must_exist or given:
            raise
        return Place(launch_folder(run, given), None)


def _find_place(run: Run, given: Path | None) -> Place:
    require_git()
    folder = launch_folder(run, given)
    from_another_system = not given and run.cwd and not Path(run.cwd).is_absolute()  # such as C:\work
    if from_another_system or not folder.is_dir():
        raise RescueError(
            f"{run.id} ran in {one_line(run.cwd, 300)}, which is not there now.\n"
            "If the repository has moved, or the run comes from another machine, give its folder with --repo."
        )
    try:
        repository = open_repository(folder)
    except GitFailed as error:
        raise RescueError(f"git cannot open {folder}: {one_line(str(error), 300)}\nMend that, or use --repo.") from None
    if not repository and any(_had_a_git_worktree(attempt, folder) for attempt in run.attempts):
        raise RescueError(
            f"{folder} is not a git repository, but {run.id} made worktrees.\nGive the repository's folder with --repo."
        )
    return Place(folder, repository)


def _had_a_git_worktree(attempt: Attempt, folder: Path) -> bool:
    """Return whether the runtime made the agent's worktree. A hook needs no git, and puts one where it likes."""
    if not attempt.worktree or plain_worktree_of(attempt, folder):
        return False
    return not attempt.cwd or split_worktree_path(attempt.cwd) is not None
