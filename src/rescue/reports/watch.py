"""Follow a live run, by reading its files again every half second."""

import time
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from rescue.claude.locate import Archive, RunFiles, find
from rescue.claude.runs.read import read_run
from rescue.claude.transcripts.reader import read_start
from rescue.inventory.liveness import live_among
from rescue.journal.finishes import finish_at_work_on
from rescue.journal.model import CAUSE_WORDS, OWN_FAULTS, Attempt, Call, Run
from rescue.reports.overview import summary_of
from rescue.support.text import count, local_time, one_line

POLL_SECONDS = 0.5
_QUIET_POLLS = 6  # a headless run that meets a limit has gone on or ended by then

EventKind = Literal["watching", "finished", "killed", "failed", "restarted", "paused", "ended"]


class Event(Struct, frozen=True):
    event: EventKind
    run_id: str
    at: float
    message: str
    label: str = ""
    cause: str = ""
    next: str = ""


def follow(reference: str) -> Iterator[Event]:
    _, run, _ = _look(reference)
    yield Event("watching", run.id, time.time(), f"{one_line(run.name, 60)} ({run.id})")
    told: set[tuple[str, EventKind]] = set()
    quiet_polls = 0
    while True:
        archive, run, live = _look(reference)
        if not live:  # it may have written its last lines between the reading and the look at its process
            archive, run, live = _look(reference)
        quiet_polls += 1
        for call in run.calls:
            for attempt, kind, message in _happenings(run, call, live):
                if (attempt.id, kind) not in told:
                    told.add((attempt.id, kind))
                    quiet_polls = 0
                    label = _label(call, attempt, archive.runs[run.id])
                    yield Event(kind, run.id, time.time(), message, label, attempt.ending.cause)
        if not live:
            yield _ended(run, archive)
            return
        if quiet_polls == _QUIET_POLLS and _only_waits_for_a_limit(run):
            yield _paused(run)
        time.sleep(POLL_SECONDS)


def _look(reference: str) -> tuple[Archive, Run, bool]:
    archive, files = find(reference)  # anew each time: after /clear, the run goes on in another session
    run = read_run(files, "endings")
    return archive, run, bool(live_among([run], archive))


def _happenings(run: Run, call: Call, live: bool) -> Iterator[tuple[Attempt, EventKind, str]]:
    for place, attempt in enumerate(call.attempts):
        if place:
            stalled = call.attempts[place - 1].ending.cause == "stall"
            why = "after a stall" if stalled else "after it had stopped"
            yield attempt, "restarted", f"attempt {place + 1}, {why}"
        cause = attempt.ending.cause
        told_as_a_restart = cause == "stall" and attempt is not call.attempts[-1]
        if told_as_a_restart or (live and _may_be_at_work(attempt, run)):
            continue
        if attempt.completed:
            yield attempt, "finished", ""
        elif cause in OWN_FAULTS:
            yield attempt, "failed", CAUSE_WORDS[cause]
        else:
            yield attempt, "killed", CAUSE_WORDS[cause]


def _may_be_at_work(attempt: Attempt, run: Run) -> bool:
    """While the run is live, a transcript that merely stops belongs to an agent at work."""
    cause = attempt.ending.cause
    if cause == "process_killed":
        return True
    return not (attempt.arrival or cause in ("usage_limit", "api_error") or run.kind == "session")


def _label(call: Call, attempt: Attempt, files: RunFiles) -> str:
    """Older runtimes journal no label, and their record comes only at the end."""
    if call.label or call.prompt or call.preview:
        return call.name
    for path in files.transcripts_of(attempt.id):
        if prompt := read_start(path).prompt:
            return one_line(prompt, 60)
    return call.name


def _only_waits_for_a_limit(run: Run) -> bool:
    causes = {call.cause for call in run.gaps}
    return "usage_limit" in causes and "process_killed" not in causes


def _paused(run: Run) -> Event:
    until = f" until {local_time(run.resets_at)}" if run.resets_at else ""
    return Event("paused", run.id, time.time(), f"by a usage limit{until}; it goes on by itself", cause="usage_limit")


def _ended(run: Run, archive: Archive) -> Event:
    summary = summary_of(archive, archive.runs[run.id])
    if finish_at_work_on(run.id):
        command = "status"
    elif summary.status not in ("clean", "rescued"):
        command = "plan"
    elif run.continues or summary.status == "rescued":
        command = "status"
    else:
        command = "check"
    message = f"{summary.completed} of {count(summary.calls, 'call')} completed"
    return Event("ended", run.id, time.time(), message, next=f"rescue {command} {run.id}")
