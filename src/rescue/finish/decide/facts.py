"""All that `next_action` knows beyond the plan and the history. `observe` reads it afresh before each action."""

from typing import NamedTuple

from msgspec import Struct

from rescue.claude.launch.model import Host
from rescue.finish.decide.actions import Stop
from rescue.finish.history import Failure


class Twin(NamedTuple):
    """A later launch of the same script and args."""

    run_id: str
    has_finished: bool


class UnclearChoice(NamedTuple):
    flag: str  # such as "skip"
    pattern: str
    rivals: tuple[str, ...]  # the calls that it may now mean


class ConversationFacts(Struct, frozen=True, kw_only=True):
    """The conversation that launched the run, if it is to go on with it."""

    host: Host = "reopened"  # which it can be
    obstacle: str = ""  # why it can be none
    person_wrote: str = ""  # their last words, if they have written since the launch and not agreed to go on
    wrote_meanwhile: bool = False  # those words are later than their consent
    was_quit: bool = False  # while it was at work for us
    was_interrupted: bool = False  # by Esc, or by a dialog that they declined
    has_answered: bool = False  # Claude has heard the result, and ended its turn
    is_answering: bool = False
    failure: Failure | None = None  # that ended its last turn


class GuardFacts(Struct, frozen=True, kw_only=True):
    """How the run that the guard followed came to its end."""

    is_armed: bool = True
    own_cap: str = ""  # the flag with which the person capped the run
    was_stopped: bool = False
    is_over: bool = False  # the runtime wrote down its end
    met_trouble: bool = False  # a limit or an outage
    was_at_work: bool = False  # an agent was cut off
    person_quit: bool = False
    may_be_ctrl_c: bool = False  # a headless session got a signal


class Facts(Struct, frozen=True, kw_only=True):
    # The caps, and what counts against each
    until: float | None = None
    max_tokens: int | None = None
    tokens: int = 0
    max_calls: int | None = None
    calls_started: int = 0
    max_budget_usd: float | None = None
    dollars: float = 0.0

    # Claude Code, as it is now
    model: str = ""  # that was typed after `--`
    forks: bool = False  # it can only revive an agent as a main session
    refusals: tuple[Stop, ...] = ()  # what is certain to fail

    # The world
    folder_is_gone: bool = False
    twin: Twin | None = None
    unclear_choice: UnclearChoice | None = None
    session_will_go_on: bool = False  # the open session of plain subagents, by itself at the reset
    conversation: ConversationFacts | None = None
    guard: GuardFacts | None = None

    # The other rescues of the machine
    has_the_turn: bool = True
    shared_limit_until: float = 0.0  # a limit that one of them has met

    @property
    def calls_left(self) -> int | None:
        if self.max_calls is None:
            return None
        return max(self.max_calls - self.calls_started, 0)

    @property
    def dollars_left(self) -> float | None:
        if self.max_budget_usd is None:
            return None
        return max(self.max_budget_usd - self.dollars, 0)
