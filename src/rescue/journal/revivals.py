"""Conversations that `rescue finish` went on with. Each is one more attempt of its call."""

from pathlib import Path

from msgspec.structs import replace

from rescue.journal.endings import Evidence, judge
from rescue.journal.entries import JournalEntry
from rescue.journal.headless import REVIVAL_MARK, Headless
from rescue.journal.model import Attempt, Call, Ending, Run
from rescue.journal.paths import names_in, plan_folder, set_aside
from rescue.journal.transcript import Transcript, read_continuation, read_end, with_what_it_did

_FOLDER = "revived"
_UNKNOWN_PID = -1


def revivals_folder(launch_dir: str | Path, run_id: str) -> Path:
    return plan_folder(launch_dir, run_id) / _FOLDER


def revivals_of(launch_dir: str | Path, run_id: str) -> list[Headless]:
    """Oldest first."""
    folder = revivals_folder(launch_dir, run_id)
    if not folder.parent.exists():
        folder = set_aside(folder.parent) / _FOLDER
    revivals = [Headless.open(folder / name) for name in names_in(folder)]
    return sorted(filter(None, revivals), key=lambda revival: revival.start.at)


def with_revivals(run: Run, launch_dir: str | Path) -> Run:
    if not run.gaps or not launch_dir or "\0" in str(launch_dir):
        return run
    for revival in revivals_of(launch_dir, run.id):
        if revival.is_running:
            run = replace(run, reviver=revival.pid or _UNKNOWN_PID)
        run = replace(run, calls=tuple(_with_revival(call, revival) for call in run.calls))
    ends = [run.ended, *(attempt.ended for attempt in run.attempts if attempt.revives)]
    run = replace(run, ended=max(filter(None, ends), default=None))
    if run.kind == "session" and not run.gaps:  # plain subagents have no script that still has to end
        return replace(run, over=True)
    return run


def _with_revival(call: Call, revival: Headless) -> Call:
    revived = next((attempt for attempt in call.attempts if attempt.id == revival.start.revives), None)
    attempt = read_revival(revival, revived) if revived else None
    if not attempt:
        return call
    standing = call.standing if call.completed else attempt
    return replace(call, attempts=(*call.attempts, attempt), standing=standing)


def read_revival(revival: Headless, revived: Attempt) -> Attempt | None:
    """None if the runtime never took the conversation up."""
    path = revival.transcript
    mark = REVIVAL_MARK.format(attempt=revival.start.attempt).encode()
    transcript = read_continuation(path, mark) if path else Transcript()
    entry = _as_a_journal_would_have_it(revival)
    if transcript.started is None and not entry.returned:
        return None

    transcript.nudged |= revival.start.has_schema  # so that no text passes for its structured output
    ending, result = judge(Evidence(entry, transcript, row=None, record=None, restarted=False))
    if ending.cause:
        # The script saw only the first failure, and a replay must give it that one.
        ending = replace(ending, returned=revived.ending.returned)
    attempt = Attempt(
        id=revival.start.attempt,
        run_id=revived.run_id,
        ending=ending,
        result=result,
        cwd=revived.cwd,
        worktree=revived.worktree,
        started=transcript.started or revival.start.at,
        ended=transcript.ended or revival.start.at,
        revives=revived.id,
    )
    return with_what_it_did(attempt, transcript)


def _as_a_journal_would_have_it(revival: Headless) -> JournalEntry:
    entry = JournalEntry(revival.start.attempt, key=revival.start.session)
    for event in revival.events("result"):
        # The runtime gives a structured output only if it fits the schema.
        value = event.structured_output if revival.start.has_schema else event.result
        entry.returned = not event.is_error and value is not None
        entry.failed = not entry.returned
        entry.result = value
        if entry.returned:  # a later one only answers the notice of a background task
            break
    return entry


def ending_of_session(session: Headless) -> Ending:
    """The limit or the error that a main session's last turn met, if any."""
    path = session.transcript
    transcript = read_end([path]) if path else Transcript()
    if transcript.last not in ("limit", "error"):
        return Ending()
    ending, _ = judge(Evidence(JournalEntry(""), transcript, row=None, record=None, restarted=False))
    return ending
