"""Whether the Claude Code that ran a run is still running it."""

import re
from pathlib import Path

import psutil
from msgspec import Struct

from rescue.journal.lines import moment, read_document
from rescue.journal.locate import modified, names_in
from rescue.journal.model import Run

_LOCK = re.compile(r"\(pid (\d{1,9})(?: start (.+?))?\)")
_SLACK_SECONDS = 3


class _SessionFile(Struct, rename="camel"):
    pid: int = 0
    session_id: str = ""
    proc_start: str | int = ""
    started_at: float | None = None


def _started(pid: int, ticks: str = "") -> float | None:
    """When the process started, unless it is dead or the pid now belongs to another."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        stat = Path(f"/proc/{pid}/stat")
        if ticks.isdigit() and stat.exists() and stat.read_text().rpartition(")")[2].split()[19] != ticks:
            return None
        return float(process.create_time())
    except (psutil.Error, OSError, ValueError, OverflowError):
        return None


def lock_holder(lock_file: Path) -> int | None:
    """The live process that locked a worktree. Locks outlive a killed one."""
    try:
        found = _LOCK.search(lock_file.read_text(errors="replace"))
    except OSError:
        return None
    started = _started(int(found[1]), found[2] or "") if found else None
    return int(found[1]) if found and started and started <= modified(lock_file) + _SLACK_SECONDS else None


def open_sessions(config: Path) -> dict[str, tuple[int, float]]:
    """The pid and start of each session whose process is alive."""
    sessions = {}
    for name in names_in(config / "sessions"):
        file = read_document(config / "sessions" / name, _SessionFile) if name.endswith(".json") else None
        started = _started(file.pid, str(file.proc_start)) if file and file.pid else None
        if file and started and started <= (moment(file.started_at) or started) + 60:
            sessions[file.session_id] = (file.pid, started)
    return sessions


def live_process(run: Run, sessions: dict[str, tuple[int, float]], git_dir: Path | None = None) -> int | None:
    """The pid that may still be running `run`. A run that is over is not live, however long Claude Code stays open."""
    if run.over:
        return None
    for pid, started in (sessions[it] for it in run.sessions if it in sessions):
        # `claude --resume` opens the session again, but not the run that died with it.
        if started <= max(run.touched, run.ended or 0) + _SLACK_SECONDS:
            return pid
    locks = (git_dir / "worktrees" / it.worktree / "locked" for it in run.attempts if it.worktree and git_dir)
    return next(filter(None, map(lock_holder, locks)), None)
