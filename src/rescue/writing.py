"""Fill a plan's folder."""

import shutil
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from rescue.checklist.document import checklist_for
from rescue.checklist.markdown import to_markdown
from rescue.documents import to_json
from rescue.errors import RescueError
from rescue.folder import names, swap
from rescue.generator.handoff import brief, handoff, result_text
from rescue.generator.notes import Notes
from rescue.generator.script import Generated
from rescue.inventory.git import GitFailed
from rescue.narrowing.narrower import Narrowing
from rescue.planner.model import Plan
from rescue.planner.plan import Case
from rescue.salvage.save import copy_saved, holds_all_of, save, write_patches
from rescue.text import one_line

_OUR_FILES = ("plan.json", "CHECKLIST.md", "BRIEF.md", "narrowed.js", "free-branches.sh", "clean-up.sh", ".gitignore")
_OUR_FOLDERS = ("data", "facts", "handoff", "salvage")


@dataclass
class Prepared:
    plan: Plan
    narrowing: Narrowing
    notes: Notes
    generated: Generated | None


def write(case: Case, prepared: Prepared) -> None:
    """Write the plan's folder, unless there is nothing to put in it."""
    if case.only_looking:
        raise RescueError(
            "This case was opened with only_looking, so its run may be live or its folder gone. Nothing was written.\n"
            "Open it again without that option."
        )
    plan = prepared.plan
    if plan.is_empty:
        return
    swap.check_is_ours(case.out_dir, plan.chain)
    with swap.replacing(case.out_dir) as draft:
        try:
            _save_all(case, plan, draft / "salvage")
        except GitFailed as error:
            raise RescueError(
                f"git failed while saving: {one_line(str(error), 300)}. Nothing was written or changed.\n"
                "Mend that and run this again, and remove no worktree until then."
            ) from None
        for name, text in _documents(case, prepared).items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_bytes(text.encode("utf-8", "backslashreplace"))
        _keep_the_users_files(case.out_dir, draft)


def _save_all(case: Case, plan: Plan, target: Path) -> None:
    repository = case.inventory.repository
    leftovers = {leftover.snapshot.name: leftover for leftover in case.leftovers}
    for item in plan.salvage:
        leftover = leftovers[item.name]
        if leftover.saved and not leftover.saved.exists():  # it was set aside by a plan that was killed
            leftover.saved = case.out_dir / "salvage" / item.name
        snapshot = save(leftover, target / item.name, repository)
        if repository:
            write_patches(repository, target / item.name, snapshot, item.patches)
    # Whatever an earlier plan saved and this one did not, its source may be gone.
    for earlier in sorted(case.out_dir.glob("salvage/*")):
        if not holds_all_of(target / earlier.name, earlier):
            free = (f"{earlier.name}~{number}" if number else earlier.name for number in count())
            copy_saved(earlier, next(target / name for name in free if not (target / name).exists()))


def _documents(case: Case, prepared: Prepared) -> dict[str, str]:
    plan = prepared.plan
    calls = {verdict.call.id: verdict.call for verdict in prepared.narrowing.verdicts}
    documents = {names.PLAN: to_json(plan) + "\n", "CHECKLIST.md": to_markdown(checklist_for(plan))}
    documents |= {it.fact: result_text(calls[it.id].result) for it in plan.calls if it.fact}
    documents |= {it.handoff: handoff(calls[it.id], case.conduct) for it in plan.calls if it.handoff}
    for name, destructive in (("free-branches.sh", False), ("clean-up.sh", True)):
        if steps := [step for step in plan.steps if step.destructive == destructive]:
            lines = "".join(f"\n# {step.title}\n{step.command} || status=1\n" for step in steps)
            documents[name] = f'#!/bin/sh\nstatus=0\n{lines}\nexit "$status"\n'
    if prepared.generated:
        documents["narrowed.js"] = prepared.generated.script
        documents |= {f"data/{Path(path).name}": text for path, text in prepared.generated.parts.items()}
    if plan.outcome == "brief":
        documents["BRIEF.md"] = brief(plan, list(calls.values()), prepared.notes)
    if case.chain.merged.script and (plan.error or plan.will_throw or plan.outcome == "script_error"):
        documents["original.js"] = case.chain.merged.script.text
    return documents


def _keep_the_users_files(old: Path, draft: Path) -> None:
    """Such as a mended original.js, or an exported checklist."""
    for path in old.iterdir() if old.is_dir() else ():
        if path.name not in _OUR_FILES + _OUR_FOLDERS:
            if path.is_dir() and not path.is_symlink():
                shutil.copytree(path, draft / path.name, symlinks=True)
            else:
                shutil.copy2(path, draft / path.name, follow_symlinks=False)
