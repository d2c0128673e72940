"""Copy a leftover into a folder."""

import os
import shutil
import stat
from pathlib import Path

from msgspec.structs import replace

from rescue.inventory.changes import Change, digest_of
from rescue.inventory.git import Git
from rescue.inventory.heads import OPERATIONS
from rescue.inventory.repository import Repository
from rescue.salvage.patches import link_or_copy, staged_patch
from rescue.salvage.snapshot import (
    BUNDLE,
    FILES,
    MANIFEST,
    RESTORE,
    STAGED,
    STATE,
    Leftover,
    Snapshot,
    write_bundle,
)
from rescue.support.documents import to_json

# What a worktree's git folder holds about a half-done operation.
_OPERATION_STATE = (*OPERATIONS, "MERGE_MSG", "sequencer")


def save(leftover: Leftover, folder: Path, repository: Repository | None) -> Snapshot:
    if leftover.saved:
        copy_saved(leftover.saved, folder)
        return leftover.snapshot

    (folder / FILES).mkdir(parents=True)
    saved_files = tuple(_save_file(leftover, change, folder / FILES) for change in leftover.snapshot.files)
    snapshot = replace(leftover.snapshot, files=saved_files)

    if repository and snapshot.bundled:
        write_bundle(repository.git, leftover, folder / BUNDLE)
    if leftover.git_dir:
        git_dir = Path(leftover.git_dir)
        if snapshot.staged:
            (folder / STAGED).write_bytes(staged_patch(Git(git_dir, git_dir)))
        if snapshot.operation:
            _save_operation_state(git_dir, folder / STATE)

    (folder / MANIFEST).write_text(to_json(snapshot) + "\n")
    return snapshot


def copy_saved(source: Path, target: Path) -> None:
    """Copy an earlier copy, without its patches: each plan makes its own."""

    def names_to_skip(folder: str, _names: list[str]) -> list[str]:
        # Further down, a folder of that name is the user's.
        if Path(folder) == source:
            return [RESTORE]
        return []

    shutil.copytree(source, target, symlinks=True, copy_function=link_or_copy, ignore=names_to_skip)


def _save_file(leftover: Leftover, change: Change, files_folder: Path) -> Change:
    """Copy one file, and return its change with the digest of the copy."""
    if change.status == "deleted":
        return change
    target = files_folder / change.path
    if not target.parent.resolve().is_relative_to(files_folder.resolve()) or target.is_symlink():
        raise OSError(f"{change.path} lies behind a link")
    target.parent.mkdir(parents=True, exist_ok=True)

    if stat.S_ISLNK(change.mode):
        target.symlink_to(os.fsdecode(leftover.content(change.path)))
    else:
        if change.path in leftover.contents:
            target.write_bytes(leftover.contents[change.path])
        else:
            shutil.copyfile(Path(leftover.snapshot.source, change.path), target)
        target.chmod(stat.S_IMODE(change.mode))
    return replace(change, digest=digest_of(target))


def _save_operation_state(git_dir: Path, state_folder: Path) -> None:
    for name in _OPERATION_STATE:
        source = git_dir / name
        if not source.exists():
            continue
        state_folder.mkdir(exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, state_folder / name)
        else:
            shutil.copy(source, state_folder / name)
