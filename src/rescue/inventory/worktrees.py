"""The state of one worktree, found by its name."""

import os
import re
import tempfile
from collections.abc import Collection
from pathlib import Path, PureWindowsPath

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.paths import BASE_COMMIT_FILE, WORKTREES, names_in, split_worktree_path
from rescue.claude.sessions import is_the_runtimes_lock
from rescue.errors import GitFailed
from rescue.inventory import heads
from rescue.inventory.changes import OTHER_VERSION_CONTROL, Change, Changes, read_changes
from rescue.inventory.git import Git
from rescue.inventory.heads import read_git_file
from rescue.inventory.repository import Remotes, Repository
from rescue.inventory.status import staged_in_index
from rescue.journal.model import Attempt
from rescue.support.text import some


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
    was_freed: bool = False  # by our step, and nothing has happened there since
    reached: tuple[str, ...] = ()  # every commit that its HEAD has been at
    still_to_come: tuple[str, ...] = ()  # the rest of a half-done series
    conflicts: tuple[str, ...] = ()  # the index's unmerged entries, as `git ls-files --stage` gives them
    operation: str = ""  # a merge, rebase, cherry-pick, revert or bisect that is half done
    other_heads: dict[str, str] = {}  # refs that the operation needs, and their commits
    unpushed: tuple[str, ...] = ()  # commits that no remote has
    excluded: tuple[str, ...] = ()  # what they were counted from
    files: tuple[Change, ...] = ()
    staged: tuple[str, ...] = ()
    obstacles: tuple[str, ...] = ()  # why it cannot be saved whole
    is_plain: bool = False  # a hook made it without git, as a jj workspace or a mere copy

    @property
    def is_locked_by_a_person(self) -> bool:
        return self.lock is not None and not is_the_runtimes_lock(self.lock)

    def take_branch_back(self) -> None:
        """Undo the step that freed its branch. This touches no file."""
        reason = f"checkout: moving from {self.head} to {self.branch}"
        self.git.run("symbolic-ref", "-m", reason, "HEAD", f"refs/heads/{self.branch}")

    @property
    def git(self) -> Git:
        return Git(Path(self.path if self.present else self.git_dir), Path(self.git_dir))


def worktree_names(repository: Repository) -> set[str]:
    """Return the worktrees that git knows, and the folders where the runtime puts them."""
    return {
        name for folder in (repository.common / "worktrees", *_usual_folders(repository)) for name in names_in(folder)
    }


def plain_worktree_of(attempt: Attempt, checkout: Path) -> Worktree | None:
    """Return the folder that a hook gave the agent in place of a git worktree, if it did and that is still there."""
    if not attempt.worktree or attempt.from_a_pack or not os.path.isabs(attempt.cwd):
        return None
    named = [folder for folder in (Path(attempt.cwd), *Path(attempt.cwd).parents) if folder.name == attempt.worktree]
    if not named or not os.path.isdir(named[0]) or named[0].is_symlink() or checkout.is_relative_to(named[0]):
        return None
    folder = named[0]
    is_of_another_tool = any((folder / name).exists() for name in OTHER_VERSION_CONTROL)
    # In the usual place, a folder with no such sign is what is left of a git worktree.
    if os.path.lexists(folder / ".git") or (split_worktree_path(str(folder)) and not is_of_another_tool):
        return None
    obstacle = "a hook made it, and git does not know it"
    return Worktree(folder.name, str(folder), linked=False, obstacles=(obstacle,), is_plain=True)


def checked_out_branches(repository: Repository) -> dict[str, str]:
    """Return each branch that some checkout holds, and that checkout's path."""
    listing = repository.git.text("worktree", "list", "--porcelain")
    return {
        branch: path for path, branch in re.findall(r"(?m)^worktree (.*)\nHEAD .*\nbranch refs/heads/(.*)", listing)
    }


def registered_paths(repository: Repository) -> dict[str, Path]:
    """Return where git believes each of its worktrees to be, by name."""
    folder = repository.common / "worktrees"
    paths = {name: _registered_path(folder / name) for name in names_in(folder)}
    return {name: path for name, path in paths.items() if path}


def stale_locks(repository: Repository, worktrees: Collection[Worktree]) -> list[str]:
    """Return lock files that a killed git leaves behind, and on which the next git fails."""
    git_dirs = [repository.git_dir, *(Path(worktree.git_dir) for worktree in worktrees if worktree.git_dir)]
    places = [folder / name for folder in git_dirs for name in ("index.lock", "HEAD.lock", "reftable/tables.list.lock")]
    places += [repository.common / "packed-refs.lock", repository.common / "reftable/tables.list.lock"]
    places += [repository.common / f"refs/heads/{worktree.branch}.lock" for worktree in worktrees if worktree.branch]
    return [str(path) for path in dict.fromkeys(places) if os.path.exists(path)]


def locate(repository: Repository, name: str) -> Worktree:
    """Return where the worktree is and whether it is locked, found without running git."""
    git_dir = repository.common / "worktrees" / name
    usual_paths = [folder / name for folder in _usual_folders(repository)]
    registered_path = _registered_path(git_dir)
    # A folder in the usual place comes first: once the repository has moved, git's record is out of date.
    path = next(filter(os.path.lexists, usual_paths), registered_path or usual_paths[0])
    link = read_git_file(path / ".git")
    worktree = Worktree(
        name=name,
        path=str(path),
        git_dir=str(git_dir) if registered_path else "",
        present=path.is_dir(),
        linked=link is not None,
        lock=read_git_file(git_dir / "locked"),
    )

    if path.is_symlink() or path.resolve() in (repository.main.resolve(), repository.root.resolve()):
        return replace(worktree, git_dir="", obstacles=("its path leads to another checkout",))
    if not registered_path:
        if worktree.present:
            return _with_obstacle(worktree, "git no longer knows it as a worktree")
        return worktree
    if (path / ".git").is_dir():
        return replace(worktree, git_dir="", obstacles=("it has become a repository of its own",))

    links_elsewhere = link is not None and (path / link.removeprefix("gitdir: ")).resolve() != git_dir.resolve()
    if links_elsewhere and path not in usual_paths:
        return replace(worktree, git_dir="", obstacles=("its folder belongs to another repository",))
    if link is not None and _is_of_another_system(link.removeprefix("gitdir: ")):
        return _with_obstacle(worktree, "it belongs to git on another system, such as Windows beside WSL")
    if links_elsewhere or registered_path.resolve() != path.resolve():
        return _with_obstacle(worktree, "it has moved: `git worktree repair` with its path mends that")
    return worktree


def _is_of_another_system(path: str) -> bool:
    """Return whether it is absolute there, and not here. Repairing such a link would break the worktree there."""
    return (PureWindowsPath(path).is_absolute() or path.startswith("/")) and not Path(path).is_absolute()


def _usual_folders(repository: Repository) -> list[Path]:
    return [repository.main / WORKTREES, repository.root / WORKTREES]


def _registered_path(git_dir: Path) -> Path | None:
    """Return where git believes the worktree to be."""
    dot_git = read_git_file(git_dir / "gitdir")
    if not dot_git:
        return None
    return Path(os.path.normpath(git_dir / dot_git)).parent


def inspect(repository: Repository, remotes: Remotes, name: str) -> Worktree:
    return with_contents(repository, remotes, locate(repository, name))


def with_contents(repository: Repository, remotes: Remotes, worktree: Worktree) -> Worktree:
    if not worktree.git_dir:
        return worktree
    try:
        worktree = _with_commits(repository, remotes, worktree)
        return _with_files(repository, worktree)
    except (GitFailed, OSError) as error:
        return _with_obstacle(worktree, f"it could not be read: {error}")


def _with_commits(repository: Repository, remotes: Remotes, worktree: Worktree) -> Worktree:
    git = worktree.git
    git_dir = Path(worktree.git_dir)
    head = git.text("rev-parse", "--verify", "HEAD")
    held_branch = heads.held_branch(git, git_dir)
    reflog = heads.read_reflog(git)
    other_heads = heads.other_heads(git, git_dir, reflog)
    operation = heads.operation_under_way(git, git_dir)
    excluded = sorted(remotes.tips | _starting_commits(repository, worktree))
    worktree = replace(
        worktree,
        head=head,
        branch=held_branch or heads.freed_branch(repository, git_dir.name, reflog, head),
        holds_branch=bool(held_branch),
        was_freed=not held_branch and heads.was_freed(reflog),
        operation=operation,
        still_to_come=heads.still_to_come(git_dir, operation) if operation else (),
        reached=tuple(dict.fromkeys([head, *other_heads.values(), *(move.commit for move in reflog)])),
        other_heads=other_heads,
        unpushed=git.commits_leading_to([head, *other_heads.values()], excluded),
        excluded=tuple(excluded),
    )
    if worktree.operation == "bisect":
        return _with_obstacle(worktree, "a bisect is under way")
    return worktree


def _starting_commits(repository: Repository, worktree: Worktree) -> set[str]:
    """Return the commit, if any is known, whose history is not the agent's work."""
    recorded = read_git_file(Path(worktree.git_dir, BASE_COMMIT_FILE))
    existing = worktree.git.existing_commits([recorded] if recorded and recorded.isalnum() else [])
    # Without a recorded base, what the user's own checkout has is not the agent's work.
    return set(existing.values()) or {repository.head} - {""}


def _with_files(repository: Repository, worktree: Worktree) -> Worktree:
    modules = Path(worktree.git_dir, "modules")
    if not worktree.present and modules.is_dir():
        worktree = _with_obstacle(worktree, f"its git folder holds submodules: {some(sorted(os.listdir(modules)))}")
    if not worktree.present:
        # The index outlives the folder, and with it all that was staged.
        return replace(worktree, staged=tuple(staged_in_index(worktree.git)))
    try:
        changes = read_changes(worktree.git, repository.root)
    except GitFailed as error:  # as after a power cut, which can leave the index empty
        worktree = _with_obstacle(worktree, f"it could not be read: {error}")
        changes = _changes_without_its_index(worktree, repository)
    if modules.is_dir() and not changes.nested:  # a submodule that is no longer checked out keeps its commits there
        changes.nested = sorted(os.listdir(modules))
    if changes.nested:
        worktree = _with_obstacle(worktree, f"it holds another repository: {some(changes.nested)}")
    if changes.unreadable:
        worktree = _with_obstacle(worktree, f"these cannot be read: {some(changes.unreadable)}")
    return replace(
        worktree, files=tuple(changes.files), staged=tuple(changes.staged), conflicts=tuple(changes.conflicts)
    )


def _changes_without_its_index(worktree: Worktree, repository: Repository) -> Changes:
    with tempfile.TemporaryDirectory(prefix="rescue-") as scratch:
        git = replace(worktree.git, env={"GIT_INDEX_FILE": f"{scratch}/index"})
        git.run("read-tree", "HEAD")
        return read_changes(git, repository.root)


def _with_obstacle(worktree: Worktree, obstacle: str) -> Worktree:
    return replace(worktree, obstacles=(*worktree.obstacles, obstacle))
