"""Whether a `rescue finish` is at work on a chain, and what it is doing. Any command may ask."""

import os
from pathlib import Path

from msgspec import Struct

from rescue.journal.paths import names_in
from rescue.support.documents import load
from rescue.support.state import state_folder
from rescue.support.system import ProcessId

ACTIVITY = "activity.json"


class FinishAtWork(Struct, frozen=True):
    process: ProcessId
    doing: str  # such as "waiting until 07:52 for the limit to reset"
    runs: tuple[str, ...]  # the chain
    worktrees: tuple[str, ...]
    has_taken_over: bool  # and is not merely following a live run

    @property
    def sentence(self) -> str:
        return f"`rescue finish` (pid {self.process.pid}) is {self.doing}"


def chain_folder(original_id: str) -> Path:
    """Where `finish` keeps a chain's lock and history, out of reach of an agent's `git clean`."""
    return state_folder() / "finish" / original_id


def finishes_at_work() -> list[FinishAtWork]:
    """Other than this process."""
    found = [load(chain_folder(name) / ACTIVITY, FinishAtWork) for name in names_in(chain_folder(""))]
    return [
        activity
        for activity in found
        if activity and activity.process.pid != os.getpid() and activity.process.is_running
    ]


def finish_at_work_on(*run_ids: str) -> FinishAtWork | None:
    return next((activity for activity in finishes_at_work() if set(activity.runs) & set(run_ids)), None)
