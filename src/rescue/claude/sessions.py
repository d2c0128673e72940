"""Which sessions of Claude Code are open, as the files that each running process keeps tell it."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from rescue.claude.locate import modified
from rescue.claude.paths import names_in
from rescue.claude.setup.session_notes import read_note
from rescue.support import system
from rescue.support.lenient_json import fit
from rescue.support.lines import moment, parse_line, read_document, read_lines, text_or_empty
from rescue.support.patterns import regex

CANNOT_TELL = -1  # in place of a pid that belongs to another container or system

# claude agent wf_1c9e-3 (pid 4182 start 918273)
_LOCK_REASON = regex(r"claude \w+ .*\(pid (?P<pid>\d{1,9})(?: start (?P<ticks>.+?))?\)")
_LEAVES_A_SESSION = regex(r"/(?:clear|new|reset|resume)\b")
_HISTORY_TAIL_BYTES = 2**20
_LOCK_SLACK_SECONDS = 3
_SESSION_SLACK_SECONDS = 60


class OpenSession(Struct, frozen=True):
    """A session whose process is alive, or may be. Older runtimes leave the texts empty."""

    pid: int  # or CANNOT_TELL
    started: float
    kind: str = ""  # "interactive", also for `claude -p`, or "bg"
    status: str = ""  # "busy", "idle" or "waiting"
    entrypoint: str = ""  # "cli" in a terminal, "sdk-cli" for `claude -p`
    waiting_for: str = ""
    is_watched: bool = True  # False for a background session that nobody is attached to
    was_left: bool = False  # the process has gone on to another session, as after /clear, and still runs its Workflows

    @property
    def is_in_the_background(self) -> bool:
        return self.kind == "bg"

    @property
    def is_idle(self) -> bool:
        return self.status == "idle"

    @property
    def waits_for_the_person(self) -> bool:
        return self.status == "waiting"


class _SessionFile(Struct, rename="camel"):
    pid: int = 0
    session_id: str = ""
    proc_start: str | int = ""
    started_at: float | None = None
    pid_domain: str = ""
    cwd: str = ""
    session_since: float | None = None  # of a session that took another's place in this process
    kind: str = ""
    status: str = ""
    entrypoint: str = ""
    waiting_for: str = ""
    unwatched: bool = False


class TypedPrompt(Struct, rename="camel"):
    display: str = ""
    timestamp: float = 0
    project: str = ""
    session_id: str = ""


def open_sessions(config: Path) -> dict[str, OpenSession]:
    """Return the sessions of a configuration folder whose process is alive, or may be, by session id."""
    sessions: dict[str, OpenSession] = {}
    for path, file in _session_files(config):
        started = moment(file.started_at) or modified(path)
        if system.is_another_pid_domain(file.pid_domain):
            if not _ended_with_its_rescue(file.session_id):
                sessions[file.session_id] = _open_session(file, CANNOT_TELL, started)
        elif _is_still_that_process(file.pid, str(file.proc_start), started + _SESSION_SLACK_SECONDS):
            for session_id in _sessions_left_by(file, config):
                sessions.setdefault(session_id, OpenSession(file.pid, started, was_left=True))
            sessions[file.session_id] = _open_session(file, file.pid, started)
    return sessions


def present_session(config: Path, session: str) -> str:
    """Return the session that this one's process now has. After /clear, that is another."""
    sessions = open_sessions(config)
    if session in sessions and sessions[session].was_left:
        for other, process in sessions.items():
            if process.pid == sessions[session].pid and not process.was_left:
                return other
    return session


def _session_files(config: Path) -> Iterator[tuple[Path, _SessionFile]]:
    folder = config / "sessions"
    for name in names_in(folder):
        if not name.endswith(".json"):
            continue
        file = read_document(folder / name, _SessionFile)
        if file and file.pid:
            yield folder / name, file


def _open_session(file: _SessionFile, pid: int, started: float) -> OpenSession:
    return OpenSession(pid, started, file.kind, file.status, file.entrypoint, file.waiting_for, not file.unwatched)


def _sessions_left_by(file: _SessionFile, config: Path) -> Iterator[str]:
    """Yield the sessions that a process had before its present one. Only the history of prompts ties it to them."""
    if not file.session_since:
        return
    for prompt in typed_prompts(config, holding='"/'):
        if prompt.project != file.cwd or not _LEAVES_A_SESSION.match(prompt.display):
            continue
        if (file.started_at or 0) <= prompt.timestamp <= file.session_since:
            yield prompt.session_id


def typed_prompts(config: Path, holding: str) -> Iterator[TypedPrompt]:
    """Yield the recent prompts of all sessions whose line in the history holds this text."""
    history = config / "history.jsonl"
    if not history.is_file():
        return
    for raw in read_lines(history, _HISTORY_TAIL_BYTES):
        if holding.encode() in raw and (prompt := fit(parse_line(raw), TypedPrompt)):
            yield prompt


def _ended_with_its_rescue(session_id: str) -> bool:
    """Return whether the `rescue` that started the session has gone. Its lock shows across containers."""
    lock = read_note(session_id).lock
    return bool(lock) and not system.is_locked(Path(lock))


def is_the_runtimes_lock(reason: str) -> bool:
    """Return whether a worktree was locked by Claude Code, and not by a person."""
    return _LOCK_REASON.match(reason) is not None


def lock_holder(lock_file: Path) -> int | None:
    """Return the pid of the live Claude Code that locked a worktree. Locks outlive a killed one."""
    lock = _LOCK_REASON.match(text_or_empty(lock_file))
    if not lock:
        return None
    pid = int(lock["pid"])
    if _is_still_that_process(pid, lock["ticks"] or "", modified(lock_file) + _LOCK_SLACK_SECONDS):
        return pid
    return None


def _is_still_that_process(pid: int, recorded_ticks: str, started_by: float) -> bool:
    """Tell a process from a later one with the same pid: by its start in ticks on Linux, and elsewhere by its age."""
    process = system.running_process(pid)
    if not process:
        return False
    ticks = system.start_ticks(pid)
    if ticks and recorded_ticks.isdigit():
        return ticks == recorded_ticks
    return process.create_time() <= started_by
