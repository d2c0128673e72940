"""What a worktree's git folder tells: its branch, a half-done operation, and commits that only it leads to."""

import os
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from rescue.claude.paths import first_branch
from rescue.inventory.git import Git
from rescue.inventory.repository import Repository
from rescue.support.patterns import regex

FREED = "rescue: freed "  # the reflog message of the step that frees a branch
AUTOSTASH = "autostash"
LEFT_BEHIND = "left behind"
# Files in a worktree's git folder that may be all that leads to a commit.
_NEEDED_COMMITS = {
    "MERGE_HEAD": "MERGE_HEAD",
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
# A reftable repository keeps these two as refs, and has no such files.
_PICKING_HEADS = {"CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}

_COMMIT_ID = regex(r"[0-9a-f]{40,64}")
# pick 3f2a9c1 Add the parser, or fixup -C 3f2a9c1, but not drop 3f2a9c1 or reset 3f2a9c1
_TAKES_A_COMMIT = regex(r"(?m)^(?:[presfm]|pick|reword|edit|squash|fixup|merge|revert) (?:-[cC] )?([0-9a-f]{4,64})\b")
_MOVED_TO = regex(
    r"(?:checkout: moving from \S+ to "  # checkout: moving from main to feat/a
    r"|Branch: renamed \S+ to refs/heads/"  # Branch: renamed refs/heads/draft to refs/heads/feat/a
    rf"|{FREED})(?P<branch>\S+)"  # rescue: freed feat/a
)
# After these, the commit that HEAD was at lives on in no new one, as it does after an amend or a rebase.
_LEAVES_A_COMMIT = ("checkout: ", "reset: ")


class Move(NamedTuple):
    """A line of HEAD's reflog."""

    commit: str
    message: str


def read_git_file(path: Path) -> str | None:
    try:
        return os.fsdecode(path.read_bytes()).removesuffix("\n")
    except OSError:
        return None


def read_reflog(git: Git) -> list[Move]:
    """Return the moves of HEAD, oldest first. Git is asked, since a reftable repository keeps no log file."""
    moves = git.pairs("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD", "--")
    return [Move(*move) for move in reversed(moves)]


def operation_under_way(git: Git, git_dir: Path) -> str:
    if (git_dir / "rebase-apply/applying").exists():  # it shares its folder with a rebase
        return "git am"
    for marker, operation in OPERATIONS.items():
        if (git_dir / marker).exists() or (marker in _PICKING_HEADS and _picking_head(git, git_dir, marker)):
            return operation
    # Between two picks of a series, only the list is left.
    todo = read_git_file(git_dir / "sequencer/todo")
    if todo:
        if todo.startswith("revert"):
            return "revert"
        return "cherry-pick"
    return ""


def _picking_head(git: Git, git_dir: Path, name: str) -> str:
    if (git_dir / "reftable").exists():
        return git.maybe("rev-parse", "-q", "--verify", name)
    return read_git_file(git_dir / name) or ""


def held_branch(git: Git, git_dir: Path) -> str:
    """Return the branch that no other checkout can take. A rebase detaches HEAD, but goes on holding its branch."""
    rebased = read_git_file(git_dir / "rebase-merge/head-name") or read_git_file(git_dir / "rebase-apply/head-name")
    ref = git.maybe("symbolic-ref", "-q", "HEAD") or rebased or ""
    if ref.startswith("refs/heads/"):
        return ref.removeprefix("refs/heads/")
    return ""


def was_freed(reflog: list[Move]) -> bool:
    """Return whether the last thing that happened to HEAD was the step that frees its branch."""
    return bool(reflog) and reflog[-1].message.startswith(FREED)


def freed_branch(repository: Repository, worktree_name: str, reflog: list[Move], head: str) -> str:
    """Return the branch that a detached worktree was last on, if that was freed or is still at this commit."""
    last_branch = first_branch(worktree_name)
    for move in reflog:
        found = _MOVED_TO.fullmatch(move.message)
        if found and found["branch"] != "HEAD":
            last_branch = found["branch"]
    if was_freed(reflog) or repository.branches.get(last_branch) == head:
        return last_branch
    return ""


def other_heads(git: Git, git_dir: Path, reflog: list[Move]) -> dict[str, str]:
    """Return commits besides HEAD that removing the worktree could lose, by what they are."""
    texts = {name: read_git_file(git_dir / file) for file, name in _NEEDED_COMMITS.items() if (git_dir / file).exists()}
    texts["CHERRY_PICK_HEAD"] = _picking_head(git, git_dir, "CHERRY_PICK_HEAD")
    commits = {}
    for name, text in texts.items():
        if commit := _COMMIT_ID.match(text or ""):
            commits[name] = commit.group()
    for number, parent in enumerate((texts.get("MERGE_HEAD") or "").split()[1:], start=2):  # an octopus merge
        commits[f"MERGE_HEAD {number}"] = parent
    # Those of a rebase lie below the commit that it began at.
    picks = git.existing_commits(list(_commits_in_todo(git_dir / "sequencer/todo")[1:]))
    for number, pick in enumerate(picks.values(), start=1):
        commits[f"still to come {number}"] = pick
    for number, tip in enumerate(_left_behind(git, reflog), start=1):
        commits[f"{LEFT_BEHIND} {number}"] = tip

    existing = git.existing_commits(list(commits.values()))
    return {name: commit for name, commit in commits.items() if commit in existing}


def _left_behind(git: Git, reflog: list[Move]) -> list[str]:
    """Return where HEAD was when it moved away, if no ref leads there. Only this worktree's reflog still does."""
    left = []
    for before, move in pairwise(reflog):
        if move.commit != before.commit and move.message.startswith(_LEAVES_A_COMMIT):
            left.append(before.commit)
    if not left:
        return []
    unreachable = git.text("rev-list", *left, "--not", "--branches", "--remotes", "--tags", "HEAD")
    return [tip for tip in dict.fromkeys(left) if tip in unreachable]


def still_to_come(git_dir: Path, operation: str) -> tuple[str, ...]:
    """Return the commits that a half-done series has yet to pick or revert, after the one that it stopped at."""
    if operation in _PICKING_HEADS.values():
        # Such a list starts with the commit that it stopped at, and that of a rebase does not.
        return _commits_in_todo(git_dir / "sequencer/todo")[1:]
    if (git_dir / "rebase-apply").is_dir():
        return _commits_of_patches(git_dir / "rebase-apply")
    return _commits_in_todo(git_dir / "rebase-merge/git-rebase-todo")


def _commits_in_todo(path: Path) -> tuple[str, ...]:
    return tuple(_TAKES_A_COMMIT.findall(read_git_file(path) or ""))


def _commits_of_patches(folder: Path) -> tuple[str, ...]:
    """Return the commits that `git am` or a rebase has yet to apply.

    The apply backend keeps numbered mails, each of which starts "From COMMIT".
    """
    stopped_at = read_git_file(folder / "next") or ""
    commits = []
    for mail in sorted(folder.glob("[0-9][0-9][0-9][0-9]")):
        commit = _COMMIT_ID.match((read_git_file(mail) or "").removeprefix("From "))
        if commit and stopped_at.isdecimal() and int(mail.name) > int(stopped_at):
            commits.append(commit.group())
    return tuple(commits)
