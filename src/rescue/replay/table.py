"""The entries that the prelude answers from."""

from collections import defaultdict
from collections.abc import Iterable

from rescue.journal.model import Call
from rescue.journal.prompts import fingerprint
from rescue.replay.sandbox import Entry, Trace


def arrival_order(calls: Iterable[Call], run_ids: list[str]) -> dict[str, int]:
    """When each call first gave the script something. The journal orders results; a limit leaves only a time."""
    ranked: list[tuple[int, float, int, str]] = []
    journalled: list[tuple[int, int, float, str]] = []
    unjournalled: list[tuple[int, int, float, str]] = []
    for call in calls:
        if standing := call.standing:
            first = next((it for it in call.attempts if it.completed and it.result == standing.result), standing)
            generation = run_ids.index(first.run_id) if first.run_id in run_ids else -1
            item = (generation, first.arrival, first.ended or 0.0, call.id)
            (journalled if first.arrival else unjournalled).append(item)
    latest = 0.0
    for generation, line, ended, call_id in sorted(journalled):
        latest = max(latest, ended)
        ranked.append((generation, latest, line, call_id))
    ranked += [(generation, ended or latest, 2**31, call_id) for generation, _, ended, call_id in unjournalled]
    return {call_id: rank for rank, (*_, call_id) in enumerate(sorted(ranked), 1)}


def outcome(call: Call) -> Entry:
    """What the script got from the call. A call that never returned is left live."""
    ending = call.standing.ending if call.standing else None
    if not ending or ending.returned == "nothing":
        return {"live": True}
    if call.completed:
        return {"output": call.result}
    return {"failed": True} | ({"throws": ending.message} if ending.returned == "throw" else {"output": call.result})


def failure(call: Call) -> Entry:
    """The call as it failed, or a null if it did not get that far."""
    return entry if (entry := outcome(call)).get("failed") else {"failed": True, "output": None}


def identities(calls: list[Call], trace: Trace) -> dict[str, Entry]:
    """How each call is recognised: by prompt, and by label and options only where those tell equal prompts apart."""
    asks = trace.reached
    labels: dict[str, set[str]] = defaultdict(set)
    options: dict[str, set[str]] = defaultdict(set)
    for ask in trace.asks:
        labels[ask.fingerprint].add(ask.label)
        options[ask.fingerprint].add(ask.options_text)
    for call in calls:
        if call.label and trace.broken:
            labels[call.fingerprint].add(call.label)
    found = {}
    for call in calls:
        identity: Entry = {"label": call.label, "prompt": call.fingerprint}
        if len(labels[call.fingerprint]) > 1 and (call.label or call.id in asks):
            identity["sameLabel"] = True
        if len(options[call.fingerprint]) > 1 and call.id in asks:
            identity["options"] = fingerprint(asks[call.id].options_text)
        found[call.id] = identity
    return found
