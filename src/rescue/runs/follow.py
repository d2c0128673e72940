"""Follow a live run, by reading its files again every half second."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from rescue.journal.locate import RunFiles, find
from rescue.journal.model import CAUSE_WORDS, OWN_FAULTS, Attempt, Call, Run
from rescue.journal.read import read_run
from rescue.journal.transcript import read_start
from rescue.runs.overview import live_among
from rescue.text import count, local_time, one_line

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
    told: set[tuple[str, str]] = set()
    quiet_polls = 0
    was_live = True
    while True:
        archive, files = find(reference)  # again each time: after /clear, the run goes on in another session
        run = read_run(files, "endings")
        live = bool(live_among([run], archive))
        if was_live and not live:
            was_live = False  # it may have written its last lines between the reading and the look at its process
            continue
        if not told:
            told.add(("", "watching"))
            yield Event("watching", run.id, time.time(), f"{one_line(run.name, 60)} ({run.id})")
        news = {key: event for call in run.calls for key, event in _events(run, call, live) if key not in told}
        told.update(news)
        yield from (_named(event, attempt_id, files) for (attempt_id, _), event in news.items())
        if not live:
            yield _ended(run)
            return
        quiet_polls = 0 if news else quiet_polls + 1
        causes = {call.cause for call in run.gaps}
        if quiet_polls == _QUIET_POLLS and "usage_limit" in causes and "process_killed" not in causes:
            until = f" until {local_time(run.resets_at)}" if run.resets_at else ""
            yield Event(
                "paused", run.id, time.time(), f"by a usage limit{until}; it goes on by itself", cause="usage_limit"
            )
        was_live = True
        time.sleep(POLL_SECONDS)


def _events(run: Run, call: Call, live: bool) -> Iterator[tuple[tuple[str, str], Event]]:
    def event(attempt: Attempt, kind: EventKind, message: str) -> tuple[tuple[str, str], Event]:
        return (attempt.id, kind), Event(kind, run.id, time.time(), message, call.name, attempt.ending.cause)

    for place, attempt in enumerate(call.attempts):
        cause = attempt.ending.cause
        if place:
            why = "after a stall" if call.attempts[place - 1].ending.cause == "stall" else "after it had stopped"
            yield event(attempt, "restarted", f"attempt {place + 1}, {why}")
        # While the run is live, a transcript that merely stops belongs to an agent at work.
        settled = not live or attempt.arrival or cause in ("usage_limit", "api_error") or run.kind == "session"
        if not settled or (live and cause == "process_killed") or (cause == "stall" and call.attempts[place + 1 :]):
            continue
        if attempt.completed:
            yield event(attempt, "finished", "")
        else:
            yield event(attempt, "failed" if cause in OWN_FAULTS else "killed", CAUSE_WORDS[cause])


def _named(event: Event, attempt_id: str, files: RunFiles) -> Event:
    """Older runtimes journal no label, and their record comes only at the end."""
    paths = (path for folder in files.folders if (path := Path(folder, f"agent-{attempt_id}.jsonl")).exists())
    prompt = next((read_start(path).prompt for path in paths), None) if event.label.startswith("call ") else None
    return replace(event, label=one_line(prompt, 60)) if prompt else event


def _ended(run: Run) -> Event:
    done = sum(call.completed for call in run.calls)
    message = f"{done} of {count(done + len(run.gaps), 'call')} completed"
    command = "plan" if not run.finished else "status" if run.continues else "check"
    return Event("ended", run.id, time.time(), message, next=f"rescue {command} {run.id}")
