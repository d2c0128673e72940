"""Tell when the work of a dead run has been launched anew. That is no rescue, so the two runs are in no chain."""

import json
from pathlib import Path
from typing import Any

from rescue.claude.paths import WORKTREES, checkout_root
from rescue.journal.model import Run, latest


def has_redone(first: Run, other: Run, other_launched_last: float) -> bool:
    """Return whether the chain that `other` began has been at the work of `first` since that died.

    Either `other` is the later launch, or it is the earlier one and has been rescued since.
    """
    if first.kind != "workflow" or other.id == first.id or other_launched_last <= time_of_death(first):
        return False
    earlier, later = sorted([first, other], key=lambda run: run.started or 0)
    if later.continues or (later.started or 0) <= time_of_death(earlier):
        return False
    return _is_the_same_work(first, other)


def time_of_death(run: Run) -> float:
    own_ends = [attempt.ended for attempt in run.attempts if not attempt.apart]
    return latest(run.started, *own_ends) or run.touched


def _is_the_same_work(first: Run, other: Run) -> bool:
    if other.name != first.name or plain_args(other.args) != plain_args(first.args):
        return False
    if set(first.sessions) & set(other.sessions):  # where Claude may have mended the script before it launched again
        return True
    if not first.script or not other.script or first.script.text.split() != other.script.text.split():
        return False
    if checkout_root(Path(first.cwd)) != checkout_root(Path(other.cwd)):
        return False
    # Two packages of one repository are other work.
    return all(ours == theirs for ours, theirs in zip(_package_of(first), _package_of(other), strict=False))


def _package_of(run: Run) -> tuple[str, ...]:
    """Return the parts of the run's folder below its checkout or its worktree."""
    folder = Path(run.cwd)
    _, _, in_worktrees = folder.as_posix().partition(f"/{WORKTREES}/")
    if in_worktrees:
        return Path(in_worktrees).parts[1:]
    return folder.relative_to(checkout_root(folder)).parts


def plain_args(args: Any) -> Any:
    """Return args without their layers of JSON text, since only some runtimes parse a string of JSON."""
    while isinstance(args, str):
        try:
            args = json.loads(args)
        except ValueError:
            break
    return args
