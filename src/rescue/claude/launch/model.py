"""One launch of a Workflow, whichever Claude Code hosts it."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from rescue.claude.setup.agent import AgentSetup
from rescue.claude.setup.agent_types import Definition
from rescue.journal.model import Attempt

Host = Literal[
    "launcher",  # a headless session that does nothing else
    "reopened",  # the person's conversation, which was closed, in the background
    "woken",  # their open conversation, in a turn that we start
    "asked",  # their open conversation, in which Claude is resuming the run
]


class AgentCall(NamedTuple):
    """The arguments of `agent()`."""

    prompt: str
    options: dict[str, Any]


class Revival(Struct, frozen=True):
    """A killed agent that is to go on in its own conversation."""

    conversation: list[Attempt]  # oldest first
    call: AgentCall  # with which the script must start it
    wake_up: str  # what it is told when it goes on
    setup: AgentSetup
    agent_type: str = ""  # empty for an ordinary agent
    definition: Definition | None = None  # of that type, unless it is built in

    @property
    def attempt(self) -> Attempt:
        return self.conversation[-1]


class Launch(Struct, frozen=True, kw_only=True):
    host: Host
    session: str  # the id of the host's session
    cwd: Path  # the folder that the run was launched from
    model: str  # of the host; empty for the default
    chain: str  # the id of the first run
    run_id: str  # that the new run will have
    script: str  # empty if the conversation only has to go on
    script_file: str = ""  # holds `script`; without one it is passed inline
    revivals: tuple[Revival, ...] = ()  # the script's first calls, in order
    worktree: str = ""  # the path of the one that they work in
    isolated_from: str = ""  # the launch folder, where `cwd` is a worktree that git does not know
    keeps_models: bool = True  # `model` is the run's own, and no other that was chosen for every call
    refusal_rules: dict[str, Any] = {}  # which refusals stop an agent: see `refusals`
    max_budget_usd: float | None = None  # what is left of --max-budget-usd for this host
    steps: tuple[str, ...] = ()  # shell commands that have to wait until the person has approved the launch
    prompt: str = ""  # with which a conversation is reopened
    context: str = ""  # what its Claude is told
