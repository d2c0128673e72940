"""Whether a saved copy holds some work, and what to make of a copy that an earlier plan saved."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from rescue.claude.locate import modified
from rescue.inventory.changes import Change, digest_of, git_mode
from rescue.inventory.repository import Repository
from rescue.inventory.status import IndexEntry
from rescue.salvage.snapshot import (
    BUNDLE,
    FILES,
    MANIFEST,
    STAGED,
    STATE,
    Leftover,
    Snapshot,
    is_whole_bundle,
    prerequisites_of,
    read_snapshot,
)
from rescue.support.text import count, one_line


def missing_from(folder: Path | None, work: Snapshot) -> Iterator[str]:
    """Yield one line for each part of `work` that the copy in `folder` does not hold.

    Its files are read, and not trusted.
    """
    copy = read_snapshot(folder) if folder else None
    if not folder or not copy:
        folder, copy = Path(os.devnull), Snapshot(work.name, work.kind, work.source)
    saved = {change.path: change for change in copy.files}
    for change in work.files:
        if change.path not in saved:
            yield f"{one_line(change.path)} is not saved"
        elif not _is_as_saved(change, Path(work.source), saved[change.path], folder / FILES):
            yield f"{one_line(change.path)} has changed since it was saved"
    unsaved_entries = set(work.staged)
    if (folder / STAGED).is_file():
        unsaved_entries -= set(copy.staged)
    for entry in sorted(unsaved_entries):
        yield f"what is staged of {one_line(IndexEntry.parse(entry).path)} is not saved"
    commits = set(work.unpushed)
    if commits and is_whole_bundle(folder / BUNDLE):
        commits -= set(copy.unpushed)
    if commits:
        yield f"{count(len(commits), 'commit')} on no remote and in no saved copy"
    if copy.conflicts and not set(work.conflicts) <= set(copy.conflicts):
        yield "its conflicts are not those that were saved"
    if work.operation and work.operation != copy.operation:
        yield f"a {work.operation} is under way"


def _is_as_saved(change: Change, source: Path, saved: Change, files: Path) -> bool:
    if change.status == "deleted" or git_mode(change.mode) != git_mode(saved.mode):
        return change.status == saved.status == "deleted"
    try:
        return (change.digest or digest_of(source / change.path)) == digest_of(files / change.path)
    except OSError:
        return False


def holds_all_of(new: Path, old: Path) -> bool:
    """Return whether the copy in `old` can go without anything being lost."""
    new_copy, old_copy = read_snapshot(new), read_snapshot(old)
    if not new_copy or not old_copy or ((old / STATE).exists() and not (new / STATE).exists()):
        return False
    has_its_conflicts = set(old_copy.conflicts) <= set(new_copy.conflicts)
    return has_its_conflicts and not lost_since(old_copy, new_copy) and not any(missing_from(new, old_copy))


def lost_since(earlier: Snapshot, later: Snapshot) -> set[str]:
    """Return the files that were work or were there in `earlier`, and have been put back or deleted in `later`."""
    if earlier.head != later.head:
        return set()  # they may have gone into a commit

    def paths(snapshot: Snapshot, deleted: bool) -> set[str]:
        return {file.path for file in snapshot.files if (file.status == "deleted") == deleted}

    no_longer_work = paths(earlier, deleted=False) - paths(later, deleted=False)
    return no_longer_work | (paths(later, deleted=True) - paths(earlier, deleted=True))


def richer_copy(leftover: Leftover, saved: dict[str, Path], last_worked: float) -> Leftover | None:
    """Return the copy that has most of what is now missing. One from before the agent's last work is merely older."""
    name = leftover.snapshot.name
    best, most_lost = None, 0
    for copy_name, folder in saved.items():
        if copy_name.partition("~")[0] != name or modified(folder / MANIFEST) < last_worked:
            continue
        copy = read_snapshot(folder)
        if not copy:
            continue
        lost = len(lost_since(copy, leftover.snapshot))
        if lost <= most_lost:
            continue
        if copy_name == name:  # the plan that is being made takes the plain name for itself
            copy_name = name_to_keep(name, set(saved))
        best = Leftover(replace(copy, name=copy_name), leftover.attempt, saved=folder)
        most_lost = lost
    return best


def name_to_keep(name: str, taken: set[str]) -> str:
    number = 1
    while f"{name}~{number}" in taken:
        number += 1
    return f"{name}~{number}"


def note_if_its_base_is_gone(leftover: Leftover, repository: Repository) -> None:
    """Warn of a copy whose base commit is gone.

    Without the commit that it builds on, no patch can be made of it, and its plain files are all there is.
    """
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
