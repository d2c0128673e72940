"""Play a table before the relaunch does."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from rescue.journal.model import Call
from rescue.journal.narrowed import TableEntry
from rescue.planner.narrowing.counterparts import counterparts
from rescue.planner.narrowing.recorded_calls import Past
from rescue.planner.replay.sandbox import Replayer
from rescue.planner.replay.table import LIVE
from rescue.planner.replay.trace import Ask, Trace


@dataclass
class Rehearsal:
    table: list[TableEntry]
    filled: Trace  # the whole relaunch, with a stand-in success for each live call
    certain: Trace  # the part of it that comes before any live result
    undisturbed: Trace  # and the part that also comes before any revived agent's result
    in_place: bool = False  # equal calls keep their places, and are not handed the recorded results first
    becomes: dict[str, Ask] = field(default_factory=dict)  # for a call whose prompt will change, its new self

    def will_make(self, call: Call) -> bool:
        return call.id in self.filled.reached or call.id in self.becomes


def rehearse(entries: list[TableEntry], calls: list[Call], past: Past, in_place: bool) -> Rehearsal:
    """`entries` are in the order in which the run made their calls."""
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
    """How far the script gets while every other call is pending."""
    if filled.uses_timers or filled.missing_children:
        pending = [entry if entry.call in answered else replace(entry, answer=LIVE) for entry in table]
        return replayer.play(pending)
    # The other results are released last, so this is how the filled replay began.
    live_turns = [ask.settled for ask in filled.asks if ask.settled and ask.call not in answered]
    if not live_turns:
        return filled
    first_live_turn = min(live_turns)
    return Trace([ask for ask in filled.asks if ask.turn < first_live_turn])
