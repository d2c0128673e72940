"""Totals over many runs: what fails, and what that costs."""

from collections import Counter, defaultdict
from datetime import date, timedelta

from msgspec import Struct

from rescue.journal.locate import Archive
from rescue.journal.model import Attempt, Run
from rescue.runs.standing import is_finished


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


def tally(runs: list[Run], archive: Archive) -> Stats:
    interrupted = {run.id for run in runs if not is_finished(run, archive)}
    retried: list[Attempt] = []
    killed: list[Attempt] = []
    by_week = defaultdict(list)
    for run in runs:
        by_week[_monday_of(run)].append(run)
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
