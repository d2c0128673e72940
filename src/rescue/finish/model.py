"""What `rescue finish` is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct

from rescue.planner.model import Step

# Why it stopped short.
StopReason = Literal[
    "",
    "dry_run",
    "declined",
    "no_progress",
    "keeps_failing",
    "until",
    "max_tokens",
    "max_calls",
    "spend_limit",
    "login",
    "denied",
    "launch_failed",
    "script",
    "step",
    "stopped_by_person",
    "relaunched_by_person",
    "checkout_in_use",
    "error",
]


@dataclass(frozen=True)
class Settings:
    claude: str  # the program
    flags: tuple[str, ...] = ()  # for every Claude Code that is started
    until: float | None = None
    max_tokens: int | None = None
    dry_run: bool = False


@dataclass(frozen=True)
class Voice:
    """How it tells the person what it is doing."""

    say: Callable[[str], None]
    count_down: Callable[[str], None] = lambda _: None  # replaces its last text; an empty one ends the countdown


class Stop(Exception):
    def __init__(self, reason: StopReason, message: str, next_step: str) -> None:
        self.reason = reason
        self.message = message
        self.next_step = next_step


class Denial(Struct, frozen=True):
    """A result that an agent gave after it had been denied a tool."""

    label: str
    tools: tuple[str, ...]


class FinishReport(Struct, frozen=True, kw_only=True):
    """It is printed as JSON, so its fields are an interface: add, but never rename or remove."""

    run_id: str
    chain: tuple[str, ...]
    finished: bool
    result: Any  # what the script returned; for plain subagents, the label and result of each
    stopped: StopReason = ""
    message: str = ""
    next: str = ""
    missing: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()  # those that are left for the person
    denials: tuple[Denial, ...] = ()
    duplicates: tuple[tuple[str, ...], ...] = ()
    warnings: tuple[str, ...] = ()
    tokens: int = 0  # that the agents which it started have used
    out_dir: str = ""
