"""Make the patches that put a saved copy back."""

import os
import re
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rescue.inventory.changes import Change, content_of, git_mode
from rescue.inventory.git import Git, nul_terminated
from rescue.inventory.repository import Repository
from rescue.inventory.status import ONLY_STAGED
from rescue.salvage.snapshot import BUNDLE, CONFLICTS, FILES, RESTORE, STAGED, WHOLE_FILES, Snapshot

_PATCH = ("diff-index", "--cached", "-p", "--binary", "--full-index", "--no-renames", "--no-ext-diff", "--no-textconv")


def staged_patch(git: Git) -> bytes:
    return git.run(*_PATCH, *ONLY_STAGED, "HEAD")


def write_patches(repository: Repository, folder: Path, snapshot: Snapshot, groups: dict[str, list[str]]) -> None:
    """Write a patch for each group of paths. They come from the saved copy, which outlives the worktree."""
    if not groups:
        return
    restore = folder / RESTORE
    restore.mkdir()
    changes_by_path = {change.path: change for change in snapshot.files}

    with _scratch_git(repository, folder, snapshot) as git:
        for name, paths in groups.items():
            if name == "whole":
                _write_archive(folder / FILES, restore / WHOLE_FILES, paths)
                continue
            if name == "conflicts":
                (restore / CONFLICTS).write_bytes(_unmerged_entries(snapshot, paths))
                continue
            git.run("read-tree", snapshot.head)
            if name == "staged":
                _stage_saved_index(git, folder / STAGED, snapshot, paths)
            else:
                changes = [changes_by_path[path] for path in paths]
                _stage_files(git, folder / FILES, changes)
                if snapshot.converted:
                    _keep_exact_copies(folder / FILES, restore / name, changes)
            (restore / f"{name}.patch").write_bytes(git.run(*_PATCH, snapshot.head))


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Link a saved file, or else copy it. Saved files never change, so two plans can share them."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


@contextmanager
def _scratch_git(repository: Repository, folder: Path, snapshot: Snapshot) -> Iterator[Git]:
    """Yield git with an index and an object store of its own, so that the repository's are only read."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        Path(scratch, "objects/info").mkdir(parents=True)
        Path(scratch, "objects/info/alternates").write_bytes(_c_quoted(repository.common / "objects") + b"\n")
        environment = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_OBJECT_DIRECTORY": f"{scratch}/objects"}
        git = Git(Path(scratch), repository.common, environment)
        if snapshot.bundled and not git.existing_commits([snapshot.head]):
            git.run("bundle", "unbundle", folder / BUNDLE)
        yield git


def _write_archive(files_folder: Path, archive_path: Path, paths: list[str]) -> None:
    """Write the files that come back whole.

    Unlike cp, tar replaces a link that is in the way, and does not write through it. So it gets the folders too.
    """
    folders = {str(parent) for path in paths for parent in Path(path).parents[:-1]}
    with tarfile.open(archive_path, "w", format=tarfile.GNU_FORMAT) as archive:
        for path in [*sorted(folders), *paths]:
            archive.add(files_folder / path, path, recursive=False, filter=_as_of_no_particular_time)


def _as_of_no_particular_time(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Clear a member's time, so that the same work gives the same archive. The restore stamps each file anew."""
    member.mtime = 0
    return member


def _unmerged_entries(snapshot: Snapshot, paths: list[str]) -> bytes:
    """Return the input for `git update-index -z --index-info`."""
    removals = [_removal(path, id_length=len(snapshot.head)) for path in paths]
    return nul_terminated(removals + [entry for entry in snapshot.conflicts if entry.partition("\t")[2] in paths])


def _keep_exact_copies(files_folder: Path, target_folder: Path, changes: list[Change]) -> None:
    """Keep the files that applying the patch would convert, so that they can be copied over the result."""
    target_folder.mkdir(exist_ok=True)
    for change in changes:
        if stat.S_ISREG(change.mode):
            target = target_folder / change.path
            target.parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(files_folder / change.path, target)


def _stage_saved_index(git: Git, patch: Path, snapshot: Snapshot, paths: list[str]) -> None:
    """Stage what was staged in the worktree, but only of `paths`."""
    git.run("apply", "--cached", "--whitespace=nowarn", patch)
    if left_out := set(snapshot.staged_paths) - set(paths):
        entries = [_removal(path, id_length=len(snapshot.head)) for path in sorted(left_out)]
        in_head = git.fields("ls-tree", "-r", "-z", "--full-tree", snapshot.head)
        entries += [entry for entry in in_head if entry.partition("\t")[2] in left_out]
        git.run("update-index", "-z", "--index-info", stdin=nul_terminated(entries))


def _stage_files(git: Git, files_folder: Path, changes: list[Change]) -> None:
    deleted = [change for change in changes if not change.mode]
    present = [change for change in changes if change.mode]
    blobs = _store_blobs(git, [files_folder / change.path for change in present])

    empty_blob = git.text("hash-object", "--stdin")
    entries = [_removal(change.path, id_length=len(empty_blob)) for change in deleted]
    for change, blob in zip(present, blobs, strict=True):
        entries.append(f"{git_mode(change.mode)} {blob}\t{change.path}")
    git.run("update-index", "-z", "--index-info", stdin=nul_terminated(entries))


def _store_blobs(git: Git, files: list[Path]) -> list[str]:
    """Put the files in the object store, byte for byte, and return their ids."""
    lines = []
    for number, file in enumerate(files):
        source = file
        if file.is_symlink():  # hash-object would follow it
            source = git.folder / f"link-{number}"
            source.write_bytes(content_of(file))
        lines.append(_c_quoted(source) + b"\n")
    return git.text("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=b"".join(lines)).split()


def _removal(path: str, id_length: int) -> str:
    """Return the entry that takes a path out of the index: no mode, and an id of zeros."""
    return f"0 {'0' * id_length}\t{path}"


def _c_quoted(path: Path) -> bytes:
    """Return a path as git reads it from a list of lines, where it could otherwise hold no newline."""
    return b'"%b"' % re.sub(rb'[\0-\x1f"\\]', lambda found: b"\\%03o" % ord(found[0]), os.fsencode(path))
