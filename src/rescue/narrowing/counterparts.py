"""When filling a gap changes a prompt, find what the call has become and how to know it again."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from itertools import takewhile
from typing import Any

from rescue.journal.model import Call
from rescue.replay.sandbox import Ask, Trace

_MAX_COMPARISONS = 40_000
_OPENING = 60


def counterparts(lost: list[Call], were: Mapping[str, Ask], trace: Trace) -> dict[str, Ask]:
    """Pair the calls that `trace` no longer makes with the new ones that it does."""
    pairs: dict[str, Ask] = {}
    new = {ask.index: ask for ask in trace.asks if not ask.call}

    def pair_within(of_call: Callable[[Call], object], of_ask: Callable[[Ask], object], **rules: Any) -> None:
        calls, asks = defaultdict(list), defaultdict(list)
        for call in lost:
            if call.id not in pairs:
                calls[of_call(call)].append(call)
        for ask in new.values():
            asks[of_ask(ask)].append(ask)
        for group in calls.keys() & asks.keys() - {None}:
            for call, ask in _most_alike(calls[group], asks[group], **rules):
                pairs[call.id] = new.pop(ask.index)

    def site(call: Call) -> str | None:
        return were[call.id].site if call.id in were else None

    pair_within(lambda call: call.label or None, lambda ask: ask.label)
    pair_within(lambda call: None if call.label else site(call), lambda ask: None if ask.label else ask.site)
    pair_within(site, lambda ask: ask.site, only_if_alone=True)
    pair_within(lambda call: None if call.id in were else call.label, lambda ask: ask.label, at_least=0.4)
    return pairs


def _most_alike(
    calls: list[Call], asks: list[Ask], at_least: float = 0.0, only_if_alone: bool = False
) -> list[tuple[Call, Ask]]:
    if only_if_alone and (calls[1:] or asks[1:]):
        return []
    if len(calls) * len(asks) > _MAX_COMPARISONS:
        return [] if at_least else list(zip(calls, asks, strict=False))
    old = [set((call.prompt or call.preview).split()) for call in calls]
    new = [set(ask.prompt.split()) for ask in asks]
    scores = [(-len(a & b) / (len(a | b) or 1), i, j) for i, a in enumerate(old) for j, b in enumerate(new)]
    found: dict[int, int] = {}
    taken = set()
    for score, i, j in sorted(scores):
        if i not in found and j not in taken and (-score >= at_least or not (old[i] or calls[i].completed)):
            found[i] = j
            taken.add(j)
    return [(calls[i], asks[j]) for i, j in found.items()]


class Fallbacks:
    """How the prelude knows a call whose prompt is no longer the recorded one: see `loose` in prelude.js."""

    def __init__(self, calls: list[Call], trace: Trace) -> None:
        self.reached = trace.reached
        self.new = [ask for ask in trace.asks if not ask.call]
        self.labels = Counter(ask.label for ask in trace.asks) | Counter(call.label for call in calls)

    def of(self, call: Call, becomes: Ask | None) -> dict[str, Any] | None:
        label = becomes.label if becomes else call.label
        # A label that moves when a gap is filled counts places, and would lead to another call.
        moved = call.id in self.reached and self.reached[call.id].label != call.label
        if label and self.labels[label] == 1 and not moved:
            return {"label": label, "opens": "", "place": 0}
        if not becomes or call.prompt is None:
            return None
        pairs = zip(call.prompt[:_OPENING], becomes.prompt, strict=False)
        shared = "".join(old for old, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        # The last word may be a count that a real result would change.
        opens = shared[: max(shared.rfind(" "), shared.rfind("\n")) + 1]
        like = (ask for ask in self.new if ask.label == label and ask.prompt.startswith(opens))
        return {"label": label, "opens": opens, "place": sum(ask.index < becomes.index for ask in like)}
