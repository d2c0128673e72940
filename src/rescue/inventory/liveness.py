"""Whether Claude Code is still at work on a run."""

import time
from pathlib import Path

from rescue.errors import MayBeLive
from rescue.inventory.finish_at_work import finish_at_work_on
from rescue.inventory.processes import CANNOT_TELL, live_process, open_sessions
from rescue.journal.chain import Chain
from rescue.journal.locate import Archive
from rescue.journal.model import Run
from rescue.journal.paths import checkout_root
from rescue.support.text import duration, local_time

_LONG_SILENCE_SECONDS = 3600


def live_among(runs: list[Run], archive: Archive) -> set[str]:
    """The ids of those that may be live. It runs no git, so it can be asked of many."""
    sessions = open_sessions(archive.config)
    unended = [run for run in runs if run.reviver or run.side_runs or not run.over]
    git_dirs = {folder: checkout_root(Path(folder)) / ".git" for folder in {run.cwd for run in unended}}
    return {run.id for run in unended if live_process(run, sessions, git_dirs[run.cwd])}


def live_run(chain: Chain, config: Path, git_dir: Path | None) -> tuple[Run, int] | None:
    """The run of the chain that may be live, and its process."""
    sessions = open_sessions(config)
    for run in chain.runs:
        if pid := live_process(run, sessions, git_dir):
            return run, pid
    return None


def standstill_of(run: Run) -> str:
    """Why nothing is happening in a live run, or "" if something is."""
    if run.resets_at and run.resets_at > time.time():
        return f"paused until {local_time(run.resets_at)}"
    in_flight = [attempt for attempt in run.attempts if attempt.ending.cause == "process_killed"]
    silence = time.time() - min((attempt.ended for attempt in in_flight if attempt.ended), default=time.time())
    return f"open, but an agent has been silent for {duration(silence)}" if silence > _LONG_SILENCE_SECONDS else ""


def activity_of(chain: Chain, is_live: bool) -> tuple[str, str]:
    """What is going on in a chain and the command that shows more, as `list` has them. Both are empty if nothing is."""
    run_id = chain.newest.id
    activity = finish_at_work_on(*chain.run_ids)
    if activity and activity.has_taken_over:
        return activity.sentence, f"rescue status {run_id}"
    return (f"It is {standstill_of(chain.newest) or 'running'}", f"rescue watch {run_id}") if is_live else ("", "")


def may_be_live(run: Run, pid: int) -> MayBeLive:
    if pid == CANNOT_TELL:
        return MayBeLive(
            f"{run.id} may still be running: it belongs to another container or system, so rescue cannot tell.\n"
            "Look there. If you are sure that it is dead, add --force."
        )
    standstill = standstill_of(run)
    doing = f"has it {standstill}" if standstill else "is still at work on it"
    return MayBeLive(
        f"{run.id} may still be running: Claude Code (pid {pid}) {doing}.\n"
        "Recovering it now would do the work twice. Let it go on, or stop it under /workflows and run this again. "
        "If you are sure that it is dead, add --force."
    )
