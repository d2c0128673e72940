"""The Claude Code processes that `finish` starts."""

import fcntl
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rescue.documents import replace_file, to_json
from rescue.finish.model import Settings
from rescue.journal import headless
from rescue.journal.headless import Headless, Start

POLL_SECONDS = 0.2
_SECONDS_TO_END = 10
_SECONDS_BETWEEN_LOOKS_FOR_ANSWERS = 1
# Without this, `claude -p` ends a Workflow ten minutes after its own last turn.
_WAIT_FOR_THE_WORKFLOW = {"CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS": "0"}


class Children:
    """A child has its own session, and files for input and output, so it goes on if `finish` is killed outright."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.known: list[Headless] = []
        self.processes: list[subprocess.Popen[bytes]] = []
        self.answered_at: dict[Headless, float] = {}
        self.next_look_at = 0.0

    def start(
        self, folder: Path, start: Start, message: str, cwd: Path, flags: Sequence[str], env: Mapping[str, str]
    ) -> Headless:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / headless.MESSAGE).write_text(message, encoding="utf-8", errors="backslashreplace")
        replace_file(folder / headless.START, to_json(start))
        child = Headless(folder, start)
        self.known.append(child)
        # Ours come last, so that the person's cannot change the session or the format that is read back.
        command = [self.settings.claude, *self.settings.flags, "--print", "--session-id", start.session, *flags]
        command += ["--output-format", "stream-json", "--verbose"]
        with (
            open(folder / headless.MESSAGE, "rb") as stdin,
            open(folder / headless.OUTPUT, "wb") as stdout,
            open(folder / headless.ERRORS, "wb") as stderr,
        ):
            fcntl.flock(stdout, fcntl.LOCK_EX)  # the child inherits it, and holds it alone once we close ours
            try:
                process = subprocess.Popen(
                    command,
                    cwd=cwd,
                    env={**os.environ, **_WAIT_FOR_THE_WORKFLOW, **env},
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                stderr.write(f"it could not be started: {error}".encode())
            else:
                self.processes.append(process)
                replace_file(folder / headless.PID, str(process.pid))
        return child

    def adopt(self, survivor: Headless) -> None:
        """Answer for a child of a `finish` that was killed."""
        self.known.append(survivor)

    def running(self) -> list[Headless]:
        self.processes = [process for process in self.processes if process.poll() is None]  # this also reaps them
        self.known = [child for child in self.known if child.is_running or self._is_still_exiting(child)]
        return list(self.known)

    def _is_still_exiting(self, child: Headless) -> bool:
        return any(process.pid == child.pid for process in self.processes)

    def stop_revivals_that_have_answered(self) -> None:
        """An agent ends with its answer. A main session stays for as long as a server that it started is up."""
        now = time.monotonic()
        if now < self.next_look_at:
            return
        self.next_look_at = now + _SECONDS_BETWEEN_LOOKS_FOR_ANSWERS
        for child in self.running():
            if child not in self.answered_at:
                if child.start.revives and child.events("result"):
                    self.answered_at[child] = now  # most will have ended on their own by the next look
            elif now - self.answered_at[child] < _SECONDS_TO_END:
                send(child, signal.SIGTERM)
            else:
                send(child, signal.SIGKILL)

    def stop_all(self) -> None:
        """SIGTERM first, on which Claude Code writes out its transcripts and ends its own commands."""
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            for child in self.running():
                send(child, signal_number)
            deadline = time.monotonic() + _SECONDS_TO_END
            while self.running() and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS / 4)


def send(child: Headless, signal_number: int) -> None:
    # Only its lock shows that the pid is still its own.
    if child.pid and child.is_running:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal_number)


def keep_transcript(child: Headless) -> None:
    """Claude Code deletes its own after 30 days, and the plan's folder is to hold the result."""
    source, target = child.session_transcript, child.folder / headless.TRANSCRIPT
    if source and not target.exists():
        draft = target.with_suffix(".draft")
        shutil.copyfile(source, draft)
        draft.replace(target)
