"""What `next_action` can answer."""

from typing import Literal, NamedTuple

from msgspec import Struct

from rescue.claude.launch.model import Host
from rescue.planner.model import PlannedCall, Step


class Finished(Struct, frozen=True):
    """Nothing is left to do."""


class Stop(NamedTuple):
    reason: str  # as listed in docs/finish.md
    message: str = ""
    next_step: str = ""  # a command, or advice in words
    allow: tuple[str, ...] = ()  # the attempts whose refused tools the next step must allow


class Wait(NamedTuple):
    until: float
    why: str


class WaitForTurn(Struct, frozen=True):
    """Other rescues of the machine come first."""


class RunSteps(NamedTuple):
    steps: tuple[Step, ...]


class StartRound(NamedTuple):
    host: Host | None  # of the script; None if only side runs start
    model: str  # of every session; empty for the default
    apart: tuple[PlannedCall, ...] = ()  # these go on in side runs, each in a launcher
    sessions: int = 0  # of those, at a time
    in_launch: tuple[PlannedCall, ...] = ()  # the calls that the script starts at once
    only_these: bool = False  # it starts no other
    parallel: int = 0  # agents at a time in it
    max_calls: int | None = None  # in it
    only_to_answer: bool = False  # the run has finished, and the conversation has yet to go on with its result


class Follow(NamedTuple):
    what: Literal[
        "round",  # whose hosts were started earlier
        "run",  # the person's own, which is live
        "conversation",  # in which Claude is at work on the result
    ]


Action = Finished | Wait | WaitForTurn | RunSteps | StartRound | Follow | Stop
