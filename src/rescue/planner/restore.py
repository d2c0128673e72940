"""How a successor, in a fresh worktree, gets back to where an attempt was."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from rescue.claude import tool_names
from rescue.claude.paths import first_branch, main_transcript_of
from rescue.inventory.heads import AUTOSTASH, LEFT_BEHIND
from rescue.inventory.survey import Inventory, Stash
from rescue.journal.effects.activity import Activity
from rescue.journal.effects.published import commits
from rescue.journal.effects.shell import split
from rescue.journal.effects.written import slashed
from rescue.journal.model import Attempt, Call
from rescue.planner.model import Position
from rescue.salvage.edits import recorded_root
from rescue.salvage.snapshot import BUNDLE, CONFLICTS, RESTORE, STATE, WHOLE_FILES, Snapshot
from rescue.support.text import one_line, shell_word, some


class Restore(Struct):
    commands: list[str] = []
    remarks: list[str] = []
    takes: Position = ""


def take_position(snapshot: Snapshot, folder: Path, inventory: Inventory) -> Restore:
    """Fetch the saved commits, and get onto the attempt's branch or commit."""
    assert inventory.repository
    restore = Restore(remarks=list(_how_to_go_on(snapshot, folder)))
    if snapshot.bundled:
        restore.commands.append(f"git fetch {shell_word(folder / BUNDLE)} {' '.join(snapshot.bundled)}")

    branch = snapshot.branch
    tip = inventory.repository.branches.get(branch)
    holder = inventory.holders.get(branch)
    held_by_the_user = holder is not None and Path(holder).name not in inventory.worktrees
    if held_by_the_user:
        restore.remarks.append(f"{branch} is checked out in {holder}, so work detached and push to HEAD:{branch}.")
    if not branch or branch.startswith("-") or held_by_the_user or snapshot.operation == "rebase":
        restore.takes = "detached"
        restore.commands.append(f"git switch --detach {snapshot.head}")
    elif tip:
        restore.takes = "branch"
        restore.commands.append(f"git switch {shell_word(branch)}")
        if tip != snapshot.head and (snapshot.files or snapshot.unpushed):
            restore.remarks.append(f"{branch} has moved since this was saved at {snapshot.head[:12]}.")
    else:
        restore.takes = "new_branch"
        restore.commands.append(f"git switch -c {shell_word(branch)} {snapshot.head}")

    if merging := " ".join(commit for name, commit in snapshot.other_heads.items() if name.startswith("MERGE_HEAD")):
        # This only records the other parents. The merged files come with the patches.
        restore.commands.append(f"git merge --no-commit --no-ff -s ours {merging}")
    return restore


def _how_to_go_on(snapshot: Snapshot, folder: Path) -> Iterator[str]:
    if snapshot.operation:
        steps = ["commit this work"]
        if snapshot.left_to_pick and snapshot.operation != "git am":
            verb = "revert" if snapshot.operation == "revert" else "cherry-pick"
            steps.append(f"{verb} {' '.join(snapshot.left_to_pick)}")
        if snapshot.operation == "rebase" and snapshot.branch:
            steps.append(f"run `git switch -C {shell_word(snapshot.branch)}`")
        if snapshot.operation == "git am":
            steps.append(f"apply any patches that came after it, which are numbered in {folder / STATE}/rebase-apply")
        yield f"A {snapshot.operation} was half done. To finish it: {', then '.join(steps)}."
    for name, commit in snapshot.other_heads.items():
        if name == AUTOSTASH:
            yield f"It had stashed its uncommitted work for that. Afterwards, run `git stash apply {commit}`."
        elif name.startswith(LEFT_BEHIND):
            yield f"It also made commit {commit} on no branch, and then left it. Take what you need from it."


def apply_patches(
    snapshot: Snapshot, folder: Path, patch_names: list[str], attempt: Attempt, subfolder: str
) -> list[str]:
    """Return the commands that apply these patches. `subfolder` is that of the relaunch."""
    # From a subfolder, git apply silently skips every path outside it.
    depth = slashed(attempt.cwd).removeprefix(recorded_root(attempt)).count("/")
    if attempt.from_a_pack:  # it may have been unpacked in another folder than the run was launched from
        depth = len(Path(subfolder).parts)
    top = "/".join([".."] * depth) or "."
    git = f"git -C {top}" if depth else "git"
    commands = []
    for name in patch_names:
        restore = folder / RESTORE
        patch = shell_word(restore / f"{name}.patch")
        # With --reject, a file that clashes does not take the others with it.
        apply = f"{git} apply --reject --whitespace=nowarn {patch}"
        if name == "staged":
            commands.append(f"{git} apply --cached --whitespace=nowarn {patch}")
        elif name == "whole":
            local = " --force-local" if restore.drive else ""  # or GNU tar takes C: for a host
            commands.append(f"tar{local} --no-same-owner -C {top} -xmpf {shell_word(restore / WHOLE_FILES)}")
        elif name == "conflicts":
            commands.append(f"{git} update-index -z --index-info < {shell_word(restore / CONFLICTS)}")
        elif snapshot.converted:
            commands.append(f"{apply} && cp -pR {shell_word(f'{restore}/{name}/.')} {top}")
        else:
            commands.append(apply)
    return commands


def patches_applied_by(attempt: Attempt, snapshot: Snapshot) -> set[str]:
    files = {"work.patch": "work", "staged.patch": "staged", WHOLE_FILES: "whole", CONFLICTS: "conflicts"}
    files["ignored.patch"] = "whole"  # as release 0.1.0 had it
    applied = set()
    for tool in attempt.tools:
        names_a_patch = tool.name in tool_names.SHELLS and f"/{snapshot.name}/{RESTORE}/" in tool.target
        if not names_a_patch or tool.outcome == "error":
            continue
        if any(command.program in ("git", "tar") for command in split(tool.target)):
            applied |= {name for file, name in files.items() if f"/{snapshot.name}/{RESTORE}/{file}" in tool.target}
    return applied


def hints_for(call: Call, activity: Activity, inventory: Inventory, restored_branches: set[str]) -> Iterator[str]:
    """Yield one sentence for each stash, branch or commit that is safe, but out of a successor's sight."""
    if call.attempts and call.attempts[0].inherits:
        parent = one_line(str(main_transcript_of(Path(call.attempts[0].transcripts[0]))), 1000)
        yield f"It had its parent's whole conversation, on which the task may build. That is in {parent}"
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
    ran_stash = any(tool.name in tool_names.SHELLS and "stash" in tool.target for tool in attempt.tools)
    return ran_stash and (attempt.started or 0) - 1 <= stash.made <= (attempt.ended or 0) + 60
