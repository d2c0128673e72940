"""What a resume or a second launch would repeat. By transcripts alone, so that no turn waits on a network."""

import re
from pathlib import Path
from typing import Any

from rescue.claude.hooks import SubagentCall
from rescue.claude.locate import Archive, RunFiles, find, modified
from rescue.claude.runs.read import read_run
from rescue.claude.setup.agent import agent_setup_of
from rescue.claude.versions import goes_on_in_its_conversation, run_again_by_resume
from rescue.journal.chain import lineage, read_chain
from rescue.journal.effects.published import published_by
from rescue.journal.finishes import finish_at_work_on
from rescue.journal.model import Call, Run, holds_prompt
from rescue.journal.narrowed import continued_run
from rescue.journal.twins import plain_args
from rescue.reports.overview import summary_of
from rescue.support.text import one_line, some

_SHARED_WITH_THE_LABEL = 0.5  # of the words of a call's prompt
_SHARED_BY_A_REWORDING = 0.7
_ENOUGH_WORDS = 6


def what_could_repeat(script: str, args: Any, resumed: str, session: str) -> tuple[str, str]:
    """Return the run to plan, and the danger in a sentence if there is one."""
    archive = Archive()
    run_id = resumed or continued_run(script)
    own_files = archive.runs.get(run_id) or RunFiles(run_id)
    family = [read_run(files) for files in lineage(archive, own_files)]
    rescues = _rescues_of(run_id, family)
    rescued_calls = [call for run in rescues for call in run.calls]
    if (activity := finish_at_work_on(run_id)) and activity.has_taken_over:
        return run_id, f"{run_id} is being finished: {activity.sentence}. This would do the work twice. Wait for it."
    instead = f"Run `rescue plan {run_id}` instead: it writes a script that does only what is missing."
    if not resumed:
        published = _describe_published(rescued_calls)
        harm = f"repeat what that published: {published}" if published else "start its agents a second time"
        launched = f"this narrowed script was already launched, as {rescues[0].id}." if rescues else ""
        return run_id, launched and f"{launched} Launching it again would {harm}. {instead}"

    own = [run for run in family if run.id == run_id]
    again = [call for run in own for call in _run_again_by_resume(run, script, args, session)]
    published = _describe_published(rescued_calls + again)
    if rescues or any(attempt.apart for run in own for attempt in run.attempts):
        exists = f" This exists: {published}." if published else ""
        results = f"`rescue results {run_id}` has what is done."
        return run_id, f"a rescue has carried {run_id} on, so a resume would repeat work.{exists} {results} {instead}"
    if not published:
        return run_id, ""
    return run_id, f"resuming {run_id} can start agents again without telling them what exists: {published}. {instead}"


def what_a_subagent_would_repeat(task: SubagentCall, run_id: str) -> str:
    """Return the danger in giving this task to a subagent, if a rescue of the run has it or is about to."""
    archive = Archive()
    if run_id not in archive.runs:
        return ""
    is_taken_over = _is_taken_over(run_id)
    for call in read_chain(archive, archive.runs[run_id]).merged.calls:
        was_revived_apart = archive.runs[run_id].plain and any(attempt.apart for attempt in call.attempts)
        is_ours = was_revived_apart or (is_taken_over and not call.completed)
        if is_ours and _is_the_task_of(call, task):
            done = "has finished" if call.completed else "has taken on"
            return f"it {done} the task {one_line(call.name, 60)}. `rescue results {run_id}` has what is done."
    return ""


def _is_taken_over(run_id: str) -> bool:
    from rescue.finish.guard import will_take_over

    activity = finish_at_work_on(run_id)
    if activity and activity.has_taken_over:
        return True
    return will_take_over(run_id) and summary_of(*find(run_id)).needs_attention


def _is_the_task_of(call: Call, task: SubagentCall) -> bool:
    """Return whether the task is the call's: by its prompt, even reworded, by its label, or by who it is sent to."""
    if holds_prompt(task.prompt, call.prompt) or any(attempt.id == task.to for attempt in call.attempts):
        return True
    words, theirs = set(re.findall(r"\w+", (call.prompt or "").lower())), set(re.findall(r"\w+", task.prompt.lower()))
    shared = len(words & theirs) / max(len(words), 1)
    if task.label and task.label == call.label:
        return not call.completed or shared > _SHARED_WITH_THE_LABEL
    return not call.completed and len(words) >= _ENOUGH_WORDS and shared > _SHARED_BY_A_REWORDING


def _rescues_of(run_id: str, family: list[Run]) -> list[Run]:
    """Return the runs that continue this one, directly or through one another."""
    rescues = []
    continued = {run_id}
    for run in family:
        if run.continues in continued:
            rescues.append(run)
            continued.add(run.id)
    return rescues


def _run_again_by_resume(run: Run, script: str, args: Any, session: str) -> list[Call]:
    """Return the calls that start afresh: all, when the input may have changed or the session is another."""
    script_changed = _script_may_have_changed(run, script)
    args_changed = plain_args(args) != plain_args(run.args)
    other_session = bool(session) and session not in run.sessions
    if script_changed or args_changed or other_session:
        return list(run.calls)
    if not run.gaps:
        return []
    version = agent_setup_of(run.attempts[-1]).version if run.attempts else ()
    again = run_again_by_resume(list(run.calls), version)
    return [call for call in again if not goes_on_in_its_conversation(call, version)]


def _script_may_have_changed(run: Run, script: str) -> bool:
    recorded = run.script
    if not recorded:
        return False
    if recorded.origin == "file" and modified(Path(recorded.path)) > (run.started or 0) + 1:
        return True
    return bool(script) and script.strip() != recorded.text.strip()


def _describe_published(calls: list[Call]) -> str:
    effects = [effect for call in calls for attempt in call.attempts for effect in published_by(attempt).effects]
    # Only a few are named, so those with a link come first.
    effects.sort(key=lambda effect: not effect.url)
    descriptions = dict.fromkeys(effect.describe() for effect in effects)
    return some(descriptions, 3, 200)
