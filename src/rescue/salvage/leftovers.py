"""Decide, for each attempt, where what it left is to be found: its worktree, an earlier copy or its transcript."""

import os
import stat
from pathlib import Path

from msgspec.structs import replace

from rescue.errors import GitFailed
from rescue.inventory.changes import Change, differing_files
from rescue.inventory.git import Git, in_records, nul_terminated
from rescue.inventory.repository import Repository
from rescue.inventory.survey import Inventory
from rescue.inventory.worktrees import Worktree
from rescue.journal.effects.activity import Activity
from rescue.journal.model import Attempt
from rescue.salvage.earlier_copies import note_if_its_base_is_gone, richer_copy
from rescue.salvage.rebuild import rebuild
from rescue.salvage.snapshot import MANIFEST, MAX_BYTES, Leftover, Snapshot, read_snapshot

_CONVERTING_ATTRIBUTES = ("text", "eol", "crlf", "filter", "ident", "working-tree-encoding")


def saved_copies(plan_folders: list[Path]) -> dict[str, Path]:
    """The folder of each saved copy, by its name. A later plan folder wins."""
    copies = {}
    for plan_folder in plan_folders:
        for manifest in sorted(plan_folder.glob(f"salvage/*/{MANIFEST}")):
            copies[manifest.parent.name] = manifest.parent
    return copies


def in_worktrees(
    attempts: list[Attempt], activity: Activity, inventory: Inventory, saved: dict[str, Path]
) -> list[Leftover]:
    if not inventory.repository:
        return []
    leftovers = []
    for name, its_attempts in _attempts_by_worktree(attempts, inventory).items():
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
        if name not in inventory.worktrees and (copy := read_snapshot(saved[name])):
            leftovers.append(Leftover(copy, attempt.id, saved=saved[name]))
            note_if_its_base_is_gone(leftovers[-1], inventory.repository)
    return leftovers


def _own_worktrees_with_a_copy(
    attempts: list[Attempt], activity: Activity, saved: dict[str, Path]
) -> dict[str, Attempt]:
    """Once a worktree that an agent made itself is gone, or on another machine, only its command names it."""
    made: dict[str, Attempt] = {}
    for attempt in attempts if saved else ():
        if any("worktree add" in tool.target for tool in attempt.tools):
            made |= {Path(path).name: attempt for path in activity.written(attempt).worktrees}
    of_the_runtime = {attempt.worktree for attempt in attempts}
    return {name: attempt for name, attempt in made.items() if name in saved and name not in of_the_runtime}


def within_limit(files: tuple[Change, ...]) -> tuple[tuple[Change, ...], tuple[str, ...]]:
    """The files that fit in a copy, and the paths of those that do not.

    The smallest are taken first, so that one huge file does not cost the source beside it.
    """
    total = 0
    over_limit = set()
    for change in sorted(files, key=lambda change: change.size):
        total += change.size
        if total > MAX_BYTES:
            over_limit.add(change.path)
    kept = tuple(change for change in files if change.path not in over_limit)
    return kept, tuple(sorted(over_limit))


def _attempts_by_worktree(attempts: list[Attempt], inventory: Inventory) -> dict[str, list[Attempt]]:
    """A worktree can have several attempts, because a restarted agent goes on in the same one."""
    by_worktree: dict[str, list[Attempt]] = {name: [] for name in inventory.worktrees}
    for attempt in sorted(attempts, key=lambda attempt: attempt.started or 0):
        if attempt.worktree:
            by_worktree.setdefault(attempt.worktree, []).append(attempt)
    return by_worktree


def _best_source(
    name: str, attempts: list[Attempt], activity: Activity, inventory: Inventory, copy_folder: Path | None
) -> Leftover | None:
    worktree = inventory.worktrees.get(name)
    copy = read_snapshot(copy_folder) if copy_folder else None

    if worktree and worktree.head and worktree.present and not _was_emptied(worktree, copy):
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


def _was_emptied(worktree: Worktree, copy: Snapshot | None) -> bool:
    """Whether the saved files have gone from the worktree, and not into a commit."""
    if not copy or not copy.files:
        return False
    return not worktree.files and worktree.head == copy.head


def _from_worktree(worktree: Worktree, copy: Snapshot | None) -> Leftover:
    branch = worktree.branch
    if not branch and not worktree.holds_branch and copy and copy.head == worktree.head:
        branch = copy.branch  # freeing the branch made the worktree forget it

    files, unsaved = within_limit(worktree.files)
    snapshot = Snapshot(
        name=worktree.name,
        kind="worktree",
        source=worktree.path,
        head=worktree.head,
        branch=branch,
        operation=worktree.operation,
        other_heads=worktree.other_heads,
        left_to_pick=worktree.still_to_come,
        unpushed=worktree.unpushed,
        staged=worktree.staged,
        conflicts=worktree.conflicts,
        files=files,
        unsaved=unsaved,
    )
    return Leftover(snapshot, git_dir=worktree.git_dir, excluded=worktree.excluded)


def _plain_copy(worktree: Worktree, inventory: Inventory) -> Leftover:
    assert inventory.repository
    files, unsaved = within_limit(tuple(differing_files(Path(worktree.path), inventory.repository.root)))
    remark = "Git could not read its worktree, so these are the files that differ from the main checkout's."
    snapshot = Snapshot(worktree.name, "worktree", worktree.path, files=files, unsaved=unsaved, remarks=(remark,))
    warning = f"Git cannot read {worktree.path}. Its files are copied as they are, and its commits are not saved."
    return Leftover(snapshot, warning=warning)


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
    if _has_converting_attribute(_git_for_attributes(repository, leftover), paths):
        return True
    return repository.git.maybe("config", "core.autocrlf") not in ("", "false")


def _permissions_that_git_gives() -> tuple[int, int]:
    # The only way to read the umask is to set it.
    umask = os.umask(0o077)
    os.umask(umask)
    return 0o666 & ~umask, 0o777 & ~umask


def _git_for_attributes(repository: Repository, leftover: Leftover) -> Git:
    if leftover.contents:  # the files were rebuilt, so there may be no worktree to ask in
        return repository.git
    return Git(Path(leftover.snapshot.source), Path(leftover.git_dir or repository.common))


def _has_converting_attribute(git: Git, paths: list[str]) -> bool:
    try:
        fields = git.fields("check-attr", "-z", "--stdin", *_CONVERTING_ATTRIBUTES, stdin=nul_terminated(paths))
    except GitFailed:  # as with a damaged index. Files that are carried whole come back right either way.
        return True
    values = {value for _path, _attribute, value in in_records(fields, 3)}
    return values != {"unspecified"}
