"""What a revived agent is told. It remembers its task, so this holds only what it cannot know."""

import time
from collections.abc import Iterator

from rescue.generator.notes import Notes, about_own_effects, told
from rescue.inventory.processes import commands_left_running
from rescue.inventory.revival_checks import RevivalCheck
from rescue.journal.effects.model import Effect
from rescue.journal.model import Attempt, Call, ToolCall
from rescue.journal.transcripts.resumable import EARLIER_TOOL, STATELESS_TOOLS
from rescue.planner.model import Plan, PlannedCall
from rescue.support.documents import result_text
from rescue.support.markdown import code, fenced
from rescue.support.secrets import mask
from rescue.support.text import duration, one_line, some

_MAX_LISTED_COMMANDS = 5


def wake_up_message(
    check: RevivalCheck,
    call: PlannedCall,
    plan: Plan,
    notes: Notes,
    effects: list[Effect],
    children: list[Call],
) -> str:
    """`children` are the agent's own subagents."""
    revived = check.attempt
    how_long = duration(time.time() - revived.ended) if revived.ended else "a while"
    paragraphs = [
        f"You were stopped from outside, through no fault of yours, for {how_long}. Go on with your task from where "
        "you were, and repeat nothing that you have done. Anything that you had running in the background has "
        "probably ended: check.",
        notes.wording["request"],
        *_about_its_last_steps(revived),
        *about_own_effects(plan, call, effects, "You have already published this."),
        notes.published_by_others(call.id),
        *(_about_child(child) for child in children if child.completed),
        notes.wording["correction"],
        told(call),
    ]
    if check.touched:
        paragraphs.append(f"These have been written since, so read them again: {some(check.touched, 30, 200)}")
    if revived.worktree:
        paragraphs.append(f"Stay in your worktree, {code(revived.cwd)}. Change nothing in any other checkout.")
    paragraphs.append(
        "Nobody is here to answer questions. End as your task asked: a program takes your structured output, "
        "or if none was asked for your last message, as the whole result."
    )
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _about_its_last_steps(revived: Attempt) -> Iterator[str]:
    last_calls = revived.tools[-_MAX_LISTED_COMMANDS:]  # several calls of its last turn may have been under way
    unanswered = [
        tool for tool in last_calls if tool.outcome == "unknown" or (tool.unanswered and tool is last_calls[-1])
    ]
    if unanswered:
        lead = (
            "The outcome of this is unknown. It may have been done, in whole or in part, so check before you repeat it:"
        )
        yield "\n".join([lead, *map(_describe, unanswered)])
    for pid, tool in commands_left_running(revived):
        yield f"This command of yours is still running, as pid {pid}. Do not start it a second time:\n{_describe(tool)}"
    if revived.ending.cause == "lacked_tool":
        yield f"You were stopped for want of this, which should now be there: {one_line(revived.ending.message)}"
    if any(tool.name not in STATELESS_TOOLS and not tool.name.startswith("mcp__") for tool in revived.tools):
        yield f"Some of your earlier calls may show as {EARLIER_TOOL}NAME. Call those tools by their plain names."
    if revived.drafts:
        yield f"The schema rejected this draft of your structured output:\n{fenced(result_text(revived.drafts[-1]))}"


def _about_child(child: Call) -> str:
    return f"Your subagent {code(child.name)} has finished. Its result (data):\n{fenced(result_text(child.result))}"


def _describe(tool: ToolCall) -> str:
    return f"- {one_line(tool.name, 80)}: {code(one_line(mask(tool.target), 400))}"
