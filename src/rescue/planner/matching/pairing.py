"""Find what a recorded call has become, when filling a gap or editing the script has changed its prompt."""

from collections.abc import Callable, Mapping

from rescue.journal.model import Call
from rescue.planner.replay.trace import Ask, Trace
from rescue.support.grouping import grouped

_MAX_COMPARISONS = 40_000
_ALIKE_ENOUGH = 0.4  # the share of words in common, where nothing else speaks for a pair


def counterparts(unreached: list[Call], old_asks: Mapping[str, Ask], trace: Trace, edited: bool) -> dict[str, Ask]:
    """Pair the calls that `trace` no longer makes with the new ones that it does, surest evidence first."""
    pairing = _Pairing(unreached, old_asks, trace, edited)
    pairing.by_label()
    pairing.by_site_where_there_is_no_label()
    pairing.by_site_where_nothing_else_comes_from_it()
    pairing.by_prompt_where_there_is_no_site()
    if edited:
        pairing.by_order()
    return pairing.pairs


class _Pairing:
    def __init__(self, calls: list[Call], old_asks: Mapping[str, Ask], trace: Trace, edited: bool) -> None:
        self.old_asks = old_asks
        self.trace = trace
        self.edited = edited
        self.unpaired_calls = {call.id: call for call in calls}
        self.unpaired_asks = {ask.index: ask for ask in trace.asks if not ask.call}
        self.pairs: dict[str, Ask] = {}

    def by_label(self) -> None:
        for calls, asks in self._groups(lambda call: call.label or None, lambda ask: ask.label):
            self._pair_most_alike(calls, asks)

    def by_site_where_there_is_no_label(self) -> None:
        for calls, asks in self._groups(self._site_of, lambda ask: ask.site):
            unlabelled = [call for call in calls if not call.label]
            self._pair_most_alike(unlabelled, _without_labels(asks))

    def by_site_where_nothing_else_comes_from_it(self) -> None:
        for calls, asks in self._groups(self._site_of, lambda ask: ask.site):
            if len(calls) == 1 and len(asks) == 1:
                self._pair(calls[0], asks[0])

    def by_prompt_where_there_is_no_site(self) -> None:
        for calls, asks in self._groups(lambda call: call.label, lambda ask: ask.label):
            unplaced = [call for call in calls if self._site_of(call) is None]
            self._pair_most_alike(unplaced, asks, at_least=_ALIKE_ENOUGH)

    def by_order(self) -> None:
        """Pair a call that was reworded beyond recognition, but is still the script's nth."""
        # A prompt that is still there was not reworded: the script only makes fewer such calls.
        still_asked = {ask.fingerprint for ask in self.trace.asks}
        for calls, asks in self._groups(self._index_of, lambda ask: ask.index):
            reworded = [call for call in calls if not call.label and call.fingerprint not in still_asked]
            self._pair_most_alike(reworded, _without_labels(asks))

    def _site_of(self, call: Call) -> str | None:
        if self.edited or call.id not in self.old_asks:  # an edit moves the lines
            return None
        return self.old_asks[call.id].site

    def _index_of(self, call: Call) -> int | None:
        if call.id not in self.old_asks:
            return None
        return self.old_asks[call.id].index

    def _groups(
        self, key_of_call: Callable[[Call], str | int | None], key_of_ask: Callable[[Ask], str | int]
    ) -> list[tuple[list[Call], list[Ask]]]:
        """Return the unpaired calls and asks that share each key."""
        calls = grouped(self.unpaired_calls.values(), key_of_call)
        asks = grouped(self.unpaired_asks.values(), key_of_ask)
        return [(calls[key], asks[key]) for key in asks if key in calls]

    def _pair_most_alike(self, calls: list[Call], asks: list[Ask], at_least: float = 0.0) -> None:
        if len(calls) * len(asks) > _MAX_COMPARISONS:
            if not at_least:
                for call, ask in zip(calls, asks, strict=False):
                    self._pair(call, ask)
            return
        for likeness, call, ask in _most_alike_first(calls, asks):
            if call.id not in self.unpaired_calls or ask.index not in self.unpaired_asks:
                continue
            nothing_to_compare = not (call.prompt or call.preview).strip() and not call.completed
            if likeness >= at_least or nothing_to_compare:
                self._pair(call, ask)

    def _pair(self, call: Call, ask: Ask) -> None:
        del self.unpaired_calls[call.id]
        self.pairs[call.id] = self.unpaired_asks.pop(ask.index)


def _without_labels(asks: list[Ask]) -> list[Ask]:
    return [ask for ask in asks if not ask.label]


def _most_alike_first(calls: list[Call], asks: list[Ask]) -> list[tuple[float, Call, Ask]]:
    """Return every pair, after the share of words that their prompts have in common."""
    words_of_asks = [set(ask.prompt.split()) for ask in asks]
    scored = []
    for call in calls:
        old_words = set((call.prompt or call.preview).split())
        for ask, new_words in zip(asks, words_of_asks, strict=True):
            likeness = len(old_words & new_words) / (len(old_words | new_words) or 1)
            scored.append((likeness, call, ask))
    return sorted(scored, key=lambda score: -score[0])
