"""Gather the facts that `journal.standing` needs: for many chains at a glance, or for one that was read in full."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rescue.claude.locate import Archive, modified
from rescue.claude.paths import WORKTREES, checkout_root, names_in, plan_folder
from rescue.claude.runs.glance import Heading
from rescue.claude.transcripts.reader import read_start
from rescue.errors import RescueError
from rescue.generator import names
from rescue.inventory.liveness import live_among, standstill_of
from rescue.journal.chain import Chain, chain_of
from rescue.journal.finishes import FinishAtWork, chain_folder, finishes_at_work, last_outcome
from rescue.journal.model import Attempt, Run
from rescue.journal.standing import Standing, StandingFacts, restarted_attempts, standing_of
from rescue.planner.what_is_left import is_finished
from rescue.reports.later_launches import LaterLaunches

if TYPE_CHECKING:
    from rescue.planner.case import Case

_FINISH_HISTORY = "history.json"  # every `finish` saves it before it starts anything


def standings_of(runs: list[Run], archive: Archive, headings: Mapping[str, Heading] | None = None) -> list[Standing]:
    """Return one standing for each chain that the runs belong to. They may have been read at any depth.

    `headings` of other runs spare a second look at their records.
    """
    live = live_among(runs, archive)
    machine = _Machine(archive, runs, headings)
    standings = []
    for family in _families(runs):
        chain = _chain_of(family)
        live_run = _live_run(chain, live)
        nothing_is_left = not live_run and is_finished(chain, archive)
        standings.append(standing_of(chain, machine.facts_of(chain, nothing_is_left, live_run)))
    return standings


def standing_of_chain(chain: Chain, archive: Archive, nothing_is_left: bool) -> Standing:
    """Return the standing of a chain that has been replayed already."""
    runs = list(chain.runs)
    live_run = _live_run(chain, live_among(runs, archive))
    return standing_of(chain, _Machine(archive, runs).facts_of(chain, nothing_is_left, live_run))


def standing_of_case(case: "Case") -> Standing:
    chain = case.chain
    live_run = None
    if case.live:
        live_run = next((run for run in reversed(chain.runs) if not run.over), chain.newest)
    facts = _Machine(Archive(case.config), list(chain.runs)).facts_of(chain, case.left == "nothing", live_run)
    return standing_of(chain, replace(facts, planned=case.stored is not None))  # its plan may be anywhere


def _live_run(chain: Chain, live: set[str]) -> Run | None:
    return next((run for run in reversed(chain.runs) if run.id in live), None)


class _Machine:
    """What is looked up once for all chains: the work of `rescue finish`, and the other runs."""

    def __init__(
        self, archive: Archive, already_read: list[Run], headings: Mapping[str, Heading] | None = None
    ) -> None:
        self._later_launches = LaterLaunches(archive, already_read, headings or {})
        self._taken_up = set(names_in(chain_folder("")))
        self._at_work: dict[str, FinishAtWork] = {}
        for activity in finishes_at_work():
            self._at_work |= dict.fromkeys(activity.runs, activity)

    def facts_of(self, chain: Chain, nothing_is_left: bool, live_run: Run | None) -> StandingFacts:
        facts = StandingFacts(
            nothing_is_left=nothing_is_left,
            seconds_lost_to_restarts=sum(map(_seconds_of, restarted_attempts(chain))),
            at_work=next(filter(None, map(self._at_work.get, chain.run_ids)), None),
        )
        if chain.original_id in self._taken_up:
            last_finish_at = modified(chain_folder(chain.original_id) / _FINISH_HISTORY)
            facts = replace(facts, outcome=last_outcome(chain.original_id), last_finish_at=last_finish_at)
        if live_run:
            return replace(facts, live_run=live_run.id, standstill=standstill_of(live_run))
        if nothing_is_left:
            return facts
        return replace(
            facts,
            planned=_has_a_plan(chain.newest),
            redone_by=self._later_launches.that_finished(chain),
            worktrees_left=_worktrees_left(chain.newest),
        )


def _has_a_plan(run: Run) -> bool:
    return os.path.exists(plan_folder(run.cwd, run.id) / names.PLAN)


def _families(runs: list[Run]) -> Iterable[list[Run]]:
    """Group the runs by chain, oldest first."""
    parents = {run.id: run.continues for run in runs}
    families: dict[str, list[Run]] = {}
    for run in sorted(runs, key=lambda run: (bool(run.continues), run.started or run.touched)):
        ancestors = [run.id]
        while (parent := parents.get(ancestors[-1])) and parent not in ancestors:
            ancestors.append(parent)
        families.setdefault(ancestors[-1], []).append(run)
    return families.values()


def _chain_of(family: list[Run]) -> Chain:
    try:
        return chain_of(family)
    except RescueError:  # a newer rescue wrote its script, which must not hide every other run
        return Chain(tuple(family), family[-1])


def _worktrees_left(run: Run) -> int:
    worktrees = set()
    for call in run.gaps:
        worktrees |= {attempt.worktree for attempt in call.attempts if attempt.worktree}
    if not worktrees:
        return 0
    folder = checkout_root(Path(run.cwd)) / WORKTREES
    return sum(os.path.isdir(folder / name) for name in worktrees)


def _seconds_of(attempt: Attempt) -> float:
    """Return how long the attempt took. A glance reads only the end of its transcript, and so lacks its start."""
    if attempt.started or not attempt.ended or not attempt.transcripts:
        return attempt.seconds
    started = read_start(Path(attempt.transcripts[0])).started
    return attempt.ended - started if started else 0.0
