"""Which saved work each successor takes over, and the commands with which it does."""

from collections import defaultdict
from collections.abc import Container, Iterator
from pathlib import Path

from rescue.effects.conduct import Conduct
from rescue.effects.written import slashed
from rescue.errors import BadUsage
from rescue.inventory.survey import Inventory
from rescue.inventory.worktrees import AUTOSTASH, LEFT_BEHIND
from rescue.journal.model import Attempt, Call
from rescue.narrowing.narrower import Verdict
from rescue.planner.choices import Choices, names_path
from rescue.planner.model import Salvage, SavedFile
from rescue.salvage.rebuild import recorded_root
from rescue.salvage.snapshot import BUNDLE, Leftover, Snapshot
from rescue.secrets import looks_secret
from rescue.text import count, one_line, shell_word, some


class Carrier:
    def __init__(
        self, inventory: Inventory, conduct: Conduct, choices: Choices, earlier: Choices, out_dir: Path
    ) -> None:
        """`earlier` holds what was left out or let through for a rescue that then died."""
        self.earlier = earlier
        self.inventory, self.conduct, self.choices, self.out_dir = inventory, conduct, choices, out_dir
        self.pushed = {effect.ref for effect in inventory.effects.made if effect.kind in ("push", "pr")}

    def plan(self, leftovers: list[Leftover], verdicts: list[Verdict]) -> list[Salvage]:
        self._check_paths(leftovers)
        by_attempt = defaultdict(list)
        for leftover in leftovers:
            by_attempt[leftover.attempt or leftover.snapshot.name].append(leftover.snapshot)
        salvage = []
        for verdict in verdicts:
            call = verdict.call
            own = [(attempt, it) for attempt in call.attempts for it in by_attempt.pop(attempt.id, ())]
            # With its transcript gone, only the number in a worktree's name ties it to a call.
            for attempt in call.attempts[-1:] if not own else ():
                own += [(attempt, it) for it in by_attempt.pop(f"{attempt.run_id}-{call.number}", ())]
            salvage += self._for_call(call, [it for it in own if self._matters(*it, verdict)], verdict.action == "run")
        orphans = [snapshot for snapshots in by_attempt.values() for snapshot in snapshots if snapshot.has_work]
        return salvage + [self._entry(Call("", 0, it.name), it) for it in orphans]

    def _check_paths(self, leftovers: list[Leftover]) -> None:
        saved = [(it.snapshot.name, path) for it in leftovers for path in _paths(it.snapshot)]
        for flag, patterns in (("--leave", self.choices.leave), ("--carry", self.choices.carry)):
            for pattern in patterns:
                if not any(names_path([pattern], path, name) for name, path in saved):
                    raise BadUsage(
                        f"{flag} {one_line(pattern)} names no file that an agent left.\n"
                        "Give its path from the top of the worktree; `rescue plan --yes --dry-run --json` lists them."
                    )

    def _matters(self, attempt: Attempt, snapshot: Snapshot, verdict: Verdict) -> bool:
        if snapshot.kind == "checkout":
            return verdict.action != "reuse"
        if snapshot.has_work or snapshot.lost:
            return True
        published = self.conduct.published[attempt.id]
        its_own = snapshot.branch not in published.visited and snapshot.branch != f"worktree-{snapshot.name}"
        return verdict.action == "run" and bool(snapshot.branch) and (its_own or snapshot.branch in self.pushed)

    def _for_call(self, call: Call, own: list[tuple[Attempt, Snapshot]], runs: bool) -> list[Salvage]:
        isolated = [(attempt, it) for attempt, it in own if it.kind != "checkout" and it.head]
        taken = {it.name: _taken_over(it, isolated) for _, it in isolated}
        # The newest with work of its own sets the branch. Any other can only be laid on top.
        isolated.sort(key=lambda it: (not taken[it[1].name], it[1].has_work, it[0].started or 0), reverse=True)
        carried = isolated if runs else []
        entries = [self._entry(call, it, attempt, it is carried[0][1], taken[it.name]) for attempt, it in carried]
        rest = [self._entry(call, it) for attempt, it in own if (attempt, it) not in carried]
        return [it for it in entries + rest if it.restore or it.has_work or it.lost or it.remarks]

    def _entry(
        self,
        call: Call,
        snapshot: Snapshot,
        heir_of: Attempt | None = None,
        first: bool = False,
        taken: Container[str] = (),
    ) -> Salvage:
        """With `heir_of`, the call's next attempt takes it over, but for the patches already `taken`."""
        folder = self.out_dir / "salvage" / snapshot.name
        secret = {it.path for it in snapshot.files if it.secret} | set(filter(looks_secret, snapshot.staged_paths))

        def carried(path: str) -> bool:
            def named(patterns: tuple[str, ...]) -> bool:
                return names_path(patterns, path, snapshot.name)

            if not heir_of or named(self.choices.leave):
                return False
            by_default = not named(self.earlier.leave) and (path not in secret or named(self.earlier.carry))
            return by_default or named(self.choices.carry)

        files = [it for it in snapshot.files if carried(it.path)]
        groups = {
            "work": [it.path for it in files if it.status != "ignored"],
            "ignored": [it.path for it in files if it.status == "ignored"],
            "staged": list(filter(carried, snapshot.staged_paths)) if first else [],
        }
        patches = {name: paths for name, paths in groups.items() if paths and name not in taken}
        remarks = [*snapshot.remarks, *self._remarks(snapshot, first)]
        lines = self._take_position(snapshot, folder, remarks) if first else []
        lines += _apply(snapshot, folder, patches, heir_of) if heir_of else []
        return Salvage(
            label=call.name,
            call=call.id,
            name=snapshot.name,
            kind=snapshot.kind,
            folder=str(folder),
            source=snapshot.source,
            restore="\n".join(lines),
            branch=snapshot.branch,
            commits=len(snapshot.unpushed),
            operation=snapshot.operation,
            files=tuple(SavedFile(it.path, it.status, it.size, it.secret, carried(it.path)) for it in snapshot.files),
            lost=snapshot.lost,
            remarks=tuple(remarks),
            patches=patches,
            may_be_more=snapshot.may_be_more,
        )

    def _remarks(self, snapshot: Snapshot, carried: bool) -> list[str]:
        remarks = []
        if snapshot.unsaved:
            remarks.append(f"Too large to copy, and still in {snapshot.source}: {some(snapshot.unsaved, 10, 200)}.")
        if conflicted := [change.path for change in snapshot.files if change.status == "conflicted"]:
            remarks.append(f"Conflicts were not resolved yet in: {some(conflicted, 20, 200)}.")
        return remarks + list(_how_to_go_on(snapshot) if carried else ())

    def _take_position(self, snapshot: Snapshot, folder: Path, remarks: list[str]) -> list[str]:
        inventory, branch = self.inventory, snapshot.branch
        assert inventory.repository
        lines = [f"git fetch {shell_word(folder / BUNDLE)} {' '.join(snapshot.bundled)}"] if snapshot.bundled else []
        tip = inventory.repository.branches.get(branch)
        holder = inventory.holders.get(branch)
        in_use = holder and Path(holder).name not in inventory.worktrees
        if in_use:
            remarks.append(f"{branch} is checked out in {holder}, so work detached and push to HEAD:{branch}.")
        if not branch or branch.startswith("-") or in_use or snapshot.operation == "rebase":
            lines.append(f"git switch --detach {snapshot.head}")
        elif tip:
            lines.append(f"git switch {shell_word(branch)}")
            if tip != snapshot.head and (snapshot.files or snapshot.unpushed):
                remarks.append(f"{branch} has moved since this was saved at {snapshot.head[:12]}.")
        else:
            lines.append(f"git switch -c {shell_word(branch)} {snapshot.head}")
        if merging := snapshot.other_heads.get("MERGE_HEAD"):
            lines.append(f"git merge --no-commit --no-ff -s ours {merging}")
        return lines


def _paths(snapshot: Snapshot) -> list[str]:
    return [change.path for change in snapshot.files] + snapshot.staged_paths


def _how_to_go_on(snapshot: Snapshot) -> Iterator[str]:
    if snapshot.operation:
        rest = [f"cherry-pick {' '.join(snapshot.left_to_pick)}"] * bool(snapshot.left_to_pick)
        if snapshot.operation == "rebase" and snapshot.branch:
            rest.append(f"run `git switch -C {shell_word(snapshot.branch)}`")
        if snapshot.operation == "git am":
            rest.append("apply any patches that came after it")
        yield f"A {snapshot.operation} was half done. To finish it: {', then '.join(['commit this work', *rest])}."
    for name, commit in snapshot.other_heads.items():
        if name == AUTOSTASH:
            yield f"It had stashed its uncommitted work for that. Afterwards, run `git stash apply {commit}`."
        elif name.startswith(LEFT_BEHIND):
            yield f"It also made commit {commit} on no branch, and then left it. Take what you need from it."


def _taken_over(snapshot: Snapshot, isolated: list[tuple[Attempt, Snapshot]]) -> set[str]:
    """The patches that a later attempt applied, and that what it left in turn now holds."""
    applied = set()
    for attempt, later in isolated:
        if later is not snapshot and (later.head != snapshot.head or (later.kind == "worktree" and later.files)):
            commands = "\n".join(it.target for it in attempt.tools if it.outcome != "error" and " apply " in it.target)
            applied |= {
                it for it in ("work", "ignored", "staged") if f"/{snapshot.name}/restore/{it}.patch" in commands
            }
    return applied


def _apply(snapshot: Snapshot, folder: Path, patches: dict[str, list[str]], attempt: Attempt) -> list[str]:
    # From a subfolder, git apply silently skips every path outside it.
    depth = slashed(attempt.cwd).removeprefix(recorded_root(attempt)).count("/")
    top = "/".join([".."] * depth) or "."
    lines = []
    for name in patches:
        options = "--cached --whitespace=nowarn" if name == "staged" else "--whitespace=nowarn"
        line = f"git {f'-C {top} ' * bool(depth)}apply {options} {shell_word(folder / 'restore' / f'{name}.patch')}"
        exact = f" && cp -pR {shell_word(f'{folder}/restore/{name}/.')} {top}"
        lines.append(line + exact if snapshot.converted and name != "staged" else line)
    return lines


def describe(salvage: Salvage) -> str:
    noun = "rebuilt file" if salvage.kind == "reconstructed" else "file"
    parts = [count(len(salvage.files), noun)] * bool(salvage.files)
    parts += [count(salvage.commits, "unpushed commit")] * bool(salvage.commits)
    parts += [f"a half-done {salvage.operation}"] * bool(salvage.operation)
    place = " in the shared checkout" if salvage.kind == "checkout" else f" on {salvage.branch}" * bool(salvage.branch)
    return one_line((", ".join(parts) or ("staged changes" if salvage.patches else "no uncommitted work")) + place)
