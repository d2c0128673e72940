"""The git bundle that holds a leftover's unpushed commits."""

import hashlib
import re
from pathlib import Path

from rescue.inventory.git import Git, revisions
from rescue.salvage.snapshot import Leftover

_SHA1_DIGITS = 40


def write_bundle(git: Git, leftover: Leftover, path: Path) -> None:
    """`git bundle create` takes only refs, and a detached commit has none. So the header is written here."""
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
    """A pack ends with the hash of the rest of it."""
    try:
        header, _, pack = path.read_bytes().partition(b"\n\n")
    except OSError:
        return False
    algorithm = "sha256" if b"sha256" in header else "sha1"
    checksum = hashlib.new(algorithm, usedforsecurity=False)
    checksum.update(pack[: -checksum.digest_size])
    return pack.endswith(checksum.digest())


def prerequisites_of(path: Path) -> list[str] | None:
    """The commits without which the bundle cannot be fetched. None if it is gone or damaged."""
    if not is_whole_bundle(path):
        return None
    header = path.read_bytes().partition(b"\n\n")[0].decode("ascii", "replace")
    return re.findall(r"(?m)^-([0-9a-f]{40,64})\b", header)
