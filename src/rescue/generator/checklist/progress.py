"""What has been done since a plan was written. `reports.status` works it out, and the checklist ticks it."""

from typing import Literal

from msgspec import Struct

from rescue.journal.standing import Standing
from rescue.planner.model import StepKind

RelaunchState = Literal["running", "finished", "interrupted"]
ArrivalState = Literal["waiting", "restored", "committed", "pushed", "taken over"]

ARRIVAL_WORDS: dict[ArrivalState, str] = {
    "waiting": "is saved, and no agent has taken it up yet",
    "restored": "has been restored, but not committed yet",
    "committed": "has been committed",
    "pushed": "has been pushed",
    "taken over": "has been taken over",
}


class StepState(Struct, frozen=True):
    title: str
    command: str
    destructive: bool
    done: bool
    kind: StepKind = "free"


class Relaunch(Struct, frozen=True):
    run_id: str
    state: RelaunchState


class Arrival(Struct, frozen=True):
    """How far one agent's saved work has come."""

    label: str
    state: ArrivalState
    arrived: bool
    branch: str = ""
    absent: tuple[str, ...] = ()  # carried files that are in no commit of that branch


class Gate(Struct, frozen=True):
    command: str
    label: str  # the call whose salvage it vouches for
    passed: bool
    detail: str
    file: str = ""
    line: int = 0


class RescueStatus(Struct, frozen=True):
    run_id: str
    out_dir: str
    steps: tuple[StepState, ...]
    relaunches: tuple[Relaunch, ...]
    missing: tuple[str, ...]
    duplicates: tuple[tuple[str, ...], ...]
    salvage: tuple[Arrival, ...]
    gates: tuple[Gate, ...]
    briefed: bool  # every call that had a handoff or a restore has been started by a narrowed script
    not_checked: dict[str, str]
    done: bool
    next: str
    error: str = ""  # what the relaunch threw
    left_behind: dict[str, int] = {}  # how many things of each kind `rescue prune` would show
    standing: Standing | None = None  # None in a shared copy
