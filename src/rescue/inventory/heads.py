"""What a worktree's git folder tells: its branch, a half-done operation, and commits that only it leads to."""

import os
import re
from pathlib import Path

from rescue.inventory.git import Git
from rescue.inventory.repository import Repository
from rescue.journal.paths import first_branch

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
# Files in a worktree's git folder that show what is half done there.
OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}

_COMMIT_ID = re.compile(r"[0-9a-f]{40,64}")
# The message of a reflog line follows a tab.
_MOVED_TO = re.compile(
    r"\t(?:"
    r"checkout: moving from \S+ to "  # checkout: moving from main to feat/a
    r"|Branch: renamed \S+ to refs/heads/"  # Branch: renamed refs/heads/draft to refs/heads/feat/a
    rf"|(?P<freed>{FREED})"  # rescue: freed feat/a
    r")(?P<branch>\S+)$",
    re.MULTILINE,
)
# checkout: moving from 3f2a9c1… to feat/a
_LEFT_DETACHED_HEAD = re.compile(r"\tcheckout: moving from ([0-9a-f]{40,64}) to ")


def read_git_file(path: Path) -> str | None:
    try:
        return os.fsdecode(path.read_bytes()).removesuffix("\n")
    except OSError:
        return None


def operation_under_way(git_dir: Path) -> str:
    if (git_dir / "rebase-apply/applying").exists():  # it shares its folder with a rebase
        return "git am"
    for marker, operation in OPERATIONS.items():
        if (git_dir / marker).exists():
            return operation
    return ""


def held_branch(git: Git, git_dir: Path) -> str:
    """The branch that no other checkout can take. A rebase detaches HEAD, but goes on holding its branch."""
    checked_out = git.maybe("symbolic-ref", "-q", "HEAD")
    if checked_out:
        return checked_out.removeprefix("refs/heads/")
    rebased = read_git_file(git_dir / "rebase-merge/head-name") or read_git_file(git_dir / "rebase-apply/head-name")
    if rebased and rebased.startswith("refs/heads/"):
        return rebased.removeprefix("refs/heads/")
    return ""


def freed_branch(repository: Repository, git_dir: Path, head: str) -> str:
    """The branch that a detached worktree was last on, if it was let go on purpose or is still at this commit."""
    reflog = _read_reflog(git_dir)
    last_branch = first_branch(git_dir.name)
    for move in _MOVED_TO.finditer(reflog):
        is_last_line = move.end() == len(reflog)
        if move["freed"] and is_last_line:
            return move["branch"]
        if move["branch"] != "HEAD":
            last_branch = move["branch"]
    if repository.branches.get(last_branch) == head:
        return last_branch
    return ""


def was_freed(git_dir: Path) -> bool:
    """Whether the last thing that happened to HEAD was the step that frees its branch."""
    return f"\t{FREED}" in _read_reflog(git_dir).rpartition("\n")[2]


def other_heads(git: Git, git_dir: Path) -> dict[str, str]:
    """Commits besides HEAD that removing the worktree could lose, by what they are."""
    commits = {}
    for file, name in _NEEDED_COMMITS.items():
        commit = _COMMIT_ID.match(read_git_file(git_dir / file) or "")
        if commit:
            commits[name] = commit.group()
    for number, tip in enumerate(_left_behind(git, git_dir), start=1):
        commits[f"{LEFT_BEHIND} {number}"] = tip

    existing = git.existing_commits(list(commits.values()))
    return {name: commit for name, commit in commits.items() if commit in existing}


def _left_behind(git: Git, git_dir: Path) -> list[str]:
    """Where a detached HEAD was when it moved away, if no ref leads there. Only this worktree's reflog still does."""
    tips = list(git.existing_commits(_LEFT_DETACHED_HEAD.findall(_read_reflog(git_dir))))
    if not tips:
        return []
    unreachable = git.text("rev-list", *tips, "--not", "--branches", "--remotes", "--tags", "HEAD")
    return [tip for tip in tips if tip in unreachable]


def _read_reflog(git_dir: Path) -> str:
    return read_git_file(git_dir / "logs/HEAD") or ""
