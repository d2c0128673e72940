"""Plain subagents have no script to narrow, so Claude is given their prompts to start them with."""

import json

from rescue.claude.runs.subagents import CONTINUES, agent_tool_input
from rescue.claude.transcripts.prompts import NOTE_HEADING
from rescue.claude.workflow_options import MODEL
from rescue.generator.notes import Notes
from rescue.journal.model import Call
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
        if not planned.prompt_is_lost:
            lines += _how_to_start(by_id[planned.id], planned.changes.get(MODEL, ""), plan, notes)
    if lost := [planned for planned in plan.calls if planned.prompt_is_lost]:
        lines += ["", "## Not to be started: ask the person what each was to do, since nothing records that", ""]
        lines += [f"- {code(planned.label)}" for planned in lost]
    return "\n".join(lines) + "\n"


def _how_to_start(call: Call, other_model: str, plan: Plan, notes: Notes) -> list[str]:
    order = "Give it this prompt, whole."
    for name, value in agent_tool_input(call, other_model).items():
        order += f" Use {code(f'{name}: {json.dumps(value)}')}."
    prompt = f"{call.prompt}{notes.for_call(call.id) or NOTE_HEADING}\n{CONTINUES}{plan.run_id}."
    return ["", f"### {code(call.name)}", "", order, "", fenced(prompt)]
