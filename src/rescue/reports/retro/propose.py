"""Propose at most two fixes for a run, and remember which were chosen or turned down, and whether one helped."""

import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from statistics import mean
from typing import Any, Literal

import msgspec
from msgspec import Struct

from rescue.claude.locate import Archive, find
from rescue.claude.paths import checkout_root
from rescue.claude.runs.read import read_run
from rescue.claude.runs.turns import with_own_turns
from rescue.errors import BadUsage, MayBeLive
from rescue.inventory.liveness import live_among
from rescue.journal.model import Run
from rescue.reports.overview import is_here, or_newest, read_all
from rescue.reports.retro.failures import failures_in
from rescue.reports.retro.fixes import MAX_FIXES, Fix, fix_for
from rescue.reports.retro.judge import weigh
from rescue.support.grouping import grouped
from rescue.support.state import recall, remembering
from rescue.support.text import one_line

DECLINED_SECONDS = 30 * 86_400

Trend = Literal["no runs yet", "rarer", "not rarer"]
NO_FIX = "none"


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


def _was_declined(fix: Fix, run: Run) -> bool:
    """Whether the last answer about this fix in this repository is a recent no."""
    repository = _repository_of(run)
    for answer in reversed(_answers_in(recall("retro"))):
        if answer.fix == fix.id and answer.failure == fix.failure and answer.repository == repository:
            return not answer.chosen and time.time() - answer.at < DECLINED_SECONDS
    return False


def outcomes_of_fixes(archive: Archive, runs: list[Run]) -> list[FixRecord]:
    """Each fix is judged by the runs of the repository where it was chosen, from the first time that it was."""

    @cache
    def failures_of(run_id: str) -> set[str]:
        in_full, _unreadable = read_all(archive, [archive.runs[run_id]], "all")
        return {failure.name for run in in_full for failure in failures_in(run)}

    records = []
    chosen = [answer for answer in reversed(_answers_in(recall("retro"))) if answer.chosen]
    for *_, choice in grouped(chosen, lambda answer: (answer.fix, answer.failure, answer.repository)).values():
        before: list[bool] = []
        after: list[bool] = []
        for run in runs:
            if is_here(run.cwd, Path(choice.repository)):
                period = before if (run.started or run.touched) < choice.at else after
                period.append(choice.failure in failures_of(run.id))
        counts = len(before), sum(before), len(after), sum(after)
        records.append(FixRecord(choice.fix, choice.failure, choice.at, *counts, _trend(before, after)))
    return records


def _trend(failed_before: list[bool], failed_after: list[bool]) -> Trend:
    if not failed_after:
        return "no runs yet"
    return "rarer" if failed_before and mean(failed_after) < mean(failed_before) else "not rarer"


def _repository_of(run: Run) -> str:
    return str(checkout_root(Path(run.cwd)))


def _answers_in(remembered: dict[str, Any]) -> list[FixChoice]:
    """The answers are kept oldest first."""
    try:
        return msgspec.convert(remembered.get("answers", []), list[FixChoice])
    except msgspec.ValidationError:
        return []


class Proposal(Struct, frozen=True):
    run_id: str
    fixes: tuple[Fix, ...]
    left_out: dict[str, str]  # failure -> why no fix is offered for it


def propose(run: Run, judge: str | None = None) -> Proposal:
    failures = {failure.name: failure for failure in failures_in(run)}
    fixes: dict[str, Fix] = {}  # by failure, most severe first
    left_out = {}
    for name, failure in failures.items():
        fix = fix_for(failure)
        if not fix:
            left_out[name] = "no fix is known" if failure.is_in_evidence else "its quotation is not in the evidence"
        elif objection := _objection_to(fix, run, fixes.values()):
            left_out[name] = objection
        else:
            fixes[name] = fix

    if judge:
        verdict = weigh(judge, {name: failures[name] for name in fixes})
        fixes = {name: fixes[name] for name in verdict.lessons}
        left_out |= verdict.left_out

    ranked = list(fixes.values())
    for surplus in ranked[MAX_FIXES:]:
        left_out[surplus.failure] = "two others are more severe"
    return Proposal(run.id, tuple(ranked[:MAX_FIXES]), left_out)


def _objection_to(fix: Fix, run: Run, already_offered: Iterable[Fix]) -> str:
    """Why this fix is not offered, or nothing."""
    if run.kind == "session" and fix.edits_the_script:
        return "its fix is for a Workflow script, and this session has none"
    if _was_declined(fix, run):
        return "its fix was turned down in the last 30 days"
    if any(fix.id == other.id for other in already_offered):
        return "another failure has the same fix"
    return ""


def run_to_look_back_on(reference: str | None) -> Run:
    """The run that was named, or else the newest that went badly. A live run is refused."""
    reference = or_newest(reference, lambda summary: summary.status not in ("clean", "live"))
    archive, files = find(reference)
    run = with_own_turns(read_run(files), files)
    if live_among([run], archive):
        raise MayBeLive(f"{run.id} may still be running.\nFollow it with `rescue watch {run.id}`, and look back after.")
    return run


def take_answer(answer: str, proposal: Proposal, run: Run) -> Fix | None:
    """Remember the answer, and return the fix that it names by number or id. NO_FIX turns them all down."""
    for number, fix in enumerate(proposal.fixes, 1):
        if answer in (str(number), fix.id):
            remember([fix], True, run)
            return fix
    if answer != NO_FIX:
        fix_ids = [fix.id for fix in proposal.fixes]
        offered = ", ".join([*fix_ids, NO_FIX])
        raise BadUsage(f"{one_line(answer)} is not on offer for {run.id}.\nChoose from: {offered}.")
    remember(proposal.fixes, False, run)
    return None
