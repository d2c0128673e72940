"""The parts of a table entry: how a call is recognised, what it is answered with, and when."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from rescue.claude.transcripts.prompts import fingerprint
from rescue.journal.model import Attempt, Call
from rescue.journal.narrowed import Answer, Identity
from rescue.planner.replay.trace import Trace

LIVE = Answer(live=True)
_AFTER_EVERY_LINE = 2**31


class _Answered(NamedTuple):
    generation: int  # which run of the chain
    time: float
    line: int  # of the journal
    call: str


def arrival_order(calls: Iterable[Call], run_ids: list[str]) -> dict[str, int]:
    """Return when each call first gave the script something. The journal orders results; a limit leaves only a time."""
    journalled = []
    unjournalled = []
    for call in calls:
        attempt = _first_to_answer(call)
        if not attempt:
            continue
        generation = run_ids.index(attempt.run_id) if attempt.run_id in run_ids else -1
        if attempt.arrival:
            journalled.append(_Answered(generation, attempt.ended or 0.0, attempt.arrival, call.id))
        else:
            unjournalled.append(_Answered(generation, attempt.ended or 0.0, _AFTER_EVERY_LINE, call.id))

    # Clocks and the journal can disagree. Making the times rise with the lines lets the journal win.
    arrivals = []
    latest = 0.0
    for arrival in sorted(journalled, key=lambda arrival: (arrival.generation, arrival.line, arrival.time)):
        latest = max(latest, arrival.time)
        arrivals.append(arrival._replace(time=latest))
    arrivals += [arrival._replace(time=arrival.time or latest) for arrival in unjournalled]
    return {arrival.call: rank for rank, arrival in enumerate(sorted(arrivals), 1)}


def _first_to_answer(call: Call) -> Attempt | None:
    for attempt in call.attempts:
        if attempt.completed and attempt.result == call.result:
            return attempt
    if call.standing and call.standing.apart:  # it gave the script nothing
        return call.conversation_of(call.standing)[0]
    return call.standing


def as_it_happened(call: Call) -> Answer:
    """Return what the script got from the call. A call that never returned is left live."""
    if not call.standing or call.standing.ending.returned == "nothing":
        return LIVE
    if call.completed:
        return with_its_result(call)
    if call.standing.ending.returned == "throw":
        return Answer(throws=call.standing.ending.message, failed=True)
    return Answer(call.result, failed=True)


def with_its_result(call: Call) -> Answer:
    conversation = call.conversation_of(call.standing) if call.standing else []
    return Answer(call.result, spent=sum(attempt.output_tokens for attempt in conversation))


def as_a_failure(call: Call) -> Answer:
    """Return the call as it failed, or a null if it did not get that far."""
    answer = as_it_happened(call)
    if answer.failed:
        return answer
    return Answer(None, failed=True)


def identities(calls: list[Call], trace: Trace) -> dict[str, Identity]:
    """Return how each call is recognised: by prompt, and by label and options only where those tell equal prompts
    apart.
    """
    labels: dict[str, set[str]] = defaultdict(set)
    options: dict[str, set[str]] = defaultdict(set)
    for made in trace.asks:
        labels[made.fingerprint].add(made.label)
        options[made.fingerprint].add(made.options_text)
    if trace.broken:
        for call in calls:
            if call.label:
                labels[call.fingerprint].add(call.label)

    found = {}
    for call in calls:
        ask = trace.reached.get(call.id)
        label_matters = len(labels[call.fingerprint]) > 1 and bool(call.label or ask)
        its_options = ""
        if ask and len(options[call.fingerprint]) > 1:
            its_options = fingerprint(ask.options_text)
        found[call.id] = Identity(call.label, call.fingerprint, label_matters, its_options)
    return found
