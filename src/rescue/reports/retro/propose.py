"""Propose at most two fixes for a run, and remember which were chosen or turned down, and whether one helped."""

import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from statistics import mean
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.locate import Archive, find
from rescue.claude.paths import checkout_root
from rescue.claude.runs.read import read_run
from rescue.claude.runs.turns import with_own_turns
from rescue.errors import BadUsage, MayBeLive
from rescue.inventory.liveness import live_among
from rescue.journal.model import Run
from rescue.reports.overview import is_here, or_newest, read_all
from rescue.reports.retro.evidence import candidates_in
from rescue.reports.retro.failures import CaughtFailure, failures_in
from rescue.reports.retro.fixes import MAX_FIXES, Fix, fitted_to, template_for
from rescue.reports.retro.judge import Judge, Judgement, weigh
from rescue.reports.retro.shortlist import distinct_ids, in_the_judges_words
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
    """Tell whether the last answer about this fix in this repository is a recent no."""
    repository = _repository_of(run)
    for answer in reversed(_answers_in(recall("retro"))):
        if answer.fix == fix.id and answer.failure == fix.failure and answer.repository == repository:
            return not answer.chosen and time.time() - answer.at < DECLINED_SECONDS
    return False


def outcomes_of_fixes(archive: Archive, runs: list[Run]) -> list[FixRecord]:
    """Judge each fix by the runs of the repository where it was chosen, from the first time that it was."""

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
    if failed_before and mean(failed_after) < mean(failed_before):
        return "rarer"
    return "not rarer"


def _repository_of(run: Run) -> str:
    return str(checkout_root(Path(run.cwd)))


def _answers_in(remembered: dict[str, Any]) -> list[FixChoice]:
    """Return the answers, oldest first."""
    try:
        return msgspec.convert(remembered.get("answers", []), list[FixChoice])
    except msgspec.ValidationError:
        return []


class Incident(Struct, frozen=True):
    """A candidate that the judge kept."""

    failure: CaughtFailure
    verdict: Judgement


class Proposal(Struct, frozen=True):
    run_id: str
    fixes: tuple[Fix, ...]
    left_out: dict[str, str]  # failure -> why no fix is offered for it
    incidents: tuple[Incident, ...] = ()
    not_judged: int = 0  # candidates that did not fit into the judge's question


def propose(run: Run, judge: Judge | None = None) -> Proposal:
    if judge:
        return _propose_by_judge(run, judge)
    fixes = {}
    left_out = {}
    for failure in failures_in(run):
        if not failure.is_in_evidence:
            left_out[failure.name] = "its quotation is not in the evidence"
        elif not failure.why_no_fix and (fix := template_for(failure)):
            fixes[failure.name] = fix
        else:
            left_out[failure.name] = failure.why_no_fix
    return _with_the_best_of(fixes, left_out, run)


def _propose_by_judge(run: Run, judge: Judge) -> Proposal:
    candidates = candidates_in(run)
    by_id = dict(zip(distinct_ids(candidate.name for candidate in candidates), candidates, strict=True))
    ruling = weigh(judge, by_id)
    fixes = {}
    left_out = dict(ruling.left_out)
    incidents = []
    for candidate_id, verdict in ruling.kept.items():
        failure = in_the_judges_words(by_id[candidate_id], verdict)
        incidents.append(Incident(failure, verdict))
        if verdict.fix:
            fixes[candidate_id] = fitted_to(failure, verdict.fix)
        elif not failure.why_no_fix and (fix := template_for(failure)):
            fixes[candidate_id] = fix
        else:
            left_out[candidate_id] = "the judge gave no fix for it"
    proposal = _with_the_best_of(fixes, left_out, run)
    return replace(proposal, incidents=tuple(incidents), not_judged=len(ruling.not_shown))


def _with_the_best_of(fixes: dict[str, Fix], left_out: dict[str, str], run: Run) -> Proposal:
    """Offer the first fixes that nothing speaks against. They come by failure, most important first."""
    offered: list[Fix] = []
    reasons = dict(left_out)
    for name, fix in fixes.items():
        if objection := _objection_to(fix, run, offered):
            reasons[name] = objection
        elif len(offered) == MAX_FIXES:
            reasons[name] = "two others are more severe"
        else:
            offered.append(fix)
    return Proposal(run.id, tuple(offered), reasons)


def _objection_to(fix: Fix, run: Run, already_offered: Iterable[Fix]) -> str:
    """Return why this fix is not offered, or nothing."""
    if run.kind == "session" and fix.edits_the_script:
        return "its fix is for a Workflow script, and this session has none"
    if _was_declined(fix, run):
        return "its fix was turned down in the last 30 days"
    if any(fix.id == other.id for other in already_offered):
        return "another failure has the same fix"
    return ""


def run_to_look_back_on(reference: str | None) -> Run:
    """Return the run that was named, or else the newest that went badly. A live run is refused."""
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
