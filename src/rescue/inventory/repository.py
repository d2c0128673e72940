"""The repository that a run worked in, and what its remotes have."""

from dataclasses import dataclass, field
from pathlib import Path

from rescue.inventory.git import Git, GitFailed
from rescue.secrets import mask

REMOTE_SECONDS = 20


@dataclass
class Remotes:
    urls: dict[str, str] = field(default_factory=dict)
    branches: dict[str, str] = field(default_factory=dict)  # name -> commit
    tags: dict[str, str] = field(default_factory=dict)
    default_branch: str = ""
    tips: set[str] = field(default_factory=set)  # commits that a remote has, and that exist here too
    not_checked: str = ""  # why `branches` is only what the last fetch saw


@dataclass
class Repository:
    root: Path  # the checkout that the run was launched in
    main: Path  # the main checkout, which differs when that one is itself a worktree
    common: Path  # the .git folder that all worktrees share
    head: str
    branches: dict[str, str]

    @property
    def git(self) -> Git:
        return Git(self.root)


def open_repository(folder: Path) -> Repository | None:
    """None when `folder` is in no repository. GitFailed when it is in one that git will not open."""
    git = Git(folder)
    try:
        root = Path(git.text("rev-parse", "--show-toplevel"))
    except GitFailed as error:
        if "not a git repository (or any" in str(error):
            return None
        raise
    common = (folder / git.text("rev-parse", "--git-common-dir")).resolve()
    head = git.maybe("rev-parse", "-q", "--verify", "HEAD")
    return Repository(root, common.parent if common.name == ".git" else root, common, head, _refs(git, "refs/heads/"))


def _refs(git: Git, prefix: str) -> dict[str, str]:
    lines = git.text("for-each-ref", "--format=%(objectname) %(refname)", prefix).split("\n")
    return {name.removeprefix(prefix): commit for commit, _, name in (line.partition(" ") for line in lines if line)}


def read_remotes(repository: Repository, offline: bool) -> Remotes:
    """Ask each remote. For one that cannot be asked, fall back on what the last fetch or push saw of it."""
    git, remotes = repository.git, Remotes()
    tracked = _refs(git, "refs/remotes/")
    commits: set[str] = set()
    for name in sorted(git.text("remote").split(), key=lambda name: name == "origin"):
        remotes.urls[name] = git.maybe("remote", "get-url", "--", name)
        last_seen = {ref[len(name) + 1 :]: it for ref, it in tracked.items() if ref.startswith(f"{name}/")}
        last_seen.pop("HEAD", None)
        try:
            branches = last_seen if offline else _ask(git, name, remotes)
        except GitFailed as error:
            branches, remotes.not_checked = last_seen, f"{name} could not be reached ({mask(str(error))})"
        remotes.branches |= branches
        # A branch that has moved on since the last fetch is taken to hold what it held then.
        commits |= {*branches.values(), *(it for branch, it in last_seen.items() if branch in branches)}
    remotes.default_branch = remotes.default_branch or git.maybe(
        "symbolic-ref", "-q", "refs/remotes/origin/HEAD"
    ).removeprefix("refs/remotes/origin/")
    remotes.tips = set(git.existing_commits(sorted(commits | set(remotes.tags.values()))).values())
    if offline or not remotes.urls:
        remotes.not_checked = "--offline was given" if remotes.urls else "the repository has no remote"
    return remotes


def _ask(git: Git, remote: str, remotes: Remotes) -> dict[str, str]:
    patterns = ("HEAD", "refs/heads/*", "refs/tags/*")
    listing = git.run("ls-remote", "--symref", "--", remote, *patterns, seconds=REMOTE_SECONDS)
    branches = {}
    for value, _, ref in (line.partition("\t") for line in listing.decode("utf-8", "surrogateescape").split("\n")):
        if value.startswith("ref: "):
            remotes.default_branch = value.removeprefix("ref: refs/heads/") if ref == "HEAD" else remotes.default_branch
        elif ref.startswith("refs/heads/"):
            branches[ref.removeprefix("refs/heads/")] = value
        elif ref.startswith("refs/tags/"):
            remotes.tags[ref.removeprefix("refs/tags/").removesuffix("^{}")] = value
    return branches


def files_changed(repository: Repository, remotes: Remotes, branch: str) -> list[str]:
    """What a branch changed since it left the default branch, as far as this clone can tell."""
    git = repository.git
    tips = (remotes.branches.get(branch), repository.branches.get(branch))
    bases = (remotes.branches.get(remotes.default_branch), f"refs/remotes/origin/{remotes.default_branch}", "HEAD")
    known = git.existing_commits([it for it in (*tips, *bases) if it and it.isprintable() and " " not in it])
    tip, base = (next((known[it] for it in names if it in known), "") for names in (tips, bases))
    fork = git.maybe("merge-base", base, tip) if tip and base else ""
    return git.fields("diff-tree", "-r", "-z", "--name-only", fork, tip) if fork else []


def commit_times(repository: Repository, commits: list[str]) -> dict[str, float]:
    asked = "".join(f"{commit}\n" for commit in commits).encode()
    lines = repository.git.text("rev-list", "--no-walk", "--timestamp", "--stdin", stdin=asked) if commits else ""
    return {line.split()[1]: float(line.split()[0]) for line in lines.splitlines()}
