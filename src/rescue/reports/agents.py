"""Every agent of every session, with its time and its tokens."""

from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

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


class Readings:
    """The recent runs, newest first, each read in full: a run's record gives too few tokens, and no revivals."""

    def __init__(self, archive: Archive, since: float, own_turns: bool) -> None:
        self._archive = archive
        self._own_turns = own_turns
        candidates: Iterable[RunFiles] = archive.with_whole_sessions() if own_turns else archive.runs.values()
        recent = [files for files in candidates if files.last_activity >= since]
        self._recent = sorted(recent, key=lambda files: -files.last_activity)
        self.unreadable = len(archive.unreadable)  # grows as more is read

    def __iter__(self) -> Iterator[Run]:
        for files in self._recent:
            if files.plain and is_a_launcher(files.id):
                continue
            runs, unreadable = read_all(self._archive, [files], "all", self._own_turns)
            self.unreadable += unreadable - len(self._archive.unreadable)
            yield from map(_without_bulk, runs)


def _without_bulk(run: Run) -> Run:
    """Drop the tool calls of completed calls. Those of a thousand runs would fill the memory."""
    calls = []
    for call in run.calls:
        if call.standing and call.completed:
            light = replace(call.standing, tools=())
            attempts = tuple(light if attempt is call.standing else attempt for attempt in call.attempts)
            call = replace(call, attempts=attempts, standing=light)
        calls.append(call)
    return replace(run, calls=tuple(calls))


def newest_runs(runs: Iterable[Run], agents_wanted: int) -> list[Run]:
    """Take runs, which come newest first, until the newest agents of all are among them, and one more."""
    taken = []
    starts: list[float] = []
    for run in runs:
        starts.sort(reverse=True)
        if len(starts) > agents_wanted and starts[agents_wanted - 1] >= max(run.touched, run.ended or 0):
            break
        taken.append(run)
        starts += [attempt.started or 0 for attempt in run.attempts]
    return taken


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
