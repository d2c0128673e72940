"""Take the whole inventory for one run."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from rescue.claude.paths import call_of_worktree
from rescue.inventory.forge.query import ForgeAnswer, GitRemotes
from rescue.inventory.reconcile import Effects, Joiner, span_of
from rescue.inventory.repository import OFFLINE, Remotes, Repository, commit_times, files_changed, read_remotes
from rescue.inventory.trash import Slot, crosses_file_systems, free_slot
from rescue.inventory.worktrees import (
    Worktree,
    checked_out_branches,
    inspect,
    plain_worktree_of,
    registered_paths,
    stale_locks,
    worktree_names,
)
from rescue.journal.effects.activity import Activity
from rescue.journal.effects.written import inside
from rescue.journal.model import Run

_MAX_LISTED_FILES = 200
_GIT_PROCESSES = 4

_Result = TypeVar("_Result")


class Stash(Struct, frozen=True):
    commit: str
    branch: str
    message: str
    made: float


class Inventory(Struct):
    repository: Repository | None = None
    subfolder: str = ""  # of the checkout, if the run was not launched at its top
    remotes: Remotes = field(default_factory=lambda: Remotes(not_checked="the run's folder is not a git repository"))
    worktrees: dict[str, Worktree] = {}
    holders: dict[str, str] = {}  # branch -> the checkout that has it
    stashes: list[Stash] = []
    commits: dict[str, str] = {}  # those named in transcripts that still exist, in full
    slots: dict[str, Slot] = {}  # where each worktree would go; none if it cannot be moved
    own_worktrees: dict[str, str] = {}  # that an agent made itself -> that attempt
    stale_locks: list[str] = []
    forge_answer: ForgeAnswer = field(default_factory=ForgeAnswer)
    effects: Effects = field(default_factory=Effects)

    @property
    def not_checked(self) -> dict[str, str]:
        reasons = {"PRs and issues": self.forge_answer.not_checked, "remote branches": self.remotes.not_checked}
        return {what: why for what, why in reasons.items() if why}


# Gives the inventory. For `check` that runs git and asks the forge, so a rule calls it only with a claim to test.
GetInventory = Callable[[], Inventory]


def take_inventory(
    run: Run, run_ids: list[str], activity: Activity, repository: Repository | None, offline: bool
) -> Inventory:
    inventory = Inventory(repository)
    if repository:
        _add_what_git_knows(inventory, repository, run, run_ids, activity, offline)
    for attempt in run.attempts:
        known = inventory.worktrees.get(attempt.worktree)
        if not (known and known.git_dir) and (plain := plain_worktree_of(attempt, Path(run.cwd))):
            inventory.worktrees[plain.name] = plain

    worktree_branches = {name: worktree.branch for name, worktree in inventory.worktrees.items()}
    joiner = Joiner(run, activity.published, worktree_branches, inventory.remotes)
    inventory.forge_answer = _ask_the_forge(joiner, inventory.remotes, offline)

    tip_times = commit_times(repository, sorted(inventory.remotes.tips)) if repository else {}
    inventory.effects = joiner.join(inventory.forge_answer, tip_times)
    if repository:
        _add_changed_files(inventory.effects, repository, inventory.remotes)
    return inventory


def _add_what_git_knows(
    inventory: Inventory, repository: Repository, run: Run, run_ids: list[str], activity: Activity, offline: bool
) -> None:
    inventory.subfolder = _subfolder_of(run, repository)
    inventory.remotes = read_remotes(repository, offline)
    inventory.own_worktrees = _made_by_agents(repository, run, activity)
    used = {attempt.worktree for attempt in run.attempts} | inventory.own_worktrees.keys()
    names = [name for name in worktree_names(repository) if name in used or call_of_worktree(name).run_id in run_ids]
    names.sort(key=lambda name: (len(name), name))  # so that wf_1c9e-2 comes before wf_1c9e-10
    inventory.worktrees = _in_parallel(partial(inspect, repository, inventory.remotes), names)
    for name, worktree in inventory.worktrees.items():
        if not crosses_file_systems(Path(worktree.path), repository):
            inventory.slots[name] = free_slot(repository, name, worktree.present)
    inventory.stale_locks = stale_locks(repository, inventory.worktrees.values())
    inventory.holders = checked_out_branches(repository)
    inventory.stashes = _stashes_made_during(run, repository)
    named = [commit for published in activity.published.values() for commit in published.commits]
    inventory.commits = repository.git.existing_commits(named)


def _subfolder_of(run: Run, repository: Repository) -> str:
    if not os.path.isdir(run.cwd):
        return ""
    return inside(os.path.realpath(run.cwd), os.path.realpath(repository.root)) or ""


def _made_by_agents(repository: Repository, run: Run, activity: Activity) -> dict[str, str]:
    names = {os.path.realpath(path): name for name, path in registered_paths(repository).items()}
    made = {}
    for attempt in run.attempts if names else ():
        if any("worktree" in tool.target for tool in attempt.tools):
            for path in activity.written(attempt).worktrees:
                if "\0" not in path and (name := names.get(os.path.realpath(path))):
                    made[name] = attempt.id
    return made


def _ask_the_forge(joiner: Joiner, remotes: Remotes, offline: bool) -> ForgeAnswer:
    if offline:
        return ForgeAnswer(not_checked=OFFLINE)
    from rescue.inventory.forge.detect import ask_the_forge  # slow to import

    return ask_the_forge(GitRemotes(remotes.urls, remotes.settings), joiner.question())


def _add_changed_files(effects: Effects, repository: Repository, remotes: Remotes) -> None:
    """Give each push the files that its branch changed."""
    branches = {effect.ref for effect in effects.made if effect.kind == "push" and effect.ref}
    branches.discard(remotes.default_branch)
    files_by_branch = _in_parallel(partial(files_changed, repository, remotes), list(branches))

    for position, effect in enumerate(effects.made):
        if effect.kind == "push":
            files = files_by_branch.get(effect.ref, [])
            effects.made[position] = replace(effect, files=tuple(files[:_MAX_LISTED_FILES]))


def _in_parallel(read: Callable[[str], _Result], names: list[str]) -> dict[str, _Result]:
    if not names:
        return {}
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    with ThreadPoolExecutor(_GIT_PROCESSES) as pool:
        return dict(zip(names, pool.map(read, names), strict=True))


def _stashes_made_during(run: Run, repository: Repository) -> list[Stash]:
    """Return the stashes that were made during the run.

    All worktrees share one stash, so only the time ties an entry to the run.
    """
    start, end = span_of(run)
    during = [entry for entry in repository.stashes if start <= entry.made <= end]
    return [Stash(entry.commit, entry.branch, entry.message, float(entry.made)) for entry in during]
