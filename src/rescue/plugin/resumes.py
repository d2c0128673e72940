"""Turn Claude's resume of a run into a rescue, and its fresh launch of a dead run into a resume."""

import queue
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rescue.claude import hooks
from rescue.claude.conversation import read_conversation
from rescue.claude.hooks import HookInput, Json, WorkflowCall
from rescue.claude.locate import Archive
from rescue.claude.paths import RUN_FOLDERS, names_in
from rescue.claude.runs.read import read_run
from rescue.claude.versions import continues_staged_agents
from rescue.journal.chain import read_chain
from rescue.journal.finishes import finish_at_work_on
from rescue.journal.model import Run
from rescue.journal.twins import plain_args
from rescue.plugin.before_launch import deny_with_a_way_round
from rescue.plugin.settings import use_permit
from rescue.reports.overview import Summary, summary_of
from rescue.support import system
from rescue.support.state import remembering
from rescue.support.text import one_line

if TYPE_CHECKING:
    from rescue.finish.asked import Resume

# The plugin's own limit is longer. At that, Claude Code would let the built-in resume go ahead.
_SECONDS_TO_PLAN = 50
_DENIED_ONCE = "denied-once"


def answer_a_resume(given: HookInput, call: WorkflowCall, script: str) -> Json | None:
    """Return the rewritten call or a denial. Return None if this Claude Code cannot host a rescue of that run."""
    archive = Archive()
    if call.resumes not in archive.runs or archive.runs[call.resumes].plain or not Path(given.transcript).is_file():
        return None
    if not continues_staged_agents(read_conversation(Path(given.transcript)).version):
        return None

    def offer() -> Json:
        from rescue.finish import asked

        answer = asked.rescue_a_resume(_resume_of(given, archive, call.resumes, script, call))
        if isinstance(answer, asked.Refusal):
            return deny_with_a_way_round(call.resumes, answer.reason)
        return hooks.offer_instead(answer.call, answer.for_person, answer.for_claude)

    return _in_time(offer, call.resumes)


def answer_a_fresh_launch(given: HookInput, call: WorkflowCall, script: str) -> Json | None:
    """Deny a launch of the script and args of a run of this conversation that is unfinished, or was just rescued."""
    archive = Archive()
    for run_id in names_in(f"{given.session_folder}/{RUN_FOLDERS}"):
        if run_id not in archive.runs or not _is_a_launch_of(read_run(archive.runs[run_id], "endings"), call, script):
            continue
        standing = summary_of(archive, archive.runs[run_id])
        activity = finish_at_work_on(run_id)
        if activity and activity.has_taken_over and not use_permit(run_id):
            return _being_finished(run_id)
        if _would_do_work_twice(standing, given) and _is_the_first_denial(standing):
            if _guard_is_about_to(standing):
                return _being_finished(run_id)
            return _in_time(partial(_resume_instead, given, archive, run_id), run_id)
    return None


def _is_a_launch_of(run: Run, call: WorkflowCall, script: str) -> bool:
    if run.continues or plain_args(run.args) != plain_args(call.args):
        return False
    if call.name and not script:
        return call.name.rpartition(":")[2] == run.name
    return run.script is not None and run.script.text.split() == script.split()


def _would_do_work_twice(standing: Summary, given: HookInput) -> bool:
    if standing.verdict == "rescued":  # and the person may want another run, but then they will have said so
        return read_conversation(Path(given.transcript)).last_written_at < standing.ended
    return not standing.finished and standing.verdict != "live"


def _guard_is_about_to(standing: Summary) -> bool:
    from rescue.finish.guard import will_take_over

    return standing.needs_attention and will_take_over(standing.chain[-1])


def _is_the_first_denial(standing: Summary) -> bool:
    with remembering(_DENIED_ONCE) as denied:
        is_the_first = denied.get(standing.original_id) != standing.chain[-1]
        denied[standing.original_id] = standing.chain[-1]
    return is_the_first


def _resume_instead(given: HookInput, archive: Archive, run_id: str) -> Json:
    from rescue.finish import asked

    instead = asked.order_or_refusal(_resume_of(given, archive, run_id, "", WorkflowCall()))
    return hooks.deny(
        f"rescue: this conversation has launched that script with those args already, as {run_id}. A fresh launch "
        f"would do its work twice, so it is denied this once. {instead}"
    )


def _resume_of(given: HookInput, archive: Archive, run_id: str, script: str, call: WorkflowCall) -> "Resume":
    from rescue.finish.asked import Resume

    chain = read_chain(archive, archive.runs[run_id])
    return Resume(chain, read_conversation(Path(given.transcript), chain.run_ids), Path(given.cwd), script, call.args)


def _being_finished(run_id: str) -> Json:
    activity = finish_at_work_on(run_id)
    doing = activity.sentence if activity else "the guard or `rescue finish` has it"
    return deny_with_a_way_round(run_id, f"{run_id} is being finished: {doing}. This would do the work twice. Wait.")


def _in_time(plan: Callable[[], Json], run_id: str) -> Json:
    """Return the answer that `plan` gives. If that fails or is slow, deny: a resume that goes ahead may repeat work."""
    answers: queue.Queue[Json] = queue.Queue()
    instead = f"Tell the user, who can run `rescue finish {run_id}` in a terminal."

    def work() -> None:
        try:
            answers.put(plan())
        except system.Locked:
            answers.put(_being_finished(run_id))
        except Exception as error:
            why = one_line(str(error) or repr(error), 400)
            answers.put(deny_with_a_way_round(run_id, f"it cannot resume {run_id} here: {why} {instead}"))

    threading.Thread(target=work, daemon=True).start()
    try:
        return answers.get(timeout=_SECONDS_TO_PLAN)
    except queue.Empty:
        return deny_with_a_way_round(run_id, f"{run_id} could not be planned in {_SECONDS_TO_PLAN} s. {instead}")
