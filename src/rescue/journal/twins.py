"""Tell when the work of a dead run has been launched anew. That is no rescue, so the two runs are in no chain."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rescue.claude.paths import checkout_root
from rescue.journal.model import Run, latest


def later_launch_of(first: Run, others: Iterable[Run]) -> Run | None:
    """Return the newest of `others` that began the same work after the last sign of life of `first`."""
    if first.kind != "workflow":
        return None
    own_ends = [attempt.ended for attempt in first.attempts if not attempt.apart]
    died = latest(first.started, *own_ends) or first.touched
    later = [run for run in others if (run.started or 0) > died and run.id != first.id and not run.continues]
    twins = [run for run in later if _is_the_same_work(first, run)]
    return max(twins, key=lambda run: run.started or 0, default=None)


def _is_the_same_work(first: Run, other: Run) -> bool:
    if other.name != first.name or plain_args(other.args) != plain_args(first.args):
        return False
    if set(first.sessions) & set(other.sessions):  # where Claude may have mended the script before it launched again
        return True
    if not first.script or not other.script or first.script.text.split() != other.script.text.split():
        return False
    return checkout_root(Path(first.cwd)) == checkout_root(Path(other.cwd))


def plain_args(args: Any) -> Any:
    """Return args without their layers of JSON text, since only some runtimes parse a string of JSON."""
    while isinstance(args, str):
        try:
            args = json.loads(args)
        except ValueError:
            break
    return args
