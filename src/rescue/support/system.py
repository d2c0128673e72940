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
    """A lock that leaves no file in the person's checkout."""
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
    """Whether Claude Code's `pidDomain` names another container or system, where a pid means something else."""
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
        return cls(pid, start_ticks(pid) or str(process.create_time()) if process else "ended")

    @classmethod
    def current(cls) -> "ProcessId":
        return cls.of(os.getpid())

    @property
    def is_running(self) -> bool:
        return self.start != "ended" and self == ProcessId.of(self.pid)


def running_process(pid: int) -> "psutil.Process | None":
    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process
    except (psutil.Error, OSError, ValueError, OverflowError):
        return None


def start_ticks(pid: int) -> str:
    """When the process started, in clock ticks since boot, or "" outside Linux. It outlasts a change of clock."""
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
    """None if the process has ended or is somebody else's."""
    import psutil

    process = running_process(pid)
    try:
        return ProcessInfo(pid, process.cmdline(), process.cwd(), process.create_time()) if process else None
    except (psutil.Error, OSError):
        return None


def all_processes() -> list[ProcessInfo]:
    import psutil

    return list(filter(None, map(process_info, psutil.pids())))


def detached() -> dict[str, Any]:
    """The arguments of Popen for a child that has no terminal, and that outlives its parent."""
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
    """The POSIX shell that runs a plan's steps, or "". On Windows it is the Git Bash that Claude Code uses."""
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
    """A symbolic link, or on Windows a junction."""
    try:
        status = path.lstat()
    except OSError:
        return False
    return stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == _JUNCTION


def changed_at(path: Path) -> float:
    """When the file was last written. `touch` can set back its mtime but not its ctime, which Windows lacks."""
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
def kept_awake(is_wanted: bool) -> Iterator[None]:
    """Hold off idle sleep. The helper never outlives this process, even one that is killed outright."""
    with ExitStack() as stack:
        if is_wanted and sys.platform == "win32":
            import ctypes

            ctypes.windll.kernel32.SetThreadExecutionState(_ES_CONTINUOUS | _ES_SYSTEM_REQUIRED)
            stack.callback(ctypes.windll.kernel32.SetThreadExecutionState, _ES_CONTINUOUS)
        elif is_wanted and (command := _keep_awake_command()):
            nowhere = subprocess.DEVNULL
            with suppress(OSError):
                helper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, **detached())
                stack.enter_context(helper)
                stack.callback(kill_tree, helper.pid)
        yield


def _keep_awake_command() -> list[str]:
    if caffeinate := shutil.which("caffeinate"):
        return [caffeinate, "-i", "-w", str(os.getpid())]
    if inhibit := shutil.which("systemd-inhibit"):
        return [inhibit, "--what=idle:sleep", "--who=rescue", "--why=Finishing a Workflow run", "cat"]
    return []
