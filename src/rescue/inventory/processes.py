"""Whether the Claude Code that ran a run is still running it."""

import re
from pathlib import Path

from msgspec import Struct

from rescue.journal.lines import moment, read_document
from rescue.journal.locate import modified
from rescue.journal.model import Run
from rescue.journal.paths import names_in

# claude agent wf_1c9e-3 (pid 4182 start 918273)
_LOCK = re.compile(r"\(pid (?P<pid>\d{1,9})(?: start (?P<ticks>.+?))?\)")
_SLACK_SECONDS = 3
_SESSION_SLACK_SECONDS = 60
_START_TICKS_FIELD = 19  # of /proc/PID/stat, counted from the first field after the program's name


class _SessionFile(Struct, rename="camel"):
    pid: int = 0
    session_id: str = ""
    proc_start: str | int = ""
    started_at: float | None = None


def open_sessions(config: Path) -> dict[str, tuple[int, float]]:
    """The pid and start of each session whose process is alive."""
    sessions = {}
    for name in names_in(config / "sessions"):
        if not name.endswith(".json"):
            continue
        session = read_document(config / "sessions" / name, _SessionFile)
        if not session or not session.pid:
            continue
        process_start = _start_of_process(session.pid, str(session.proc_start))
        if not process_start:
            continue
        # A process that is younger than the session has only been given the same pid.
        session_start = moment(session.started_at) or process_start
        if process_start <= session_start + _SESSION_SLACK_SECONDS:
            sessions[session.session_id] = (session.pid, process_start)
    return sessions


def live_process(run: Run, sessions: dict[str, tuple[int, float]], git_dir: Path | None = None) -> int | None:
    """The pid that may still be running `run`. A run that is over is not live, however long Claude Code stays open."""
    if run.reviver:
        return run.reviver
    if run.over:
        return None

    own_ends = [attempt.ended or 0 for attempt in run.attempts if not attempt.revives]
    last_activity = max([run.touched, *own_ends])
    for session_id in run.sessions:
        if session_id not in sessions:
            continue
        pid, process_start = sessions[session_id]
        # `claude --resume` opens the session again, but not the run that died with it.
        if process_start <= last_activity + _SLACK_SECONDS:
            return pid

    if not git_dir:
        return None
    for attempt in run.attempts:
        if attempt.worktree:
            holder = lock_holder(git_dir / "worktrees" / attempt.worktree / "locked")
            if holder:
                return holder
    return None


def lock_holder(lock_file: Path) -> int | None:
    """The live process that locked a worktree. Locks outlive a killed one."""
    try:
        lock = _LOCK.search(lock_file.read_text(errors="replace"))
    except OSError:
        return None
    if not lock:
        return None
    pid = int(lock["pid"])
    process_start = _start_of_process(pid, lock["ticks"] or "")
    # A process that is younger than the lock has only been given the same pid.
    if process_start and process_start <= modified(lock_file) + _SLACK_SECONDS:
        return pid
    return None


def _start_of_process(pid: int, recorded_ticks: str) -> float | None:
    """When the process started, unless it is dead or the pid now belongs to another."""
    import psutil  # slow to import, and most runs have no process left to ask about

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE or _is_another_process(pid, recorded_ticks):
            return None
        return float(process.create_time())
    except (psutil.Error, OSError, ValueError, OverflowError):
        return None


def _is_another_process(pid: int, recorded_ticks: str) -> bool:
    """On Linux, Claude Code records when it started in clock ticks since boot. Elsewhere this cannot tell."""
    stat_file = Path(f"/proc/{pid}/stat")
    if not recorded_ticks.isdigit() or not stat_file.exists():
        return False
    # The program's name is in brackets, and may itself hold spaces and brackets.
    _, _, after_name = stat_file.read_text().rpartition(")")
    return after_name.split()[_START_TICKS_FIELD] != recorded_ticks
