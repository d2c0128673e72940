"""Judge each thing that is left: it can go once its chain is finished and a remote holds its content."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from rescue import recover
from rescue.claude.paths import PLANS, REVIVED, UNPACKED, names_in
from rescue.errors import BadUsage, RescueError
from rescue.generator import names
from rescue.generator.store import read_plan
from rescue.inventory.repository import Repository, open_repository, read_remotes
from rescue.inventory.trash import PINS, CandidateKind, PruneCandidate, prune_candidates_in, read_pins, slot_named
from rescue.inventory.worktrees import Worktree, checked_out_branches, inspect, with_contents
from rescue.journal.finishes import finish_at_work_on
from rescue.planner.model import Plan
from rescue.reports.prune.remote_copies import RemoteCopies
from rescue.support.system import WHY_NO_REMOVALS
from rescue.support.text import one_line, shell_word, some


class Item(Struct, frozen=True):
    kind: CandidateKind
    name: str
    run_id: str
    size: int  # in bytes; 0 for refs
    needed: str  # why it should stay, or ""
    command: str  # empty while it is needed, unless it was asked for by name


class Pruning(Struct, frozen=True):
    repository: str
    items: tuple[Item, ...]
    not_checked: str  # why the remotes could not be asked


def survey(folder: Path, asked_for: Sequence[str], offline: bool) -> Pruning:
    repository = open_repository(folder)
    if not repository:
        raise RescueError(f"{folder} is in no git repository.\nGo to the run's repository, or give it with --repo.")
    judge = _Judge(repository, folder, offline)
    found = [*map(judge.item_for, prune_candidates_in(repository)), *judge.plans()]
    for name in asked_for:
        if not any(name == item.name for item in found):
            raise BadUsage(f"Nothing that is left is called {one_line(name)}.\nSee the names with: rescue prune")

    items = []
    for item in found:
        if WHY_NO_REMOVALS:
            items.append(replace(item, command="", needed=item.needed or WHY_NO_REMOVALS))
        elif not asked_for:
            items.append(_offered_unless(bool(item.needed), item))
        elif item.name in asked_for:
            items.append(_offered_unless(item.run_id in judge.live, item))
    return Pruning(str(repository.main), tuple(items), judge.remotes.not_checked)


def deletion_script(pruning: Pruning) -> str:
    """Return the offered commands as a script that stops at the first to fail, since a later one may rely on it."""
    lines = ["#!/bin/sh", "# This deletes for good."]
    for item in pruning.items:
        if item.command:
            lines += ["", f"# {item.kind} {one_line(item.name)}", f"{item.command} || exit"]
    return "\n".join(lines) + "\n"


def _offered_unless(must_stay: bool, item: Item) -> Item:
    return replace(item, command="") if must_stay else item


def _both(first_reason: str, second_reason: str) -> str:
    return ", and ".join(filter(None, [first_reason, second_reason]))


class _Look(NamedTuple):
    folders: list[Path]  # none for refs
    lacking: str  # what no remote has of it, or ""
    command: str


class _Judge:
    def __init__(self, repository: Repository, folder: Path, offline: bool) -> None:
        self.repository = repository
        self.remotes = read_remotes(repository, offline)
        self.remote = RemoteCopies(repository, self.remotes, offline)
        self.git = f"git -C {shell_word(repository.main)}"
        self.pins = read_pins(repository)
        self.branch_holders = checked_out_branches(repository)
        self.live: set[str] = set()
        self.unfinished: dict[str, str] = {}  # by run: why its chain is not known to be finished, or ""
        self.staying: set[str] = set()  # worktrees, in place or in the trash, that are still needed
        self.stored: dict[Path, Plan] = {}
        for place in dict.fromkeys([repository.main, folder]):
            for path in sorted((place / PLANS).glob("[!.]*")):
                if plan := read_plan(path):
                    self.stored[path] = plan

    def item_for(self, candidate: PruneCandidate) -> Item:
        run_id = candidate.run_id or self._run_of_subagents_worktree(candidate.worktree)
        by_kind = {"worktree": self._worktree, "trash": self._trash, "pins": self._pins, "branch": self._branch}
        folders, lacking, command = by_kind[candidate.kind](candidate.name)
        needed = _both(self._why_unfinished(run_id), lacking)
        if needed and folders:
            self.staying.add(candidate.worktree)
        elif not needed and not folders and candidate.worktree in self.staying:
            needed = "its worktree is still needed"
        return Item(candidate.kind, candidate.name, run_id, sum(map(_size_of, folders)), needed, command)

    def plans(self) -> Iterator[Item]:
        for folder, plan in self.stored.items():
            copies = sorted([*folder.glob(f"{names.SALVAGE}/*"), *folder.glob(f"{UNPACKED}/{names.SALVAGE}/*")])
            lacking = next(filter(None, map(self.remote.lacks_of_copy, copies)), "")
            needed = _both(self._why_unfinished(plan.run_id), lacking or _only_here(folder, plan))
            if not needed and any(Path(step.worktree).name in self.staying for step in plan.steps):
                needed = "it has the steps for a worktree that is still needed"
            yield Item("plan", folder.name, plan.run_id, _size_of(folder), needed, f"rm -rf {shell_word(folder)}")

    def _worktree(self, name: str) -> _Look:
        worktree = inspect(self.repository, self.remotes, name)
        lacking = self.remote.lacks_of_worktree(worktree)
        if worktree.is_locked_by_a_person:
            lacking = lacking or "somebody locked it"
        folders = [Path(path) for path in (worktree.path, worktree.git_dir) if path]
        command = _delete(folders)
        if not lacking:  # somebody may go on working there before the command is run
            command = f"{recover.own_command()} verify {shell_word(worktree.path)} && {command}"
        return _Look(folders, lacking, command)

    def _trash(self, name: str) -> _Look:
        slot = slot_named(self.repository, name)
        git_dir = str(slot.git_dir) if slot.git_dir.is_dir() else ""
        worktree = Worktree(slot.worktree_name, str(slot.folder), git_dir, present=slot.folder.is_dir())
        lacking = self.remote.lacks_of_worktree(with_contents(self.repository, self.remotes, worktree))
        folders = [slot.folder, slot.git_dir]
        return _Look(folders, lacking, _delete(folders))

    def _pins(self, name: str) -> _Look:
        commits = sorted(self.pins[name])
        commands = [f"{self.git} update-ref -d {shell_word(f'{PINS}/{name}/{commit}')}" for commit in commits]
        return _Look([], self.remote.lacks_of_commits(commits), " && ".join(commands))

    def _branch(self, name: str) -> _Look:
        tip = self.repository.branches[name]
        holder = self.branch_holders.get(name, "")
        lacking = self.remote.lacks_of_commits([tip])
        if holder and not name.endswith(f"-{Path(holder).name}"):
            lacking = f"it is checked out in {holder}"
        # With its tip named, this fails if the branch has moved since.
        return _Look([], lacking, f"{self.git} update-ref -d {shell_word(f'refs/heads/{name}')} {tip}")

    def _run_of_subagents_worktree(self, name: str) -> str:
        for plan in self.stored.values():
            if any(Path(step.worktree).name == name for step in plan.steps):
                return plan.run_id
        return ""

    def _why_unfinished(self, run_id: str) -> str:
        if run_id not in self.unfinished:
            self._look_at_chain(run_id)
        return self.unfinished[run_id]

    def _look_at_chain(self, run_id: str) -> None:
        try:
            case = recover.open_case(run_id, recover.Options(offline=True, only_looking=True))
        except RescueError:
            self.unfinished[run_id] = "its run's files are gone, so whether it finished is unknown"
            return
        why = "its run is not finished"
        if case.live or finish_at_work_on(*case.chain.run_ids):
            why = "its run is live"
            self.live.update(case.chain.run_ids)
        if case.finished:
            why = ""
        self.unfinished |= dict.fromkeys([run_id, *case.chain.run_ids], why)


def _only_here(folder: Path, plan: Plan) -> str:
    """Return why the plan's folder is more than `rescue plan` could write again, or ""."""
    if plan.kind == "session" and names_in(folder / REVIVED):  # no later script holds such a result
        return "it has the only copy of a revived agent's result"
    own_files = [name for name in names_in(folder) if name not in names.WRITTEN_BY_RESCUE]
    ours = set()
    for call in plan.calls:
        ours |= {call.fact, call.handoff, call.handoff.removesuffix(".md")}
    for part in (names.FACTS, names.HANDOFF):
        own_files += [f"{part}/{name}" for name in names_in(folder / part) if f"{part}/{name}" not in ours]
    return f"it holds {some(own_files)}, which rescue did not write" if own_files else ""


def _delete(folders: list[Path]) -> str:
    return f"rm -rf {' '.join(map(shell_word, folders))}"


def _size_of(folder: Path) -> int:
    total = 0
    for parent, _, files in os.walk(folder):
        total += sum(os.lstat(os.path.join(parent, name)).st_size for name in files)
    return total
