"""What `rescue finish` is given, and what it gives back."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from rescue.planner.model import Step


class Settings(Struct, frozen=True):
    claude: str  # the program
    flags: tuple[str, ...] = ()  # that were typed after `--`
    until: float | None = None
    max_tokens: int | None = None
    dry_run: bool = False
    as_before: bool = False  # the run's known rights are granted again
    now: bool = False  # a limit that has been met is not waited for
    notify: str | None = None
    allow_sleep: bool = False
    despite_refusals: bool = False  # no agent is stopped for a tool that it is refused
    change_payer: bool = False  # whoever this shell is logged in as pays, although another paid for the run
    in_conversation: bool = False  # the person's conversation hosts the launches, and goes on with the result
    asked_at: float = 0.0  # when the person gave the command; the guard was armed before any launch
    words_seen_at: float = 0.0  # when the person was shown what they had written since the launch, and agreed
    guarded_run: str = ""  # the run that the guard followed, if it is the guard that finishes it
    pool: str = ""  # the rescues of one pool wait for their turn, and share `max_tokens`
    pool_since: float = 0.0  # what the others spent before this does not count
    command: tuple[str, ...] = ("rescue", "finish")  # what was typed before `--`, for hints


class AgentAtWork(NamedTuple):
    label: str
    tokens: int
    seconds: float
    silent_seconds: float


class Progress(Protocol):
    """How `finish` tells the person what it is doing."""

    def say(self, line: str) -> None: ...

    def show_agents(self, agents: Sequence[AgentAtWork]) -> None:
        """Replace the table of agents at work. An empty one takes it away."""

    def count_down(self, seconds_left: float) -> bool:
        """Let up to a second pass. Return True if the person asks to start at once."""


class Denial(Struct, frozen=True):
    """A result that an agent gave after it had been denied a tool."""

    label: str
    tools: tuple[str, ...]


class FinishReport(Struct, frozen=True, kw_only=True):
    """What came of a `finish`. It is printed as JSON, so fields may be added, but never renamed or removed."""

    run_id: str
    chain: tuple[str, ...]
    finished: bool
    result: Any  # what the script returned; for plain subagents, the label and result of each
    stopped: str = ""  # the reason, or "" if the run has finished
    message: str = ""
    next: str = ""
    missing: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()  # those that are left for the person
    denials: tuple[Denial, ...] = ()
    duplicates: tuple[tuple[str, ...], ...] = ()
    warnings: tuple[str, ...] = ()
    tokens: int = 0  # of every request that it caused, as --max-tokens counts them
    out_dir: str = ""
    result_file: str = ""
    resume: str = ""  # the command that takes the result back to the conversation that launched the run
    departures: tuple[str, ...] = ()  # what went otherwise than planned; `warnings` has these too
    last_words: str = ""  # with which Claude answered the result, if the conversation went on
    attach: str = ""  # the command that opens that conversation
