"""Every agent of every session, with its time and its tokens."""

from collections.abc import Iterable

from msgspec import Struct

from rescue.claude.locate import Archive, RunFiles
from rescue.claude.main_transcripts import is_a_launcher
from rescue.journal.model import CAUSE_WORDS, Attempt, Call, Cause, Run
from rescue.reports.overview import read_all
from rescue.support.secrets import mask
from rescue.support.text import one_line


class Agent(Struct, frozen=True):
    """One attempt at a call. It is printed as JSON, so fields may only be added."""

    id: str
    run_id: str
    folder: str
    label: str
    state: str  # "completed", "running", or how it ended, in words
    cause: Cause
    started: float | None
    seconds: float
    tokens: int
    next: str


def read_with_times(archive: Archive, since: float, own_turns: bool) -> tuple[list[Run], int]:
    """Read the recent runs so far that each attempt has its time and tokens, and count the unreadable files."""
    candidates: Iterable[RunFiles] = archive.with_whole_sessions() if own_turns else archive.runs.values()
    recent = {}
    for files in candidates:
        if files.last_activity >= since and not (files.plain and is_a_launcher(files.id)):
            recent[files.id] = files

    runs, unreadable = read_all(archive, recent.values(), "gaps", own_turns)
    for place, run in enumerate(runs):
        if _needs_every_transcript(run):
            in_full, _ = read_all(archive, [recent[run.id]], "all")
            runs[place] = next(iter(in_full), run)
    return runs, unreadable


def _needs_every_transcript(run: Run) -> bool:
    """A killed run has no record of its agents' times, and only a transcript tells that its agent was revived."""
    if run.kind == "session":
        return False
    return bool(run.continues or run.side_runs) or not all(attempt.started for attempt in run.attempts)


def agents_of(runs: Iterable[Run], live: set[str]) -> list[Agent]:
    """Return the agents, newest first."""
    agents = []
    for run in runs:
        for call in run.calls:
            if call.origin != "turn":
                agents += [_agent(attempt, call, run, run.id in live) for attempt in call.attempts]
    return sorted(agents, key=lambda agent: -(agent.started or 0))


def _agent(attempt: Attempt, call: Call, run: Run, run_is_live: bool) -> Agent:
    cause = attempt.ending.cause
    if attempt.completed:
        state = "completed"
    elif run_is_live and cause == "process_killed":  # in the files, the two look alike
        state, cause = "running", ""
    else:
        state = CAUSE_WORDS[cause]
    return Agent(
        id=attempt.id,
        run_id=run.id,
        folder=run.cwd,
        label=one_line(mask(call.name), 60),
        state=state,
        cause=cause,
        started=attempt.started,
        seconds=round(attempt.seconds, 1),
        tokens=attempt.tokens,
        next=_command_that_shows(call, run),
    )


def _command_that_shows(call: Call, run: Run) -> str:
    if run.continues:  # a rescue's own numbers mean nothing in its chain
        return f"rescue show {run.id}"
    return f"rescue show {run.id} {call.number}"
