"""From a run to a proposal, and from the user's answer to a fix."""

from rescue.errors import BadUsage, MayBeLive
from rescue.journal.locate import find
from rescue.journal.model import Run
from rescue.journal.read import read_run
from rescue.journal.turns import with_own_turns
from rescue.retro.fixes import Fix
from rescue.retro.memory import remember
from rescue.retro.propose import Proposal
from rescue.runs.default_run import or_newest
from rescue.runs.liveness import live_among
from rescue.text import one_line

NO_FIX = "none"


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
