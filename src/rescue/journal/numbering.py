"""Give each call of a run a number of its own."""

import itertools
from collections import Counter

from msgspec.structs import replace

from rescue.journal.model import Call


def numbered(calls: list[Call]) -> list[Call]:
    """Keep the runtime's numbers where it gave each call its own, and fill the rest in the order given."""
    uses = Counter(call.number for call in calls)
    kept_numbers = {number for number in uses if number > 0 and uses[number] == 1}
    free_numbers = (number for number in itertools.count(1) if number not in kept_numbers)
    numbered_calls = []
    for call in calls:
        if call.number not in kept_numbers:
            call = replace(call, number=next(free_numbers))
        numbered_calls.append(call)
    return sorted(numbered_calls, key=lambda call: call.number)
