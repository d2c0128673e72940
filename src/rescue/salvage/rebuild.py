"""When a worktree is gone: what its branch, its index and the transcript's Write and Edit calls still allow."""

import stat
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from rescue.inventory.changes import Change, describe
from rescue.inventory.git import Git
from rescue.inventory.repository import Remotes, Repository
from rescue.inventory.status import EXECUTABLE_MODE, NO_MODE, SUBMODULE_MODE, FileStatus, IndexEntry
from rescue.inventory.survey import Inventory
from rescue.journal.effects.activity import Activity
from rescue.journal.model import Attempt
from rescue.salvage.edits import RepeatedEdits, repeat_edits
from rescue.salvage.snapshot import Leftover, Snapshot
from rescue.support.secrets import SNIFFED_BYTES, looks_secret

_PLAIN_FILE = stat.S_IFREG | 0o644
_EXECUTABLE_FILE = stat.S_IFREG | 0o755


def rebuild(
    name: str, attempts: list[Attempt], activity: Activity, inventory: Inventory, known: Leftover | None
) -> Leftover:
    """Rebuild a worktree that is gone.

    `known` is what git still has of the worktree, if it is registered or its folder is still there.
    """
    repository = inventory.repository
    assert repository
    leftover = known or Leftover(Snapshot(name, "reconstructed", source=""))

    if not leftover.snapshot.head:
        head, branch = _last_position(attempts, activity, inventory)
        leftover.snapshot = replace(leftover.snapshot, head=head, branch=branch or leftover.snapshot.branch)
        _find_unpushed(leftover, repository, inventory.remotes)

    files = _Files()
    files.add_staged(repository.git, leftover.snapshot.staged)

    if attempts and not attempts[-1].completed:
        base = leftover.snapshot.head or _starting_commit(attempts[0], repository.git, inventory.remotes)
        edits = repeat_edits(repository.git, base, attempts, activity, staged=set(files.contents))
        files.add_rebuilt(repository.git, base, edits.rebuilt)
        if leftover.snapshot.source:
            files.add_from_disk(Path(leftover.snapshot.source), [*edits.rebuilt, *edits.lost])
        leftover.snapshot = replace(leftover.snapshot, lost=files.still_lost(edits))
        if files.changes:
            leftover.snapshot = replace(leftover.snapshot, head=base)

    leftover.contents = files.contents
    in_order = tuple(files.changes[path] for path in sorted(files.changes))
    leftover.snapshot = replace(leftover.snapshot, kind="reconstructed", files=in_order)
    return leftover


def _last_position(attempts: list[Attempt], activity: Activity, inventory: Inventory) -> tuple[str, str]:
    """Return the last commit and branch that the transcripts name and that still exist. Either may be empty."""
    repository = inventory.repository
    assert repository
    latest_first = [activity.published[attempt.id] for attempt in reversed(attempts)]

    for published in latest_first:
        branch = published.branch
        if not branch or branch == inventory.remotes.default_branch:
            continue
        tip = repository.branches.get(branch) or inventory.remotes.branches.get(branch)
        if tip and repository.git.existing_commits([tip]):
            return tip, branch

    for published in latest_first:
        for commit in reversed(published.commits):
            if commit in inventory.commits:
                return inventory.commits[commit], ""
    return "", ""


def _find_unpushed(leftover: Leftover, repository: Repository, remotes: Remotes) -> None:
    """Find the agent's own commits. What a remote or the user's own checkout has is not the agent's work."""
    leftover.excluded = tuple(remotes.tips)
    if repository.head:
        leftover.excluded += (repository.head,)
    if leftover.snapshot.head:
        unpushed = repository.git.commits_leading_to([leftover.snapshot.head], leftover.excluded)
        leftover.snapshot = replace(leftover.snapshot, unpushed=unpushed)


def _starting_commit(attempt: Attempt, git: Git, remotes: Remotes) -> str:
    """Return origin's default branch as it was when the runtime started the agent from it.

    On today's, a whole file from a Write would undo what others have changed since.
    """
    default_branch = f"refs/remotes/origin/{remotes.default_branch or 'HEAD'}"
    candidates = [default_branch, "HEAD"]
    if attempt.started:
        started = f"{datetime.fromtimestamp(attempt.started, UTC):%Y-%m-%d %H:%M:%S} +0000"
        candidates.insert(0, default_branch + "@{" + started + "}")

    return next(filter(None, (git.maybe("rev-parse", "-q", "--verify", name) for name in candidates)), "")


class _Files:
    """The files of a lost worktree, gathered from several sources. The source that is added last wins."""

    def __init__(self) -> None:
        self.changes: dict[str, Change] = {}
        self.contents: dict[str, bytes] = {}  # of the files that are not on disk

    def add_staged(self, git: Git, staged: tuple[str, ...]) -> None:
        for entry in map(IndexEntry.parse, staged):
            if entry.mode == NO_MODE:
                self.changes[entry.path] = Change(entry.path, "deleted")
            elif entry.mode != SUBMODULE_MODE:
                content = git.run("cat-file", "blob", entry.blob)
                self._add(entry.path, "modified", int(entry.mode, 8), content)

    def add_rebuilt(self, git: Git, base: str, rebuilt: dict[str, bytes]) -> None:
        for path, content in rebuilt.items():
            is_executable = git.maybe("ls-tree", "--full-tree", base, "--", f":(literal){path}").startswith(
                EXECUTABLE_MODE
            )
            self._add(path, "reconstructed", _EXECUTABLE_FILE if is_executable else _PLAIN_FILE, content)

    def add_from_disk(self, folder: Path, paths: list[str]) -> None:
        """Add the files that are still on disk.

        The folder may have outlived git's record of it, and the real file beats a rebuilt one.
        """
        for path in paths:
            change = describe(folder, path, "reconstructed")
            if change.status != "deleted":
                self.changes[path] = change
                self.contents.pop(path, None)

    def still_lost(self, edits: RepeatedEdits) -> tuple[str, ...]:
        """Return what the transcript could not give whole, and neither the index nor the disk had."""
        lost = []
        for path in edits.lost:
            only_partly_rebuilt = path in edits.rebuilt and path in self.contents
            if path not in self.changes or only_partly_rebuilt:
                lost.append(path)
        return tuple(lost)

    def _add(self, path: str, status: FileStatus, mode: int, content: bytes) -> None:
        secret = looks_secret(path, content[:SNIFFED_BYTES])
        self.changes[path] = Change(path, status, len(content), mode, secret)
        self.contents[path] = content
