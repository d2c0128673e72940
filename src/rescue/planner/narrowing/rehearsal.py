"""Play a table before the relaunch does, against what the run as it happened says of each call."""

import copy

from msgspec import Struct
from msgspec.structs import replace

from rescue.journal.chain import Chain
from rescue.journal.effects.activity import Activity
from rescue.journal.model import Call, joined
from rescue.journal.narrowed import TableEntry
from rescue.planner.matching.pairing import counterparts
from rescue.planner.replay.history import ReplayedChain, proven_retries
from rescue.planner.replay.sandbox import Replayer
from rescue.planner.replay.table import LIVE
from rescue.planner.replay.trace import Ask, Trace
from rescue.support.grouping import grouped


class Past:
    def __init__(self, chain: Chain, history: ReplayedChain, activity: Activity, replayer: Replayer) -> None:
        """None of this depends on the person's choices.

        `history` is of the script that ran, and `replayer` has the one to launch, which may be an edit of it.
        """
        self.run = chain.merged
        self.earlier_table = chain.earlier.answered if chain.earlier else []
        self.distrusted = chain.distrusted
        self.history = history
        self.activity = activity
        self.replayer = replayer
        self.edited = self.run.before_edit is not None
        self.asks = history.trace.reached  # the agent() that each call was, by call id
        self.retried = proven_retries(history)
        # Calls that the script saw fail, or never saw end, and that a revived agent has completed since.
        self.late = history.before_revival.keys()
        self.stale = frozenset(call.id for call in history.calls if self._is_stale(call))
        self.calls = self._with_twins_joined(history.calls)

    def without_the_edit(self) -> "Past":
        unedited = copy.copy(self)
        unedited.replayer = self.history.replayer
        return unedited

    def trusts(self, call: Call) -> bool:
        return call.completed and call.standing is not None and call.standing.id not in self.distrusted

    def may_be_a_repeat(self, call: Call) -> bool:
        """Return whether this may be one more record of a task that another call stands for."""
        if call.id in self.stale:
            return True
        return bool(self.run.continues) and not call.completed and call.id not in self.asks

    def _is_stale(self, call: Call) -> bool:
        """Return whether the call belongs only to an earlier launch.

        A call that the replay misses is out of date if the run has moved on. If not, the replay is wrong.
        """
        if call.id in self.asks:
            return False
        run = self.run
        return run.resumed or self.edited or call.id in run.superseded or call.origin == "spare_result"

    def _with_twins_joined(self, calls: list[Call]) -> list[Call]:
        """Join the records of one task.

        A resume or a rescue records a task once more. Such twins become one call with all their attempts.
        """
        by_id = {call.id: call for call in calls}
        made_with_prompt = grouped((call for call in calls if call.id in self.asks), lambda call: call.fingerprint)
        for call in calls:
            # While the script has not returned, it may yet ask for a second result with this prompt.
            may_yet_be_asked_for = self.trusts(call) and self.history.trace.how != "returned"
            twins = made_with_prompt.get(call.fingerprint)
            if twins and self.may_be_a_repeat(call) and not may_yet_be_asked_for:
                twin = self._closest([by_id[twin.id] for twin in twins], call)
                by_id[twin.id] = joined(twin, by_id.pop(call.id))
        return list(by_id.values())

    def _closest(self, twins: list[Call], call: Call) -> Call:
        own_attempts = {attempt.id for attempt in call.attempts}

        def distance(twin: Call) -> tuple[bool, bool, bool, int]:
            took_over = twin.follows in own_attempts or any(attempt.id == call.follows for attempt in twin.attempts)
            return not took_over, twin.label != call.label, twin.id in self.run.superseded, len(twin.attempts)

        return min(twins, key=distance)


class Rehearsal(Struct):
    table: list[TableEntry]
    filled: Trace  # the whole relaunch, with a stand-in success for each live call
    certain: Trace  # the part of it that comes before any live result
    undisturbed: Trace  # and the part that also comes before any revived agent's result
    in_place: bool = False  # equal calls keep their places, and are not handed the recorded results first
    becomes: dict[str, Ask] = {}  # for a call whose prompt will change, its new self

    def will_make(self, call: Call) -> bool:
        return call.id in self.filled.reached or call.id in self.becomes


def rehearse(entries: list[TableEntry], calls: list[Call], past: Past, in_place: bool) -> Rehearsal:
    """Play a table. `entries` are in the order in which the run made their calls."""
    results_first = sorted(entries, key=lambda entry: entry.answer.live)
    table = entries if in_place else results_first
    if past.history.trace.broken and not past.edited:
        return Rehearsal(table, past.history.trace, past.history.trace, past.history.trace)

    replayer = past.replayer
    answered = {entry.call for entry in entries if not entry.answer.live}
    filled = replayer.play(table, fill_gaps=True)
    if not in_place and answered - filled.reached.keys() and _a_prompt_is_both_answered_and_live(entries):
        # Later prompts may say which of several equal calls gave which result.
        other = replayer.play(entries, fill_gaps=True)
        if len(answered & other.reached.keys()) > len(answered & filled.reached.keys()):
            in_place, table, filled = True, entries, other

    certain = undisturbed = _with_only(answered, table, filled, replayer)
    if past.late:
        undisturbed = _with_only(answered - past.late, table, filled, replayer)
    unreached = [call for call in calls if call.id not in filled.reached]
    return Rehearsal(
        table, filled, certain, undisturbed, in_place, counterparts(unreached, past.asks, filled, past.edited)
    )


def _a_prompt_is_both_answered_and_live(entries: list[TableEntry]) -> bool:
    live_prompts = {entry.identity.prompt for entry in entries if entry.answer.live}
    return any(entry.identity.prompt in live_prompts for entry in entries if not entry.answer.live)


def _with_only(answered: set[str], table: list[TableEntry], filled: Trace, replayer: Replayer) -> Trace:
    """Return how far the script gets while every other call is pending."""
    if filled.uses_timers or filled.missing_children:
        pending = [entry if entry.call in answered else replace(entry, answer=LIVE) for entry in table]
        return replayer.play(pending)
    # The other results are released last, so this is how the filled replay began.
    live_turns = [ask.settled for ask in filled.asks if ask.settled and ask.call not in answered]
    if not live_turns:
        return filled
    first_live_turn = min(live_turns)
    return Trace([ask for ask in filled.asks if ask.turn < first_live_turn])
