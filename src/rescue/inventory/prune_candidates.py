"""What runs and their rescues have left in a repository, by name alone."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from rescue.inventory.repository import Repository
from rescue.inventory.trash import read_pins, slots_in_use
from rescue.inventory.worktrees import worktree_names
from rescue.journal.paths import FIRST_BRANCH_PREFIX, call_of_worktree

LeavingKind = Literal["worktree", "trash", "pins", "branch", "plan"]
_OF_A_WORKFLOW = "wf_"


class Leaving(NamedTuple):
    kind: LeavingKind
    name: str
    worktree: str  # the name of the worktree that it stems from

    @property
    def run_id(self) -> str:
        """Empty for a plain subagent's, whose name does not tell."""
        call = call_of_worktree(self.worktree)
        return call[0] if call and self.worktree.startswith(_OF_A_WORKFLOW) else ""


def prune_candidates_in(repository: Repository) -> Iterator[Leaving]:
    """In an order in which they can be deleted: a worktree before the refs that it needs."""
    for name in sorted(worktree_names(repository)):
        if (worktree := Leaving("worktree", name, name)).run_id:
            yield worktree
    for slot in slots_in_use(repository):
        yield Leaving("trash", slot.folder.name, slot.worktree_name)
    for name in read_pins(repository):
        yield Leaving("pins", name, name)
    for branch in repository.branches:
        if branch.startswith(FIRST_BRANCH_PREFIX + _OF_A_WORKFLOW):
            yield Leaving("branch", branch, branch.removeprefix(FIRST_BRANCH_PREFIX))
