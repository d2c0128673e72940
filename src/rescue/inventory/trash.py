"""Where a removal puts a worktree, and the refs that keep its commits. `git clean -x` leaves both alone."""

from pathlib import Path
from typing import NamedTuple

from rescue.inventory.repository import Repository
from rescue.journal.paths import names_in

PINS = "refs/rescue"  # then the worktree's name, and the commit
_FOLDER = "rescue-trash"
_GIT_SUFFIX = ".git"


class Slot(NamedTuple):
    """The place of one worktree in the trash."""

    folder: Path

    @property
    def git_dir(self) -> Path:
        """It lies as deep as it did under worktrees/, so it still finds the rest of the repository."""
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
    """A removal that was cut off halfway goes on in the same slot. A resume can make a name again."""
    slot = slot_named(repository, name)
    number = 0
    while slot.git_dir.exists() or (has_its_folder and slot.folder.exists()):
        number += 1
        slot = Slot(slot.folder.with_name(f"{name}~{number}"))
    return slot


def read_pins(repository: Repository) -> dict[str, set[str]]:
    """The pinned commits, by the name of the worktree."""
    pins: dict[str, set[str]] = {}
    for ref in repository.git.text("for-each-ref", "--format=%(refname)", f"{PINS}/").split():
        name, _, commit = ref.removeprefix(f"{PINS}/").partition("/")
        if commit:
            pins.setdefault(name, set()).add(commit)
    return pins


def crosses_file_systems(folder: Path, repository: Repository) -> bool:
    """There `mv` would copy and delete, and could be cut off halfway."""
    return folder.exists() and folder.stat().st_dev != repository.common.stat().st_dev
