"""The state of one worktree, found by its name."""

import os
import re
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rescue.inventory.changes import Change, read_changes
from rescue.inventory.git import Git, GitFailed, revisions
from rescue.inventory.repository import Remotes, Repository
from rescue.text import some

FREED = "rescue: freed "  # the reflog message of the step that frees a branch
AUTOSTASH = "autostash"
LEFT_BEHIND = "left behind"
# Files in a worktree's git folder that may be all that leads to a commit.
_NEEDED_COMMITS = {
    "MERGE_HEAD": "MERGE_HEAD",
    "CHERRY_PICK_HEAD": "CHERRY_PICK_HEAD",
    "rebase-merge/orig-head": "before the rebase",
    "rebase-apply/orig-head": "before the rebase",
    "MERGE_AUTOSTASH": AUTOSTASH,
    "rebase-merge/autostash": AUTOSTASH,
    "rebase-apply/autostash": AUTOSTASH,
}
OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}
_MOVED_TO = re.compile(rf"\t(?:checkout: moving from \S+ to |{FREED}|Branch: renamed \S+ to refs/heads/)(\S+)$", re.M)


class Worktree(Struct, frozen=True):
    name: str
    path: str
    git_dir: str = ""  # empty when git no longer knows it
    present: bool = True  # its folder exists
    linked: bool = True  # its .git file exists
    lock: str | None = None
    head: str = ""
    branch: str = ""  # the one it worked on, even if that has been freed since
    holds_branch: bool = False
    operation: str = ""  # a merge, rebase, cherry-pick, revert or bisect that is half done
    other_heads: dict[str, str] = {}  # refs that the operation needs, and their commits
    unpushed: tuple[str, ...] = ()  # commits that no remote has
    excluded: tuple[str, ...] = ()  # what they were counted from
    files: tuple[Change, ...] = ()
    staged: tuple[str, ...] = ()
    obstacles: tuple[str, ...] = ()  # why it cannot be saved whole

    @property
    def has_work(self) -> bool:
        return bool(self.files or self.staged or self.unpushed or self.operation)

    @property
    def git(self) -> Git:
        return Git(Path(self.path if self.present else self.git_dir), Path(self.git_dir))


def _read(path: Path) -> str | None:
    try:
        return os.fsdecode(path.read_bytes()).removesuffix("\n")
    except OSError:
        return None


def worktree_names(repository: Repository) -> set[str]:
    places = (repository.common / "worktrees", *(it / ".claude/worktrees" for it in (repository.main, repository.root)))
    return {name for place in places if place.is_dir() for name in os.listdir(place)}


def locate(repository: Repository, name: str) -> Worktree:
    """Where it is and whether it is locked, without running git."""
    git_dir = repository.common / "worktrees" / name
    usual = [checkout / ".claude/worktrees" / name for checkout in (repository.main, repository.root)]
    pointer = _read(git_dir / "gitdir")
    registered = Path(os.path.normpath(git_dir / pointer)).parent if pointer else None
    path = next((it for it in usual if os.path.lexists(it)), registered or usual[0])
    link = _read(path / ".git")
    worktree = Worktree(
        name, str(path), str(git_dir) if registered else "", path.is_dir(), link is not None, _read(git_dir / "locked")
    )
    if path.is_symlink() or path.resolve() in (repository.main.resolve(), repository.root.resolve()):
        return replace(worktree, git_dir="", obstacles=("its path leads to another checkout",))
    if not registered:
        return replace(worktree, obstacles=("git no longer knows it as a worktree",) if worktree.present else ())
    if (path / ".git").is_dir():
        return replace(worktree, git_dir="", obstacles=("it has become a repository of its own",))
    ours = link is None or (path / link.removeprefix("gitdir: ")).resolve() == git_dir.resolve()
    if not ours and path not in usual:
        return replace(worktree, git_dir="", obstacles=("its folder belongs to another repository",))
    if not ours or registered.resolve() != path.resolve():
        return replace(worktree, obstacles=("it has moved: `git worktree repair` with its path mends that",))
    return worktree


def inspect(repository: Repository, remotes: Remotes, name: str) -> Worktree:
    worktree = locate(repository, name)
    if not worktree.git_dir:
        return worktree
    try:
        worktree = _with_commits(repository, remotes, worktree)
        return _with_files(repository, worktree)
    except (GitFailed, OSError) as error:
        return replace(worktree, obstacles=(*worktree.obstacles, f"it could not be read: {error}"))


def _with_commits(repository: Repository, remotes: Remotes, worktree: Worktree) -> Worktree:
    git, git_dir = worktree.git, Path(worktree.git_dir)
    head = git.text("rev-parse", "--verify", "HEAD")
    operation = next((word for marker, word in OPERATIONS.items() if (git_dir / marker).exists()), "")
    operation = "git am" if (git_dir / "rebase-apply/applying").exists() else operation
    rebased = _read(git_dir / "rebase-merge/head-name") or _read(git_dir / "rebase-apply/head-name") or ""
    held = git.maybe("symbolic-ref", "-q", "HEAD") or (rebased if rebased.startswith("refs/heads/") else "")
    branch = held.removeprefix("refs/heads/") or _freed_branch(repository, worktree, head)
    named = {name: _read(git_dir / file) for file, name in _NEEDED_COMMITS.items() if (git_dir / file).exists()}
    named |= {f"{LEFT_BEHIND} {number}": it for number, it in enumerate(_left_behind(worktree), 1)}
    wanted = {name: found[0] for name, text in named.items() if (found := re.match(r"[0-9a-f]{40,64}", text or ""))}
    existing = git.existing_commits(list(wanted.values()))
    others = {name: commit for name, commit in wanted.items() if commit in existing}
    base = git.existing_commits([it for it in [_read(git_dir / "CLAUDE_BASE") or ""] if it.isalnum()])
    # Without a recorded base, what the user's own checkout has is not the agent's work.
    excluded = sorted({*remotes.tips, *(base.values() or filter(None, [repository.head]))})
    unpushed = git.text("rev-list", "--stdin", stdin=revisions([head, *others.values()], excluded)).split()
    obstacles = ("a bisect is under way",) if operation == "bisect" else ()
    return replace(
        worktree,
        head=head,
        branch=branch,
        holds_branch=bool(held),
        operation=operation,
        other_heads=others,
        unpushed=tuple(unpushed),
        excluded=tuple(excluded),
        obstacles=worktree.obstacles + obstacles,
    )


def _left_behind(worktree: Worktree) -> list[str]:
    """Where a detached HEAD was when it moved away, if no ref leads there. Only this worktree's reflog still does."""
    log = _read(Path(worktree.git_dir, "logs/HEAD")) or ""
    tips = list(worktree.git.existing_commits(re.findall(r"\tcheckout: moving from ([0-9a-f]{40,64}) to ", log)))
    unreachable = (
        worktree.git.text("rev-list", *tips, "--not", "--branches", "--remotes", "--tags", "HEAD") if tips else ""
    )
    return [tip for tip in tips if tip in unreachable]


def _freed_branch(repository: Repository, worktree: Worktree, head: str) -> str:
    """The branch that a detached worktree was last on, if it was let go on purpose or is still at this commit."""
    log = _read(Path(worktree.git_dir, "logs/HEAD")) or ""
    moves = list(_MOVED_TO.finditer(log))
    if moves and FREED in moves[-1][0] and moves[-1].end() == len(log):
        return moves[-1][1]
    names = [move[1] for move in moves if move[1] != "HEAD"][-1:] or [f"worktree-{worktree.name}"]
    return names[0] if repository.branches.get(names[0]) == head else ""


def _with_files(repository: Repository, worktree: Worktree) -> Worktree:
    if not worktree.present:
        # The index outlives the folder, and with it all that was staged.
        fields = worktree.git.fields(
            "diff-index", "--cached", "-z", "--diff-filter=u", "--ita-invisible-in-index", "HEAD"
        )
        entries = zip((facts.split() for facts in fields[::2]), fields[1::2], strict=True)
        return replace(worktree, staged=tuple(f"{facts[1]} {facts[3]} {path}" for facts, path in entries))
    changes = read_changes(worktree.git, repository.root)
    obstacles = [f"it holds another repository: {some(changes.nested)}"] if changes.nested else []
    obstacles += [f"these cannot be read: {some(changes.unreadable)}"] if changes.unreadable else []
    return replace(
        worktree, files=tuple(changes.files), staged=tuple(changes.staged), obstacles=(*worktree.obstacles, *obstacles)
    )


def checked_out_branches(repository: Repository) -> dict[str, str]:
    """Each branch that some checkout holds, and that checkout's path."""
    holders, path = {}, ""
    for line in repository.git.text("worktree", "list", "--porcelain").split("\n"):
        if line.startswith("worktree "):
            path = line.removeprefix("worktree ")
        elif line.startswith("branch refs/heads/"):
            holders[line.removeprefix("branch refs/heads/")] = path
    return holders
