"""Which killed agents go on in their own conversations, and which calls start afresh."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rescue.journal.api_errors import trouble_of
from rescue.journal.model import CAUSE_WORDS, Attempt
from rescue.narrowing.model import CHOSE_TO_RERUN, Override, Verdict
from rescue.planner.case import Case
from rescue.planner.choices import Choices, names_path
from rescue.text import count, one_line

_FROM_OUTSIDE = ("usage_limit", "process_killed", "stopped", "script_error", "interrupted")


@dataclass
class Setbacks:
    """What one `rescue finish` has learned by trying. None of it outlasts that process."""

    refused: dict[str, str] = field(default_factory=dict)  # attempt id -> what the runtime said
    given_up: set[str] = field(default_factory=set)  # attempts of the calls that have had all their tries


def why_afresh(
    verdict: Verdict, case: Case, choices: Choices, overrides: Mapping[str, Override], setbacks: Setbacks
) -> str:
    """Why this call must start afresh. Empty if its agent is revived."""
    call = verdict.call
    workplace = case.workplaces.get(call.id)
    if call.completed:
        return verdict.reason
    if not workplace:
        return "it had done no work yet" if call.attempts else "it never started"
    if overrides.get(call.id) == "rerun":
        return CHOSE_TO_RERUN
    if _has_files_left_out(workplace.attempt, case, choices):
        return "you chose to leave some of its files"

    for attempt in call.attempts[call.attempts.index(workplace.attempt) :]:
        ending = attempt.ending
        if ending.cause not in _FROM_OUTSIDE and not trouble_of(ending.cause, ending.message):
            return f"its own conversation may be why it {_how_it_ended(attempt)}"
    if workplace.attempt.id in setbacks.refused:
        return f"Claude Code would not go on with it: {one_line(setbacks.refused[workplace.attempt.id], 120)}"
    if case.chain.merged.kind == "workflow" and not verdict.relaunched_as:
        return "its prompt may be different now"
    if verdict.saw_unfinished_work:
        return "it was looking at files that an earlier agent had not finished"
    return workplace.obstacle


def why_revived(verdict: Verdict, case: Case) -> str:
    conversation = verdict.call.conversation_of(case.workplaces[verdict.call.id].attempt)
    tool_calls = count(sum(len(attempt.tools) for attempt in conversation), "tool call")
    return f"it was stopped from outside after {tool_calls}, and its folder is as it left it"


def _how_it_ended(attempt: Attempt) -> str:
    return "stalled" if attempt.ending.cause == "stall" else CAUSE_WORDS[attempt.ending.cause]


def _has_files_left_out(attempt: Attempt, case: Case, choices: Choices) -> bool:
    """In its own folder, the agent would go on with them."""
    for leftover in case.leftovers:
        snapshot = leftover.snapshot
        is_its_own = leftover.attempt == attempt.id or snapshot.name == attempt.worktree
        if is_its_own and any(names_path(choices.leave, file.path, snapshot.name) for file in snapshot.files):
            return True
    return False
