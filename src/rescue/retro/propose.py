"""At most two fixes for one run."""

from collections.abc import Iterable

from msgspec import Struct

from rescue.journal.model import Run
from rescue.retro.failures import Failure, failures_in
from rescue.retro.fixes import MAX_FIXES, Fix, fix_for
from rescue.retro.judge import weigh
from rescue.retro.memory import was_declined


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
            left_out[name] = _why_there_is_no_fix(failure)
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


def _why_there_is_no_fix(failure: Failure) -> str:
    if failure.is_in_evidence:
        return "no fix is known"
    return "its quotation is not in the evidence"


def _objection_to(fix: Fix, run: Run, already_offered: Iterable[Fix]) -> str:
    """Why this fix is not offered, or nothing."""
    if run.kind == "session" and fix.edits_the_script:
        return "its fix is for a Workflow script, and this session has none"
    if was_declined(fix, run):
        return "its fix was turned down in the last 30 days"
    if any(fix.id == other.id for other in already_offered):
        return "another failure has the same fix"
    return ""
