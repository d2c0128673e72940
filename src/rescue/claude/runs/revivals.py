"""Agents that `rescue finish` took on outside a launch of the script. Each is one more attempt of its call.

Most went on in a side run, which is a Workflow of their own. On older runtimes they went on as forked main sessions.
"""

from pathlib import Path

from msgspec.structs import replace

from rescue.claude.launch.headless import Headless
from rescue.claude.markers import FORK_MARK
from rescue.claude.paths import REVIVED, names_in, plan_folder, previous_plan
from rescue.claude.runs.endings import Evidence, judge
from rescue.claude.runs.entries import JournalEntry
from rescue.claude.transcripts.model import Transcript, with_what_it_did
from rescue.claude.transcripts.reader import read_continuation, read_end
from rescue.journal.model import Attempt, Call, Ending, Run, latest
from rescue.support.state import state_folder


def forks_folder(run_id: str) -> Path:
    """Return where forked sessions are recorded. An agent's `git clean` cannot reach it."""
    return state_folder() / REVIVED / run_id


def forks_of(run_id: str, launch_dirs: list[str | Path]) -> list[Headless]:
    """Return the forked sessions of a run, oldest first.

    A pack holds them in its plan folder, as earlier releases did.
    """
    folders = [forks_folder(run_id)]
    for launch_dir in launch_dirs:
        if launch_dir and "\0" not in str(launch_dir):
            plans = plan_folder(launch_dir, run_id)
            folders += [previous_plan(plans) / REVIVED, plans / REVIVED]
    by_name = {name: Headless.open(folder / name) for folder in folders for name in names_in(folder)}
    return sorted(filter(None, by_name.values()), key=lambda fork: fork.start.at)


def with_revivals(run: Run, side_runs: list[Run], forks: list[Headless]) -> Run:
    later = [(call.follows, attempt) for side_run in side_runs for call in side_run.calls for attempt in call.attempts]
    later += [(fork.start.revives, attempt) for fork in forks if (attempt := read_fork(fork))]
    calls = run.calls
    for earlier_id, attempt in sorted(later, key=lambda pair: pair[1].started or 0):
        calls = tuple(_with_attempt(call, earlier_id, attempt) for call in calls)
    run = replace(
        run,
        calls=calls,
        ended=latest(run.ended, *(attempt.ended for _, attempt in later)),
        side_runs=tuple(side_runs),
        reviver=next((fork.process.pid for fork in forks if fork.process and fork.is_running), None),
    )
    if run.kind == "session" and not run.gaps:  # plain subagents have no script that still has to end
        return replace(run, over=True, stopped=False)
    return run


def _with_attempt(call: Call, earlier_id: str, attempt: Attempt) -> Call:
    earlier = next((attempt for attempt in call.attempts if attempt.id == earlier_id), None)
    if not earlier:
        return call
    attempt = replace(attempt, run_id=earlier.run_id, apart=True, arrival=0)
    if attempt.revives:
        attempt = replace(attempt, cwd=earlier.cwd, worktree=earlier.worktree, from_a_pack=earlier.from_a_pack)
    if not attempt.completed:
        # The script saw only the first failure, and a replay must give it that one.
        attempt = replace(attempt, ending=replace(attempt.ending, returned=earlier.ending.returned))
    keeps_its_result = call.completed and not attempt.completed
    return replace(call, attempts=(*call.attempts, attempt), standing=call.standing if keeps_its_result else attempt)


def read_fork(fork: Headless) -> Attempt | None:
    """Read a forked session as an attempt. Return None if the runtime never took the conversation up."""
    path = fork.transcript
    mark = FORK_MARK.format(attempt=fork.start.attempt).encode()
    transcript = read_continuation(path, mark) if path else Transcript()
    entry = _as_a_journal_would_have_it(fork)
    if transcript.started is None and not entry.returned:
        return None

    transcript.nudged |= fork.start.has_schema  # so that no text passes for its structured output
    ending, result = judge(Evidence(entry, transcript, row=None, record=None, restarted=False))
    attempt = Attempt(
        id=fork.start.attempt,
        run_id="",
        ending=ending,
        result=result,
        started=transcript.started or fork.start.at,
        ended=transcript.ended or fork.start.at,
    )
    return replace(with_what_it_did(attempt, transcript), revives=fork.start.revives, forked=True)


def _as_a_journal_would_have_it(fork: Headless) -> JournalEntry:
    entry = JournalEntry(fork.start.attempt, key=fork.start.session)
    for event in fork.events("result"):
        # The runtime gives a structured output only if it fits the schema.
        value = event.structured_output if fork.start.has_schema else event.result
        entry.returned = not event.is_error and value is not None
        entry.failed = not entry.returned
        entry.result = value
        if entry.returned:  # a later one only answers the notice of a background task
            break
    return entry


def ending_of_session(transcript_path: Path | None) -> Ending:
    """Return the limit or the error that a main session's last turn met, if any."""
    transcript = read_end([transcript_path]) if transcript_path and transcript_path.exists() else Transcript()
    if transcript.last not in ("limit", "error"):
        return Ending()
    ending, _ = judge(Evidence(JournalEntry(""), transcript, row=None, record=None, restarted=False))
    return ending
