"""Which saved work each successor takes over."""

from collections import defaultdict
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from rescue.claude.paths import first_branch, worktree_of_call
from rescue.errors import BadUsage
from rescue.inventory.changes import Change
from rescue.inventory.survey import Inventory
from rescue.journal.effects.activity import Activity
from rescue.journal.model import Attempt, Call
from rescue.planner.choices import Choices, names_path
from rescue.planner.model import Salvage, SavedFile
from rescue.planner.narrowing.model import Verdict
from rescue.planner.restore import Restore, apply_patches, patches_applied_by, take_position
from rescue.salvage.earlier_copies import lost_since
from rescue.salvage.snapshot import Leftover, Snapshot
from rescue.support.secrets import looks_secret
from rescue.support.text import count, one_line, some


class _Left(NamedTuple):
    attempt: Attempt
    snapshot: Snapshot


class Carrier:
    def __init__(
        self, inventory: Inventory, activity: Activity, choices: Choices, earlier: Choices, out_dir: Path
    ) -> None:
        """`earlier` holds what was left out or let through for a rescue that then died."""
        self.inventory = inventory
        self.activity = activity
        self.choices = choices
        self.earlier = earlier
        self.out_dir = out_dir
        self.leftovers: dict[str, Leftover] = {}
        self.passed_over: set[str] = set()  # for an earlier copy that the person chose
        self.pushed = {effect.ref for effect in inventory.effects.made if effect.kind in ("push", "pr")}

    def plan(self, leftovers: list[Leftover], verdicts: list[Verdict]) -> list[Salvage]:
        self._check_choices(leftovers)
        chosen = (*self.choices.restore_from, *self.earlier.restore_from)
        unclaimed: dict[str, list[Snapshot]] = defaultdict(list)
        for leftover in leftovers:
            self.leftovers[leftover.snapshot.name] = leftover
            copies = unclaimed[leftover.attempt or leftover.snapshot.name]
            copies.append(leftover.snapshot)
            if leftover.richer and leftover.richer.snapshot.name in chosen:
                copies.append(leftover.richer.snapshot)
                self.passed_over.add(leftover.snapshot.name)
        salvage = []
        for verdict in verdicts:
            own = [left for left in _claim(verdict.call, unclaimed) if self._matters(left, verdict)]
            salvage += self._for_call(verdict, own)
        orphans = [snapshot for snapshots in unclaimed.values() for snapshot in snapshots if snapshot.has_work]
        return salvage + [self._copied_only(Call("", 0, orphan.name), orphan) for orphan in orphans]

    def _check_choices(self, leftovers: list[Leftover]) -> None:
        saved = [(leftover.snapshot.name, path) for leftover in leftovers for path in _paths(leftover.snapshot)]
        for flag, patterns in (("--leave", self.choices.leave), ("--carry", self.choices.carry)):
            for pattern in patterns:
                if not any(names_path([pattern], path, name) for name, path in saved):
                    raise BadUsage(
                        f"{flag} {one_line(pattern)} names no file that an agent left.\n"
                        "Give its path from the top of the worktree; `rescue plan --yes --dry-run --json` lists them."
                    )

        on_offer = [leftover.richer.snapshot.name for leftover in leftovers if leftover.richer]
        for name in set(self.choices.restore_from).difference(on_offer):
            offer = "No earlier copy has more. Leave the flag out."
            if on_offer:
                offer = f"Choose from: {some(on_offer, 6, 80)}"
            raise BadUsage(f"--restore-from {one_line(name)} names no earlier copy that has more work.\n{offer}")

    def _matters(self, left: _Left, verdict: Verdict) -> bool:
        attempt, snapshot = left
        if snapshot.kind == "checkout":
            return verdict.action != "reuse" or snapshot.has_work
        if snapshot.has_work or snapshot.lost:
            return True
        # With nothing uncommitted, a successor may still have a branch to go on with.
        if verdict.action != "run" or not snapshot.branch:
            return False
        not_its_own = (*self.activity.published[attempt.id].visited, first_branch(snapshot.name))
        return snapshot.branch not in not_its_own or snapshot.branch in self.pushed

    def _for_call(self, verdict: Verdict, own: list[_Left]) -> list[Salvage]:
        carried = [left for left in own if verdict.action == "run" and self._can_be_restored(left)]
        taken = {left.snapshot.name: _taken_over(left.snapshot, carried) for left in carried}

        def claim_to_the_branch(left: _Left) -> tuple[bool, bool, bool, float]:
            is_a_worktree = left.snapshot.kind != "checkout"
            return is_a_worktree, not taken[left.snapshot.name], left.snapshot.has_work, left.attempt.started or 0

        # The newest with work of its own sets the branch. Any other can only be laid on top.
        carried.sort(key=claim_to_the_branch, reverse=True)
        call = verdict.call
        salvage = [self._carried(call, left, left is carried[0], taken[left.snapshot.name]) for left in carried]
        for left in own:
            if left not in carried:
                salvage.append(replace(self._copied_only(call, left.snapshot), completed=verdict.action == "reuse"))
        return [item for item in salvage if item.restore or item.has_work or item.lost or item.remarks]

    def _can_be_restored(self, left: _Left) -> bool:
        """Return whether this can be restored into a worktree.

        What an isolated agent wrote in the main checkout belongs there too.
        """
        attempt, snapshot = left
        made_itself = [Path(path).name for path in self.activity.written(attempt).worktrees]
        if snapshot.name in (*self.passed_over, *self.inventory.own_worktrees, *made_itself) or not snapshot.head:
            return False
        return snapshot.kind != "checkout" or bool(attempt.worktree and snapshot.files)

    def _copied_only(self, call: Call, snapshot: Snapshot) -> Salvage:
        leftover = self.leftovers.get(snapshot.name)
        in_place = snapshot.kind == "checkout" and leftover is not None and not leftover.saved
        files = []
        for file in snapshot.files:
            set_aside = in_place and names_path(self.choices.leave, file.path, snapshot.name)
            files.append(SavedFile(file.path, file.status, file.size, file.secret, False, file.guessed, set_aside))
        return Salvage(
            label=call.name,
            call=call.id,
            name=snapshot.name,
            kind=snapshot.kind,
            folder=str(self.out_dir / "salvage" / snapshot.name),
            source=snapshot.source,
            restore="",
            branch=snapshot.branch,
            commits=len(snapshot.unpushed),
            operation=snapshot.operation,
            files=tuple(files),
            in_place=in_place,
            lost=snapshot.lost,
            remarks=(*snapshot.remarks, *_remarks_on_files(snapshot)),
            may_be_more=snapshot.may_be_more,
        )

    def _carried(self, call: Call, left: _Left, sets_the_branch: bool, taken: Container[str]) -> Salvage:
        """Return the salvage that the call's next attempt takes over, but for the patches already `taken`."""
        attempt, snapshot = left
        item = self._copied_only(call, snapshot)
        folder = Path(item.folder)
        paths = self._paths_to_carry(snapshot)
        files = [file for file in snapshot.files if file.path in paths]
        groups = {
            "work": [file.path for file in files if not _goes_back_whole(file)],
            "whole": [file.path for file in files if _goes_back_whole(file)],
        }
        restore = Restore()
        if snapshot.kind == "checkout":
            restore.remarks.append(
                "It wrote these outside its worktree, in the main checkout. Do not write there yourself."
            )
        elif sets_the_branch:
            groups["staged"] = [path for path in snapshot.staged_paths if path in paths]
            groups["conflicts"] = snapshot.conflicted_paths if snapshot.conflicts else []
            restore = take_position(snapshot, folder, self.inventory)
        patches = {name: group for name, group in groups.items() if group and name not in taken}
        subfolder = self.inventory.subfolder
        return replace(
            item,
            restore="\n".join(restore.commands + apply_patches(snapshot, folder, list(patches), attempt, subfolder)),
            files=tuple(replace(file, carried=file.path in paths) for file in item.files),
            remarks=(*item.remarks, *restore.remarks),
            patches=patches,
            takes=restore.takes,
        )

    def _paths_to_carry(self, snapshot: Snapshot) -> set[str]:
        secret = {file.path for file in snapshot.files if file.secret}
        only_staged = set(snapshot.staged_paths) - {file.path for file in snapshot.files}
        held_back = secret | set(filter(looks_secret, only_staged))
        leftover = self.leftovers.get(snapshot.name)
        if leftover and leftover.richer:
            # No agent has been there since that copy, so these deletions are not an agent's work.
            deleted = {file.path for file in snapshot.files if file.status == "deleted"}
            held_back |= deleted & lost_since(leftover.richer.snapshot, snapshot)
        return {path for path in _paths(snapshot) if self._is_carried(path, snapshot.name, path in held_back)}

    def _is_carried(self, path: str, owner: str, is_held_back: bool) -> bool:
        """Return whether the successor gets this file.

        Today's choices come before those of an earlier plan, and those before the default.
        """
        for choices in (self.choices, self.earlier):
            if names_path(choices.leave, path, owner):
                return False
            if names_path(choices.carry, path, owner):
                return True
        return not is_held_back


def _claim(call: Call, unclaimed: dict[str, list[Snapshot]]) -> list[_Left]:
    own = []
    for attempt in call.attempts:
        own += [_Left(attempt, snapshot) for snapshot in unclaimed.pop(attempt.id, ())]
    if call.attempts and not own:
        # With its transcript gone, only the number in a worktree's name ties it to a call.
        last = call.attempts[-1]
        own = [_Left(last, snapshot) for snapshot in unclaimed.pop(worktree_of_call(last.run_id, call.number), ())]
    return own


def _goes_back_whole(file: Change) -> bool:
    return file.whole or file.status == "ignored"  # release 0.1.0 marked only the second


def _paths(snapshot: Snapshot) -> list[str]:
    return [change.path for change in snapshot.files] + snapshot.staged_paths


def _remarks_on_files(snapshot: Snapshot) -> Iterator[str]:
    if snapshot.unsaved:
        yield f"Too large to copy, and still in {snapshot.source}: {some(snapshot.unsaved, 10, 200)}."
    if snapshot.conflicted_paths:
        yield f"Conflicts were not resolved yet in: {some(snapshot.conflicted_paths, 20, 200)}."


def _taken_over(snapshot: Snapshot, of_same_call: list[_Left]) -> set[str]:
    """Return the patches that a later attempt applied, and that what it left in turn now holds."""
    applied = set()
    for attempt, later in of_same_call:
        holds_the_work = later.head != snapshot.head or (later.kind == "worktree" and later.files)
        if later is not snapshot and holds_the_work:
            applied |= patches_applied_by(attempt, snapshot)
    return applied


def describe(salvage: Salvage) -> str:
    parts = []
    if salvage.files:
        parts.append(count(len(salvage.files), "rebuilt file" if salvage.kind == "reconstructed" else "file"))
    if salvage.commits:
        parts.append(count(salvage.commits, "unpushed commit"))
    if salvage.operation:
        parts.append(f"a half-done {salvage.operation}")
    if not parts:
        parts.append("staged changes" if salvage.patches else "no uncommitted work")
    what = ", ".join(parts)
    if salvage.kind == "checkout":
        what += " in the shared checkout"
    elif salvage.branch:
        what += f" on {salvage.branch}"
    return one_line(what)
