"""Wait for a program, but not for ever."""

import subprocess

from rescue.support.system import kill_tree


def output_within(seconds: float, process: "subprocess.Popen[bytes]", stdin: bytes) -> tuple[bytes, bytes]:
    """`process` leads a session of its own, so that a timeout or Ctrl-C can end all that it started."""
    with process:
        try:
            return process.communicate(stdin, seconds)
        finally:
            if process.returncode is None:
                kill_tree(process.pid)


def answer_of(command: list[str], environment: dict[str, str]) -> str:
    """What a quick program prints, or "" if it is missing, slow or fails."""
    try:
        process = subprocess.run(
            command, capture_output=True, text=True, timeout=5, stdin=subprocess.DEVNULL, env=environment
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if process.returncode else process.stdout.strip()
