"""What one attempt left. A saved copy keeps this as manifest.json."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from msgspec import Struct

from rescue.documents import load
from rescue.inventory.changes import Change

FORMAT = 1
MAX_BYTES = 512 * 2**20  # git apply refuses a patch of 1 GiB, and a binary patch is larger than its files
MANIFEST = "manifest.json"
BUNDLE = "commits.bundle"
STAGED = "staged.patch"


class Snapshot(Struct, frozen=True):
    name: str  # of its folder under salvage/
    kind: Literal["worktree", "checkout", "reconstructed"]
    source: str  # where the files were
    head: str = ""
    branch: str = ""
    operation: str = ""
    other_heads: dict[str, str] = {}
    left_to_pick: tuple[str, ...] = ()  # by a half-done rebase
    unpushed: tuple[str, ...] = ()
    staged: tuple[str, ...] = ()
    files: tuple[Change, ...] = ()
    converted: bool = False  # git would change the bytes or the mode of some file on the way back
    unsaved: tuple[str, ...] = ()  # over the size limit
    lost: tuple[str, ...] = ()  # what only a shell command wrote, in a worktree that is gone
    remarks: tuple[str, ...] = ()
    format: int = FORMAT
    may_be_more: bool = False  # a shell command may have written files that are not listed

    @property
    def has_work(self) -> bool:
        return bool(self.files or self.staged or self.unpushed or self.operation or self.unsaved)

    @property
    def bundled(self) -> dict[str, str]:
        """The refs in its bundle."""
        tips = [it for it in dict.fromkeys([self.head, *self.other_heads.values()]) if it in self.unpushed]
        return {f"refs/rescue/{number}": commit for number, commit in enumerate(tips)}

    @property
    def staged_paths(self) -> list[str]:
        return [entry.split(" ", 2)[2] for entry in self.staged]


@dataclass
class Leftover:
    """A snapshot, and where its content is to be had."""

    snapshot: Snapshot
    attempt: str = ""  # empty for a worktree of the run that no attempt names
    git_dir: str = ""
    excluded: tuple[str, ...] = ()
    saved: Path | None = None  # an earlier copy, when the source is gone
    contents: dict[str, bytes] = field(default_factory=dict)  # of files that were rebuilt

    def content(self, path: str) -> bytes:
        if path in self.contents:
            return self.contents[path]
        return content_of((self.saved / "files" if self.saved else Path(self.snapshot.source)) / path)


def content_of(path: Path) -> bytes:
    return os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()


def digest_of(path: Path) -> str:
    if path.is_symlink():
        return hashlib.sha256(content_of(path)).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_snapshot(folder: Path) -> Snapshot | None:
    return load(folder / MANIFEST, Snapshot)
