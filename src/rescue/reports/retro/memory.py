"""Which fixes were chosen or turned down, and whether a chosen one helped."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from rescue.journal.locate import Archive
from rescue.journal.model import Run
from rescue.journal.paths import checkout_root
from rescue.reports.overview import is_here, read_all
from rescue.reports.retro.failures import failures_in
from rescue.reports.retro.fixes import Fix
from rescue.support.state import recall, remembering

DECLINED_SECONDS = 30 * 86_400

Trend = Literal["no runs yet", "rarer", "not rarer"]


class FixChoice(Struct, frozen=True):
    """What a user said when a fix was offered."""

    fix: str
    failure: str
    chosen: bool
    at: float
    repository: str


class FixRecord(Struct, frozen=True):
    """How often a failure came before and after its fix was chosen."""

    fix: str
    failure: str
    chosen_at: float
    runs_before: int
    failures_before: int
    runs_after: int
    failures_after: int
    trend: Trend


def remember(fixes: Iterable[Fix], chosen: bool, run: Run) -> None:
    repository = _repository_of(run)
    with remembering("retro") as remembered:
        answers = _answers_in(remembered)
        for fix in fixes:
            answers.append(FixChoice(fix.id, fix.failure, chosen, time.time(), repository))
        remembered["answers"] = msgspec.to_builtins(answers)


def was_declined(fix: Fix, run: Run) -> bool:
    """Whether the last answer about this fix in this repository is a recent no."""
    repository = _repository_of(run)
    for answer in reversed(_answers_in(recall("retro"))):
        if answer.fix == fix.id and answer.failure == fix.failure and answer.repository == repository:
            return not answer.chosen and time.time() - answer.at < DECLINED_SECONDS
    return False


def outcomes_of_fixes(archive: Archive, runs: list[Run]) -> list[FixRecord]:
    """Each fix is judged by the runs of the repository where it was chosen, from the first time that it was."""
    failures_by_run: dict[str, set[str]] = {}
    records = []
    for choice in _first_choices():
        runs_there = [run for run in runs if is_here(run.cwd, Path(choice.repository))]
        for run in runs_there:
            if run.id not in failures_by_run:
                failures_by_run[run.id] = _names_of_failures(archive, run.id)
        records.append(_record(choice, runs_there, failures_by_run))
    return records


def _repository_of(run: Run) -> str:
    return str(checkout_root(Path(run.cwd)))


def _answers_in(remembered: dict[str, Any]) -> list[FixChoice]:
    """The answers are kept oldest first."""
    try:
        return msgspec.convert(remembered.get("answers", []), list[FixChoice])
    except msgspec.ValidationError:
        return []


def _first_choices() -> list[FixChoice]:
    choices = {}
    # Going backwards, an older choice overwrites a newer one.
    for answer in reversed(_answers_in(recall("retro"))):
        if answer.chosen:
            choices[answer.fix, answer.failure, answer.repository] = answer
    return list(choices.values())


def _names_of_failures(archive: Archive, run_id: str) -> set[str]:
    runs_in_full, _unreadable = read_all(archive, [archive.runs[run_id]], "all")
    names = set()
    for run in runs_in_full:
        for failure in failures_in(run):
            names.add(failure.name)
    return names


def _record(choice: FixChoice, runs: list[Run], failures_by_run: dict[str, set[str]]) -> FixRecord:
    failed_before = []
    failed_after = []
    for run in runs:
        failed = choice.failure in failures_by_run[run.id]
        if (run.started or run.touched) < choice.at:
            failed_before.append(failed)
        else:
            failed_after.append(failed)
    return FixRecord(
        fix=choice.fix,
        failure=choice.failure,
        chosen_at=choice.at,
        runs_before=len(failed_before),
        failures_before=failed_before.count(True),
        runs_after=len(failed_after),
        failures_after=failed_after.count(True),
        trend=_trend(failed_before, failed_after),
    )


def _trend(failed_before: list[bool], failed_after: list[bool]) -> Trend:
    if not failed_after:
        return "no runs yet"
    if failed_before and _rate(failed_after) < _rate(failed_before):
        return "rarer"
    return "not rarer"


def _rate(failed: list[bool]) -> float:
    return failed.count(True) / len(failed)
