"""At most two fixes for one run."""

from msgspec import Struct

from rescue.journal.model import Run
from rescue.retro.failures import failures_in
from rescue.retro.fixes import MAX_FIXES, Fix, fix_for
from rescue.retro.judge import weigh
from rescue.retro.memory import was_declined


class Proposal(Struct, frozen=True):
    run_id: str
    fixes: tuple[Fix, ...]
    left_out: dict[str, str]  # failure -> why no fix is offered for it


def propose(run: Run, judge: str | None = None) -> Proposal:
    failures = {failure.name: failure for failure in failures_in(run)}
    fixes: dict[str, Fix] = {}
    left_out = {}
    for name, failure in failures.items():
        if not (fix := fix_for(failure)):
            left_out[name] = "no fix is known" if failure.is_in_evidence else "its quotation is not in the evidence"
        elif run.kind == "session" and "Workflow script" in fix.where:
            left_out[name] = "its fix is for a Workflow script, and this session has none"
        elif was_declined(fix, run):
            left_out[name] = "its fix was turned down in the last 30 days"
        elif any(fix.id == other.id for other in fixes.values()):
            left_out[name] = "another failure has the same fix"
        else:
            fixes[name] = fix
    if judge:
        kept, dropped = weigh(judge, {name: failures[name] for name in fixes})
        fixes, left_out = {name: fixes[name] for name in kept}, left_out | dropped
    left_out |= dict.fromkeys(list(fixes)[MAX_FIXES:], "two others are more severe")
    return Proposal(run.id, tuple(fixes.values())[:MAX_FIXES], left_out)
