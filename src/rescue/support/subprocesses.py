"""Wait for a program, but not for ever."""

import subprocess
from typing import Any

from rescue.support.system import detached, kill_tree, shell
from rescue.support.text import one_line


def output_within(seconds: float, process: "subprocess.Popen[bytes]", stdin: bytes) -> tuple[bytes, bytes]:
    """`process` leads a session of its own, so that a timeout or Ctrl-C can end all that it started."""
    with process:
        try:
            return process.communicate(stdin, seconds)
        finally:
            if process.returncode is None:
                kill_tree(process.pid)


def run_within(
    seconds: float, command: str | list[str], stdin: bytes = b"", **options: Any
) -> subprocess.CompletedProcess[str]:
    """Like `subprocess.run`, but the program has no terminal, and a timeout ends all that it started."""
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(command, **(pipes | options), **detached())
    output, errors = output_within(seconds, process, stdin)
    texts = (data.decode(errors="replace") for data in (output or b"", errors))
    return subprocess.CompletedProcess(command, process.returncode, *texts)


def answer_of(command: list[str], environment: dict[str, str]) -> str:
    """What a quick program prints, or "" if it is missing, slow or fails."""
    try:
        done = run_within(5, command, env=environment)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout.strip()


def complaint_of(command: str) -> str:
    """Run a command in the POSIX shell. Return what it said if it failed, and otherwise ""."""
    done = subprocess.run([shell(), "-c", command], stdin=subprocess.DEVNULL, capture_output=True)
    if not done.returncode:
        return ""
    return one_line(done.stderr.decode(errors="replace"), 300) or f"status {done.returncode}"
