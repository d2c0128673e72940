"""Totals over many runs: what fails, and what that costs."""

from collections import Counter
from datetime import date, timedelta
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.locate import Archive
from rescue.journal.model import Attempt, Call, Run
from rescue.reports.agents import Agent, agents_of
from rescue.reports.standing import standings_of
from rescue.support.grouping import grouped

_SLOWEST_SHOWN = 5


class Week(Struct, frozen=True):
    starting: str  # a Monday
    runs: int
    interrupted: int
    agents: int
    lost_agents: int
    lost_tokens: int


class Total(Struct, frozen=True):
    attempts: int
    seconds: int
    tokens: int


class Stats(Struct, frozen=True):
    runs: int  # a run and its rescues count once
    interrupted: int
    rescued: int  # of those
    agents: int
    all_agents: Total
    slowest: tuple[Agent, ...]
    failures: dict[str, int]  # attempts, by cause
    lost_to_retries: Total  # attempts that the run itself started again
    lost_to_kills: Total  # and those that it did not
    revived: Total  # attempts that were cut off and then continued, so that their work was not lost
    weeks: tuple[Week, ...]
    sessions: int
    turns: int  # the sessions' own
    failed_turns: dict[str, int]  # by cause


class _CountedChain(NamedTuple):
    runs: list[Run]  # oldest first
    was_interrupted: bool
    finished: bool


def stats_of(everything: list[Run], archive: Archive) -> Stats:
    """Add the runs up. A session counts as a run only if it delegated something."""
    runs = []
    turns: list[Call] = []
    sessions = 0
    for run in everything:
        own_turns = [call for call in run.calls if call.origin == "turn"]
        turns += own_turns
        sessions += bool(own_turns)
        run = replace(run, calls=tuple(call for call in run.calls if call.origin != "turn"))
        if run.calls or run.id in archive.runs:
            runs.append(run)

    attempts = _attempts_of(runs)
    failed = [attempt for attempt in attempts if not attempt.completed]
    continued = {attempt.revives for attempt in attempts}
    revived, retried, killed = _sort_out_failures(runs, continued)
    chains = _chains(runs, archive)
    by_week = grouped(chains, _monday_of)
    timed_agents = [agent for agent in agents_of(runs, live=set()) if agent.seconds]
    return Stats(
        runs=len(chains),
        interrupted=sum(chain.was_interrupted for chain in chains),
        rescued=sum(chain.was_interrupted and chain.finished for chain in chains),
        agents=len(attempts),
        all_agents=_total(attempts),
        slowest=tuple(sorted(timed_agents, key=lambda agent: -agent.seconds)[:_SLOWEST_SHOWN]),
        failures=dict(Counter(str(attempt.ending.cause) for attempt in failed).most_common()),
        lost_to_retries=_total(retried),
        lost_to_kills=_total(killed),
        revived=_total(revived),
        weeks=tuple(_week(monday, by_week[monday], continued) for monday in sorted(by_week)),
        sessions=sessions,
        turns=len(turns),
        failed_turns=dict(Counter(str(turn.cause) for turn in turns if turn.cause in ("usage_limit", "api_error"))),
    )


def _attempts_of(runs: list[Run]) -> list[Attempt]:
    attempts = []
    for run in runs:
        attempts += run.attempts
    return attempts


def _sort_out_failures(runs: list[Run], continued: set[str]) -> tuple[list[Attempt], list[Attempt], list[Attempt]]:
    """Return the attempts that were revived, those that their own run started again, and the rest."""
    revived, retried, killed = [], [], []
    for run in runs:
        for call in run.calls:
            by_the_run = [attempt.id for attempt in call.attempts if not attempt.apart]
            for attempt in call.attempts:
                if attempt.completed:
                    continue
                if attempt.id in continued:
                    revived.append(attempt)
                elif attempt.id in by_the_run[:-1]:
                    retried.append(attempt)
                else:
                    killed.append(attempt)
    return revived, retried, killed


def _chains(runs: list[Run], archive: Archive) -> list[_CountedChain]:
    # A session that only its own transcript knows of has nothing to rescue.
    chains = [_CountedChain([run], False, True) for run in runs if run.id not in archive.runs]
    by_id = {run.id: run for run in runs if run.id in archive.runs}
    for standing in standings_of(list(by_id.values()), archive):
        members = [by_id[run_id] for run_id in standing.chain]
        chains.append(_CountedChain(members, standing.verdict != "finished", standing.is_settled))
    return chains


def _monday_of(chain: _CountedChain) -> str:
    first = chain.runs[0]
    day = date.fromtimestamp(first.started or first.touched)
    return (day - timedelta(day.weekday())).isoformat()


def _total(attempts: list[Attempt]) -> Total:
    seconds = round(sum(attempt.seconds for attempt in attempts))
    return Total(len(attempts), seconds, sum(attempt.tokens for attempt in attempts))


def _week(monday: str, chains: list[_CountedChain], continued: set[str]) -> Week:
    attempts = []
    for chain in chains:
        attempts += _attempts_of(chain.runs)
    lost = _total([attempt for attempt in attempts if not attempt.completed and attempt.id not in continued])
    interrupted = sum(chain.was_interrupted for chain in chains)
    return Week(monday, len(chains), interrupted, len(attempts), lost.attempts, lost.tokens)
