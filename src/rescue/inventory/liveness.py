"""Whether Claude Code is still at work on a run, and what its agents left running."""

import time
from collections.abc import Iterator
from pathlib import Path

from rescue.claude.accounts import configs_of_chain
from rescue.claude.locate import Archive
from rescue.claude.paths import checkout_root
from rescue.claude.sessions import CANNOT_TELL, OpenSession, lock_holder, open_sessions
from rescue.errors import MayBeLive
from rescue.journal.chain import Chain
from rescue.journal.effects.shell import script_of, split
from rescue.journal.model import Attempt, Run, ToolCall
from rescue.support import system
from rescue.support.text import duration, local_time

_LONG_SILENCE_SECONDS = 3600
_SLACK_SECONDS = 3


def live_among(runs: list[Run], archive: Archive) -> set[str]:
    """Return the ids of the runs that may be live. This runs no git, so it can be asked of many."""
    sessions = _open_sessions_for({run.id for run in runs}, archive.config)
    git_dirs: dict[str, Path] = {}
    live = set()
    for run in runs:
        if run.over and not run.reviver and not run.side_runs:
            continue
        if run.cwd not in git_dirs:
            git_dirs[run.cwd] = checkout_root(Path(run.cwd)) / ".git"
        if _live_process(run, sessions, git_dirs[run.cwd]):
            live.add(run.id)
    return live


def live_run(chain: Chain, config: Path, git_dir: Path | None) -> tuple[Run, int] | None:
    """Return the run of the chain that may be live, and its process."""
    sessions = _open_sessions_for(set(chain.run_ids), config)
    for run in chain.runs:
        if pid := _live_process(run, sessions, git_dir):
            return run, pid
    return None


def _open_sessions_for(run_ids: set[str], config: Path) -> dict[str, OpenSession]:
    """Return the open sessions of this account, and of any other that has gone on with one of the runs."""
    sessions: dict[str, OpenSession] = {}
    for folder in {config, *configs_of_chain(run_ids)}:
        sessions |= open_sessions(folder)
    return sessions


def _live_process(run: Run, sessions: dict[str, OpenSession], git_dir: Path | None = None) -> int | None:
    """Return the pid that may be at work on the run. One that is over is not live, though Claude Code stays open."""
    if run.reviver:
        return run.reviver
    for side_run in run.side_runs:
        if pid := _live_process(side_run, sessions):
            return pid
    if run.over:
        return None
    return _pid_of_its_session(run, sessions) or _pid_that_locks_a_worktree(run, git_dir)


def _pid_of_its_session(run: Run, sessions: dict[str, OpenSession]) -> int | None:
    own_ends = [attempt.ended or 0 for attempt in run.attempts if not attempt.apart]
    last_activity = max([run.touched, *own_ends])
    for session_id in run.sessions:
        session = sessions.get(session_id)
        if not session or (session.pid == CANNOT_TELL and run.is_from_a_pack):
            continue
        # `claude --resume` opens the session again, but not the run that died with it.
        if session.started <= last_activity + _SLACK_SECONDS:
            return session.pid
    return None


def _pid_that_locks_a_worktree(run: Run, git_dir: Path | None) -> int | None:
    if not git_dir:
        return None
    for attempt in run.attempts:
        if attempt.worktree and (pid := lock_holder(git_dir / "worktrees" / attempt.worktree / "locked")):
            return pid
    return None


def standstill_of(run: Run) -> str:
    """Say why nothing is happening in a live run. Return "" if something is."""
    now = time.time()
    if run.resets_at and run.resets_at > now:
        return f"paused until {local_time(run.resets_at)}"
    in_flight = [attempt for attempt in run.attempts if attempt.ending.cause == "process_killed"]
    silence = now - min((attempt.ended or now for attempt in in_flight), default=now)
    if silence > _LONG_SILENCE_SECONDS:
        return f"open, but an agent has been silent for {duration(silence)}"
    return ""


def may_be_live(run: Run, pid: int) -> MayBeLive:
    """Return the error that refuses to recover a live run."""
    if pid == CANNOT_TELL:
        return MayBeLive(
            f"{run.id} may still be running: it belongs to another container or system, so rescue cannot tell.\n"
            "Look there. If you are sure that it is dead, add --force."
        )
    doing = "is still at work on it"
    if standstill := standstill_of(run):
        doing = f"has it {standstill}"
    return MayBeLive(
        f"{run.id} may still be running: Claude Code (pid {pid}) {doing}.\n"
        "Recovering it now would do the work twice. Let it go on, or stop it under /workflows and run this again. "
        "If you are sure that it is dead, add --force."
    )


def commands_left_running(attempt: Attempt) -> Iterator[tuple[int, ToolCall]]:
    """Yield each command of a killed agent that has outlived Claude Code, after its pid."""
    commands = [tool for tool in attempt.tools if tool.unanswered and script_of(tool)]
    if not commands or attempt.from_a_pack:
        return
    since = (attempt.started or 0) - _SLACK_SECONDS
    processes = [process for process in system.all_processes() if process.started >= since]
    processes = [process for process in processes if Path(process.cwd).is_relative_to(attempt.cwd)]
    for tool in commands:
        parts = [command.words for command in split(script_of(tool)) if command.words]
        for process in processes:
            # Claude Code's shell has the whole command in its arguments, and its children each have a part.
            if any(tool.target in word for word in process.command) or process.command in parts:
                yield process.pid, tool
                break
