"""What a revived agent is told. It remembers its task, so this holds only what it cannot know."""

from collections.abc import Iterator

from rescue.effects.model import Effect
from rescue.generator.notes import Notes, about_own_effects, told
from rescue.journal.headless import REVIVAL_MARK
from rescue.journal.model import Attempt, ToolCall
from rescue.markdown import code
from rescue.planner.model import Plan, PlannedCall
from rescue.secrets import mask
from rescue.text import duration, one_line

_MAX_LISTED_COMMANDS = 5


def wake_up_message(
    new_id: str, now: float, revived: Attempt, call: PlannedCall, plan: Plan, notes: Notes, effects: list[Effect]
) -> str:
    how_long = duration(now - revived.ended) if revived.ended else "a while"
    paragraphs = [
        REVIVAL_MARK.format(attempt=new_id),
        f"You were stopped from outside, through no fault of yours, for {how_long}. Go on with your task from where "
        "you were, and repeat nothing that you have done. Your files are as you left them. Anything that you had "
        "running in the background has probably ended: check.",
        *_unknown_outcomes(revived),
        *about_own_effects(plan, call, effects, "You have already published this."),
        notes.published_by_others(call.id),
        notes.wording["correction"],
        told(call),
    ]
    if revived.worktree:
        paragraphs.append(f"Stay in your worktree, {code(revived.cwd)}. Change nothing in any other checkout.")
    paragraphs.append(
        "Nobody is here to answer questions. End as your task asked: a program takes your structured output, "
        "or if none was asked for your last message, as the whole result."
    )
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _unknown_outcomes(revived: Attempt) -> Iterator[str]:
    """Several calls of its last turn may have been under way."""
    last_calls = revived.tools[-_MAX_LISTED_COMMANDS:]
    unanswered = [
        tool for tool in last_calls if tool.outcome == "unknown" or (tool.unanswered and tool is last_calls[-1])
    ]
    if unanswered:
        lead = (
            "The outcome of this is unknown. It may have been done, in whole or in part, so check before you repeat it:"
        )
        yield "\n".join([lead, *map(_describe, unanswered)])


def _describe(tool: ToolCall) -> str:
    return f"- {one_line(tool.name, 80)}: {code(one_line(mask(tool.target), 400))}"
