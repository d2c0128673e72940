"""Totals over many runs: what fails, and what that costs."""

from collections import Counter
from datetime import date, timedelta

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.locate import Archive
from rescue.journal.model import Attempt, Run
from rescue.planner.what_is_left import is_finished
from rescue.support.grouping import grouped


class Week(Struct, frozen=True):
    starting: str  # a Monday
    runs: int
    interrupted: int
    agents: int
    lost_agents: int
    lost_tokens: int


class Loss(Struct, frozen=True):
    attempts: int
    seconds: int
    tokens: int


class Stats(Struct, frozen=True):
    runs: int
    interrupted: int
    agents: int
    failures: dict[str, int]  # attempts, by cause
    lost_to_retries: Loss  # attempts that the run itself started again
    lost_to_kills: Loss  # and those that it did not
    weeks: tuple[Week, ...]
    sessions: int = 0
    turns: int = 0  # the sessions' own
    failed_turns: dict[str, int] = {}  # by cause


def stats_of(everything: list[Run], archive: Archive) -> Stats:
    """A session counts as a run only if it delegated something."""
    turns = [(run.id, call) for run in everything for call in run.calls if call.origin == "turn"]
    failed_turns = Counter(str(call.cause) for _, call in turns if call.cause in ("usage_limit", "api_error"))
    runs = [replace(run, calls=tuple(call for call in run.calls if call.origin != "turn")) for run in everything]
    runs = [run for run in runs if run.calls or run.id in archive.runs]
    interrupted = {run.id for run in runs if run.id in archive.runs and not is_finished(run, archive)}
    retried: list[Attempt] = []
    killed: list[Attempt] = []
    by_week = grouped(runs, _monday_of)
    for run in runs:
        for call in run.calls:
            lost = [attempt for attempt in call.attempts if not attempt.completed]
            killed += [attempt for attempt in lost if attempt is call.standing]
            retried += [attempt for attempt in lost if attempt is not call.standing]
    causes = Counter(str(attempt.ending.cause) for attempt in retried + killed)
    return Stats(
        runs=len(runs),
        interrupted=len(interrupted),
        agents=sum(len(run.attempts) for run in runs),
        failures=dict(causes.most_common()),
        lost_to_retries=_loss(retried),
        lost_to_kills=_loss(killed),
        weeks=tuple(_week(monday, by_week[monday], interrupted) for monday in sorted(by_week)),
        sessions=len({run_id for run_id, _ in turns}),
        turns=len(turns),
        failed_turns=dict(failed_turns),
    )


def _monday_of(run: Run) -> str:
    day = date.fromtimestamp(run.started or run.touched)
    return (day - timedelta(day.weekday())).isoformat()


def _loss(attempts: list[Attempt]) -> Loss:
    seconds = round(sum(attempt.seconds for attempt in attempts))
    return Loss(len(attempts), seconds, sum(attempt.tokens for attempt in attempts))


def _week(monday: str, runs: list[Run], interrupted: set[str]) -> Week:
    attempts = [attempt for run in runs for attempt in run.attempts]
    lost = _loss([attempt for attempt in attempts if not attempt.completed])
    unfinished = sum(run.id in interrupted for run in runs)
    return Week(monday, len(runs), unfinished, len(attempts), lost.attempts, lost.tokens)
