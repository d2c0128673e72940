"""The shared checkout's unpushed commits. They are safe where they are, so only a pack has to carry them."""

from pathlib import Path

from rescue.inventory.repository import Remotes, Repository
from rescue.salvage.snapshot import Leftover, Snapshot, read_snapshot

_NAME = "checkout-commits"


def unpushed_in_checkout(repository: Repository, remotes: Remotes, branch: str) -> Leftover | None:
    """`branch` is the one that the run worked on."""
    head = repository.branches.get(branch, repository.head)
    unpushed = repository.git.commits_leading_to([head], remotes.tips) if head else ()
    if not unpushed:
        return None
    snapshot = Snapshot(_NAME, "checkout", str(repository.root), head, branch, unpushed=unpushed)
    return Leftover(snapshot, excluded=remotes.default_tips)


def commits_to_bring_back(saved: dict[str, Path], repository: Repository | None) -> Leftover | None:
    snapshot = read_snapshot(saved[_NAME]) if _NAME in saved else None
    if not snapshot or not repository:
        return None
    on_a_branch = repository.git.maybe("branch", "--contains", snapshot.head)
    return None if on_a_branch else Leftover(snapshot, saved=saved[_NAME])
