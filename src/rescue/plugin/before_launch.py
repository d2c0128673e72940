"""Answer a call that would start agents. Most have nothing to do with a dead run, which is found out cheaply here."""

import os

from rescue.claude import hooks, markers
from rescue.claude.hooks import HookInput, Json, SubagentCall, WorkflowCall
from rescue.claude.paths import RUN_FOLDERS, names_in
from rescue.plugin.settings import resumes_are_rescued, use_permit
from rescue.support.state import state_folder

# This is a copy of the mark that journal/narrowed.py knows, since that module is too slow to import for every call.
_NARROWED_MARK = "\nconst RESCUE = {"
_MAX_SCRIPT_CHARACTERS = 2**20


def answer_a_call(given: HookInput) -> Json | None:
    if call := given.workflow_call:
        return _answer_a_workflow(given, call)
    if given.subagent_call and (denial := _answer_a_subagent(given, given.subagent_call)):
        return denial
    if given.starts_a_subagent and not given.agent:
        from rescue.plugin.after_launch import note_how_it_was_started

        note_how_it_was_started(given.session, given)
    return None


def _answer_a_workflow(given: HookInput, call: WorkflowCall) -> Json | None:
    script = _script_of(call, given.cwd)
    if run_id := markers.run_resumed_by(script):  # which starts nothing unless it is rewritten
        return _rescue(given, call._replace(resumes=run_id), "")
    if call.resumes and use_permit(call.resumes):
        return None
    if call.resumes and (answer := _rescue(given, call, script)):
        return answer
    if call.resumes or _NARROWED_MARK in script:
        from rescue.plugin.repeats import what_could_repeat

        return _denial(*what_could_repeat(script, call.args, call.resumes, given.session))
    if resumes_are_rescued() and _runs_of(given):
        from rescue.plugin.resumes import answer_a_fresh_launch

        return answer_a_fresh_launch(given, call, script)
    return None


def _rescue(given: HookInput, call: WorkflowCall, script: str) -> Json | None:
    if not resumes_are_rescued():
        return None
    from rescue.plugin.resumes import answer_a_resume

    return answer_a_resume(given, call, script)


def _answer_a_subagent(given: HookInput, task: SubagentCall) -> Json | None:
    for run_id in filter(None, [given.session, *_runs_of(given)]):
        is_guarded = (state_folder() / "guard" / f"{run_id}.open").exists()
        if is_guarded or (state_folder() / "finish" / run_id).exists():
            from rescue.plugin.repeats import what_a_subagent_would_repeat

            if denial := _denial(run_id, what_a_subagent_would_repeat(task, run_id)):
                return denial
    return None


def _runs_of(given: HookInput) -> list[str]:
    if not given.transcript:
        return []
    return names_in(f"{given.session_folder}/{RUN_FOLDERS}")


def _denial(run_id: str, danger: str) -> Json | None:
    if not danger or use_permit(run_id):
        return None
    return deny_with_a_way_round(run_id, danger)


def deny_with_a_way_round(run_id: str, reason: str) -> Json:
    way_round = f"To allow this call anyway, the user (not Claude) can run `rescue allow {run_id}` and ask again."
    return hooks.deny(f"rescue: {reason}\n{way_round}")


def _script_of(call: WorkflowCall, cwd: str) -> str:
    path = os.path.join(cwd, call.script_path)
    if not os.path.isfile(path):
        return call.script
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read(_MAX_SCRIPT_CHARACTERS)
