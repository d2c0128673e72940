"""The branch that a run's agents shared, when the checkout has since left it."""

from dataclasses import dataclass
from pathlib import Path

from rescue.inventory.status import read_status
from rescue.inventory.survey import Inventory
from rescue.journal.effects.activity import Activity
from rescue.journal.locate import modified
from rescue.journal.model import Attempt, Run
from rescue.journal.paths import is_made_by_a_tool
from rescue.journal.setup.agent import AgentSetup, agent_setup_of


@dataclass(frozen=True)
class LeftBranch:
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
    branch = branch_in_checkout(last, agent_setup_of(last), activity)
    if branch in ("", "HEAD", repository.branch) or branch.startswith("-") or not moved_after(last, repository.git_dir):
        return None
    changed = read_status(repository.git, ignored=False).paths
    return LeftBranch(
        name=branch,
        exists=branch in repository.branches or branch in inventory.remotes.branches,
        holder=inventory.holders.get(branch, ""),
        checkout_is_clean=all(map(is_made_by_a_tool, changed)),
    )


def branch_in_checkout(attempt: Attempt, setup: AgentSetup, activity: Activity) -> str:
    """The branch on which an agent without a worktree was last at work."""
    return activity.published[attempt.id].branch or setup.branch


def moved_after(attempt: Attempt, git_dir: str | Path) -> bool:
    """A transcript can mislead about the branch. If HEAD has not been written since, it is as the attempt left it."""
    keeps_no_head_file = Path(git_dir, "reftable").exists()
    return keeps_no_head_file or modified(Path(git_dir, "HEAD")) > (attempt.ended or 0)
