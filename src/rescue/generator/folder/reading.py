"""Read a stored plan, whichever release wrote it."""

from pathlib import Path

from msgspec.structs import replace

from rescue.generator.folder import names
from rescue.journal.lines import read_text
from rescue.journal.narrowed import Narrowed, read_narrowed
from rescue.planner.model import Plan, Step, StepKind
from rescue.support.documents import load


def read_plan(folder: Path) -> Plan | None:
    plan = load(names.current(folder) / names.PLAN, Plan)
    if not plan:
        return None
    return replace(plan, steps=tuple(map(_with_kind, plan.steps)))


def read_script(folder: Path) -> Narrowed | None:
    try:
        return read_narrowed(read_text(names.current(folder) / names.SCRIPT))
    except OSError:
        return None


def _with_kind(step: Step) -> Step:
    """Release 0.1.0 stored only a title, "Free BRANCH" or "Remove worktree NAME"."""
    if step.subject:
        return step
    kind: StepKind = "remove" if step.destructive else "free"
    return replace(step, kind=kind, subject=step.title.partition(" ")[2])
