"""The trash and the pins, which `git clean -x` leaves alone, and all else that rescues leave in a repository."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from rescue.claude.paths import FIRST_BRANCH_PREFIX, call_of_worktree, names_in
from rescue.inventory.repository import Repository
from rescue.inventory.worktrees import worktree_names

PINS = "refs/rescue"  # then the worktree's name, and the commit
_FOLDER = "rescue-trash"
_GIT_SUFFIX = ".git"
CandidateKind = Literal["worktree", "trash", "pins", "branch", "plan"]
_OF_A_WORKFLOW = "wf_"


class Slot(NamedTuple):
    """The place of one worktree in the trash."""

    folder: Path

    @property
    def git_dir(self) -> Path:
        """The git folder lies as deep as it did under worktrees/, so it still finds the rest of the repository."""
        return self.folder.with_name(self.folder.name + _GIT_SUFFIX)

    @property
    def worktree_name(self) -> str:
        return self.folder.name.partition("~")[0]


def slot_named(repository: Repository, name: str) -> Slot:
    return Slot(repository.common / _FOLDER / name)


def slots_in_use(repository: Repository) -> list[Slot]:
    trash = repository.common / _FOLDER
    return [Slot(trash / name) for name in dict.fromkeys(name.removesuffix(_GIT_SUFFIX) for name in names_in(trash))]


def free_slot(repository: Repository, name: str, has_its_folder: bool) -> Slot:
    """Return where in the trash a worktree would go.

    A removal that was cut off halfway goes on in the same slot. A resume can make a name again.
    """
    slot = slot_named(repository, name)
    number = 0
    while slot.git_dir.exists() or (has_its_folder and slot.folder.exists()):
        number += 1
        slot = Slot(slot.folder.with_name(f"{name}~{number}"))
    return slot


def read_pins(repository: Repository) -> dict[str, set[str]]:
    """Return the pinned commits, by the name of the worktree."""
    pins: dict[str, set[str]] = {}
    for ref in repository.git.text("for-each-ref", "--format=%(refname)", f"{PINS}/").split():
        name, _, commit = ref.removeprefix(f"{PINS}/").partition("/")
        if commit:
            pins.setdefault(name, set()).add(commit)
    return pins


def crosses_file_systems(folder: Path, repository: Repository) -> bool:
    """Return whether the trash is on another file system.

    There `mv` would copy and delete, and could be cut off halfway.
    """
    return folder.exists() and folder.stat().st_dev != repository.common.stat().st_dev


class PruneCandidate(NamedTuple):
    kind: CandidateKind
    name: str
    worktree: str  # the name of the worktree that it stems from

    @property
    def run_id(self) -> str:
        """Empty for a plain subagent's, whose name does not tell."""
        if self.worktree.startswith(_OF_A_WORKFLOW):
            return call_of_worktree(self.worktree).run_id
        return ""


def prune_candidates_in(repository: Repository) -> Iterator[PruneCandidate]:
    """Yield what can be pruned, in an order in which it can be deleted: a worktree before the refs that it needs."""
    for name in sorted(worktree_names(repository)):
        if (worktree := PruneCandidate("worktree", name, name)).run_id:
            yield worktree
    for slot in slots_in_use(repository):
        yield PruneCandidate("trash", slot.folder.name, slot.worktree_name)
    for name in read_pins(repository):
        yield PruneCandidate("pins", name, name)
    for branch in repository.branches:
        if branch.startswith(FIRST_BRANCH_PREFIX + _OF_A_WORKFLOW):
            yield PruneCandidate("branch", branch, branch.removeprefix(FIRST_BRANCH_PREFIX))
