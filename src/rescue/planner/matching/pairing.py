"""When filling a gap changes a prompt, find what the call has become and how to know it again."""

from collections import Counter
from collections.abc import Callable, Mapping
from os.path import commonprefix

from rescue.journal.model import Call
from rescue.journal.narrowed import Fallback
from rescue.planner.replay.trace import Ask, Trace
from rescue.support.grouping import grouped

_MAX_COMPARISONS = 40_000
_OPENING = 60
_ALIKE_ENOUGH = 0.4  # the share of words in common, where nothing else speaks for a pair


def counterparts(unreached: list[Call], old_asks: Mapping[str, Ask], trace: Trace, edited: bool) -> dict[str, Ask]:
    """Pair the calls that `trace` no longer makes with the new ones that it does, surest evidence first."""
    pairing = _Pairing(unreached, [ask for ask in trace.asks if not ask.call])

    def site(call: Call) -> str | None:
        return old_asks[call.id].site if call.id in old_asks and not edited else None  # an edit moves the lines

    def place(call: Call) -> str | None:
        return str(old_asks[call.id].index) if call.id in old_asks else None

    # The same label.
    for calls, asks in pairing.groups(lambda call: call.label or None, lambda ask: ask.label):
        pairing.pair_most_alike(calls, asks)
    # No label, and the same place in the script.
    for calls, asks in pairing.groups(site, lambda ask: ask.site):
        pairing.pair_most_alike([call for call in calls if not call.label], [ask for ask in asks if not ask.label])
    # Another label, but nothing else comes from that place.
    for calls, asks in pairing.groups(site, lambda ask: ask.site):
        if len(calls) == len(asks) == 1:
            pairing.pair_most_alike(calls, asks)
    # No known place, so the prompts must be alike.
    for calls, asks in pairing.groups(lambda call: call.label, lambda ask: ask.label):
        pairing.pair_most_alike([call for call in calls if site(call) is None], asks, _ALIKE_ENOUGH)
    # Reworded beyond recognition, but still the script's nth call.
    if edited:
        # A prompt that is still there was not reworded: the script only makes fewer such calls.
        still_asked = {ask.fingerprint for ask in trace.asks}
        for calls, asks in pairing.groups(place, lambda ask: str(ask.index)):
            reworded = [call for call in calls if not call.label and call.fingerprint not in still_asked]
            pairing.pair_most_alike(reworded, [ask for ask in asks if not ask.label])
    return pairing.pairs


class _Pairing:
    def __init__(self, calls: list[Call], asks: list[Ask]) -> None:
        self.calls = {call.id: call for call in calls}  # those that are still unpaired
        self.asks = {ask.index: ask for ask in asks}
        self.pairs: dict[str, Ask] = {}

    def groups(
        self, key_of_call: Callable[[Call], str | None], key_of_ask: Callable[[Ask], str]
    ) -> list[tuple[list[Call], list[Ask]]]:
        calls, asks = grouped(self.calls.values(), key_of_call), grouped(self.asks.values(), key_of_ask)
        return [(calls[key], asks[key]) for key in asks if key in calls]

    def pair_most_alike(self, calls: list[Call], asks: list[Ask], at_least: float = 0.0) -> None:
        if len(calls) * len(asks) > _MAX_COMPARISONS:
            if not at_least:
                for call, ask in zip(calls, asks, strict=False):
                    self._pair(call, ask)
            return
        for likeness, call, ask in _most_alike_first(calls, asks):
            nothing_to_compare = not (call.prompt or call.preview).strip() and not call.completed
            if call.id in self.calls and ask.index in self.asks and (likeness >= at_least or nothing_to_compare):
                self._pair(call, ask)

    def _pair(self, call: Call, ask: Ask) -> None:
        del self.calls[call.id]
        self.pairs[call.id] = self.asks.pop(ask.index)


def _most_alike_first(calls: list[Call], asks: list[Ask]) -> list[tuple[float, Call, Ask]]:
    words_of_asks = [set(ask.prompt.split()) for ask in asks]
    scored = []
    for call in calls:
        old_words = set((call.prompt or call.preview).split())
        for ask, new_words in zip(asks, words_of_asks, strict=True):
            likeness = len(old_words & new_words) / (len(old_words | new_words) or 1)
            scored.append((likeness, call, ask))
    return sorted(scored, key=lambda score: -score[0])


class Fallbacks:
    """Finds a way for the prelude to know a call without its prompt."""

    def __init__(self, calls: list[Call], trace: Trace) -> None:
        self.reached = trace.reached
        self.new_asks = [ask for ask in trace.asks if not ask.call]
        self.uses_of_label = Counter(ask.label for ask in trace.asks) | Counter(call.label for call in calls)

    def of(self, call: Call, becomes: Ask | None) -> Fallback | None:
        label = becomes.label if becomes else call.label
        # A label that moves when a gap is filled counts places, and would lead to another call.
        label_moved = call.id in self.reached and self.reached[call.id].label != call.label
        if label and self.uses_of_label[label] == 1 and not label_moved:
            return Fallback(label, "", 0)
        if not becomes or call.prompt is None:
            return None
        shared = commonprefix([call.prompt[:_OPENING], becomes.prompt[:_OPENING]])  # noqa: RUF071 (not paths)
        shared = shared.partition("<")[0]  # where a stand-in may begin
        # The last word may be a count that a real result would change.
        opens = shared[: max(shared.rfind(" "), shared.rfind("\n")) + 1]
        like_asks = (ask for ask in self.new_asks if ask.label == label and ask.prompt.startswith(opens))
        return Fallback(label, opens, place=sum(ask.index < becomes.index for ask in like_asks))
