"""Whether saved work reached its successor, and from there a commit and the remote."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from rescue.inventory.git import Git
from rescue.journal.effects.shell import split
from rescue.journal.model import Attempt
from rescue.planner.case import Case
from rescue.planner.model import Salvage
from rescue.salvage.snapshot import Snapshot, read_snapshot

ARRIVAL_WORDS = {
    "waiting": "is saved, and no agent has taken it up yet",
    "restored": "has been restored, but not committed yet",
    "committed": "has been committed",
    "pushed": "has been pushed",
    "taken over": "has been taken over",
}


class Arrival(Struct, frozen=True):
    label: str
    state: Literal["waiting", "restored", "committed", "pushed", "taken over"]
    arrived: bool
    branch: str = ""
    absent: tuple[str, ...] = ()  # carried files that are in no commit of that branch


class _GitCommand(NamedTuple):
    """As much of a git command as must match: an agent may add options of its own."""

    verb: str
    last_word: str


def restored_at(item: Salvage, attempt: Attempt) -> int | None:
    """The place among its tool calls by which the attempt had run the restore commands. -1 if none were needed."""
    needed = _proof_of_restore(item)
    if not needed:
        return -1
    for place, tool in enumerate(attempt.tools):
        if tool.name == "Bash" and tool.outcome == "ok":
            needed -= _git_commands(tool.target)
            if not needed:
                return place
    return None


def _proof_of_restore(item: Salvage) -> set[_GitCommand]:
    """The commands that apply its patches and unpack its whole files, or without any, the last restore command."""
    lines = item.restore.split("\n")
    applying: set[_GitCommand] = set()
    for line in lines:
        applying |= {command for command in _git_commands(line) if command.verb == "apply"}
    return applying or _git_commands(lines[-1])


def _git_commands(script: str) -> set[_GitCommand]:
    found = set()
    for command in split(script):
        words = ["apply", command.words[-1]] if command.program == "tar" else command.git
        if words and "--check" not in words:
            found.add(_GitCommand(words[0], words[-1]))
    return found


def arrival_of(item: Salvage, heirs: list[Attempt], case: Case) -> Arrival:
    if item.kind == "checkout" and not item.restore:
        if any(attempt.completed for attempt in heirs):
            return Arrival(item.label, "taken over", arrived=True)
        return Arrival(item.label, "waiting", arrived=False)

    restored = any(restored_at(item, attempt) is not None for attempt in heirs)
    not_arrived = Arrival(item.label, "restored" if restored else "waiting", arrived=False, branch=item.branch)
    repository = case.inventory.repository
    snapshot = read_snapshot(Path(item.folder))
    if not repository or not snapshot:
        return not_arrived

    for tip in _tips_to_search(item, heirs, case, repository.branches):
        if not _builds_on(repository.git, tip.commit, snapshot):
            continue
        absent = _untouched_files(repository.git, tip.commit, snapshot, item)
        # A successor that restored a file may go on to edit it. If none was seen to, only the saved bytes prove it.
        if not absent and not restored:
            absent = _files_unlike_their_copy(repository.git, tip.commit, item)
        if not absent and tip.pushed:
            return Arrival(item.label, "pushed", arrived=True, branch=tip.branch)
        # Commits that were saved are on their local branch from the start, so without patches that shows nothing.
        if not absent and item.patches:
            return Arrival(item.label, "committed", arrived=True, branch=tip.branch)
        if absent and restored and tip.branch == item.branch and not not_arrived.absent:
            not_arrived = replace(not_arrived, absent=tuple(absent))
    return not_arrived


class _Tip(NamedTuple):
    branch: str
    commit: str
    pushed: bool


def _tips_to_search(item: Salvage, heirs: list[Attempt], case: Case, local: Mapping[str, str]) -> list[_Tip]:
    """The tips of the branches that the work may have gone to, the remote's first."""
    remotes = case.inventory.remotes
    heir_ids = {attempt.id for attempt in heirs}
    branches = [item.branch]
    for effect in case.inventory.effects.made:
        if effect.kind == "push" and effect.attempt in heir_ids:
            branches.append(effect.ref)
    for heir_id in heir_ids:
        branches.append(case.activity.published[heir_id].branch)
    branches.append(remotes.default_branch)

    tips = []
    for pushed, commits in ((True, remotes.branches), (False, local)):
        for branch in dict.fromkeys(branches):
            if branch in commits:
                tips.append(_Tip(branch, commits[branch], pushed))
    return tips


def _builds_on(git: Git, tip: str, snapshot: Snapshot) -> bool:
    """Whether `tip` has every commit that was saved, or an equivalent of it."""
    if len(git.existing_commits([tip, snapshot.head])) < len({tip, snapshot.head}):
        return False
    if not snapshot.unpushed:
        return True
    # git cherry marks with a plus each commit that has no equivalent.
    return "+" not in git.maybe("cherry", tip, snapshot.head)


def _untouched_files(git: Git, tip: str, snapshot: Snapshot, item: Salvage) -> list[str]:
    """The carried files that are the same at `tip` as in the commit that they were saved on."""
    changed = set(git.fields("diff-tree", "-r", "-z", "--name-only", snapshot.head, tip))
    return [path for path in item.patches.get("work", []) if path not in changed]


def _files_unlike_their_copy(git: Git, tip: str, item: Salvage) -> list[str]:
    unlike = []
    for path in item.patches.get("work", []):
        copy = Path(item.folder, "files", path)
        if not copy.is_file() or copy.is_symlink():
            continue
        saved_blob = git.maybe("hash-object", f"--path={path}", "--", copy)
        if saved_blob != git.maybe("rev-parse", f"{tip}:{path}"):
            unlike.append(path)
    return unlike
