"""The commands that the person runs: first those that free branches, then the optional clean-up.

Each names its repository outright, so none can fall through to the main checkout, and each can be run twice.
"""

import json
import re

from rescue.inventory.heads import FREED
from rescue.inventory.worktrees import Worktree
from rescue.journal.paths import FIRST_BRANCH_PREFIX, first_branch, is_runtime_lock
from rescue.narrowing.model import Verdict
from rescue.planner.case import Case
from rescue.planner.model import Kept, Salvage, Step
from rescue.text import one_line, shell_word


def plan_steps(case: Case, verdicts: list[Verdict], salvage: list[Salvage]) -> tuple[list[Step], list[Kept]]:
    inventory = case.inventory
    if not inventory.worktrees:
        return [], []
    reused_results = "\n".join(json.dumps(verdict.call.result) for verdict in verdicts if verdict.action == "reuse")
    relaunching = any(verdict.action == "run" for verdict in verdicts)
    restored_branches = {item.branch for item in salvage if item.restore}
    frees, removals, kept = [], [], []
    for worktree in inventory.worktrees.values():
        is_named = _is_named_in(reused_results, worktree)
        may_be_wanted = not is_named and not _is_on_an_unused_branch(worktree, case)
        if relaunching and worktree.holds_branch and (worktree.branch in restored_branches or may_be_wanted):
            frees.append(_free(worktree))
        if reasons := _reasons_to_keep(worktree, case, is_named):
            kept.append(Kept(worktree.path, "; ".join(reasons)))
        elif worktree.git_dir:
            removals.append(_remove(worktree, case))
    return frees + removals, kept


def _is_named_in(results: str, worktree: Worktree) -> bool:
    """A later agent may be sent there. Its first branch, or a name with more digits, is no mention."""
    mention = rf"(?<!{FIRST_BRANCH_PREFIX}){re.escape(worktree.name)}(?!\d)"
    return worktree.name in results and re.search(mention, results) is not None


def _is_on_an_unused_branch(worktree: Worktree, case: Case) -> bool:
    pushed = any(effect.ref == worktree.branch for effect in case.inventory.effects.made)
    return worktree.branch == first_branch(worktree.name) and not worktree.unpushed and not pushed


def _reasons_to_keep(worktree: Worktree, case: Case, is_named: bool) -> list[str]:
    reasons = list(worktree.obstacles)
    if is_named:
        reasons.append("a reused result names it")
    if any(leftover.snapshot.unsaved and leftover.snapshot.name == worktree.name for leftover in case.leftovers):
        reasons.append("some of its files are too large to save")
    if worktree.lock is not None and not is_runtime_lock(worktree.lock):
        reasons.append(f"somebody locked it ({one_line(worktree.lock, 60) or 'no reason given'})")
    return reasons


def _free(worktree: Worktree) -> Step:
    if worktree.operation == "rebase":
        # Git counts a branch as taken while a rebase names it. Without the name, the rebase can still go on.
        head_names = f"{shell_word(worktree.git_dir)}/rebase-*/head-name"
        command = f"""for name in {head_names}; do test ! -f "$name" || echo 'detached HEAD' > "$name"; done"""
    else:
        # Unlike `switch --detach`, this works during a merge and without the folder, and touches no file.
        git_dir = shell_word(worktree.git_dir)
        detach = f"update-ref -m {shell_word(FREED + worktree.branch)} --no-deref HEAD HEAD"
        command = f"test ! -d {git_dir} || git --git-dir={git_dir} -c core.hooksPath=/dev/null {detach}"
    branch = one_line(worktree.branch)
    return Step(f"Free {branch}", command, False, worktree.path, "free", branch)


def _remove(worktree: Worktree, case: Case) -> Step:
    assert case.inventory.repository
    path, git_dir = shell_word(worktree.path), shell_word(worktree.git_dir)
    verify = f"{case.own_command} verify {path}"
    if not case.out_dir_is_usual:
        verify += f" --plan {shell_word(case.out_dir)}"
    # The second --force is for the lock, which outlives the agent that took it.
    remove = f"git --git-dir={shell_word(case.inventory.repository.common)} worktree remove --force --force {path}"
    if worktree.present and not worktree.linked:
        remove = f"{{ printf 'gitdir: %s\\n' {git_dir} > {path}/.git && {remove}; }}"
    command = f"{verify} && {{ test ! -d {git_dir} || {remove}; }}"
    return Step(f"Remove worktree {worktree.name}", command, True, worktree.path, "remove", f"worktree {worktree.name}")
