"""Locks and processes, which differ between operating systems. No other module asks which system this is."""

import io
import os
import select
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rescue.errors import RescueError

if TYPE_CHECKING:
    import psutil

# psutil and filelock are imported where they are used, since the hooks cannot afford to wait for them.

IS_WINDOWS = sys.platform == "win32"
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_START_TICKS_FIELD = 19  # of /proc/PID/stat, counted from the first field after the program's name
WHY_NO_REMOVALS = "removals are untested on Windows, where one can empty a junction's target" if IS_WINDOWS else ""
NO_SHELL = (
    "Git Bash was not found, and rescue needs it for its shell commands.",
    "Install Git for Windows, or set CLAUDE_CODE_GIT_BASH_PATH to its bash.exe.",
)
_ENDED = "ended"
_SECONDS_FOR_A_HELPER = 5
_JUNCTION = 0xA0000003
_ES_CONTINUOUS, _ES_SYSTEM_REQUIRED = 0x80000000, 0x1


class Locked(Exception):
    """Another process holds the lock."""


@contextmanager
def lock(path: Path, patience: float = -1) -> Iterator[None]:
    """Hold the lock at `path`, waiting up to `patience` seconds for it. It ends with its process."""
    from filelock import FileLock, Timeout

    try:
        held = FileLock(path, timeout=patience).acquire()
    except Timeout:
        raise Locked from None
    with held:
        yield


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Hold a lock that leaves no file in the person's checkout."""
    if sys.platform == "win32":  # which cannot open a folder, and deletes a lock file on release
        with lock(folder / ".lock"):
            yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with lock(path, patience=0):
            return False
    except Locked:
        return True


def is_another_pid_domain(domain: str) -> bool:
    """Return whether a pid domain names another container or system, where a pid means something else."""
    platform, _, place = domain.partition(":")
    if not domain or platform != sys.platform:
        return bool(domain)
    if sys.platform == "win32":
        return place.lower() not in (os.environ.get("COMPUTERNAME", "").lower(), socket.gethostname().lower())
    try:
        machine, _, namespace = place.partition(":")  # 3d1219c7…:pid:[4026531836]
        if namespace != os.readlink("/proc/self/ns/pid"):
            return True
        return machine != Path("/etc/machine-id").read_text().strip()
    except OSError:
        return False


class ProcessId(NamedTuple):
    """A pid with its start, since pids are reused."""

    pid: int
    start: str

    @classmethod
    def of(cls, pid: int) -> "ProcessId":
        process = running_process(pid)
        if not process:
            return cls(pid, _ENDED)
        return cls(pid, start_ticks(pid) or _fixed_start(process))

    @classmethod
    def current(cls) -> "ProcessId":
        return cls.of(os.getpid())

    @property
    def is_running(self) -> bool:
        return self.start != _ENDED and self == ProcessId.of(self.pid)


def _fixed_start(process: "psutil.Process") -> str:
    """Return the start that the kernel noted.

    On macOS, psutil shifts `create_time()` by every step of the clock since it was imported, so two of our processes
    would disagree about it. For its own comparisons it keeps the unshifted time, which has no public name.
    """
    _pid, start = process._ident  # type: ignore[attr-defined]
    return str(start)


def running_process(pid: int) -> "psutil.Process | None":
    import psutil

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return process
    except (psutil.Error, OSError, ValueError, OverflowError):
        return None


def start_ticks(pid: int) -> str:
    """Return when the process started, in clock ticks since boot, or "" outside Linux."""
    try:
        # The program's name is in brackets, and may itself hold spaces and brackets.
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[_START_TICKS_FIELD]
    except OSError:
        return ""


class ProcessInfo(NamedTuple):
    pid: int
    command: list[str]
    cwd: str
    started: float


def process_info(pid: int) -> ProcessInfo | None:
    """Return None if the process has ended or is somebody else's."""
    import psutil

    process = running_process(pid)
    if not process:
        return None
    try:
        return ProcessInfo(pid, process.cmdline(), process.cwd(), process.create_time())
    except (psutil.Error, OSError):
        return None


def environment_of(pid: int) -> dict[str, str]:
    """Return the environment that a process of ours was started with, or nothing if that cannot be read."""
    import psutil

    process = running_process(pid) if pid else None
    with suppress(psutil.Error, OSError):
        if process:
            return process.environ()
    return {}


def all_processes() -> list[ProcessInfo]:
    import psutil

    return list(filter(None, map(process_info, psutil.pids())))


def detached() -> dict[str, Any]:
    """Return the arguments of Popen for a child that has no terminal, and that outlives its parent."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
    return {"start_new_session": True}


def end_processes(ids: list[ProcessId], patience: float = 10) -> None:
    """Ask these to end, on which Claude Code writes out its transcripts. Then kill what is left of them."""
    import psutil

    processes = [process for id in ids if id.is_running and (process := running_process(id.pid))]
    descendants = []
    for process in processes:
        with suppress(psutil.Error):
            descendants += process.children(recursive=True)
            process.terminate()
    _, alive = psutil.wait_procs(processes, patience)
    for process in alive + descendants:
        with suppress(psutil.Error):
            process.kill()


def kill_tree(pid: int) -> None:
    """Kill a detached child, and all that it started."""
    if sys.platform == "win32":
        end_processes([ProcessId.of(pid)], patience=0)
    else:
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)


def find_shell() -> str:
    """Return the POSIX shell that runs a plan's steps, or "". On Windows that is Git Bash."""
    if not IS_WINDOWS:
        return "/bin/sh"
    git = shutil.which("git")
    beside_git = [parent / "bin/bash.exe" for parent in Path(git).parents] if git else []
    candidates = [Path(os.environ.get("CLAUDE_CODE_GIT_BASH_PATH", "")), *beside_git]
    return next((str(candidate) for candidate in candidates if candidate.is_file()), "")


def shell() -> str:
    if found := find_shell():
        return found
    raise RescueError("\n".join(NO_SHELL))


def use_utf8_in_pipes() -> None:
    """Windows would write them in its ANSI code page. Nothing that an agent wrote may make printing fail."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if IS_WINDOWS else None, errors="backslashreplace")


def is_link(path: Path) -> bool:
    """Return whether the path is a symbolic link, or on Windows a junction."""
    try:
        status = path.lstat()
    except OSError:
        return False
    return stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == _JUNCTION


def changed_at(path: Path) -> float:
    """Return when the file was last written. `touch` can set back its mtime but not its ctime, which Windows lacks."""
    status = path.lstat()
    return max(status.st_mtime, status.st_ctime) if IS_WINDOWS else status.st_ctime


def line_typed_within(seconds: float) -> bool:
    """Wait for Enter in the terminal. A job in the background must not read it, or it would be stopped."""
    if sys.platform == "win32":
        import msvcrt

        time.sleep(seconds)
        return msvcrt.kbhit() and msvcrt.getwch() == "\r"
    began = time.monotonic()
    with suppress(OSError):
        was_typed = select.select([sys.stdin], [], [], seconds)[0]
        if was_typed and os.tcgetpgrp(0) == os.getpgrp() and sys.stdin.readline():
            return True
    time.sleep(max(seconds - (time.monotonic() - began), 0))
    return False


def can_keep_awake() -> bool:
    return IS_WINDOWS or bool(_keep_awake_command())


@contextmanager
def kept_awake(is_wanted: bool) -> Iterator[bool]:
    """Hold off idle sleep, and yield whether that worked. No helper outlives this process, even a killed one."""
    with ExitStack() as stack:
        yield is_wanted and _keep_awake(stack)


def _keep_awake(stack: ExitStack) -> bool:
    if sys.platform == "win32":
        import ctypes

        set_state = ctypes.windll.kernel32.SetThreadExecutionState
        stack.callback(set_state, _ES_CONTINUOUS)
        return bool(set_state(_ES_CONTINUOUS | _ES_SYSTEM_REQUIRED))
    command = _keep_awake_command()
    if not command:
        return False
    nowhere = subprocess.DEVNULL
    try:
        helper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, **detached())
    except OSError:
        return False
    stack.enter_context(helper)
    stack.callback(kill_tree, helper.pid)
    return True


def _keep_awake_command() -> list[str]:
    """Return a helper that works here. That of systemd is also installed where no logind runs, or where it refuses."""
    if (caffeinate := shutil.which("caffeinate")) and _succeeds([caffeinate, "-i", "true"]):
        return [caffeinate, "-i", "-w", str(os.getpid())]
    if inhibit := shutil.which("systemd-inhibit"):
        for what in ("idle:sleep", "idle"):  # over ssh, only the second may be allowed
            command = [inhibit, f"--what={what}", "--who=rescue", "--why=Finishing a Workflow run"]
            if _succeeds([*command, "true"]):
                return [*command, "cat"]
    return []


def _succeeds(command: list[str]) -> bool:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS_FOR_A_HELPER, **detached()
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0
