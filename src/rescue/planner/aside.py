"""Work that is safe in the repository but out of a successor's sight: a stash, a branch, a commit."""

from collections.abc import Iterator

from rescue.effects.conduct import Conduct
from rescue.effects.published import commits
from rescue.inventory.survey import Inventory
from rescue.journal.model import Call
from rescue.text import one_line, some


def set_aside(call: Call, conduct: Conduct, inventory: Inventory, restored_branches: set[str]) -> Iterator[str]:
    """One sentence for each such thing."""
    if not inventory.repository:
        return
    for attempt in call.attempts:
        published, worktree = conduct.published[attempt.id], inventory.worktrees.get(attempt.worktree)
        for branch in published.created:
            if branch in inventory.repository.branches and branch not in restored_branches:
                yield f"It made the branch {one_line(branch)}, which still exists: go on from there."
        if not attempt.worktree and any(map(commits, attempt.tools)):
            named = f" ({some(published.commits, 10)})" if published.commits else ""
            yield f"It has already committed in this checkout{named}: read `git log` before you redo anything."
        its_branches = {worktree.branch, f"worktree-{attempt.worktree}"} if worktree else set()
        ran_stash = any(tool.name == "Bash" and "stash" in tool.target for tool in attempt.tools)
        for stash in inventory.stashes:
            meanwhile = (attempt.started or 0) - 1 <= stash.made <= (attempt.ended or 0) + 60
            if stash.branch in its_branches or (ran_stash and meanwhile and (not worktree or stash.branch == "HEAD")):
                yield f"It stashed work, which `git stash apply {stash.commit}` brings back."
