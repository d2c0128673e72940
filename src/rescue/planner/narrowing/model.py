"""What narrowing gives."""

from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from rescue.claude.workflow_options import asks_for_a_worktree
from rescue.journal.model import Call
from rescue.journal.narrowed import Identity, TableEntry
from rescue.planner.matching.fallbacks import Fallbacks
from rescue.planner.replay.trace import Ask, Trace

Action = Literal["reuse", "run", "skip"]
# What was asked for in place of the default. To hold a call is to skip it for one launch only, and to redo
# one is to run it again because its work is gone.
Override = Literal["rerun", "keep", "skip", "hold", "redo"]

Edit = Literal["", "kept", "changed", "new", "dropped"]

BY_HAND = "by-hand-"  # begins the id of an attempt that stands for a result which the person supplied
STOPPED_BY_YOU = "you stopped it; --rerun runs it"
HELD = "it keeps failing, so it is left out this time"
CHOSE_TO_RERUN = "you chose to run it again"
REASON_OF_OVERRIDE: dict[Override, str] = {
    "rerun": CHOSE_TO_RERUN,
    "skip": "you chose to leave it as it failed",
    "hold": HELD,
    "redo": "the files that it wrote are gone, and nothing holds a copy",
}


class Verdict(Struct, frozen=True):
    call: Call
    action: Action
    reason: str
    after_gap: bool = False  # it completed, but was made only after a gap had given the script nothing
    unproven: bool = False  # the replay could not confirm this
    foreseen: bool = False  # it never started, and only stand-ins suggest that it will: a forecast
    site: str = ""
    relaunched_as: Ask | None = None  # the agent() that it will be, if its prompt still stands
    becomes: Ask | None = None  # and if it does not
    waits_for_a_gap: bool = False  # at the relaunch, the script gets to it only after a live result
    saw_unfinished_work: bool = False  # it looked at a checkout that a gap had yet to finish editing
    options: dict[str, Any] = {}  # those that the relaunch will give it, as far as they are known
    edit: Edit = ""  # what an edit of the script does to it
    changed_options: tuple[str, ...] = ()  # by that edit

    @property
    def ask(self) -> Ask | None:
        return self.relaunched_as or self.becomes

    @property
    def label(self) -> str:
        """The label that the relaunch will give the call, as far as that is known. So for the next two."""
        return (self.ask or self.call).label

    @property
    def prompt(self) -> str:
        return (self.ask or self.call).prompt or ""

    @property
    def fingerprint(self) -> str:
        return (self.ask or self.call).fingerprint


class Narrowing(Struct):
    verdicts: list[Verdict]
    table: list[TableEntry] = []
    identities: dict[str, Identity] = {}  # by call
    fallbacks: Fallbacks | None = None  # None without a script
    distrusted: list[str] = []  # attempts whose results are set aside
    trace: Trace = field(default_factory=Trace)  # the relaunch, with a stand-in for each live result
    certain_error: str = ""  # what the script throws before any live result has come
    certain: frozenset[str] = frozenset()  # the fingerprint of each prompt that it makes before one has
    stale: frozenset[str] = frozenset()  # calls of an earlier launch that the script has moved past

    @property
    def calls(self) -> list[Call]:
        return [verdict.call for verdict in self.verdicts]

    def identity_for_a_note(self, verdict: Verdict) -> Identity:
        """Return how the prelude is to know the call, even if real results change its prompt or its label."""
        assert self.fallbacks
        call = verdict.call
        identity = self.identities[call.id]
        if call.attempts or verdict.becomes:
            return replace(identity, fallback=self.fallbacks.of(call, verdict.becomes))
        if not verdict.foreseen or not verdict.ask:
            return identity
        fallback = self.fallbacks.of(call, verdict.ask)
        if fallback and self.fallbacks.stands_for_many(verdict.ask):
            fallback = replace(fallback, repeats=True)
        return replace(identity, fallback=fallback)

    @property
    def needs_the_checkout(self) -> bool:
        """Whether an agent that is still to run may work without a worktree."""
        if not self.trace.asks:  # with no replay, only the earlier attempts can tell
            to_run = [verdict.call for verdict in self.verdicts if verdict.action == "run"]
            return any(not call.standing or not call.standing.worktree for call in to_run)
        answered = {entry.call for entry in self.table if not entry.answer.live}
        live_asks = [ask for ask in self.trace.asks if ask.call not in answered]
        return any(not asks_for_a_worktree(ask.options) for ask in live_asks)

    @property
    def has_calls_to_run(self) -> bool:
        return any(verdict.action == "run" for verdict in self.verdicts)


def is_by_hand(call: Call) -> bool:
    """Return whether the person supplied the result. A narrowed script's table has only the attempt's id to say so."""
    return call.standing is not None and call.standing.id.startswith(BY_HAND)
