"""Take the whole inventory for one run."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from rescue.effects.conduct import Conduct
from rescue.forge.github import ask_github
from rescue.forge.github_target import find_target
from rescue.forge.model import Hub, NotChecked
from rescue.inventory.reconcile import Effects, Joiner, span_of
from rescue.inventory.repository import Remotes, Repository, commit_times, files_changed, read_remotes
from rescue.inventory.worktrees import Worktree, checked_out_branches, inspect, worktree_names
from rescue.journal.model import Run
from rescue.journal.paths import call_of_worktree

_MAX_LISTED_FILES = 200
_GIT_PROCESSES = 4

_Result = TypeVar("_Result")


class Stash(Struct, frozen=True):
    commit: str
    branch: str
    message: str
    made: float


@dataclass
class Inventory:
    repository: Repository | None = None
    remotes: Remotes = field(default_factory=lambda: Remotes(not_checked="the run's folder is not a git repository"))
    worktrees: dict[str, Worktree] = field(default_factory=dict)
    holders: dict[str, str] = field(default_factory=dict)  # branch -> the checkout that has it
    stashes: list[Stash] = field(default_factory=list)
    commits: dict[str, str] = field(default_factory=dict)  # those named in transcripts that still exist, in full
    hub: Hub = field(default_factory=Hub)
    effects: Effects = field(default_factory=Effects)

    @property
    def not_checked(self) -> dict[str, str]:
        reasons = {"PRs and issues": self.hub.not_checked, "remote branches": self.remotes.not_checked}
        return {what: why for what, why in reasons.items() if why}


def take_inventory(
    run: Run, run_ids: list[str], conduct: Conduct, repository: Repository | None, offline: bool
) -> Inventory:
    inventory = Inventory(repository)
    if repository:
        inventory.remotes = read_remotes(repository, offline)
        inventory.worktrees = _inspect_worktrees(repository, inventory.remotes, run, run_ids)
        inventory.holders = checked_out_branches(repository)
        inventory.stashes = _stashes_made_during(run, repository)
        inventory.commits = repository.git.existing_commits(_commits_named(conduct))

    worktree_branches = {name: worktree.branch for name, worktree in inventory.worktrees.items()}
    joiner = Joiner(run, conduct.published, worktree_branches, inventory.remotes)
    inventory.hub = _read_hub(joiner, inventory.remotes, offline)

    tip_times = commit_times(repository, sorted(inventory.remotes.tips)) if repository else {}
    inventory.effects = joiner.join(inventory.hub, tip_times)
    if repository:
        _add_changed_files(inventory.effects, repository, inventory.remotes)
    return inventory


def _inspect_worktrees(repository: Repository, remotes: Remotes, run: Run, run_ids: list[str]) -> dict[str, Worktree]:
    used_by_attempts = {attempt.worktree for attempt in run.attempts}
    names = []
    for name in worktree_names(repository):
        if name in used_by_attempts or _is_named_after_a_run(name, run_ids):
            names.append(name)
    names.sort(key=lambda name: (len(name), name))  # so that wf_1c9e-2 comes before wf_1c9e-10
    return _in_parallel(partial(inspect, repository, remotes), names)


def _is_named_after_a_run(worktree_name: str, run_ids: list[str]) -> bool:
    call = call_of_worktree(worktree_name)
    if not call:
        return False
    run_id, _number = call
    return run_id in run_ids


def _commits_named(conduct: Conduct) -> list[str]:
    commits: list[str] = []
    for published in conduct.published.values():
        commits += published.commits
    return commits


def _read_hub(joiner: Joiner, remotes: Remotes, offline: bool) -> Hub:
    if offline:
        return Hub(not_checked="--offline was given")
    try:
        return ask_github(find_target(remotes.urls), joiner.question())
    except NotChecked as reason:
        return Hub(not_checked=str(reason))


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
    with ThreadPoolExecutor(_GIT_PROCESSES) as pool:
        return dict(zip(names, pool.map(read, names), strict=True))


def _stashes_made_during(run: Run, repository: Repository) -> list[Stash]:
    """All worktrees share one stash, so only the time ties an entry to the run."""
    start, end = span_of(run)
    return [stash for stash in _read_stashes(repository) if start <= stash.made <= end]


def _read_stashes(repository: Repository) -> list[Stash]:
    # A reftable repository keeps no log files, so only git can say whether it has a stash.
    if not (repository.common / "logs/refs/stash").exists() and not (repository.common / "reftable").exists():
        return []
    listing = repository.git.maybe("log", "-g", "--no-show-signature", "--format=%H %ct %gs", "refs/stash", "--")
    stashes = []
    for line in listing.split("\n"):
        if line.count(" ") >= 2:
            commit, made, message = line.split(" ", 2)
            stashes.append(Stash(commit, _branch_of_stash(message), message, float(made)))
    return stashes


def _branch_of_stash(message: str) -> str:
    """The message reads "WIP on feat/a: 3f2a9c1 Add the parser", or "On (no branch): draft"."""
    where, _, _ = message.partition(":")
    _, _, branch = where.replace("(no branch)", "HEAD").rpartition(" ")
    return branch
