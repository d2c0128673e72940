"""Whether a remote holds what a worktree or a saved copy holds. Each answer is why not, or "" if it does."""

import hashlib
import io
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from rescue.inventory.changes import Change, content_of
from rescue.inventory.git import revisions
from rescue.inventory.repository import Remotes, Repository
from rescue.inventory.status import IndexEntry
from rescue.inventory.worktrees import Worktree
from rescue.salvage.snapshot import FILES, read_snapshot
from rescue.support.text import count, some


class RemoteCopies:
    def __init__(self, repository: Repository, remotes: Remotes, offline: bool) -> None:
        self.git = repository.git
        # What the last fetch saw may have been deleted or pushed over since, so only --offline goes by that.
        self.tips = remotes.tips if offline else remotes.confirmed_tips
        self.no_remote_has = "no remote has"
        if self.tips != remotes.tips:
            self.no_remote_has = "no remote is known to have"
        self.advice = " (`git fetch --all` may show that one does)" if remotes.is_behind else ""

    def lacks_of_commits(self, commits: Iterable[str]) -> str:
        wanted = sorted(set(commits))
        known = self.git.existing_commits(wanted)
        lacking = len(wanted) - len(known) + len(self.git.commits_leading_to(known.values(), self.tips))
        return f"{self.no_remote_has} {count(lacking, 'commit')}{self.advice}" if lacking else ""

    def lacks_of_worktree(self, worktree: Worktree) -> str:
        if worktree.obstacles or not worktree.head:
            return "; ".join(worktree.obstacles) or "git cannot read it"
        if worktree.operation:  # what it has yet to apply may be nowhere else
            return f"a {worktree.operation} is half done in it"
        return self.lacks_of_commits(worktree.reached) or self._lacks_of_files(
            Path(worktree.path), worktree.files, worktree.staged
        )

    def lacks_of_copy(self, folder: Path) -> str:
        copy = read_snapshot(folder)
        if not copy:
            return f"{folder.name} cannot be read"
        if copy.operation == "git am":
            return f"{folder.name} has the patches of a half-done git am"
        return self.lacks_of_commits(copy.unpushed) or self._lacks_of_files(folder / FILES, copy.files, copy.staged)

    def _lacks_of_files(self, root: Path, files: Iterable[Change], staged: Iterable[str]) -> str:
        blobs = [(file.path, self._blob_of(root / file.path)) for file in files if file.status != "deleted"]
        blobs += [(entry.path, entry.blob) for entry in map(IndexEntry.parse, staged) if entry.blob.strip("0")]
        lacking = dict.fromkeys(path for path, blob in blobs if not self._has(path, blob))
        return f"{self.no_remote_has} this version of {some(lacking, 3)}{self.advice}" if lacking else ""

    def _has(self, path: str, blob: str) -> bool:
        """Return whether a remote's history has these bytes under this name."""
        search = ("log", "-1", "-m", "--full-history", "--format=%H", f"--find-object={blob}", "--stdin")
        return blob in self._objects and bool(
            self.git.run(*search, "--", f":(top,literal){path}", stdin=revisions(self.tips, ()))
        )

    def _blob_of(self, file: Path) -> str:
        """Return the file's git hash. It is read in pieces, since it may be larger than memory."""
        try:
            with io.BytesIO(content_of(file)) if file.is_symlink() else file.open("rb") as content:
                header = b"blob %d\0" % content.seek(0, os.SEEK_END)
                content.seek(0)
                digest = hashlib.new(self._object_format, header)
                while piece := content.read(2**20):
                    digest.update(piece)
        except OSError:
            return ""
        return digest.hexdigest()

    @cached_property
    def _object_format(self) -> str:
        return self.git.text("rev-parse", "--show-object-format")

    @cached_property
    def _objects(self) -> set[str]:
        listing = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--stdin")
        return set(self.git.text(*listing, stdin=revisions(self.tips, ())).split()) if self.tips else set()
