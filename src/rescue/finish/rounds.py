"""Record in the history what came of the sessions of one round."""

import time

from rescue.claude.api_errors import limited_model, trouble_of
from rescue.claude.launch.headless import ERRORS, Headless
from rescue.claude.runs.revivals import ending_of_session, read_fork
from rescue.finish.decide import failure_of
from rescue.finish.history import Failure, History, Round
from rescue.journal.model import Run
from rescue.planner.case import Case
from rescue.planner.model import PlannedAttempt


def record_round(
    history: History, case: Case, children: list[Headless], agents_of: dict[str, list[str]], is_inherited: bool
) -> None:
    """`agents_of` has, for each session beside the launch, the attempts that it was to go on with.

    A session that `is_inherited` from a killed `finish` may never have been given its prompt.
    """
    sessions = {child.start.session for child in children}
    runs = [run for run in case.chain.runs if sessions.intersection(run.sessions)]
    ids = {run.id for run in runs}
    new = [attempt for attempt in case.run.attempts if attempt.id not in history.known]
    new = [attempt for attempt in new if attempt.run_id in ids or attempt.apart]
    failures = [failure_of(PlannedAttempt.of(it), it.ending.message) for it in new if trouble_of(it.ending)]
    killed = set() if history.ended_by_us else {it.id for it in new if it.ending.cause == "process_killed"}
    crashed, not_launched = bool(killed), ""

    on_record = {run.id: run for run in (*runs, *(side for run in case.chain.runs for side in run.side_runs))}
    for child in children:
        if run_id := child.launched_run():
            crashed = crashed or not (child.has_run_record or history.ended_by_us)
            if not _is_on_record(on_record.get(run_id), child):
                history.unrecorded_run = run_id
        elif (child.start.revives and read_fork(child)) or history.ended_by_us or is_inherited:
            continue
        elif failure := _failure_of_launcher(child):
            failures.append(failure)
        elif not child.events("result") and not (child.folder / ERRORS).stat().st_size:
            crashed = True
        elif _would_not_go_on(child) and child.start.session in agents_of:
            history.refused |= dict.fromkeys(agents_of[child.start.session], child.last_complaint())
        else:
            not_launched = child.last_complaint()

    newest = case.chain.newest
    outcome = Round(
        ended=time.time(),
        attempts=tuple(attempt.id for attempt in new),
        advanced=any(attempt.completed or attempt.tools for attempt in new),
        crashed=crashed,
        failures=tuple(failures),
        not_launched=not_launched,
        spent_its_budget=any(child.spent_its_budget for child in children),
        threw=newest.error if newest.id in ids and not newest.held_back else "",
    )
    if new or not (is_inherited or history.ended_by_us):
        history.rounds.append(outcome)
    history.ours |= {attempt.id for attempt in new}
    history.crashed |= killed
    history.known |= ids | history.ours
    history.under_way = history.ended_by_us = False


def _is_on_record(run: Run | None, child: Headless) -> bool:
    """A run that came to its end has a record and a journal, unless they could not be written."""
    if not run:
        return False
    came_to_its_end = any(event.subtype == "task_notification" for event in child.events("system"))
    is_whole = run.over and not any(damage.kind in ("no_journal", "unreadable_record") for damage in run.damage)
    return is_whole or not came_to_its_end


def _failure_of_launcher(child: Headless) -> Failure | None:
    ending = ending_of_session(child.transcript)
    trouble = trouble_of(ending)
    return (
        Failure(trouble, ending.message, time.time(), ending.resets_at, "", limited_model(ending)) if trouble else None
    )


def _would_not_go_on(child: Headless) -> bool:
    """Whether it refused this conversation or its worktree, and so is no reason to stop."""
    return bool(child.start.revives) or "worktree" in child.last_complaint().lower()
