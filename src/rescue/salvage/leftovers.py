"""Decide, for each attempt, where what it left is to be found: its worktree, an earlier copy or its transcript."""

import os
import stat
from pathlib import Path

from msgspec.structs import replace

from rescue.errors import GitFailed
from rescue.inventory.changes import differing_files
from rescue.inventory.git import Git, in_records, nul_terminated
from rescue.inventory.repository import Remotes, Repository
from rescue.inventory.survey import Inventory
from rescue.inventory.worktrees import Worktree
from rescue.journal.effects.activity import Activity
from rescue.journal.model import Attempt
from rescue.salvage.earlier_copies import note_if_its_base_is_gone, richer_copy
from rescue.salvage.rebuild import rebuild
from rescue.salvage.snapshot import MANIFEST, MAX_BYTES, Leftover, Snapshot, read_snapshot
from rescue.support.grouping import grouped

_CONVERTING_ATTRIBUTES = ("text", "eol", "crlf", "filter", "ident", "working-tree-encoding")
_CHECKOUT_COMMITS = "checkout-commits"


def saved_copies(plan_folders: list[Path]) -> dict[str, Path]:
    """Return the folder of each saved copy, by its name. A later plan folder wins."""
    copies = {}
    for plan_folder in plan_folders:
        for manifest in sorted(plan_folder.glob(f"salvage/*/{MANIFEST}")):
            copies[manifest.parent.name] = manifest.parent
    return copies


def in_worktrees(
    attempts: list[Attempt], activity: Activity, inventory: Inventory, saved: dict[str, Path], checkout: Path
) -> list[Leftover]:
    """Return what is left of each worktree. `checkout` is the top of the one that the run was launched in."""
    leftovers = []
    # A restarted agent goes on in the same worktree.
    by_worktree = grouped(sorted(attempts, key=lambda attempt: attempt.started or 0), lambda attempt: attempt.worktree)
    for name in filter(None, inventory.worktrees | by_worktree):
        its_attempts = by_worktree.get(name, [])
        worktree = inventory.worktrees.get(name)
        if worktree and worktree.is_plain:
            leftovers.append(_from_plain_folder(worktree, checkout, its_attempts[-1]))
            continue
        if not inventory.repository:
            if name in saved and (copy := read_snapshot(saved[name])):
                leftovers.append(Leftover(copy, its_attempts[-1].id, saved=saved[name]))
            continue
        leftover = _best_source(name, its_attempts, activity, inventory, saved.get(name))
        if not leftover:
            continue
        leftover.attempt = its_attempts[-1].id if its_attempts else inventory.own_worktrees.get(name, "")
        last_worked = max((attempt.ended or 0 for attempt in its_attempts), default=0)
        leftover.richer = richer_copy(leftover, saved, last_worked)
        if leftover.saved:
            note_if_its_base_is_gone(leftover, inventory.repository)
        elif leftover.snapshot.head:
            # A bundle needs what it leaves out, and a squash merge takes every branch away but the default one.
            leftover.excluded = inventory.remotes.default_tips or leftover.excluded
            converted = git_would_convert(inventory.repository, leftover)
            leftover.snapshot = replace(leftover.snapshot, converted=converted)
        leftovers.append(leftover)
    for name, attempt in _own_worktrees_with_a_copy(attempts, activity, saved).items():
        if inventory.repository and name not in inventory.worktrees and (copy := read_snapshot(saved[name])):
            leftovers.append(Leftover(copy, attempt.id, saved=saved[name]))
            note_if_its_base_is_gone(leftovers[-1], inventory.repository)
    return leftovers


def _own_worktrees_with_a_copy(
    attempts: list[Attempt], activity: Activity, saved: dict[str, Path]
) -> dict[str, Attempt]:
    """Return who made each saved worktree that is not the runtime's.

    Once a worktree that an agent made itself is gone, or on another machine, only its command names it.
    """
    made: dict[str, Attempt] = {}
    for attempt in attempts if saved else ():
        if any("worktree add" in tool.target for tool in attempt.tools):
            made |= {Path(path).name: attempt for path in activity.written(attempt).worktrees}
    of_the_runtime = {attempt.worktree for attempt in attempts}
    return {name: attempt for name, attempt in made.items() if name in saved and name not in of_the_runtime}


def within_limit(snapshot: Snapshot) -> Snapshot:
    """Keep the files that fit in a copy. The smallest go first, so that a huge one does not cost those beside it."""
    total = 0
    unsaved = set()
    for change in sorted(snapshot.files, key=lambda change: change.size):
        total += change.size
        if total > MAX_BYTES:
            unsaved.add(change.path)
    kept = tuple(change for change in snapshot.files if change.path not in unsaved)
    return replace(snapshot, files=kept, unsaved=tuple(sorted(unsaved)))


def _best_source(
    name: str, attempts: list[Attempt], activity: Activity, inventory: Inventory, copy_folder: Path | None
) -> Leftover | None:
    worktree = inventory.worktrees.get(name)
    copy = read_snapshot(copy_folder) if copy_folder else None

    # The saved files may have gone from the worktree, and not into a commit.
    was_emptied = worktree and copy and copy.files and not worktree.files and worktree.head == copy.head
    if worktree and worktree.head and worktree.present and not was_emptied:
        return _from_worktree(worktree, copy)
    if copy and (copy.head or not worktree or not worktree.present):
        return Leftover(copy, saved=copy_folder)
    if worktree and worktree.present and worktree.git_dir and not worktree.head:
        return _plain_copy(worktree, inventory)
    if worktree:
        return rebuild(name, attempts, activity, inventory, known=_from_worktree(worktree, copy=None))
    if any(attempt.tools for attempt in attempts):
        return rebuild(name, attempts, activity, inventory, known=None)
    return None


def snapshot_of(worktree: Worktree) -> Snapshot:
    return Snapshot(
        name=worktree.name,
        kind="worktree",
        source=worktree.path,
        head=worktree.head,
        branch=worktree.branch,
        operation=worktree.operation,
        other_heads=worktree.other_heads,
        left_to_pick=worktree.still_to_come,
        unpushed=worktree.unpushed,
        staged=worktree.staged,
        conflicts=worktree.conflicts,
        files=worktree.files,
    )


def _from_worktree(worktree: Worktree, copy: Snapshot | None) -> Leftover:
    snapshot = within_limit(snapshot_of(worktree))
    if not worktree.branch and not worktree.holds_branch and copy and copy.head == worktree.head:
        snapshot = replace(snapshot, branch=copy.branch)  # freeing the branch made the worktree forget it
    return Leftover(snapshot, git_dir=worktree.git_dir, excluded=worktree.excluded)


def _plain_copy(worktree: Worktree, inventory: Inventory) -> Leftover:
    assert inventory.repository
    files = tuple(differing_files(Path(worktree.path), inventory.repository.root))
    remark = "Git could not read its worktree, so these are the files that differ from the main checkout's."
    snapshot = Snapshot(worktree.name, "worktree", worktree.path, files=files, remarks=(remark,))
    warning = f"Git cannot read {worktree.path}. Its files are copied as they are, and its commits are not saved."
    return Leftover(within_limit(snapshot), warning=warning)


def _from_plain_folder(worktree: Worktree, checkout: Path, attempt: Attempt) -> Leftover:
    files = tuple(differing_files(Path(worktree.path), checkout))
    remark = (
        f"A hook made its worktree without git. It is still at {worktree.path}. The copy has the files that differ "
        "from the main checkout's, and does not show deletions or history."
    )
    snapshot = Snapshot(worktree.name, "worktree", worktree.path, files=files, remarks=(remark,))
    return Leftover(within_limit(snapshot), attempt.id)


def git_would_convert(repository: Repository, leftover: Leftover) -> bool:
    files = [change for change in leftover.snapshot.files if stat.S_ISREG(change.mode)]
    if not files:
        return False

    usual_permissions = _permissions_that_git_gives()
    if any(stat.S_IMODE(change.mode) not in usual_permissions for change in files):
        return True

    paths = [change.path for change in files]
    if any(path.endswith(".gitattributes") for path in paths):
        return True
    in_its_worktree = Git(Path(leftover.snapshot.source), Path(leftover.git_dir or repository.common))
    # If the files were rebuilt, there may be no worktree to ask in.
    if _has_converting_attribute(repository.git if leftover.contents else in_its_worktree, paths):
        return True
    return repository.git.maybe("config", "core.autocrlf") not in ("", "false")


def _permissions_that_git_gives() -> tuple[int, int]:
    # The only way to read the umask is to set it.
    umask = os.umask(0o077)
    os.umask(umask)
    return 0o666 & ~umask, 0o777 & ~umask


def _has_converting_attribute(git: Git, paths: list[str]) -> bool:
    try:
        fields = git.fields("check-attr", "-z", "--stdin", *_CONVERTING_ATTRIBUTES, stdin=nul_terminated(paths))
    except GitFailed:  # as with a damaged index. Files that are carried whole come back right either way.
        return True
    values = {value for _path, _attribute, value in in_records(fields, 3)}
    return values != {"unspecified"}


def unpushed_in_checkout(repository: Repository, remotes: Remotes, branch: str) -> Leftover | None:
    """Return the unpushed commits of the branch that the run worked on.

    They are safe here, so only a pack carries them.
    """
    head = repository.branches.get(branch, repository.head)
    unpushed = repository.git.commits_leading_to([head], remotes.tips) if head else ()
    if not unpushed:
        return None
    snapshot = Snapshot(_CHECKOUT_COMMITS, "checkout", str(repository.root), head, branch, unpushed=unpushed)
    return Leftover(snapshot, excluded=remotes.default_tips)


def commits_to_bring_back(saved: dict[str, Path], repository: Repository | None) -> Leftover | None:
    snapshot = read_snapshot(saved[_CHECKOUT_COMMITS]) if _CHECKOUT_COMMITS in saved else None
    if not snapshot or not repository:
        return None
    on_a_branch = repository.git.maybe("branch", "--contains", snapshot.head)
    if on_a_branch:
        return None
    return Leftover(snapshot, saved=saved[_CHECKOUT_COMMITS])
