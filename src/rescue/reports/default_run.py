"""Which run a command means when none is named."""

from collections.abc import Callable
from pathlib import Path

from rescue.errors import RescueError
from rescue.journal.locate import Archive
from rescue.journal.paths import checkout_root
from rescue.reports.overview import Summary, is_here, overview, sessions_in


def or_newest(run: str | None, preferred: Callable[[Summary], bool] = lambda _: True) -> str:
    """The newest preferred run of this repository, or failing that its newest."""
    if run is not None:
        return run
    archive = Archive()
    archive.require_runs()
    root = checkout_root(Path.cwd())
    ours = [summary for summary in overview(archive).runs if is_here(summary.folder, root)]
    if not ours:
        raise RescueError(
            f"No run was launched in {root}.\nGo to its repository, or name it: `rescue list --all` shows the ids."
        )
    return max(ours, key=lambda summary: (preferred(summary), summary.ended)).run_id


def or_newest_session(run: str | None) -> str:
    """For commands that can read a whole session: in a repository with no run, its newest session."""
    try:
        return or_newest(run)
    except RescueError:
        root = checkout_root(Path.cwd())
        for session in sessions_in(Archive()):
            if is_here(session.folder, root):
                return session.run_id
        raise


def was_planned(run: Summary) -> bool:
    return run.status in ("planned", "continued", "rescued")
