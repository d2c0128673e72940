"""Follow a live run, by reading its files again every half second."""

import time
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.locate import Archive, RunFiles, find
from rescue.claude.runs.read import read_run
from rescue.claude.transcripts.model import with_what_it_did
from rescue.claude.transcripts.reader import read_start, read_transcript
from rescue.findings.check import high_findings_in
from rescue.inventory.liveness import live_among
from rescue.journal.model import CAUSE_WORDS, OWN_FAULTS, Attempt, Call, Run
from rescue.reports.overview import summary_of
from rescue.support.text import count, local_time, one_line

POLL_SECONDS = 0.5
_QUIET_POLLS = 6  # a headless run that meets a limit has gone on or ended by then

EventKind = Literal["watching", "finished", "killed", "failed", "restarted", "finding", "paused", "ended"]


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
        for event in _new_events(run, archive.runs[run.id], live, told):
            quiet_polls = 0
            yield event
        if not live:
            yield _ended(run, archive)
            return
        if quiet_polls == _QUIET_POLLS and _only_waits_for_a_limit(run):
            yield _paused(run)
        time.sleep(POLL_SECONDS)


def _new_events(run: Run, files: RunFiles, live: bool, told: set[tuple[str, EventKind]]) -> Iterator[Event]:
    """Yield what is not yet in `told`, and add it there."""
    for call in run.calls:
        for attempt, kind, message in _happenings(run, call, live):
            if (attempt.id, kind) in told:
                continue
            told.add((attempt.id, kind))
            label = _label(call, attempt, files)
            yield Event(kind, run.id, time.time(), message, label, attempt.ending.cause)
            if kind != "restarted":
                yield from _high_findings(run, call, attempt, files, label)


def _high_findings(run: Run, call: Call, attempt: Attempt, files: RunFiles, label: str) -> Iterator[Event]:
    """Read this one transcript in full. Reading the whole run for each result would take far too long."""
    transcript = read_transcript(files.transcripts_of(attempt.id))
    attempt = with_what_it_did(replace(attempt, cwd=transcript.cwd or attempt.cwd), transcript)
    call = replace(call, prompt=transcript.prompt, attempts=(attempt,), standing=attempt)
    for finding in high_findings_in(replace(run, calls=(call,))):
        message = f"{finding.name}: {one_line(finding.message, 300)}"
        yield Event("finding", run.id, time.time(), message, label, next=f"rescue check {run.id}")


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
    """Return whether the transcript merely stops, which in a live run is how an agent at work looks."""
    cause = attempt.ending.cause
    if cause == "process_killed":
        return True
    return not (attempt.arrival or cause in ("usage_limit", "api_error") or run.kind == "session")


def _label(call: Call, attempt: Attempt, files: RunFiles) -> str:
    """Return the call's name. Older runtimes journal no label, and their record comes only at the end."""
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
    message = f"{summary.completed} of {count(summary.calls, 'call')} completed"
    return Event("ended", run.id, time.time(), message, next=summary.next)
