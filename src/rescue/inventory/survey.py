"""Take the whole inventory for one run."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rescue.effects.conduct import Conduct
from rescue.forge.github import Hub, ask_github
from rescue.forge.github_target import NotChecked, find_target
from rescue.inventory.reconcile import Effects, Joiner, span_of
from rescue.inventory.repository import Remotes, Repository, commit_times, files_changed, read_remotes
from rescue.inventory.worktrees import Worktree, checked_out_branches, inspect, worktree_names
from rescue.journal.model import Run

_MAX_LISTED_FILES = 200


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
        inventory.remotes = remotes = read_remotes(repository, offline)
        named = {attempt.worktree for attempt in run.attempts}
        ours = [
            name
            for name in sorted(worktree_names(repository), key=lambda name: (len(name), name))
            if name in named or (name.rpartition("-")[0] in run_ids and name.rpartition("-")[2].isdigit())
        ]
        with ThreadPoolExecutor(4) as pool:
            inventory.worktrees = dict(
                zip(ours, pool.map(lambda it: inspect(repository, remotes, it), ours), strict=True)
            )
        inventory.holders = checked_out_branches(repository)
        inventory.stashes = _stashes(repository, *span_of(run))
        inventory.commits = repository.git.existing_commits(
            [it for p in conduct.published.values() for it in p.commits]
        )
    held = {name: worktree.branch for name, worktree in inventory.worktrees.items()}
    joiner = Joiner(run, conduct.published, held, inventory.remotes)
    try:
        if offline:
            raise NotChecked("--offline was given")
        inventory.hub = ask_github(find_target(inventory.remotes.urls), joiner.question())
    except NotChecked as reason:
        inventory.hub = Hub(not_checked=str(reason))
    times = commit_times(repository, sorted(inventory.remotes.tips)) if repository else {}
    inventory.effects = joiner.join(inventory.hub, times)
    if repository:
        _add_changed_files(inventory, repository)
    return inventory


def _add_changed_files(inventory: Inventory, repository: Repository) -> None:
    effects, remotes = inventory.effects, inventory.remotes
    branches = list({it.ref for it in effects.made if it.kind == "push" and it.ref} - {remotes.default_branch})
    with ThreadPoolExecutor(4) as pool:
        changed = dict(
            zip(branches, pool.map(lambda it: files_changed(repository, remotes, it), branches), strict=True)
        )
    effects.made = [
        replace(it, files=tuple(changed.get(it.ref, ())[:_MAX_LISTED_FILES])) if it.kind == "push" else it
        for it in effects.made
    ]


def _stashes(repository: Repository, start: float, end: float) -> list[Stash]:
    """All worktrees share one stash, so only the time ties an entry to the run."""
    if not Path(repository.common, "logs/refs/stash").exists() and not (repository.common / "reftable").exists():
        return []
    listing = repository.git.maybe("log", "-g", "--no-show-signature", "--format=%H %ct %gs", "refs/stash", "--")
    rows = (line.split(" ", 2) for line in listing.split("\n") if line.count(" ") >= 2)
    return [
        Stash(commit, message.partition(":")[0].replace("(no branch)", "HEAD").split(" ")[-1], message, float(made))
        for commit, made, message in rows
        if start <= float(made) <= end
    ]
