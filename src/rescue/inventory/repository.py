"""The repository that a run worked in, and what its remotes have."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from msgspec import Struct

from rescue.errors import GitFailed
from rescue.inventory.git import Git, revisions
from rescue.support.secrets import mask

REMOTE_SECONDS = 20
OFFLINE = "--offline was given"
_STASH_FORMAT = "--format=%ct %H %P%x09%gs"


class Remotes(Struct):
    urls: dict[str, str] = {}
    settings: dict[str, str] = {}  # what gh and glab keep in git's configuration
    branches: dict[str, str] = {}  # name -> commit
    tags: dict[str, str] = {}
    default_branch: str = ""
    tips: set[str] = set()  # commits that a remote has, and that exist here too
    confirmed_tips: set[str] = set()  # of those, the ones that a remote has named just now
    is_behind: bool = False  # a remote has a branch at a commit that has not been fetched
    default_tips: tuple[str, ...] = ()  # of those, the default branch now and at the last fetch
    not_checked: str = ""  # why `branches` is only what the last fetch saw


class StashEntry(NamedTuple):
    made: int
    commit: str
    base: str  # the commit that it was made on
    untracked: list[str]  # the commit of its untracked files, if it has any
    message: str

    @property
    def branch(self) -> str:
        # "WIP on feat/a: 3f2a9c1 Add the parser", or "On (no branch): draft"
        return self.message.partition(":")[0].replace("(no branch)", "HEAD").rpartition(" ")[2]


class Repository(Struct, dict=True):
    root: Path  # the checkout that the run was launched in
    main: Path  # the main checkout, which differs when that one is itself a worktree
    common: Path  # the .git folder that all worktrees share
    git_dir: Path  # that of `root`
    head: str
    branch: str  # that `root` is on; empty when it is detached
    branches: dict[str, str]

    @property
    def git(self) -> Git:
        return Git(self.root)

    @cached_property
    def tracked(self) -> set[str]:
        return set(self.git.fields("ls-files", "-z"))

    @cached_property
    def stashes(self) -> list[StashEntry]:
        """Newest first. All worktrees share them."""
        entries = []
        for made, rest in self.git.pairs("log", "-g", "--no-show-signature", _STASH_FORMAT, "refs/stash", "--"):
            commits, _, message = rest.partition("\t")
            commit, base, _index, *untracked = commits.split()
            entries.append(StashEntry(int(made), commit, base, untracked, message))
        return entries


def open_repository(folder: Path) -> Repository | None:
    """Return the repository that holds `folder`, or None.

    GitFailed means that there is one and git will not open it.
    """
    git = Git(folder)
    try:
        root = Path(git.text("rev-parse", "--show-toplevel"))
    except GitFailed:
        if _has_repository_at_or_above(folder):
            raise
        return None
    common = (folder / git.text("rev-parse", "--git-common-dir")).resolve()
    return Repository(
        root=root,
        main=common.parent if common.name == ".git" else root,
        common=common,
        git_dir=Path(git.text("rev-parse", "--absolute-git-dir")),
        branch=git.maybe("symbolic-ref", "-q", "HEAD").removeprefix("refs/heads/"),
        head=git.maybe("rev-parse", "-q", "--verify", "HEAD"),
        branches=_refs(git, "refs/heads/"),
    )


def _has_repository_at_or_above(folder: Path) -> bool:
    """Return whether the folder is in a repository.

    Git's exit status is the same for no repository and for a refused one, so look where git would.
    """
    folder = folder.resolve()
    ceilings = os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)
    for candidate in (folder, *folder.parents):
        if candidate != folder and str(candidate) in ceilings:
            return False
        dot_git = candidate / ".git"
        if os.path.isfile(dot_git) or _is_git_folder(dot_git) or _is_git_folder(candidate):
            return True
        if os.path.ismount(candidate):  # git does not search beyond one file system
            return False
    return False


def _is_git_folder(folder: Path) -> bool:
    return all(os.path.exists(folder / name) for name in ("HEAD", "objects", "refs"))


def _refs(git: Git, prefix: str) -> dict[str, str]:
    """Return the commit of each ref below `prefix`, by the rest of its name."""
    lines = git.text("for-each-ref", "--format=%(refname) %(objectname)", prefix).split("\n")
    return dict(line.removeprefix(prefix).split(" ") for line in lines if line)


def read_remotes(repository: Repository, offline: bool) -> Remotes:
    """Ask each remote. For one that cannot be asked, fall back on what the last fetch or push saw of it."""
    git = repository.git
    remotes = Remotes()
    commits: set[str] = set()
    answered: set[str] = set()

    # Origin comes last, so that it wins where two remotes have a branch of the same name.
    for name in sorted(git.text("remote").split(), key=lambda name: name == "origin"):
        url = git.maybe("remote", "get-url", "--", name)
        if _leads_back_to(repository, url):
            continue
        remotes.urls[name] = url
        branches = last_seen = _refs(git, f"refs/remotes/{name}/")
        last_seen.pop("HEAD", None)
        if not offline:
            try:
                branches = _ask_remote(git, name, remotes)
                answered.update(branches.values())
            except GitFailed as error:
                remotes.not_checked = f"{name} could not be reached ({mask(str(error))})"
        remotes.branches |= branches
        commits.update(branches.values())
        # A branch that has moved on since the last fetch is taken to hold what it held then.
        commits.update(commit for branch, commit in last_seen.items() if branch in branches)

    remotes.settings = dict(git.pairs("config", "--get-regexp", r"^remote\..*\.(gh|glab)-resolved(-base)?$"))
    commits.update(remotes.tags.values())
    existing = git.existing_commits(sorted(commits))
    remotes.tips = set(existing.values())
    remotes.confirmed_tips = {existing[name] for name in (*answered, *remotes.tags.values()) if name in existing}
    remotes.is_behind = not answered <= existing.keys()
    if not remotes.default_branch:
        origin_head = git.maybe("symbolic-ref", "-q", "refs/remotes/origin/HEAD")
        remotes.default_branch = origin_head.removeprefix("refs/remotes/origin/")
    default = remotes.default_branch
    default_tips = [remotes.branches.get(default), git.maybe("rev-parse", "--verify", f"refs/remotes/origin/{default}")]
    remotes.default_tips = tuple(dict.fromkeys(tip for tip in default_tips if tip and tip in remotes.tips))
    if not remotes.urls:
        remotes.not_checked = "the repository has no remote"
    elif offline:
        remotes.not_checked = OFFLINE
    return remotes


def _leads_back_to(repository: Repository, url: str) -> bool:
    """Return whether a remote is this repository itself.

    A remote that is this very repository, or one of its worktrees, holds no copy of anything.
    """
    path = repository.root / os.path.expanduser(unquote(re.sub(r"^file://[^/]*", "", url)))
    folder = next(filter(os.path.exists, [path, Path(f"{path}.git")]), None)  # git tries both
    if not url or not folder:
        return False
    folder = folder if folder.is_dir() else folder.parent  # a worktree's .git is a file
    common = Git(folder).maybe("rev-parse", "--git-common-dir")
    return bool(common) and (folder / common).resolve() == repository.common


def _ask_remote(git: Git, remote: str, remotes: Remotes) -> dict[str, str]:
    """Return the remote's branches. Its tags and its default branch go into `remotes`."""
    patterns = ("HEAD", "refs/heads/*", "refs/tags/*")
    listing = git.run("ls-remote", "--symref", "--", remote, *patterns, seconds=REMOTE_SECONDS, online=True)
    branches = {}
    for line in listing.decode("utf-8", "surrogateescape").split("\n"):
        target, _, ref = line.partition("\t")
        if target.startswith("ref: "):
            if ref == "HEAD":
                remotes.default_branch = target.removeprefix("ref: refs/heads/")
        elif ref.startswith("refs/heads/"):
            branches[ref.removeprefix("refs/heads/")] = target
        elif ref.startswith("refs/tags/"):
            # An annotated tag is listed twice. The second line, with ^{}, gives its commit.
            remotes.tags[ref.removeprefix("refs/tags/").removesuffix("^{}")] = target
    return branches


def files_changed(repository: Repository, remotes: Remotes, branch: str) -> list[str]:
    """Return what a branch changed since it left the default branch, as far as this clone can tell."""
    default = remotes.default_branch
    tips = [tip for tip in (remotes.branches.get(branch), repository.branches.get(branch)) if tip]
    bases = [base for base in (remotes.branches.get(default), f"refs/remotes/origin/{default}", "HEAD") if base]
    existing = repository.git.existing_commits(tips + bases)
    tip = next((existing[name] for name in tips if name in existing), "")
    base = next((existing[name] for name in bases if name in existing), "")
    if tip and base:
        return repository.git.files_changed_since_fork(tip, other=base)
    return []


def commit_times(repository: Repository, commits: list[str]) -> dict[str, float]:
    if not commits:
        return {}
    times = repository.git.pairs("rev-list", "--no-walk", "--timestamp", "--stdin", stdin=revisions(commits))
    return {commit: float(time) for time, commit in times}


def paths_committed(git: Git, *revisions: str, since: float) -> dict[str, int]:
    """Return the paths that any commit since then has touched, each with the time of the newest such commit."""
    options = (f"--max-age={int(since)}", "--name-only", "--no-renames", "--no-show-signature", "-z")
    # No path starts with a slash, so that marks a commit. A line break comes before its first path.
    times: dict[str, int] = {}
    for commit in ("\0" + git.maybe("log", *options, "--format=/%ct", *revisions, "--")).split("\0/")[1:]:
        time, _, paths = commit.partition("\0")
        for path in filter(None, paths.removeprefix("\n").split("\0")):
            times[path] = max(times.get(path, 0), int(time))
    return times
