"""The commands for the worktrees: first those that pin commits and free branches, then the optional clean-up.

Each names its repository outright, so none can fall through to the main checkout, and each can be run twice.
"""

import json
import re
from pathlib import Path

from rescue.claude.paths import FIRST_BRANCH_PREFIX, PLANS, first_branch
from rescue.inventory.heads import FREED
from rescue.inventory.trash import PINS
from rescue.inventory.worktrees import Worktree
from rescue.planner.case import Case
from rescue.planner.model import Kept, Salvage, Step
from rescue.planner.narrowing.model import Verdict
from rescue.support.system import WHY_NO_REMOVALS
from rescue.support.text import count, one_line, shell_word

REPOSITORY_VARIABLE = "rescue_repository"  # if it is set, an undo takes the repository to be there
_TIP_FILE = "RESCUE_HEAD"  # in a removed worktree's git folder: the commit that it was at
_PINS_IN_A_STEP = 20  # a step is one argument of `sh -c`, and that holds 128 KiB


def plan_steps(case: Case, verdicts: list[Verdict], salvage: list[Salvage]) -> tuple[list[Step], list[Kept]]:
    """Return the steps in the order to take them, and the worktrees for which no removal is offered."""
    worktrees = list(case.inventory.worktrees.values())
    if not worktrees:
        return [], []
    reused_results = "\n".join(json.dumps(verdict.call.result) for verdict in verdicts if verdict.action == "reuse")
    named = {worktree.name for worktree in worktrees if _is_named_in(reused_results, worktree)}

    steps = []
    if any(verdict.action == "run" for verdict in verdicts):
        steps += _pins(worktrees)
        restored_branches = {item.branch for item in salvage if item.restore}
        for worktree in worktrees:
            if _is_in_the_way(worktree, case, restored_branches, worktree.name in named):
                steps.append(_free(worktree))

    kept = []
    for worktree in worktrees:
        if reasons := _reasons_to_keep(worktree, case, worktree.name in named):
            kept.append(Kept(worktree.path, "; ".join(reasons)))
        elif worktree.git_dir:
            steps.append(_remove(worktree, case))
    return steps, kept


def _is_in_the_way(worktree: Worktree, case: Case, restored_branches: set[str], is_named: bool) -> bool:
    """Return whether the worktree holds a branch that a later agent may want to check out."""
    if not worktree.holds_branch or worktree.name in case.inventory.own_worktrees:
        return False
    if worktree.branch in restored_branches:
        return True
    return not is_named and not _is_on_an_unused_branch(worktree, case)


def _is_named_in(results: str, worktree: Worktree) -> bool:
    """Return whether a result may send a later agent there. Its first branch, or a longer number, is no mention."""
    mention = rf"(?<!{FIRST_BRANCH_PREFIX}){re.escape(worktree.name)}(?!\d)"
    return worktree.name in results and re.search(mention, results) is not None


def _is_on_an_unused_branch(worktree: Worktree, case: Case) -> bool:
    pushed = any(effect.ref == worktree.branch for effect in case.inventory.effects.made)
    return worktree.branch == first_branch(worktree.name) and not worktree.unpushed and not pushed


def _reasons_to_keep(worktree: Worktree, case: Case, is_named: bool) -> list[str]:
    reasons = list(filter(None, [*worktree.obstacles, WHY_NO_REMOVALS]))
    if worktree.name in case.inventory.own_worktrees:
        reasons.append("an agent made it itself")
    if worktree.git_dir and worktree.name not in case.inventory.slots:
        reasons.append("it is on another file system than the repository, so it cannot be moved whole")
    if is_named:
        reasons.append("a reused result names it")
    if any(leftover.snapshot.unsaved and leftover.snapshot.name == worktree.name for leftover in case.leftovers):
        reasons.append("some of its files are too large to save")
    if worktree.is_locked_by_a_person:
        reasons.append(f"somebody locked it ({one_line(worktree.lock or '', 60) or 'no reason given'})")
    return reasons


def _free(worktree: Worktree) -> Step:
    if worktree.operation == "rebase":
        # Git counts a branch as taken while a rebase names it. Without the name, the rebase can still go on.
        head_names = " ".join(shell_word(f"{worktree.git_dir}/rebase-{kind}/head-name") for kind in ("merge", "apply"))
        command = f"""for name in {head_names}; do test ! -f "$name" || echo 'detached HEAD' > "$name"; done"""
    else:
        # Unlike `switch --detach`, this works during a merge and without the folder, and touches no file.
        git_dir = shell_word(worktree.git_dir)
        detach = f"update-ref -m {shell_word(FREED + worktree.branch)} --no-deref HEAD HEAD"
        command = f"test ! -d {git_dir} || git --git-dir={git_dir} -c core.hooksPath=/dev/null {detach}"
    branch = one_line(worktree.branch)
    return Step.to("free", branch, command, False, worktree.path)


def _pins(worktrees: list[Worktree]) -> list[Step]:
    readable = [worktree for worktree in worktrees if worktree.head]
    return [_pin(readable[start : start + _PINS_IN_A_STEP]) for start in range(0, len(readable), _PINS_IN_A_STEP)]


def _pin(worktrees: list[Worktree]) -> Step:
    commands = [
        f"{{ test ! -d {shell_word(worktree.git_dir)} || {_pin_command(worktree)}; }}" for worktree in worktrees
    ]
    return Step.to(
        "pin", f"the commits of {count(len(worktrees), 'worktree')} safe from git gc", " && ".join(commands), False
    )


def _pin_command(worktree: Worktree) -> str:
    """Return a command that gives a ref to every commit its HEAD has been at, so that no gc can take them."""
    git = f"git --git-dir={shell_word(worktree.git_dir)} -c core.hooksPath=/dev/null"
    tips = " ".join(["HEAD", *worktree.other_heads.values(), *worktree.still_to_come])
    commits = f"{{ {git} rev-list --no-walk --ignore-missing {tips} --; {git} rev-list --walk-reflogs HEAD --; }}"
    as_updates = shell_word(f"s|.*|update {PINS}/{worktree.name}/& &|")
    return f"{commits} | sort -u | sed {as_updates} | {git} update-ref --stdin"


def _remove(worktree: Worktree, case: Case) -> Step:
    """Move the worktree to the trash with two renames. A step that is cut off between them can be run again."""
    slot = case.inventory.slots[worktree.name]
    path, git_dir = shell_word(worktree.path), shell_word(worktree.git_dir)
    trashed, trashed_git_dir = shell_word(slot.folder), shell_word(slot.git_dir)
    verify = f"{case.own_command} verify --move {path}"
    assert case.inventory.repository
    if case.out_dir.parent.resolve() != (case.inventory.repository.main / PLANS).resolve():
        verify += f" --plan {shell_word(case.out_dir)}"
    note_tip = f"git --git-dir={git_dir} rev-parse HEAD >{git_dir}/{_TIP_FILE}"
    prepare = f"{_pin_command(worktree)} && {note_tip} && mkdir -p {shell_word(slot.folder.parent)}"
    moves = f"{_move(path, trashed)} && {_move(git_dir, trashed_git_dir)}"
    command = f"{verify} && {{ test ! -d {git_dir} || {{ {prepare} && {moves}; }}; }}"
    return Step.to("remove", f"worktree {worktree.name}", command, True, worktree.path, _undo(worktree, case))


def _undo(worktree: Worktree, case: Case) -> str:
    """Move both folders back, link them to each other again, and put HEAD where it was."""
    assert case.inventory.repository
    main, slot = case.inventory.repository.main, case.inventory.slots[worktree.name]

    def word(path: Path) -> str:
        if path.is_relative_to(main):
            return f'"$repo"/{shell_word(path.relative_to(main))}'
        return shell_word(path)

    places = Path(worktree.path), Path(worktree.git_dir)
    path, git_dir = map(word, places)
    git = f"git --git-dir={git_dir} -c core.hooksPath=/dev/null"
    complaint = shell_word(f"{worktree.name} is neither in the trash nor in its place. Has the repository moved?")
    tip = f'"$(cat {git_dir}/{_TIP_FILE})"'
    # A branch that was deleted is made again. One that has moved on is left alone, and HEAD is detached.
    at_its_tip = (
        f"{{ {git} rev-parse -q --verify HEAD >/dev/null || {git} update-ref HEAD {tip} || true; }} && "
        f'{{ test "$({git} rev-parse HEAD)" = {tip} || {git} update-ref --no-deref HEAD {tip}; }}'
    )
    commands = [
        f"repo=${{{REPOSITORY_VARIABLE}:-{shell_word(main)}}}",
        f"{{ test -d {word(slot.git_dir)} || test -d {git_dir} || {{ echo {complaint} >&2; false; }}; }}",
        f"mkdir -p {' '.join(word(place.parent) for place in places)}",  # git removes each with its last worktree
        _move(word(slot.folder), path),
        _move(word(slot.git_dir), git_dir),
        f'{{ test ! -f {path}/.git || git -C "$repo" worktree repair {path} 2>/dev/null; }}',
        f"{{ test ! -f {git_dir}/{_TIP_FILE} || {{ {at_its_tip} && rm {git_dir}/{_TIP_FILE}; }}; }}",
    ]
    return " && ".join(commands)


def _move(source: str, target: str) -> str:
    """Return a move that fails if the target exists, where `mv` would put the one folder into the other."""
    return f"{{ test ! -e {source} || {{ test ! -e {target} && mv {source} {target}; }}; }}"
