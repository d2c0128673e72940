"""Whether saved work reached its successor, a commit and the remote."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from rescue.claude.tool_names import POSIX_SHELL
from rescue.generator.checklist.progress import Arrival
from rescue.inventory.git import Git
from rescue.journal.effects.shell import split
from rescue.journal.model import Attempt
from rescue.planner.case import Case
from rescue.planner.model import Salvage
from rescue.salvage.snapshot import Snapshot, read_snapshot


def restored_at(item: Salvage, attempt: Attempt) -> int | None:
    """Return the index of the tool call by which the attempt had restored the work, or -1 if no command was needed."""
    needed = _proof_of_restore(item)
    if not needed:
        return -1
    for place, tool in enumerate(attempt.tools):
        if tool.name == POSIX_SHELL and tool.outcome == "ok":
            needed -= _git_commands(tool.target)
            if not needed:
                return place
    return None


def _proof_of_restore(item: Salvage) -> set[tuple[str, str]]:
    """Return the commands that apply patches and unpack whole files, or without any, the last restore command."""
    lines = item.restore.split("\n")
    applying = set()
    for line in lines:
        applying |= {(verb, file) for verb, file in _git_commands(line) if verb == "apply"}
    return applying or _git_commands(lines[-1])


def _git_commands(script: str) -> set[tuple[str, str]]:
    """Return the verb and the last word of each git command, since an agent may add options of its own."""
    found = set()
    for command in split(script):
        words = command.git
        if command.program == "tar":
            words = ["apply", command.words[-1]]
        if words and "--check" not in words:
            found.add((words[0], words[-1]))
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
    """Return the tips of the branches that the work may have gone to, the remote's first."""
    remotes = case.inventory.remotes
    heir_ids = {attempt.id for attempt in heirs}
    pushes = [
        effect.ref for effect in case.inventory.effects.made if effect.kind == "push" and effect.attempt in heir_ids
    ]
    last_on = [case.activity.published[attempt.id].branch for attempt in heirs]
    branches = dict.fromkeys([item.branch, *pushes, *last_on, remotes.default_branch])
    tips = [_Tip(name, remotes.branches[name], pushed=True) for name in branches if name in remotes.branches]
    return tips + [_Tip(name, local[name], pushed=False) for name in branches if name in local]


def _builds_on(git: Git, tip: str, snapshot: Snapshot) -> bool:
    """Return whether `tip` has every commit that was saved, or an equivalent of it."""
    if len(git.existing_commits([tip, snapshot.head])) < len({tip, snapshot.head}):
        return False
    # git cherry marks with a plus each commit that has no equivalent.
    return not snapshot.unpushed or "+" not in git.maybe("cherry", tip, snapshot.head)


def _untouched_files(git: Git, tip: str, snapshot: Snapshot, item: Salvage) -> list[str]:
    """Return the carried files that are the same at `tip` as in the commit that they were saved on."""
    changed = set(git.files_changed(snapshot.head, tip))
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
