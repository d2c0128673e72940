"""Fill a plan's folder."""

import glob
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rescue.errors import GitFailed, RescueError
from rescue.generator import names, store
from rescue.generator.brief import brief
from rescue.generator.checklist.document import checklist_for
from rescue.generator.checklist.markdown import to_markdown
from rescue.generator.handoff import handoff
from rescue.generator.notes import Notes
from rescue.generator.script import Generated
from rescue.generator.step_scripts import step_scripts
from rescue.planner.case import Case
from rescue.planner.model import Plan
from rescue.planner.narrowing.model import Narrowing
from rescue.salvage.earlier_copies import holds_all_of, name_to_keep
from rescue.salvage.patches import link_or_copy, write_patches
from rescue.salvage.save import copy_saved, save
from rescue.support.documents import result_text, to_json
from rescue.support.text import one_line


@dataclass
class Prepared:
    """A plan that is ready to be written. Only `plan` is public."""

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
    store.check_is_ours(case.out_dir, plan.chain)
    with store.replacing(case.out_dir) as draft:
        try:
            _save_all(case, plan, draft / names.SALVAGE)
        except GitFailed as error:
            raise RescueError(
                f"git failed while saving: {one_line(str(error), 300)}. Nothing was written or changed.\n"
                "Mend that and run this again, and remove no worktree until then."
            ) from None
        for name, text in _documents(case, prepared):
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(text.encode("utf-8", "backslashreplace"))
        _keep_other_files(case.out_dir, draft)


def _save_all(case: Case, plan: Plan, target: Path) -> None:
    repository = case.inventory.repository
    for item in plan.salvage:
        leftover = case.leftover_named(item.name)
        if leftover.saved:
            leftover.saved = _where_it_is_now(leftover.saved, case)
        snapshot = save(leftover, target / item.name, repository)
        if repository:
            write_patches(repository, target / item.name, snapshot, item.patches)

    # Whatever an earlier plan of this run saved and this one did not, its source may be gone.
    earlier_copies = {path.name: path for path in sorted((case.out_dir / names.SALVAGE).glob("*"))}
    for name in _copies_that_steps_name(case):
        earlier_copies.setdefault(name, _where_it_is_now(case.saved[name], case))
    for name, earlier in earlier_copies.items():
        if not (target / name).exists():
            copy_saved(earlier, target / name)
        elif not any(holds_all_of(copy, earlier) for copy in target.glob(f"{glob.escape(name)}*")):
            taken = {*earlier_copies, *case.saved, *(path.name for path in target.iterdir())}
            copy_saved(earlier, target / name_to_keep(name, taken))


def _where_it_is_now(copy: Path, case: Case) -> Path:
    """Return the copy's place. A plan that a kill had left set aside has been put back by now."""
    return copy if copy.exists() else case.out_dir / names.SALVAGE / copy.name


def _copies_that_steps_name(case: Case) -> list[str]:
    """List the saved copies that the steps refer to. They may lie in the folder of an earlier run, or in a pack."""
    named: list[str] = []
    for work in case.shared.missing.values():
        named += work.in_copy
    for leftover in case.leftovers:
        if leftover.richer and leftover.richer.saved:
            named.append(leftover.richer.saved.name)
    if case.unpacked_commits:
        named.append(case.unpacked_commits.snapshot.name)
    return named


def _documents(case: Case, prepared: Prepared) -> Iterator[tuple[str, str]]:
    """Yield each file's path in the folder, and its text. They come one at a time, since a result can be large."""
    plan = prepared.plan
    calls = {call.id: call for call in prepared.narrowing.calls}
    yield names.PLAN, to_json(plan) + "\n"
    yield names.CHECKLIST, to_markdown(checklist_for(plan))
    for planned in plan.calls:
        if planned.fact:
            yield planned.fact, result_text(calls[planned.id].whole_result)
        if planned.handoff:
            yield from handoff(calls[planned.id], plan.out_dir, planned.handoff).items()
    yield from step_scripts(plan.steps, case).items()
    if prepared.generated:
        yield names.SCRIPT, prepared.generated.script
        for path, text in prepared.generated.parts.items():
            yield f"{names.DATA}/{Path(path).name}", text
    if plan.outcome == "brief":
        yield names.BRIEF, brief(plan, list(calls.values()), prepared.notes)
    needs_mending = plan.error or plan.will_throw or plan.outcome == "script_error"
    if needs_mending and case.chain.merged.script:
        yield names.ORIGINAL, case.chain.merged.script.text


def _keep_other_files(old: Path, draft: Path) -> None:
    """Keep the revived conversations, and what the person put there, such as a mended original.js."""
    if not old.is_dir():
        return
    for path in old.iterdir():
        if path.name in names.WRITTEN_ANEW or (path.name == names.UNDO and (draft / path.name).exists()):
            continue
        if path.is_dir() and not path.is_symlink():
            # With links, a revived agent that is still writing there goes on writing into the new folder.
            shutil.copytree(path, draft / path.name, symlinks=True, copy_function=link_or_copy)
        else:
            shutil.copy2(path, draft / path.name, follow_symlinks=False)
