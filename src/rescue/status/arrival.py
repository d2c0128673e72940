"""Whether saved work reached its successor, and from there a commit and the remote."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from rescue.effects.shell import split
from rescue.inventory.git import Git
from rescue.journal.model import Attempt
from rescue.planner.model import Salvage
from rescue.planner.plan import Case
from rescue.salvage.snapshot import Snapshot, read_snapshot


class Arrival(Struct, frozen=True):
    label: str
    state: Literal["waiting", "restored", "committed", "pushed", "taken over"]
    arrived: bool
    branch: str = ""
    absent: tuple[str, ...] = ()  # carried files that are in no commit of that branch


def restored_at(item: Salvage, attempt: Attempt) -> int | None:
    """The place among its tool calls by which it had run the restore commands. -1 if none were needed."""
    lines = item.restore.split("\n")
    needed = {it for line in [it for it in lines if " apply " in it] or lines[-1:] for it in _git_commands(line)}
    for place, tool in enumerate(attempt.tools if needed else ()):
        if tool.name == "Bash" and tool.outcome == "ok" and not (needed := needed - _git_commands(tool.target)):
            return place
    return None if needed else -1


def _git_commands(script: str) -> set[tuple[str, str]]:
    """The verb and the last word of each: an agent may add options of its own."""
    return {(words[0], words[-1]) for command in split(script) if (words := command.git) and "--check" not in words}


def arrival_of(item: Salvage, heirs: list[Attempt], case: Case) -> Arrival:
    if item.kind == "checkout":
        done = any(attempt.completed for attempt in heirs)
        return Arrival(item.label, "taken over" if done else "waiting", done)
    inventory, snapshot = case.inventory, read_snapshot(Path(item.folder))
    restored = any(restored_at(item, attempt) is not None for attempt in heirs)
    best = Arrival(item.label, "restored" if restored else "waiting", False, item.branch)
    if not (inventory.repository and snapshot):
        return best
    ids = {attempt.id for attempt in heirs}
    branches = [item.branch, *(it.ref for it in inventory.effects.made if it.attempt in ids and it.kind == "push")]
    branches += [*(case.conduct.published[it].branch for it in ids), inventory.remotes.default_branch]
    for pushed, tips in ((True, inventory.remotes.branches), (False, inventory.repository.branches)):
        for branch in (it for it in dict.fromkeys(branches) if it in tips):
            absent = _absent(inventory.repository.git, snapshot, item, tips[branch], exact=not restored)
            # Commits that were saved are on their branch from the start, so that alone shows nothing.
            if absent == [] and (pushed or item.patches):
                return Arrival(item.label, "pushed" if pushed else "committed", True, branch)
            if absent and restored and branch == item.branch and not best.absent:
                best = Arrival(item.label, "restored", False, branch, tuple(absent))
    return best


def _absent(git: Git, snapshot: Snapshot, item: Salvage, tip: str, exact: bool) -> list[str] | None:
    """None if `tip` does not build on the saved work at all.

    A successor that restored a file may go on to edit it. If none was seen to, only the saved bytes prove anything.
    """
    if len(git.existing_commits([tip, snapshot.head])) < len({tip, snapshot.head}):
        return None
    if snapshot.unpushed and "+" in git.maybe("cherry", tip, snapshot.head):
        return None
    changed = set(git.fields("diff-tree", "-r", "-z", "--name-only", snapshot.head, tip))
    absent = [path for path in item.patches.get("work", []) if path not in changed]
    for path in item.patches.get("work", []) if exact and not absent else ():
        copy = Path(item.folder, "files", path)
        if copy.is_file() and not copy.is_symlink():
            same = git.maybe("hash-object", f"--path={path}", "--", copy) == git.maybe("rev-parse", f"{tip}:{path}")
            absent += [] if same else [path]
    return absent
