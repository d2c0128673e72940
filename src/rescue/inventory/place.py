"""Where a run worked on this machine, and whether it still is."""

import time
from dataclasses import dataclass
from pathlib import Path

from rescue.errors import MayBeLive, RescueError
from rescue.inventory.git import GitFailed, require_git
from rescue.inventory.processes import live_process, open_sessions
from rescue.inventory.repository import Repository, open_repository
from rescue.journal.chain import Chain
from rescue.journal.model import Run
from rescue.text import local_time, one_line


@dataclass(frozen=True)
class Place:
    folder: Path
    repository: Repository | None


def find_place(run: Run, given: Path | None = None, must_exist: bool = True) -> Place:
    try:
        return _find_place(run, given)
    except RescueError:
        if must_exist or given:
            raise
        return Place(Path("/", run.cwd.replace("\0", "")), None)


def _find_place(run: Run, given: Path | None) -> Place:
    require_git()
    folder = (given or Path(run.cwd or ".")).absolute()
    if not folder.is_dir() or not (given or not run.cwd or Path(run.cwd).is_absolute()):
        raise RescueError(
            f"{run.id} ran in {one_line(run.cwd, 300)}, which is not there now.\n"
            "If the repository has moved, or the run comes from another machine, give its folder with --repo."
        )
    try:
        repository = open_repository(folder)
    except GitFailed as error:
        raise RescueError(f"git cannot open {folder}: {one_line(str(error), 300)}\nMend that, or use --repo.") from None
    if not repository and any(attempt.worktree for attempt in run.attempts):
        raise RescueError(
            f"{folder} is not a git repository, but {run.id} made worktrees.\nGive the repository's folder with --repo."
        )
    return Place(folder, repository)


def live_run(chain: Chain, config: Path, place: Place) -> tuple[Run, int] | None:
    """The run of the chain that may be live, and its process."""
    sessions, git_dir = open_sessions(config), place.repository.common if place.repository else None
    return next(((run, pid) for run in chain.runs if (pid := live_process(run, sessions, git_dir))), None)


def may_be_live(run: Run, pid: int) -> MayBeLive:
    paused = run.resets_at and run.resets_at > time.time()
    doing = f"has it paused until {local_time(run.resets_at or 0)}" if paused else "is still at work on it"
    return MayBeLive(
        f"{run.id} may still be running: Claude Code (pid {pid}) {doing}.\n"
        "Recovering it now would do the work twice. Let it go on, or stop it under /workflows and run this again. "
        "If you are sure that it is dead, add --force."
    )
