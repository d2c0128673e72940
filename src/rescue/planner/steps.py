"""The commands that the person runs: first those that free branches, then the optional clean-up.

Each names its repository outright, so none can fall through to the main checkout, and each can be run twice.
"""

import json
import re
from pathlib import Path

from rescue.inventory.survey import Inventory
from rescue.inventory.worktrees import FREED, Worktree
from rescue.narrowing.narrower import Verdict
from rescue.planner.model import Kept, Salvage, Step
from rescue.salvage.snapshot import Leftover
from rescue.text import one_line, shell_word


def plan_steps(
    inventory: Inventory, verdicts: list[Verdict], leftovers: list[Leftover], salvage: list[Salvage], verify: str
) -> tuple[list[Step], list[Kept]]:
    """`verify` is the guard's command line, with {} for the worktree."""
    if not inventory.repository or not inventory.worktrees:
        return [], []
    reused = "\n".join(json.dumps(verdict.call.result) for verdict in verdicts if verdict.action == "reuse")
    relaunching = any(verdict.action == "run" for verdict in verdicts)
    too_large = {it.snapshot.name for it in leftovers if it.snapshot.unsaved}
    wanted = {it.branch for it in salvage if it.restore}
    pushed = {effect.ref for effect in inventory.effects.made}
    frees, removals, kept = [], [], []
    for name, worktree in inventory.worktrees.items():
        named = name in reused and re.search(rf"(?<!worktree-){re.escape(name)}(?!\d)", reused) is not None
        only_a_start = worktree.branch == f"worktree-{name}" and not (worktree.unpushed or worktree.branch in pushed)
        if relaunching and worktree.holds_branch and (worktree.branch in wanted or not (named or only_a_start)):
            frees.append(_free(worktree))
        reasons = [*worktree.obstacles]
        reasons += ["a reused result names it"] * named
        reasons += ["some of its files are too large to save"] * (name in too_large)
        if worktree.lock is not None and not worktree.lock.startswith("claude "):
            reasons.append(f"somebody locked it ({one_line(worktree.lock, 60) or 'no reason given'})")
        if reasons:
            kept.append(Kept(worktree.path, "; ".join(reasons)))
        elif worktree.git_dir:
            removals.append(_remove(worktree, inventory.repository.common, verify))
    return frees + removals, kept


def _free(worktree: Worktree) -> Step:
    git_dir, branch = shell_word(worktree.git_dir), one_line(worktree.branch)
    git = f"git --git-dir={git_dir} -c core.hooksPath=/dev/null"
    if worktree.operation == "rebase":
        # Git counts a branch as taken while a rebase names it. Without the name, the rebase can still go on.
        kind = "rebase-merge" if Path(worktree.git_dir, "rebase-merge").is_dir() else "rebase-apply"
        head_name = shell_word(f"{worktree.git_dir}/{kind}/head-name")
        return Step(
            f"Free {branch}",
            f"test ! -f {head_name} || echo 'detached HEAD' > {head_name}",
            False,
            worktree.path,
            "free",
            branch,
        )
    # Unlike `switch --detach`, this works during a merge and without the folder, and touches no file.
    detach = f"update-ref -m {shell_word(FREED + worktree.branch)} --no-deref HEAD HEAD"
    return Step(f"Free {branch}", f"test ! -d {git_dir} || {git} {detach}", False, worktree.path, "free", branch)


def _remove(worktree: Worktree, common: Path, verify: str) -> Step:
    path, git_dir = shell_word(worktree.path), shell_word(worktree.git_dir)
    # The second --force is for the lock, which outlives the agent that took it.
    remove = f"git --git-dir={shell_word(common)} worktree remove --force --force {path}"
    if worktree.present and not worktree.linked:
        remove = f"{{ printf 'gitdir: %s\\n' {git_dir} > {path}/.git && {remove}; }}"
    before, _, after = verify.partition(" {}")
    command = f"{before} {path}{after} && {{ test ! -d {git_dir} || {remove}; }}"
    return Step(f"Remove worktree {worktree.name}", command, True, worktree.path, "remove", f"worktree {worktree.name}")
