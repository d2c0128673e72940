"""Whether Claude Code is still at work on a run, and what its agents left running."""

import time
from collections.abc import Iterator
from pathlib import Path

from rescue.claude.locate import Archive
from rescue.claude.paths import checkout_root
from rescue.claude.sessions import CANNOT_TELL as CANNOT_TELL
from rescue.claude.sessions import OpenSession, lock_holder
from rescue.claude.sessions import open_sessions as open_sessions
from rescue.errors import MayBeLive
from rescue.journal.chain import Chain
from rescue.journal.effects.shell import split
from rescue.journal.finishes import finish_at_work_on
from rescue.journal.model import Attempt, Run, ToolCall
from rescue.support import system
from rescue.support.text import duration, local_time

_LONG_SILENCE_SECONDS = 3600
_SLACK_SECONDS = 3


def live_among(runs: list[Run], archive: Archive) -> set[str]:
    """The ids of those that may be live. It runs no git, so it can be asked of many."""
    sessions = open_sessions(archive.config)
    unended = [run for run in runs if run.reviver or run.side_runs or not run.over]
    git_dirs = {folder: checkout_root(Path(folder)) / ".git" for folder in {run.cwd for run in unended}}
    return {run.id for run in unended if _live_process(run, sessions, git_dirs[run.cwd])}


def live_run(chain: Chain, config: Path, git_dir: Path | None) -> tuple[Run, int] | None:
    """The run of the chain that may be live, and its process."""
    sessions = open_sessions(config)
    for run in chain.runs:
        if pid := _live_process(run, sessions, git_dir):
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


def _live_process(run: Run, sessions: dict[str, OpenSession], git_dir: Path | None = None) -> int | None:
    """The pid that may still be running `run`. A run that is over is not live, however long Claude Code stays open."""
    if run.reviver:
        return run.reviver
    for side_run in run.side_runs:
        if pid := _live_process(side_run, sessions):
            return pid
    if run.over:
        return None

    own_ends = [attempt.ended or 0 for attempt in run.attempts if not attempt.apart]
    last_activity = max([run.touched, *own_ends])
    for session in (sessions[session_id] for session_id in run.sessions if session_id in sessions):
        # `claude --resume` opens the session again, but not the run that died with it.
        if session.started <= last_activity + _SLACK_SECONDS and not (
            session.pid == CANNOT_TELL and run.is_from_a_pack
        ):
            return session.pid

    worktrees = [attempt.worktree for attempt in run.attempts if attempt.worktree]
    holders = (lock_holder(git_dir / "worktrees" / name / "locked") for name in worktrees if git_dir)
    return next(filter(None, holders), None)


def commands_left_running(attempt: Attempt) -> Iterator[tuple[int, ToolCall]]:
    """Each command of a killed agent that has outlived Claude Code, after its pid."""
    commands = [tool for tool in attempt.tools if tool.name == "Bash" and tool.unanswered]
    if not commands or attempt.from_a_pack:
        return
    since = (attempt.started or 0) - _SLACK_SECONDS
    processes = [process for process in system.all_processes() if process.started >= since]
    processes = [process for process in processes if Path(process.cwd).is_relative_to(attempt.cwd)]
    for tool in commands:
        parts = [command.words for command in split(tool.target) if command.words]
        for process in processes:
            # Claude Code's shell has the whole command in its arguments, and its children each have a part.
            if any(tool.target in word for word in process.command) or process.command in parts:
                yield process.pid, tool
                break
