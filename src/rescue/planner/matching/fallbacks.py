"""Work out how the prelude will know a call whose prompt or label depends on a result that is still to come.

The rehearsal is played again with other stand-ins for those results. What stays the same in every one is the script's
own wording, and so will be there at the relaunch too.
"""

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from os.path import commonprefix

from msgspec.structs import replace

from rescue.journal.model import Call
from rescue.journal.narrowed import Fallback
from rescue.planner.replay.trace import Ask, Trace
from rescue.support.grouping import grouped

_KEPT_CHARACTERS = 60  # of each end of a prompt
_LAST_WORD = re.compile(r"\w*\Z")


def fits(fallback: Fallback, ask: Ask) -> bool:
    """Return whether this is one of the calls among which `fallback.place` counts. See `isAlike` in prelude.js."""
    if not ask.prompt.startswith(fallback.opens) or not ask.prompt.endswith(fallback.ends):
        return False
    if fallback.label_ends is None:
        return ask.label == fallback.label
    return ask.label.startswith(fallback.label) and ask.label.endswith(fallback.label_ends)


class Fallbacks:
    def __init__(self, calls: list[Call], trace: Trace, play_variants: Callable[[], list[Trace]]) -> None:
        """`play_variants` gives the same rehearsal as `trace` with other stand-ins. It is called at most once."""
        self.trace = trace
        self.play_variants = play_variants
        self.new_asks = [ask for ask in trace.asks if not ask.call]
        self.uses_of_label = Counter(ask.label for ask in trace.asks) | Counter(call.label for call in calls)

    def of(self, call: Call, becomes: Ask | None) -> Fallback | None:
        """Return how to know the call. `becomes` is its forecast, if the rehearsal did not make it as recorded."""
        if not becomes:
            return self._by_its_own_label(call)
        versions = self._versions_of(becomes)
        labels = [version.label for version in versions]
        label_varies = len(set(labels)) > 1
        if becomes.label and not label_varies and self.uses_of_label[becomes.label] == 1:
            return Fallback(becomes.label, "", 0)
        if call.prompt is None:
            return None

        prompts = [version.prompt for version in versions]
        fallback = Fallback(becomes.label, _shared_start([call.prompt, *prompts]), 0, ends=_shared_end(prompts))
        if label_varies:
            fallback = replace(fallback, label=_shared_start(labels), label_ends=_shared_end(labels))
        earlier = [ask for ask in self.new_asks if ask.index < becomes.index and fits(fallback, ask)]
        return replace(fallback, place=len(earlier))

    def stands_for_many(self, ask: Ask) -> bool:
        """Return whether this is the one forecast for a call that is made once for each item of a result."""
        if len(self._by_site[ask.site]) > 1:
            return False
        return any(len(variant.get(ask.site, ())) > 1 for variant in self._variants_by_site)

    def _by_its_own_label(self, call: Call) -> Fallback | None:
        # A label that moves when a gap is filled counts places, and would lead to another call.
        reached_as = self.trace.reached.get(call.id)
        if reached_as and reached_as.label != call.label:
            return None
        if call.label and self.uses_of_label[call.label] == 1:
            return Fallback(call.label, "", 0)
        return None

    def _versions_of(self, ask: Ask) -> list[Ask]:
        """Return the ask, and what it is under each of the other stand-ins."""
        peers = self._by_site[ask.site]
        place = next(place for place, peer in enumerate(peers) if peer is ask)
        versions = [ask]
        for variant in self._variants_by_site:
            others = variant.get(ask.site, [])
            if len(peers) == 1:
                versions += others
            elif len(others) == len(peers):
                versions.append(others[place])
        return versions

    @cached_property
    def _by_site(self) -> dict[str, list[Ask]]:
        return _asks_by_site(self.trace)

    @cached_property
    def _variants_by_site(self) -> list[dict[str, list[Ask]]]:
        return list(map(_asks_by_site, self.play_variants()))


def _asks_by_site(trace: Trace) -> dict[str, list[Ask]]:
    return grouped(trace.asks, lambda ask: ask.site)


def _shared_start(texts: list[str]) -> str:
    """Return how all the texts start, short of the last word, which may be the start of a result."""
    shared = commonprefix([text[:_KEPT_CHARACTERS] for text in texts])  # noqa: RUF071 (not paths)
    return _LAST_WORD.sub("", shared)


def _shared_end(texts: list[str]) -> str:
    return _shared_start([text[-_KEPT_CHARACTERS:][::-1] for text in texts])[::-1]
