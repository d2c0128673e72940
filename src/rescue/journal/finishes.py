"""What `rescue finish` is doing on a chain, and how it last ended there. Any command may ask."""

import os
from pathlib import Path

from msgspec import Struct

from rescue.claude.paths import names_in
from rescue.support.documents import load
from rescue.support.state import state_folder
from rescue.support.system import ProcessId

ACTIVITY = "activity.json"
OUTCOME = "outcome.json"


class FinishAtWork(Struct, frozen=True):
    process: ProcessId
    doing: str  # such as "waiting until 07:52 for the limit to reset"
    runs: tuple[str, ...]  # the chain
    worktrees: tuple[str, ...]
    has_taken_over: bool  # and is not merely following a live run
    waits_for_the_person: str = ""  # the command that opens a permission prompt which nobody has answered

    @property
    def sentence(self) -> str:
        return f"`rescue finish` (pid {self.process.pid}) is {self.doing}"


class FinishOutcome(Struct, frozen=True):
    """How the last `finish` of a chain ended. It is stored, so fields may only be added."""

    at: float
    stopped: str = ""  # why it stopped short, as in its report; empty if the run has finished
    message: str = ""
    next: str = ""
    by_the_guard: bool = False
    tokens: int = 0  # that all rescues of the chain have spent, as the caps count them
    tokens_saved: int = 0  # by reusing results and reviving agents
    denials: tuple[str, ...] = ()  # a sentence for each result that was given after a refusal
    doubts: tuple[str, ...] = ()  # a sentence for each thing that went otherwise than planned, or looks hollow
    result_file: str = ""
    last_words: str = ""  # with which Claude answered the result, if the conversation went on
    attach: str = ""  # the command that opens that conversation


def last_outcome(original_id: str) -> FinishOutcome | None:
    return load(chain_folder(original_id) / OUTCOME, FinishOutcome)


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
