"""Whether the folder and the branch that a killed agent worked in are still as the agent remembers them."""

import os
from pathlib import Path

from msgspec import Struct

from rescue.claude.locate import modified
from rescue.claude.paths import checkout_root, is_made_by_a_tool, is_read_by_claude_code
from rescue.claude.sandbox import is_a_sandbox_stand_in
from rescue.claude.sessions import lock_holder
from rescue.claude.setup.agent import SETTINGS_ONLY_OF_AN_AGENT, AgentSetup, agent_setup_of, agent_type_of
from rescue.claude.setup.agent_types import BUILT_IN_TYPES, ORDINARY_TYPES, Definition, find_definition
from rescue.claude.setup.settings_files import why_a_fork_would_differ
from rescue.claude.transcripts.inherited import inherited_lines
from rescue.claude.transcripts.tools import STRUCTURED_OUTPUT
from rescue.inventory.edits import Checkout
from rescue.inventory.status import read_status
from rescue.inventory.survey import Inventory
from rescue.inventory.worktrees import Worktree
from rescue.journal.effects.activity import Activity
from rescue.journal.model import Attempt, Call, Run
from rescue.support.text import one_line, some


class RevivalCheck(Struct, frozen=True):
    """What it takes to go on with one conversation."""

    attempt: Attempt  # the last of the conversation
    setup: AgentSetup
    agent_type: str  # empty for an ordinary agent
    definition: Definition | None  # of that type, unless it is built in
    obstacle: str  # why it must not be revived there
    fork_obstacle: str = ""  # and why not as a main session
    project_obstacle: str = ""  # the part of that which comes of a session taking its worktree for the project
    in_a_plain_folder: bool = False  # a hook made its worktree, and git does not know that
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
        """Check each gap whose conversation has a step to go on from."""
        revival_checks = {}
        for call in calls:
            worked = [attempt for attempt in call.attempts if attempt.tools or attempt.last_words or attempt.inherits]
            if call.completed or not worked:
                continue
            conversation = call.conversation_of(worked[-1])
            if any(map(_has_a_step, conversation)):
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
        project_obstacle = self._project_obstacle(conversation, checkout)
        return RevivalCheck(
            attempt=attempt,
            setup=setup,
            agent_type=agent_type,
            definition=definition,
            obstacle=obstacle,
            fork_obstacle=_lost_as_a_main_session(definition) or project_obstacle,
            project_obstacle=project_obstacle,
            in_a_plain_folder=worktree is not None and worktree.is_plain,
            touched=tuple(edits.touched),
            freed=worktree if worktree and worktree.was_freed else None,
        )

    def _checkout(self, worktree: Worktree | None) -> Checkout:
        name = worktree.name if worktree else ""
        if name not in self.checkouts:
            attempts = [attempt for attempt in self.attempts if attempt.worktree == name]
            root = self.launch_dir
            repository = self.inventory.repository
            if worktree:
                root = Path(worktree.path)
            elif repository:
                root = repository.root
            if worktree and worktree.is_plain:
                repository = None
            self.checkouts[name] = Checkout(root, attempts, self.activity, repository)
        return self.checkouts[name]

    def _obstacle(self, attempt: Attempt, setup: AgentSetup, worktree: Worktree | None) -> str:
        if attempt.from_a_pack:
            return "it worked on another machine"
        if not attempt.transcripts:
            return "its transcript is gone"
        if attempt.inherits and inherited_lines(Path(attempt.transcripts[0])) is None:
            return "the conversation that it inherited is gone"
        if not os.path.isabs(attempt.cwd) or not os.path.isdir(attempt.cwd):
            if attempt.worktree:
                return "its worktree is gone"
            return "its folder is gone"
        if attempt.worktree:
            return self._obstacle_in_worktree(attempt, worktree)
        return self._obstacle_in_checkout(attempt, setup)

    def _project_obstacle(self, conversation: list[Attempt], checkout: Checkout) -> str:
        if not conversation[-1].worktree:
            return why_a_fork_would_differ(self.launch_dir, None, self.config, {})
        written = [path for attempt in conversation for path in checkout.paths_named(attempt)]
        if obeyed := list(filter(is_read_by_claude_code, written)):
            return f"it changed {some(dict.fromkeys(obeyed), 2, 80)}, which that session would obey"
        return why_a_fork_would_differ(self.launch_dir, checkout.root, self.config, {})

    def _obstacle_in_worktree(self, attempt: Attempt, worktree: Worktree | None) -> str:
        if worktree and worktree.is_plain:
            return self._obstacle_in_plain_folder(worktree)
        # Without its link, git in that folder would act on the main checkout.
        if not worktree or not worktree.head or not worktree.linked:
            return "git no longer knows its worktree"
        if pid := lock_holder(Path(worktree.git_dir, "locked")):
            return f"Claude Code (pid {pid}) still holds its worktree, and lets no other session enter it"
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

    def _obstacle_in_plain_folder(self, worktree: Worktree) -> str:
        # A session that starts there is kept out of the main checkout by a rule, which must not cover the folder.
        if Path(worktree.path).resolve().is_relative_to(checkout_root(self.launch_dir).resolve()):
            return "git does not know its worktree, so nothing could keep it from writing to the checkout around that"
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


def _lost_as_a_main_session(definition: Definition | None) -> str:
    for name in SETTINGS_ONLY_OF_AN_AGENT:
        if definition and name in definition.settings:
            return f"it would lose the {name} of its agent type"
    return ""


def _has_a_step(attempt: Attempt) -> bool:
    """Return whether a tool call of the attempt stays in the copy that the agent goes on from."""
    steps = [tool for tool in attempt.tools if tool.name != STRUCTURED_OUTPUT]
    if attempt.ending.at_a_refusal:
        steps = [tool for tool in steps if tool.fate != "denied"]
    return bool(steps) or attempt.inherits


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
        checkout_is_clean=all(
            is_made_by_a_tool(path) or is_a_sandbox_stand_in(repository.root, path) for path in changed
        ),
    )


def _branch_in_checkout(attempt: Attempt, setup: AgentSetup, activity: Activity) -> str:
    """Return the branch on which an agent without a worktree was last at work."""
    return activity.published[attempt.id].branch or setup.branch


def _moved_after(attempt: Attempt, git_dir: str | Path) -> bool:
    """Return whether HEAD may have moved since the attempt ended.

    A transcript can mislead about the branch. If HEAD has not been written since, it is as the attempt left it.
    """
    keeps_no_head_file = Path(git_dir, "reftable").exists()
    return keeps_no_head_file or modified(Path(git_dir, "HEAD")) > (attempt.ended or 0)
