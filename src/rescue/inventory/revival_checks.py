"""Whether the folder and the branch that a killed agent worked in are still as the agent remembers them."""

import os
from pathlib import Path

from msgspec import Struct

from rescue.claude.locate import modified
from rescue.claude.paths import is_made_by_a_tool, is_read_by_claude_code
from rescue.claude.setup.agent import AgentSetup, agent_setup_of, agent_type_of
from rescue.claude.setup.agent_types import BUILT_IN_TYPES, ORDINARY_TYPES, Definition, find_definition
from rescue.claude.setup.settings_files import why_a_fork_would_differ
from rescue.inventory.edits import Checkout
from rescue.inventory.status import read_status
from rescue.inventory.survey import Inventory
from rescue.inventory.worktrees import Worktree
from rescue.journal.effects.activity import Activity
from rescue.journal.model import Attempt, Call, Run, ToolCall
from rescue.support.text import one_line, some


class RevivalCheck(Struct, frozen=True):
    """What it takes to go on with one conversation."""

    attempt: Attempt  # the last of the conversation
    setup: AgentSetup
    agent_type: str  # empty for an ordinary agent
    definition: Definition | None  # of that type, unless it is built in
    obstacle: str  # why it must not be revived there
    fork_obstacle: str = ""  # and why not as a main session
    touched: tuple[str, ...] = ()  # its files that somebody has written since
    freed: Worktree | None = None  # its worktree, if that has to take its branch back first

    @property
    def type_is_defined(self) -> bool:
        return self.definition is not None or self.agent_type in ("", *BUILT_IN_TYPES)


class RevivalChecks:
    def __init__(self, run: Run, activity: Activity, inventory: Inventory, launch_dir: Path, config: Path) -> None:
        self.attempts = run.attempts
        self.activity = activity
        self.inventory = inventory
        self.config = config
        self.launch_dir = launch_dir
        self.checkouts: dict[str, Checkout] = {}  # by worktree; the shared checkout has no name

    def by_call(self, calls: list[Call]) -> dict[str, RevivalCheck]:
        """For each gap at which a tool call was made and not refused, the check of its last attempt that spoke."""
        revival_checks = {}
        for call in calls:
            worked = [attempt for attempt in call.attempts if attempt.tools or attempt.last_words]
            conversation = call.conversation_of(worked[-1]) if worked and not call.completed else []
            if any(_is_a_step(tool, attempt) for attempt in conversation for tool in attempt.tools):
                revival_checks[call.id] = self._inspect(conversation)
        return revival_checks

    def _inspect(self, conversation: list[Attempt]) -> RevivalCheck:
        attempt = conversation[-1]
        setup = agent_setup_of(attempt)
        worktree = self.inventory.worktrees.get(attempt.worktree)
        agent_type = agent_type_of(conversation[0])
        if agent_type in ORDINARY_TYPES:
            agent_type = ""
        if obstacle := self._obstacle(attempt, setup, worktree):
            return RevivalCheck(attempt, setup, agent_type, None, obstacle)

        checkout = self._checkout(worktree)
        edits = checkout.edits_of(conversation)
        if edits.lost:
            obstacle = f"its edits are no longer as it left them: {some(edits.lost, 3, 80)}"
        definition = find_definition(agent_type, self.launch_dir, self.config) if agent_type else None
        return RevivalCheck(
            attempt=attempt,
            setup=setup,
            agent_type=agent_type,
            definition=definition,
            obstacle=obstacle,
            fork_obstacle=self._fork_obstacle(conversation, checkout, definition),
            touched=tuple(edits.touched),
            freed=worktree if worktree and worktree.was_freed else None,
        )

    def _checkout(self, worktree: Worktree | None) -> Checkout:
        name = worktree.name if worktree else ""
        if name not in self.checkouts:
            repository = self.inventory.repository
            shared = repository.root if repository else self.launch_dir
            attempts = [attempt for attempt in self.attempts if attempt.worktree == name]
            root = Path(worktree.path) if worktree else shared
            self.checkouts[name] = Checkout(root, attempts, self.activity, repository)
        return self.checkouts[name]

    def _obstacle(self, attempt: Attempt, setup: AgentSetup, worktree: Worktree | None) -> str:
        if attempt.from_a_pack:
            return "it worked on another machine"
        if not attempt.transcripts:
            return "its transcript is gone"
        if not os.path.isabs(attempt.cwd) or not os.path.isdir(attempt.cwd):
            return "its worktree is gone" if attempt.worktree else "its folder is gone"
        if attempt.worktree:
            return self._obstacle_in_worktree(attempt, worktree)
        return self._obstacle_in_checkout(attempt, setup)

    def _fork_obstacle(self, conversation: list[Attempt], checkout: Checkout, definition: Definition | None) -> str:
        if definition and (lost := [name for name in ("permissionMode", "hooks") if name in definition.settings]):
            return f"it would lose the {lost[0]} of its agent type"
        worktree = checkout.root if conversation[-1].worktree else None
        written = [path for attempt in conversation for path in checkout.paths_named(attempt)] if worktree else []
        if obeyed := [path for path in written if is_read_by_claude_code(path)]:
            return f"it changed {some(dict.fromkeys(obeyed), 2, 80)}, which that session would obey"
        return why_a_fork_would_differ(self.launch_dir, worktree, self.config, {})

    def _obstacle_in_worktree(self, attempt: Attempt, worktree: Worktree | None) -> str:
        # Without its link, git in that folder would act on the main checkout.
        if not worktree or not worktree.head or not worktree.linked:
            return "git no longer knows its worktree"
        branch = one_line(worktree.branch, 60)
        if worktree.was_freed:
            assert self.inventory.repository
            has_moved = self.inventory.repository.branches.get(worktree.branch) != worktree.head
            if has_moved or worktree.branch in self.inventory.holders:
                return f"its branch {branch} has been taken up elsewhere"
            return ""
        if worktree.branch != self.activity.published[attempt.id].branch and _moved_after(attempt, worktree.git_dir):
            return f"its worktree is now on {branch or 'no branch'}"
        if worktree.operation == "rebase" and not worktree.holds_branch:
            return "its branch was freed in the middle of a rebase"
        return ""

    def _obstacle_in_checkout(self, attempt: Attempt, setup: AgentSetup) -> str:
        repository = self.inventory.repository
        if not repository:
            return ""
        if not Path(attempt.cwd).resolve().is_relative_to(repository.root.resolve()):
            return "it worked in another copy of the repository"
        branch_then = _branch_in_checkout(attempt, setup, self.activity)
        if branch_then and branch_then != repository.branch and _moved_after(attempt, repository.git_dir):
            return f"it worked on {one_line(branch_then, 60)}, and the checkout has left that branch"
        return ""


def _is_a_step(tool: ToolCall, attempt: Attempt) -> bool:
    """Whether the call stays in the copy that the agent goes on from."""
    return tool.name != "StructuredOutput" and not (tool.fate == "denied" and attempt.ending.at_a_refusal)


class LeftBranch(Struct, frozen=True):
    name: str
    exists: bool  # here, or on a remote
    holder: str  # another checkout that has it now
    checkout_is_clean: bool


def left_branch(run: Run, activity: Activity, inventory: Inventory) -> LeftBranch | None:
    repository = inventory.repository
    sharing = [attempt for attempt in run.attempts if not attempt.worktree and attempt.transcripts]
    if not repository or not sharing:
        return None
    last = max(sharing, key=lambda attempt: attempt.ended or 0)
    branch = _branch_in_checkout(last, agent_setup_of(last), activity)
    if (
        branch in ("", "HEAD", repository.branch)
        or branch.startswith("-")
        or not _moved_after(last, repository.git_dir)
    ):
        return None
    changed = read_status(repository.git, ignored=False).paths
    return LeftBranch(
        name=branch,
        exists=branch in repository.branches or branch in inventory.remotes.branches,
        holder=inventory.holders.get(branch, ""),
        checkout_is_clean=all(map(is_made_by_a_tool, changed)),
    )


def _branch_in_checkout(attempt: Attempt, setup: AgentSetup, activity: Activity) -> str:
    """The branch on which an agent without a worktree was last at work."""
    return activity.published[attempt.id].branch or setup.branch


def _moved_after(attempt: Attempt, git_dir: str | Path) -> bool:
    """A transcript can mislead about the branch. If HEAD has not been written since, it is as the attempt left it."""
    keeps_no_head_file = Path(git_dir, "reftable").exists()
    return keeps_no_head_file or modified(Path(git_dir, "HEAD")) > (attempt.ended or 0)
