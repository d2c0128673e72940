"""What one attempt left. A saved copy keeps this as manifest.json."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from msgspec import Struct

from rescue.inventory.changes import Change
from rescue.inventory.status import IndexEntry
from rescue.support.documents import load

FORMAT = 1
MAX_BYTES = 512 * 2**20  # git apply refuses a patch of 1 GiB, and a binary patch is larger than its files

# In the folder of a saved copy:
MANIFEST = "manifest.json"
BUNDLE = "commits.bundle"
STAGED = "staged.patch"
FILES = "files"
STATE = "state"  # git's own record of a half-done operation
RESTORE = "restore"  # the patches that put the copy back
WHOLE_FILES = "whole.tar"  # and beside them these two
CONFLICTS = "conflicts"


class Snapshot(Struct, frozen=True):
    name: str  # of its folder under salvage/
    kind: Literal["worktree", "checkout", "reconstructed"]
    source: str  # where the files were
    head: str = ""
    branch: str = ""
    operation: str = ""  # a merge, rebase or the like that is half done
    other_heads: dict[str, str] = {}  # commits besides `head` that only the worktree led to, by what they are
    left_to_pick: tuple[str, ...] = ()  # by a half-done rebase
    unpushed: tuple[str, ...] = ()
    staged: tuple[str, ...] = ()  # each is an IndexEntry as text
    files: tuple[Change, ...] = ()
    converted: bool = False  # git would change the bytes or the mode of some file on the way back
    unsaved: tuple[str, ...] = ()  # over the size limit
    lost: tuple[str, ...] = ()  # what only a shell command wrote, in a worktree that is gone
    remarks: tuple[str, ...] = ()
    format: int = FORMAT
    may_be_more: bool = False  # a shell command may have written files that are not listed
    conflicts: tuple[str, ...] = ()  # "mode blob stage\tpath" of each side of each conflict

    @property
    def has_work(self) -> bool:
        return bool(self.files or self.staged or self.unpushed or self.operation or self.unsaved or self.conflicts)

    @property
    def bundled(self) -> dict[str, str]:
        """The refs in its bundle."""
        heads = dict.fromkeys([self.head, *self.other_heads.values()])
        tips = [commit for commit in heads if commit in self.unpushed]
        return {f"refs/rescue/{number}": commit for number, commit in enumerate(tips)}

    @property
    def conflicted_paths(self) -> list[str]:
        in_index = [entry.partition("\t")[2] for entry in self.conflicts]
        # Release 0.1.0 noted a conflict only as the status of a file.
        return list(dict.fromkeys(in_index + [file.path for file in self.files if file.status == "conflicted"]))

    @property
    def staged_paths(self) -> list[str]:
        return [IndexEntry.parse(entry).path for entry in self.staged]


@dataclass
class Leftover:
    """A snapshot, and where its content is to be had."""

    snapshot: Snapshot
    attempt: str = ""  # empty for a worktree of the run that no attempt names
    git_dir: str = ""
    excluded: tuple[str, ...] = ()  # commits whose history a bundle leaves out
    saved: Path | None = None  # an earlier copy, when the source is gone
    contents: dict[str, bytes] = field(default_factory=dict)  # of files that were rebuilt
    richer: "Leftover | None" = None  # an earlier copy with work that has since left the worktree
    warning: str = ""

    def content(self, path: str) -> bytes:
        if path in self.contents:
            return self.contents[path]
        if self.saved:
            return content_of(self.saved / FILES / path)
        return content_of(Path(self.snapshot.source) / path)


def content_of(path: Path) -> bytes:
    """The content as git sees it: that of a link is where it points."""
    if path.is_symlink():
        return os.fsencode(os.readlink(path))
    return path.read_bytes()


def digest_of(path: Path) -> str:
    if path.is_symlink():
        return hashlib.sha256(content_of(path)).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_snapshot(folder: Path) -> Snapshot | None:
    return load(folder / MANIFEST, Snapshot)
