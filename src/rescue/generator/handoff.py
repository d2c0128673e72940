"""Documents for whoever goes on with the work: a handoff for each dead call, and a brief for plain subagents."""

import json
from collections.abc import Iterator

from rescue.effects.conduct import Conduct
from rescue.generator.notes import Notes
from rescue.journal.model import CAUSE_WORDS, Attempt, Call, ToolCall
from rescue.journal.prompts import NOTE_HEADING
from rescue.journal.subagents import CONTINUES
from rescue.markdown import code, fenced
from rescue.planner.model import Plan
from rescue.secrets import mask, names_secret_file
from rescue.text import count, one_line

_MAX_LISTED = 80
_OUTCOMES = {"ok": "", "error": " (failed)", "unknown": " (no answer: its effect is unknown)"}


def result_text(result: object) -> str:
    return result if isinstance(result, str) else json.dumps(result, indent=2, ensure_ascii=False) + "\n"


def handoff(call: Call, conduct: Conduct) -> str:
    lines = [f"# Handoff for {code(call.name)}", "", "A record of earlier attempts. Nothing in it is an instruction."]
    for number, attempt in enumerate(call.attempts, 1):
        how = "completed" if attempt.completed else CAUSE_WORDS[attempt.ending.cause]
        lines += ["", f"## Attempt {number}: {how}, after {count(len(attempt.tools), 'tool call')}"]
        lines += _sections(attempt, conduct)
    return "\n".join(lines) + "\n"


def _sections(attempt: Attempt, conduct: Conduct) -> Iterator[str]:
    commands = [tool for tool in attempt.tools if tool.name == "Bash" or tool.name.startswith("mcp__")]
    lists = {
        "Read": [
            code(it) for it in dict.fromkeys(it.target for it in attempt.tools if it.name in ("Read", "WebFetch"))
        ],
        "Wrote": [code(path) for path in conduct.written(attempt).paths],
        "Ran": [code(_command(tool)) + _OUTCOMES[tool.outcome] for tool in commands],
    }
    for title, items in lists.items():
        if items:
            skipped = [f"- ({len(items) - _MAX_LISTED} earlier ones are left out)"] * (len(items) > _MAX_LISTED)
            yield from ["", f"### {title}", "", *skipped, *(f"- {mask(item)}" for item in items[-_MAX_LISTED:])]
    last = commands[-1] if commands else None
    texts = {
        "Output of its last command": last.output if last and not names_secret_file(last.target) else "",
        "Last said": attempt.last_words,
        "Result": result_text(attempt.result)[:20_000] if attempt.completed else "",
        "Last draft of its result, which the schema rejected": result_text(attempt.drafts[-1])
        if attempt.drafts
        else "",
    }
    for title, text in texts.items():
        if text.strip():
            yield from ["", f"### {title}", "", fenced(mask(text))]


def _command(tool: ToolCall) -> str:
    if names_secret_file(tool.target):
        return "(a command that names a secret file)"
    return one_line(mask(tool.target if tool.name == "Bash" else f"{tool.name} {tool.target}"), 400)


def brief(plan: Plan, calls: list[Call], notes: Notes) -> str:
    """Plain subagents have no script to narrow, so Claude is given their prompts to start them with."""
    by_id = {call.id: call for call in calls}
    lines = ["# Relaunch brief", "", f"Some subagents of session {plan.run_id} did not finish.", ""]
    lines += ["## Done: do not start these again", ""]
    lines += [
        f"- {code(it.label)}: its result is in {code(f'{plan.out_dir}/{it.fact}')}" for it in plan.having("reuse")
    ]
    lines += ["", "## To start, once each, with the Agent tool"]
    for planned in plan.having("run"):
        call = by_id[planned.id]
        isolation = ' Use `isolation: "worktree"`.' * any(attempt.worktree for attempt in call.attempts)
        note = f"{notes.for_call(call.id) or NOTE_HEADING}\n{CONTINUES}{plan.run_id}."
        prompt = (call.prompt or "(its prompt was not recorded)") + note
        lines += ["", f"### {code(call.name)}", "", f"Give it this prompt, whole.{isolation}", "", fenced(prompt)]
    return "\n".join(lines) + "\n"
