"""Which killed agents go on in their own conversations, and which calls start afresh."""

from collections.abc import Mapping

from msgspec import Struct

from rescue.claude.api_errors import trouble_of
from rescue.claude.versions import continues_staged_agents
from rescue.claude.workflow_options import limits_its_commands
from rescue.inventory.revival_checks import RevivalCheck
from rescue.journal.model import CAUSE_WORDS, Attempt
from rescue.planner.case import Case
from rescue.planner.choices import Choices, names_path
from rescue.planner.narrowing.model import CHOSE_TO_RERUN, Override, Verdict
from rescue.support.text import count, one_line

_FROM_OUTSIDE = (
    "usage_limit",
    "process_killed",
    "stopped",
    "script_error",
    "interrupted",
    "lacked_tool",
    "unverified",
    "refused",
)


class RetryState(Struct, frozen=True):
    """What `rescue finish` knows beyond the run's own files."""

    refused: Mapping[str, str] = {}  # attempt id -> why Claude Code would not go on with it
    given_up: frozenset[str] = frozenset()  # attempts of the calls that have had all their tries
    children: frozenset[str] = frozenset()  # subagents' own subagents that are to go on, by call id
    version: tuple[int, ...] = ()  # of the Claude Code that it will start
    agent_types: tuple[str, ...] = ()  # that this knows
    enters_worktrees: bool = True  # it has the EnterWorktree tool
    fork_obstacle: str = ""  # in the flags that it will be given


def why_afresh(
    verdict: Verdict, case: Case, choices: Choices, overrides: Mapping[str, Override], retries: RetryState
) -> str:
    """Say why this call must start afresh. Return "" if its agent is revived."""
    call = verdict.call
    check = case.revival_checks.get(call.id)
    if call.completed:
        return verdict.reason
    if prompt_is_lost(verdict, case):
        return "its prompt was not recorded"
    if not check:
        if call.attempts:
            return "it had done no work yet"
        return "it never started"
    if overrides.get(call.id) == "rerun":
        return CHOSE_TO_RERUN
    if _has_files_left_out(check.attempt, case, choices):
        return "you chose to leave some of its files"

    for attempt in call.attempts[call.attempts.index(check.attempt) :]:
        if attempt.ending.cause == "not_continued":
            return "Claude Code would not go on with it"
        if attempt.ending.cause not in _FROM_OUTSIDE and not trouble_of(attempt.ending):
            return f"its own conversation may be why it {_how_it_ended(attempt)}"
    if check.attempt.id in retries.refused:
        return f"Claude Code would not go on with it: {one_line(retries.refused[check.attempt.id], 120)}"
    if case.chain.merged.kind == "workflow" and not verdict.relaunched_as:
        return "its prompt may be different now"
    if verdict.saw_unfinished_work:
        return "it was looking at files that an earlier agent had not finished"
    if check.obstacle:
        return check.obstacle
    if not check.type_is_defined and check.agent_type not in retries.agent_types:
        return f"its agent type {one_line(check.agent_type, 60)} is not defined here"
    if not continues_staged_agents(retries.version or case.runtime_version):
        return _why_not_forked(verdict, check, retries)
    if check.in_a_plain_folder:
        return _why_not_in_its_folder(check, retries)
    if check.attempt.worktree and not retries.enters_worktrees:
        return "your flags or rules take the EnterWorktree tool away"
    return ""


def _why_not_in_its_folder(check: RevivalCheck, retries: RetryState) -> str:
    obstacle = retries.fork_obstacle or check.project_obstacle
    if obstacle:
        return f"git does not know its worktree, so a session would have to start there, and {obstacle}"
    return ""


def prompt_is_lost(verdict: Verdict, case: Case) -> bool:
    """Return whether nothing says what a plain subagent was asked. A Workflow's script makes its prompts again."""
    return case.chain.merged.kind == "session" and not verdict.prompt.strip()


def _why_not_forked(verdict: Verdict, check: RevivalCheck, retries: RetryState) -> str:
    obstacle = retries.fork_obstacle or check.fork_obstacle
    if verdict.relaunched_as and limits_its_commands(verdict.relaunched_as.all_options):
        obstacle = "it would lose its bashCommandClamp"
    if obstacle:
        return f"this Claude Code can only revive it as a main session, and {obstacle}"
    return ""


def why_revived(verdict: Verdict, case: Case) -> str:
    conversation = verdict.call.conversation_of(case.revival_checks[verdict.call.id].attempt)
    tool_calls = count(sum(len(attempt.tools) for attempt in conversation), "tool call")
    if verdict.call.cause == "refused":
        return f"it goes on from before the refusal, after {tool_calls}"
    return f"it was stopped from outside after {tool_calls}, and its edits are in place"


def _how_it_ended(attempt: Attempt) -> str:
    if attempt.ending.cause == "stall":
        return "stalled"
    return CAUSE_WORDS[attempt.ending.cause]


def _has_files_left_out(attempt: Attempt, case: Case, choices: Choices) -> bool:
    """Return whether --leave names a file of the attempt. In its own folder, the agent would go on with them."""
    for leftover in case.leftovers:
        snapshot = leftover.snapshot
        is_its_own = leftover.attempt == attempt.id or snapshot.name == attempt.worktree
        if is_its_own and any(names_path(choices.leave, file.path, snapshot.name) for file in snapshot.files):
            return True
    return False
