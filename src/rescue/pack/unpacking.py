"""Unpack a pack into a plan's folder. It may come from anybody, so nothing in it is taken on trust."""

import gzip
import json
import os
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import msgspec

from rescue.claude.paths import UNPACKED, plan_folder
from rescue.claude.runs.packed import keep_forks_inside
from rescue.errors import RescueError
from rescue.generator import names
from rescue.generator.store import keep_out_of_git
from rescue.inventory.changes import digest_of
from rescue.inventory.status import IndexEntry
from rescue.pack.packing import FORMAT, INDEX, MAX_BYTES, MAX_MEMBERS, Index
from rescue.salvage.snapshot import FILES, MANIFEST, Snapshot, read_snapshot
from rescue.support.documents import to_json
from rescue.support.patterns import regex
from rescue.support.system import IS_WINDOWS
from rescue.support.text import one_line, size

_GZIP = b"\x1f\x8b"
_MAX_INDEX_BYTES = 2**24
_NAME = regex(r"\w[\w~-]*", re.ASCII)
_COPY_NAME = regex(r"\w[\w.~+@=,#-]*")  # an agent names a worktree of its own as it likes: fix-1.2
_OBJECT_ID = regex(r"[0-9a-f]{40}|[0-9a-f]{64}")
_SOURCE = "another machine"


class _Unsound(Exception):
    """Why no `rescue pack` can have written this."""


def is_pack(reference: str) -> bool:
    path = os.path.expanduser(reference)
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(_GZIP)) == _GZIP


def unpack(file: Path, launch_dir: Path, out: Path | None = None) -> tuple[str, Path]:
    """Return the id of the newest run, and where the pack now lies. The folder appears whole or not at all."""
    try:
        with gzip.open(file) as stream:  # a damaged name or size must be found before it is acted on
            _read_to_the_end(stream)
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            index = _read_index(tar)
            target = (out or plan_folder(launch_dir, index.run_id)) / UNPACKED
            with _replacing(target) as draft:
                _extract(tar, draft)
                # `tarfile` takes a missing end marker for the end.
                if _read_to_the_end(stream) < tar.offset + 2 * tarfile.BLOCKSIZE:
                    raise _Unsound("it has been cut short")
                _disown(draft)
    except (_Unsound, tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise RescueError(
            f"{file} is not a sound pack: {one_line(str(error))}. Nothing was unpacked.\n"
            "Make it again with `rescue pack`, and copy it whole."
        ) from None
    return index.run_id, target


def _read_to_the_end(stream: gzip.GzipFile) -> int:
    """Return its length. Only this checks gzip's checksum."""
    while stream.read(2**20):
        if stream.tell() > 2 * MAX_BYTES:  # with the headers
            raise _Unsound(f"it holds more than {size(MAX_BYTES)}")
    return stream.tell()


def _read_index(tar: tarfile.TarFile) -> Index:
    first = tar.next()
    content = tar.extractfile(first) if first and first.name == INDEX and first.isfile() else None
    if not content:
        raise _Unsound(f"it does not begin with {INDEX}")
    fields = json.loads(content.read(_MAX_INDEX_BYTES))
    if isinstance(fields, dict) and fields.get("format") != FORMAT:
        raise RescueError("This pack was made by a newer rescue.\nUpgrade rescue on this machine.")
    index = msgspec.convert(fields, Index)
    if not _NAME.fullmatch(index.run_id):
        raise _Unsound(f"{index.run_id} is not the id of a run")
    return index


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    made = [parent for parent in target.parents if not parent.exists()]
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=target.parent) as scratch:
            draft = Path(scratch, UNPACKED)
            draft.mkdir()
            yield draft
            if target.exists():
                target.rename(Path(scratch, "earlier"))
            draft.rename(target)
        keep_out_of_git(target.parent)
    finally:
        for parent in made:
            if not any(parent.iterdir()):
                parent.rmdir()


def _extract(tar: tarfile.TarFile, root: Path) -> None:
    """Extract the members one by one.

    Not `extractall`: its safe filter refuses the links that agents leave, which may point anywhere.
    """
    total = 0
    links: dict[Path, str] = {}
    for number, member in enumerate(iter(tar.next, None)):
        total += member.size
        if total > MAX_BYTES or number > MAX_MEMBERS:
            raise _Unsound(f"it holds more than {size(MAX_BYTES)} or {MAX_MEMBERS:,} files")
        parts = _parts_of(member.name)
        path = root.joinpath(*parts)
        if member.isdir():
            path.mkdir(parents=True, exist_ok=True)
        elif member.issym() and len(parts) > 3 and (parts[0], parts[2]) == (names.SALVAGE, FILES):
            links[path] = member.linkname
        elif member.isfile() and (content := tar.extractfile(member)):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            path.chmod(member.mode & 0o755 | 0o600)
            os.utime(path, (member.mtime, member.mtime))
        else:
            raise _Unsound(f"{member.name} is not a plain file")
    # Links come last, so that nothing is written through one.
    for path, destination in links.items():
        if os.path.lexists(path) or any(parent in links for parent in path.parents):
            raise _Unsound(f"{path.relative_to(root)} is in the way of a link, or behind one")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(destination)


def _parts_of(name: str) -> tuple[str, ...]:
    path = PurePosixPath(name)
    is_odd_on_windows = IS_WINDOWS and ("\\" in name or ":" in name)
    if (
        path.is_absolute()
        or is_odd_on_windows
        or not path.parts
        or any(part.lower() in ("..", ".git") for part in path.parts)
    ):
        raise _Unsound(f"{name} leads out of its folder")
    return path.parts


def _disown(root: Path) -> None:
    """Check all that goes into a command, and drop each folder of the other machine that could be looked into."""
    for folder in (root / names.SALVAGE).glob("*"):
        copy = read_snapshot(folder)
        if not copy or not _COPY_NAME.fullmatch(folder.name) or not _COPY_NAME.fullmatch(copy.name):
            raise _Unsound(f"the saved copy {folder.name} has no sound manifest")
        _check(copy, folder / FILES)
        manifest, times = folder / MANIFEST, (folder / MANIFEST).stat()
        manifest.write_text(to_json(msgspec.structs.replace(copy, source=_SOURCE)))
        os.utime(manifest, (times.st_atime, times.st_mtime))
    keep_forks_inside(root)


def _check(copy: Snapshot, files: Path) -> None:
    staged = [IndexEntry.parse(entry) for entry in copy.staged]
    ids = [*filter(None, [copy.head]), *copy.other_heads.values(), *copy.unpushed, *(entry.blob for entry in staged)]
    sound_ids = all(map(_OBJECT_ID.fullmatch, ids)) and all(word.isalnum() for word in copy.left_to_pick)
    if not sound_ids or copy.branch.startswith("-") or not re.fullmatch(r"[a-z -]*", copy.operation):
        raise _Unsound(f"the saved copy {copy.name} names a commit or a branch that git cannot have")
    for path in [*(file.path for file in copy.files), *copy.staged_paths, *copy.conflicted_paths]:
        if not files.joinpath(*_parts_of(path)).parent.resolve().is_relative_to(files.resolve()):
            raise _Unsound(f"{path} lies behind a link")
    for file in copy.files:
        if file.digest and not (os.path.lexists(files / file.path) and digest_of(files / file.path) == file.digest):
            raise _Unsound(f"{file.path} is not as it was saved")
