"""When Claude Code's own resume would do as well as a rescue."""

import json

from rescue.journal.resume import continues_conversations, run_again_by_resume
from rescue.planner.case import Case
from rescue.planner.choices import Choices
from rescue.planner.narrowing.model import Verdict


def safe_resume(case: Case, choices: Choices, verdicts: list[Verdict], revives: bool) -> dict[str, object] | None:
    """The session to resume and the Workflow tool's input, or None where that would be worse."""
    run = case.chain.merged
    if choices != Choices() or run.continues or not case.script_unchanged or not run.script or not run.sessions:
        return None
    if _anything_was_changed(case, verdicts):
        return None
    repeated = run_again_by_resume([verdict.call for verdict in verdicts], case.runtime_version)
    not_to_repeat = {verdict.call.id for verdict in verdicts if verdict.action != "run"}
    if any(call.id in not_to_repeat for call in repeated) or case.chain.unseen_results:
        return None
    if revives and not continues_conversations(case.runtime_version):
        return None
    tool_input: dict[str, object] = {"scriptPath": run.script.path, "resumeFromRunId": run.id}
    if run.args is not None:
        tool_input["args"] = json.loads(run.args)
    return {"session": run.sessions[0], "input": tool_input}


def _anything_was_changed(case: Case, verdicts: list[Verdict]) -> bool:
    """The resume briefs nobody, which is harmless only if no attempt did anything."""
    effects = case.inventory.effects
    if effects.made or effects.unexplained or any(leftover.snapshot.has_work for leftover in case.leftovers):
        return True
    attempts = [attempt for verdict in verdicts for attempt in verdict.call.attempts]
    return any(not attempt.transcripts or case.activity.changed_anything(attempt) for attempt in attempts)
