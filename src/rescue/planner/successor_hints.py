"""Work that is safe in the repository but out of a successor's sight: a stash, a branch, a commit."""

from collections.abc import Iterator

from rescue.inventory.survey import Inventory, Stash
from rescue.journal.effects.activity import Activity
from rescue.journal.effects.published import commits
from rescue.journal.model import Attempt, Call
from rescue.journal.paths import first_branch
from rescue.support.text import one_line, some


def set_aside(call: Call, activity: Activity, inventory: Inventory, restored_branches: set[str]) -> Iterator[str]:
    """One sentence for each such thing."""
    if not inventory.repository:
        return
    for attempt in call.attempts:
        published = activity.published[attempt.id]
        for branch in published.created:
            if branch in inventory.repository.branches and branch not in restored_branches:
                yield f"It made the branch {one_line(branch)}, which still exists: go on from there."
        if not attempt.worktree and any(map(commits, attempt.tools)):
            named = f" ({some(published.commits, 10)})" if published.commits else ""
            yield f"It has already committed in this checkout{named}: read `git log` before you redo anything."
        for name, maker in inventory.own_worktrees.items():
            if maker == attempt.id and inventory.worktrees[name].present:
                path = one_line(inventory.worktrees[name].path, 1000)
                yield f"It made a worktree of its own, {path}, which still holds its work: go on there."
        for stash in inventory.stashes:
            if _was_made_by(attempt, stash, inventory):
                yield f"It stashed work, which `git stash apply {stash.commit}` brings back."


def _was_made_by(attempt: Attempt, stash: Stash, inventory: Inventory) -> bool:
    worktree = inventory.worktrees.get(attempt.worktree)
    if worktree and stash.branch != "HEAD":
        return stash.branch in (worktree.branch, first_branch(worktree.name))
    # With no branch of its own to go by, there is only the time.
    ran_stash = any(tool.name == "Bash" and "stash" in tool.target for tool in attempt.tools)
    return ran_stash and (attempt.started or 0) - 1 <= stash.made <= (attempt.ended or 0) + 60
