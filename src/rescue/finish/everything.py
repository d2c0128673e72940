"""`rescue finish --all`: choose the machine's interrupted runs, and give each to a `finish` of its own."""

import json
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from rescue.claude.conversation import Conversation
from rescue.claude.locate import Archive, find
from rescue.claude.quits import may_have_been_quit
from rescue.claude.runs.read import read_run
from rescue.finish import armed, guard
from rescue.finish import conversation as conversations
from rescue.finish.decide.stops import why_the_guard_stays_out
from rescue.finish.model import Progress
from rescue.finish.queue import all_tickets
from rescue.journal.chain import read_chain
from rescue.reports.overview import Summary, overview
from rescue.support import system
from rescue.support.text import one_line

_A_DAY = 86_400
_POLL_SECONDS = 0.3
_SECONDS_TO_STOP = 90


def interrupted_runs() -> list[Summary]:
    """Return the machine's runs that need attention, nearest to done first."""
    runs = [run for run in overview(Archive()).runs if run.needs_attention]
    return sorted(runs, key=lambda run: (run.calls - run.completed, -run.ended))


def why_it_is_left_out(run: Summary) -> str:
    """Return why the run is finished only if the person names or ticks it, or ""."""
    if run.may_have_been_stopped:
        return "you may have stopped it"
    if armed.read_followed(run.run_id) and (why := why_the_guard_stays_out(guard.how_it_ended(run.run_id))):
        return why
    if not run.ended_by:
        return "no limit, outage or crash ended it"
    if run.ended_by == "crash" and _may_have_been_quit(run):
        return "you may have quit while it was at work"
    if run.ended < time.time() - _A_DAY:
        return "it ended more than a day ago"
    conversation = conversation_of(run)
    if conversation and (words := conversation.written_since_the_launch):
        return f'you have written in its conversation since: "{one_line(words[-1].text, 60)}"'
    return ""


def _may_have_been_quit(run: Summary) -> bool:
    _, files = find(run.run_id)
    launched_at = read_run(files, "endings").started or 0
    return any(may_have_been_quit(Path(session), launched_at) for session in files.sessions)


def conversation_of(run: Summary) -> Conversation | None:
    return conversations.conversation_of(read_chain(*find(run.run_id)))


class _Child:
    """One `rescue finish`, whose lines are passed on under the run's name."""

    def __init__(self, run: Summary, words: Sequence[str], progress: Progress) -> None:
        self.run = run
        self.last_lines: list[str] = []
        self.output = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this does)
        command = [sys.executable, "-P", "-m", "rescue", "finish", run.run_id, "--yes", "--json", *words]
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=self.output, stderr=subprocess.PIPE, **system.detached()
        )
        self.reader = threading.Thread(target=self._pass_on, args=(self.process.stderr, progress), daemon=True)
        self.reader.start()

    def _pass_on(self, lines: IO[bytes], progress: Progress) -> None:
        for raw in lines:
            line = raw.decode(errors="replace").rstrip()
            stamp, _, news = line.partition("  ")
            if stamp.replace(":", "").isdecimal():
                progress.say(f"{one_line(self.run.name, 30)}: {news}")
            elif line:
                self.last_lines = [*self.last_lines[-1:], line]

    @property
    def is_busy(self) -> bool:
        """Whether it is looking or at work, and has not begun to wait for a limit, a turn or the person."""
        if self.process.poll() is not None:
            return False
        tickets = [ticket for ticket in all_tickets() if ticket.process.pid == self.process.pid]
        return not tickets or tickets[0].activity == "working" or not tickets[0].is_held_up

    def report(self) -> dict[str, Any]:
        self.process.wait()
        self.reader.join()
        with self.output:
            self.output.seek(0)
            printed = self.output.read()
        if printed:
            return dict(json.loads(printed))
        message = " ".join(self.last_lines) or f"It ended with status {self.process.returncode}."
        next_step = f"rescue finish {self.run.run_id}"
        return {"run_id": self.run.run_id, "finished": False, "stopped": "error", "message": message, "next": next_step}


def finish_all(runs: list[Summary], words: Sequence[str], progress: Progress) -> list[dict[str, Any]]:
    """Finish the runs in one queue and under one set of caps. `words` are the flags of each `finish`."""
    words = [f"--pool={uuid.uuid4().hex}", *words]
    children: list[_Child] = []
    try:
        for run in runs:
            while any(child.is_busy for child in children):
                time.sleep(_POLL_SECONDS)
            children.append(_Child(run, words, progress))
        return [child.report() for child in children]
    finally:
        running = [system.ProcessId.of(child.process.pid) for child in children if child.process.poll() is None]
        system.end_processes(running, _SECONDS_TO_STOP)
