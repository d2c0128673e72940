"""What to make of a copy that an earlier plan saved."""

from pathlib import Path

from msgspec.structs import replace

from rescue.inventory.repository import Repository
from rescue.journal.locate import modified
from rescue.salvage.bundle import prerequisites_of
from rescue.salvage.snapshot import BUNDLE, MANIFEST, Leftover, Snapshot, read_snapshot


def lost_since(earlier: Snapshot, later: Snapshot) -> set[str]:
    """The files that were work or were there in `earlier`, and have been put back or deleted in `later`."""
    if earlier.head != later.head:
        return set()  # they may have gone into a commit

    def paths(snapshot: Snapshot, deleted: bool) -> set[str]:
        return {file.path for file in snapshot.files if (file.status == "deleted") == deleted}

    no_longer_work = paths(earlier, deleted=False) - paths(later, deleted=False)
    return no_longer_work | (paths(later, deleted=True) - paths(earlier, deleted=True))


def richer_copy(leftover: Leftover, saved: dict[str, Path], last_worked: float) -> Leftover | None:
    """The copy that has most of what is now missing. One from before the agent's last work is merely older."""
    name = leftover.snapshot.name
    best, most_lost = None, 0
    for copy_name, folder in saved.items():
        if copy_name.partition("~")[0] != name or modified(folder / MANIFEST) < last_worked:
            continue
        copy = read_snapshot(folder)
        lost = len(lost_since(copy, leftover.snapshot)) if copy else 0
        if copy and lost > most_lost:
            # The plan that is being made takes the plain name for itself.
            future_name = name_to_keep(name, set(saved)) if copy_name == name else copy_name
            best, most_lost = Leftover(replace(copy, name=future_name), leftover.attempt, saved=folder), lost
    return best


def name_to_keep(name: str, taken: set[str]) -> str:
    number = 1
    while f"{name}~{number}" in taken:
        number += 1
    return f"{name}~{number}"


def note_if_its_base_is_gone(leftover: Leftover, repository: Repository) -> None:
    """Without the commit that it builds on, no patch can be made of it, and its plain files are all there is."""
    snapshot = leftover.snapshot
    assert leftover.saved
    if not snapshot.head or repository.git.existing_commits([snapshot.head]):
        return
    needed = prerequisites_of(leftover.saved / BUNDLE) if snapshot.head in snapshot.unpushed else None
    if needed is not None and len(repository.git.existing_commits(needed)) == len(needed):
        return
    remark = "The commit that this work builds on is not in the repository, so it cannot be applied."
    leftover.snapshot = replace(snapshot, head="", remarks=(*snapshot.remarks, remark))
    leftover.warning = (
        f"The copy of {snapshot.name} builds on a commit that this repository does not have, so only its plain files "
        "are passed on. If a remote has that commit, fetch it and plan again."
    )
