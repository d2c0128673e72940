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
from rescue.retro.failures import failures_in
from rescue.retro.fixes import Fix
from rescue.runs.overview import is_here, read_all
from rescue.state import recall, remembering

DECLINED_SECONDS = 30 * 86_400


class Answer(Struct, frozen=True):
    fix: str
    failure: str
    chosen: bool
    at: float
    repository: str


class FixRecord(Struct, frozen=True):
    fix: str
    failure: str
    chosen_at: float
    runs_before: int
    failures_before: int
    runs_after: int
    failures_after: int
    trend: Literal["no runs yet", "rarer", "not rarer"]


def _answers(remembered: dict[str, Any]) -> list[Answer]:
    try:
        return msgspec.convert(remembered.get("answers", []), list[Answer])
    except msgspec.ValidationError:
        return []


def remember(fixes: Iterable[Fix], chosen: bool, run: Run) -> None:
    root = str(checkout_root(Path(run.cwd)))
    with remembering("retro") as remembered:
        new = [Answer(fix.id, fix.failure, chosen, time.time(), root) for fix in fixes]
        remembered["answers"] = msgspec.to_builtins(_answers(remembered) + new)


def was_declined(fix: Fix, run: Run) -> bool:
    same = (fix.id, fix.failure, str(checkout_root(Path(run.cwd))))
    answers = [it for it in _answers(recall("retro")) if (it.fix, it.failure, it.repository) == same]
    return bool(answers) and not answers[-1].chosen and time.time() - answers[-1].at < DECLINED_SECONDS


def outcomes_of_fixes(archive: Archive, runs: list[Run]) -> list[FixRecord]:
    """Among the runs of the repository where each was first chosen."""
    chosen = {(it.fix, it.failure, it.repository): it for it in reversed(_answers(recall("retro"))) if it.chosen}
    failures: dict[str, set[str]] = {}
    outcomes = []
    for answer in chosen.values():
        ours = [run for run in runs if is_here(run.cwd, Path(answer.repository))]
        for run in (it for it in ours if it.id not in failures):
            in_full = read_all(archive, [archive.runs[run.id]], "all")[0]
            failures[run.id] = {failure.name for it in in_full for failure in failures_in(it)}
        before = [answer.failure in failures[run.id] for run in ours if (run.started or run.touched) < answer.at]
        after = [answer.failure in failures[run.id] for run in ours if (run.started or run.touched) >= answer.at]
        rarer = sum(after) * len(before) < sum(before) * len(after)
        trend: Literal["no runs yet", "rarer", "not rarer"] = (
            "rarer" if rarer else "not rarer" if after else "no runs yet"
        )
        outcomes.append(
            FixRecord(answer.fix, answer.failure, answer.at, len(before), sum(before), len(after), sum(after), trend)
        )
    return outcomes
