"""Totals over many runs: what fails, and what that costs."""

from collections import Counter, defaultdict
from datetime import date, timedelta

from msgspec import Struct

from rescue.journal.model import Attempt, Run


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


def tally(runs: list[Run]) -> Stats:
    retried: list[Attempt] = []
    killed: list[Attempt] = []
    for call in (call for run in runs for call in run.calls):
        for attempt in (it for it in call.attempts if not it.completed):
            (killed if attempt is call.standing else retried).append(attempt)
    by_week = defaultdict(list)
    for run in runs:
        day = date.fromtimestamp(run.started or run.touched)
        by_week[(day - timedelta(day.weekday())).isoformat()].append(run)
    retries, kills = (
        Loss(len(lost), round(sum(it.seconds for it in lost)), sum(it.tokens for it in lost))
        for lost in (retried, killed)
    )
    return Stats(
        runs=len(runs),
        interrupted=sum(not run.finished for run in runs),
        agents=sum(len(run.attempts) for run in runs),
        failures=dict(Counter(str(attempt.ending.cause) for attempt in retried + killed).most_common()),
        lost_to_retries=retries,
        lost_to_kills=kills,
        weeks=tuple(_week(monday, by_week[monday]) for monday in sorted(by_week)),
    )


def _week(monday: str, runs: list[Run]) -> Week:
    attempts = [attempt for run in runs for attempt in run.attempts]
    lost = [attempt for attempt in attempts if not attempt.completed]
    interrupted = sum(not run.finished for run in runs)
    return Week(monday, len(runs), interrupted, len(attempts), len(lost), sum(attempt.tokens for attempt in lost))
