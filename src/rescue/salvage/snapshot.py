"""What one attempt left. A saved copy keeps this as manifest.json, and its unpushed commits as a git bundle."""

import hashlib
import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from rescue.inventory.changes import Change, content_of
from rescue.inventory.git import Git, revisions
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
_SHA1_DIGITS = 40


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


class Leftover(Struct):
    """A snapshot, and where its content is to be had."""

    snapshot: Snapshot
    attempt: str = ""  # empty for a worktree of the run that no attempt names
    git_dir: str = ""
    excluded: tuple[str, ...] = ()  # commits whose history a bundle leaves out
    saved: Path | None = None  # an earlier copy, when the source is gone
    contents: dict[str, bytes] = {}  # of files that were rebuilt
    richer: "Leftover | None" = None  # an earlier copy with work that has since left the worktree
    warning: str = ""

    def content(self, path: str) -> bytes:
        if path in self.contents:
            return self.contents[path]
        if self.saved:
            return content_of(self.saved / FILES / path)
        return content_of(Path(self.snapshot.source) / path)


def read_snapshot(folder: Path) -> Snapshot | None:
    return load(folder / MANIFEST, Snapshot)


def write_bundle(git: Git, leftover: Leftover, path: Path) -> None:
    """Write the unpushed commits as a bundle.

    `git bundle create` takes only refs, and a detached commit has none. So the header is written here.
    """
    refs = leftover.snapshot.bundled
    wanted = revisions(refs.values(), leftover.excluded)

    if len(leftover.snapshot.head) == _SHA1_DIGITS:
        header = ["# v2 git bundle"]
    else:
        header = ["# v3 git bundle", "@object-format=sha256"]
    # rev-list marks a boundary commit with "-", just as a bundle marks a prerequisite.
    commits = git.text("rev-list", "--boundary", "--stdin", stdin=wanted).split()
    header += [commit for commit in commits if commit.startswith("-")]
    header += [f"{commit} {ref}" for ref, commit in refs.items()]

    pack = git.run("pack-objects", "-q", "--revs", "--stdout", stdin=wanted)
    path.write_bytes("\n".join(header).encode() + b"\n\n" + pack)


def is_whole_bundle(path: Path) -> bool:
    """Return whether a bundle is undamaged. A pack ends with the hash of the rest of it."""
    try:
        header, _, pack = path.read_bytes().partition(b"\n\n")
    except OSError:
        return False
    algorithm = "sha256" if b"sha256" in header else "sha1"
    checksum = hashlib.new(algorithm, usedforsecurity=False)
    checksum.update(pack[: -checksum.digest_size])
    return pack.endswith(checksum.digest())


def prerequisites_of(path: Path) -> list[str] | None:
    """Return the commits without which the bundle cannot be fetched. None if it is gone or damaged."""
    if not is_whole_bundle(path):
        return None
    header = path.read_bytes().partition(b"\n\n")[0].decode("ascii", "replace")
    return re.findall(r"(?m)^-([0-9a-f]{40,64})\b", header)
