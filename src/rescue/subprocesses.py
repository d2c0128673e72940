"""Wait for a program, but not for ever."""

import os
import signal
import subprocess
from contextlib import suppress


def output_within(seconds: float, process: "subprocess.Popen[bytes]", stdin: bytes) -> tuple[bytes, bytes]:
    """`process` leads a session of its own, so that a timeout or Ctrl-C can end all that it started."""
    try:
        return process.communicate(stdin, seconds)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
