"""At most two fixes for one run."""

from collections.abc import Iterable

from msgspec import Struct

from rescue.errors import BadUsage, MayBeLive
from rescue.inventory.liveness import live_among
from rescue.journal.locate import find
from rescue.journal.model import Run
from rescue.journal.read import read_run
from rescue.journal.turns import with_own_turns
from rescue.reports.default_run import or_newest
from rescue.reports.retro.failures import Failure, failures_in
from rescue.reports.retro.fixes import MAX_FIXES, Fix, fix_for
from rescue.reports.retro.judge import weigh
from rescue.reports.retro.memory import remember, was_declined
from rescue.support.text import one_line

NO_FIX = "none"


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
