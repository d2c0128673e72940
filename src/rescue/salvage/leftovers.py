"""Decide, for each attempt, where what it left is to be found: its worktree, an earlier copy or its transcript."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from rescue.effects.conduct import Conduct
from rescue.inventory.changes import Change
from rescue.inventory.git import Git
from rescue.inventory.repository import Repository
from rescue.inventory.survey import Inventory
from rescue.inventory.worktrees import Worktree
from rescue.journal.model import Attempt
from rescue.salvage.rebuild import rebuild
from rescue.salvage.snapshot import MAX_BYTES, Leftover, Snapshot, read_snapshot

_CONVERTING_ATTRIBUTES = ("text", "eol", "crlf", "filter", "ident", "working-tree-encoding")


def saved_copies(plan_folders: list[Path]) -> dict[str, Path]:
    """By name. A later folder wins."""
    return {
        it.parent.name: it.parent for folder in plan_folders for it in sorted(folder.glob("salvage/*/manifest.json"))
    }


def in_worktrees(
    attempts: list[Attempt], conduct: Conduct, inventory: Inventory, saved: dict[str, Path]
) -> list[Leftover]:
    repository = inventory.repository
    if not repository:
        return []
    users: dict[str, list[Attempt]] = {name: [] for name in inventory.worktrees}
    for attempt in sorted(attempts, key=lambda attempt: attempt.started or 0):
        if attempt.worktree:  # a restarted agent goes on in the same worktree
            users.setdefault(attempt.worktree, []).append(attempt)
    leftovers = []
    for name, its_attempts in users.items():
        worktree = inventory.worktrees.get(name)
        copy = read_snapshot(saved[name]) if name in saved else None
        if worktree and worktree.head and worktree.present and not _emptied(worktree, copy):
            leftover = _from_worktree(worktree, copy)
        elif copy:
            leftover = Leftover(copy, saved=saved[name])
        elif worktree or any(attempt.tools for attempt in its_attempts):
            known = _from_worktree(worktree, None) if worktree else None
            leftover = rebuild(name, its_attempts, conduct, inventory, known)
        else:
            continue
        leftover.attempt = its_attempts[-1].id if its_attempts else ""
        if not leftover.saved:
            leftover.snapshot = replace(leftover.snapshot, converted=_converted(repository, leftover))
        leftovers.append(leftover)
    return leftovers


def _emptied(worktree: Worktree, copy: Snapshot | None) -> bool:
    """The saved files have gone from the worktree, and not into a commit."""
    return bool(copy and copy.files and not worktree.files and worktree.head == copy.head)


def within_limit(files: tuple[Change, ...]) -> tuple[tuple[Change, ...], tuple[str, ...]]:
    """Smallest first, so that one huge file does not cost the source beside it."""
    total, over = 0, set()
    for change in sorted(files, key=lambda change: change.size):
        total += change.size
        if total > MAX_BYTES:
            over.add(change.path)
    return tuple(change for change in files if change.path not in over), tuple(sorted(over))


def _from_worktree(worktree: Worktree, copy: Snapshot | None) -> Leftover:
    files, unsaved = within_limit(worktree.files)
    snapshot = Snapshot(
        name=worktree.name,
        kind="worktree",
        source=worktree.path,
        head=worktree.head,
        branch=worktree.branch,
        operation=worktree.operation,
        other_heads=worktree.other_heads,
        left_to_pick=_left_to_pick(worktree),
        unpushed=worktree.unpushed,
        staged=worktree.staged,
        files=files,
        unsaved=unsaved,
    )
    if copy and copy.head == worktree.head and not worktree.holds_branch:
        snapshot = replace(snapshot, branch=worktree.branch or copy.branch)  # freeing it made the worktree forget
    return Leftover(snapshot, git_dir=worktree.git_dir, excluded=worktree.excluded)


def _left_to_pick(worktree: Worktree) -> tuple[str, ...]:
    # A cherry-pick keeps the commit that it stopped at on its list, and a rebase does not.
    name, first = ("sequencer/todo", 1) if worktree.operation == "cherry-pick" else ("rebase-merge/git-rebase-todo", 0)
    with suppress(OSError):
        todo = Path(worktree.git_dir, name).read_text(errors="replace")
        return tuple(re.findall(r"(?m)^[a-z]+ ([0-9a-f]{7,64})\b", todo)[first:])
    return ()


def _converted(repository: Repository, leftover: Leftover) -> bool:
    files = [change for change in leftover.snapshot.files if stat.S_ISREG(change.mode)]
    if not files:
        return False
    os.umask(umask := os.umask(0o077))
    if any(stat.S_IMODE(change.mode) not in (0o666 & ~umask, 0o777 & ~umask) for change in files):
        return True
    if any(change.path.endswith(".gitattributes") for change in files):
        return True
    paths = b"".join(os.fsencode(change.path) + b"\0" for change in files)
    git = (
        repository.git
        if leftover.contents
        else Git(Path(leftover.snapshot.source), Path(leftover.git_dir or repository.common))
    )
    values = git.run("check-attr", "-z", "--stdin", *_CONVERTING_ATTRIBUTES, stdin=paths).split(b"\0")[2::3]
    return set(values) != {b"unspecified"} or repository.git.maybe("config", "core.autocrlf") not in ("", "false")
