"""Read a plan's folder, and replace it: whole or not at all, and never at the cost of the plan before it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from rescue.claude.paths import PLANS, UNPACKED, previous_plan
from rescue.errors import RescueError
from rescue.generator.names import ANSWERS, EDITED, IGNORE_FILE, PLAN, SCRIPT, current
from rescue.journal.narrowed import Narrowed, read_narrowed
from rescue.planner.model import Plan, Step, StepKind
from rescue.support.documents import load
from rescue.support.lines import text_or_empty
from rescue.support.system import lock_folder

_MAY_COME_BEFORE_A_PLAN = {UNPACKED, EDITED, ANSWERS, IGNORE_FILE}


def read_plan(folder: Path) -> Plan | None:
    plan = load(current(folder) / PLAN, Plan)
    return plan and replace(plan, steps=tuple(map(_with_kind, plan.steps)))


def read_script(folder: Path) -> Narrowed | None:
    return read_narrowed(text_or_empty(current(folder) / SCRIPT))


def _with_kind(step: Step) -> Step:
    """Give an old step its kind. Release 0.1.0 stored only a title, "Free BRANCH" or "Remove worktree NAME"."""
    if step.subject:
        return step
    kind: StepKind = "remove" if step.destructive else "free"
    return replace(step, kind=kind, subject=step.title.partition(" ")[2])


def keep_out_of_git(folder: Path) -> None:
    (folder / IGNORE_FILE).write_text("*\n")


def check_is_ours(folder: Path, run_ids: tuple[str, ...]) -> None:
    """Refuse a folder that holds anything but a plan, since the whole of it is replaced."""
    if not os.path.lexists(folder) or (folder.is_dir() and set(os.listdir(folder)) <= _MAY_COME_BEFORE_A_PLAN):
        return
    plan = read_plan(folder)
    if plan and plan.run_id not in run_ids:
        raise RescueError(f"{folder} already holds the plan for {plan.run_id}.\nGive --out a new or empty folder.")
    is_the_usual_folder = folder.name in run_ids and folder.parent.name == Path(PLANS).name
    if not plan and not is_the_usual_folder:
        raise RescueError(f"{folder} already holds something that is not a plan.\nGive --out a new or empty folder.")


def make_room_for(name: str, folder: Path, run_ids: tuple[str, ...]) -> Path:
    """Return the path for a file of the person's in a plan's folder, which may have no plan yet."""
    folder = current(folder)
    check_is_ours(folder, run_ids)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    keep_out_of_git(folder)
    (folder / name).parent.mkdir(exist_ok=True)
    return folder / name


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield an empty draft, and on success put it in the place of `folder`."""
    made = [parent for parent in folder.parents if not parent.exists()]
    draft = folder.with_name(f".{folder.name}.draft")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with lock_folder(folder.parent):
            if current(folder) != folder:
                current(folder).rename(folder)
            for stale in (draft, previous_plan(folder)):
                shutil.rmtree(stale, ignore_errors=True)
            try:
                draft.mkdir(mode=0o700)
                keep_out_of_git(draft)
                yield draft
                _swap(draft, folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise RescueError(
            f"Could not write {folder}: {error.strerror or error}. Any earlier plan there is as it was.\n"
            "Make room or mend the permissions, or choose another folder with --out."
        ) from None
    finally:
        for parent in made:
            with suppress(OSError):
                parent.rmdir()  # succeeds only if nothing came of it


def _swap(draft: Path, folder: Path) -> None:
    previous = previous_plan(folder)
    try:
        if folder.exists():
            folder.rename(previous)
        draft.rename(folder)
    finally:
        if previous.exists() and not folder.exists():
            previous.rename(folder)
    shutil.rmtree(previous, ignore_errors=True)
