"""What `budget.spent()` gave the script. No reading is recorded, but one that went into a prompt shows there."""

import re
from collections.abc import Iterable, Mapping

from rescue.journal.model import Call
from rescue.journal.prompts import normalise
from rescue.replay.trace import Trace

_NUMBER = re.compile(r"\d+")


def next_reading(trace: Trace, calls: Iterable[Call], known: Mapping[int, int]) -> dict[int, int]:
    """The first reading that a missed prompt gives away, by its place among the readings. Empty if there is none."""
    missed: dict[str, str] = {}
    for call in calls:
        if call.prompt and call.id not in trace.reached:
            missed.setdefault(_NUMBER.sub("0", normalise(call.prompt)), call.prompt)
    for ask in trace.asks:
        recorded = None if ask.call else missed.get(_NUMBER.sub("0", normalise(ask.prompt)))
        for ours, theirs in zip(_NUMBER.findall(ask.prompt), _NUMBER.findall(recorded or ""), strict=False):
            places = [place for place, value in enumerate(trace.spent) if str(value) == ours and place not in known]
            if ours != theirs and places:
                return {places[0]: int(theirs)}
    return {}
