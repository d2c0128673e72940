"""Plain subagents have no script to narrow, so Claude is given their prompts to start them with."""

import json

from rescue.claude.runs.subagents import CONTINUES
from rescue.claude.setup.agent import agent_type_of
from rescue.claude.transcripts.prompts import NOTE_HEADING
from rescue.generator.notes import Notes
from rescue.journal.model import MODEL_FAMILIES, Call
from rescue.planner.model import Plan
from rescue.support.markdown import code, fenced


def brief(plan: Plan, calls: list[Call], notes: Notes) -> str:
    lines = ["# Relaunch brief", "", f"Some subagents of session {plan.run_id} did not finish.", ""]
    lines += ["## Done: do not start these again", ""]
    for planned in plan.having("reuse"):
        lines.append(f"- {code(planned.label)}: its result is in {code(f'{plan.out_dir}/{planned.fact}')}")
    lines += ["", "## To start, once each, with the Agent tool"]
    by_id = {call.id: call for call in calls}
    for planned in plan.having("run"):
        lines += _how_to_start(by_id[planned.id], planned.changes.get("model", ""), plan, notes)
    return "\n".join(lines) + "\n"


def _how_to_start(call: Call, other_model: str, plan: Plan, notes: Notes) -> list[str]:
    order = "Give it this prompt, whole."
    if any(attempt.worktree for attempt in call.attempts):
        order += ' Use `isolation: "worktree"`.'
    settings = {"model": _alias_of(other_model or call.model), "subagent_type": agent_type_of(call.attempts[0])}
    order += "".join(f" Use {code(f'{name}: {json.dumps(value)}')}." for name, value in settings.items() if value)
    note = f"{notes.for_call(call.id) or NOTE_HEADING}\n{CONTINUES}{plan.run_id}."
    prompt = (call.prompt or "(its prompt was not recorded)") + note
    return ["", f"### {code(call.name)}", "", order, "", fenced(prompt)]


def _alias_of(model: str) -> str:
    """The Agent tool takes a model only by its alias. With none, the subagent gets the session's."""
    return next((alias for alias in MODEL_FAMILIES if alias in model.lower()), "")
