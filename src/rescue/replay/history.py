"""Replay a run as it happened, to learn which agent() each recorded call was."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as with_fields

from msgspec.structs import replace

from rescue.journal.chain import Chain
from rescue.journal.model import Call, Ending
from rescue.journal.prompts import journal_key, normalise
from rescue.replay.sandbox import MAX_CALLS, Ask, Entry, Replayer, Trace
from rescue.replay.table import arrival_order, outcome

_MAX_SWAPS = 24

Preference = dict[str, list[Call]]  # for each prompt, the recorded calls in the order to hand them out


@dataclass
class History:
    replayer: Replayer
    calls: list[Call]  # in the order in which the script made them, then those that it did not reach
    trace: Trace
    arrived: dict[str, int]

    def replay_with(self, outcomes: Mapping[str, Entry]) -> Trace:
        """Again, with other outcomes for some calls, and stand-ins for all that would be left waiting."""
        turns: dict[tuple[str, str], list[str]] = defaultdict(list)
        for ask in self.trace.asks:
            turns[ask.fingerprint, ask.label].append(ask.call)
        table = _table(self.calls, self.arrived, outcomes)
        return self.replayer.play(
            table, fill_gaps=True, identify=lambda ask: (turns[ask.fingerprint, ask.label] or [""]).pop(0)
        )


class _Binder:
    """Picks the recorded call for each ask: by prompt, or when its transcript is gone by key, preview or label."""

    def __init__(self, preference: Preference, relaunched: bool) -> None:
        self.relaunched = relaunched
        self.unused = {prompt: list(calls) for prompt, calls in preference.items()}
        self.keys_matter = any(len(calls) > 1 or not prompt for prompt, calls in self.unused.items())
        self.key = ""

    def __call__(self, ask: Ask) -> str:
        if self.keys_matter:
            self.key = journal_key(self.key, ask.prompt, ask.options)
        calls = self.unused.get(ask.fingerprint, []) + self._without_prompt(ask)
        if not calls:
            return ""
        options = ask.options if calls[1:] else {}
        call = min(calls, key=lambda call: self._mismatch(call, ask, options))
        self.unused[call.fingerprint].remove(call)
        return call.id

    def _without_prompt(self, ask: Ask) -> list[Call]:
        calls = self.unused.get("", [])
        start = " ".join(normalise(ask.prompt[:1000]).split()) if calls else ""
        return [call for call in calls if self._has_key(call) or _described_by(call, ask, start)]

    def _has_key(self, call: Call) -> bool:
        return any(attempt.key == self.key for attempt in call.attempts)

    def _mismatch(self, call: Call, ask: Ask, options: Mapping[str, object]) -> tuple[int, ...]:
        isolated = any(attempt.worktree for attempt in call.attempts)
        return (
            # Among several launches the order of preference decides, whichever of them has this key.
            not self.relaunched and not self._has_key(call),
            call.label.split() != ask.label.split(),
            bool(call.model) and str(options.get("model", "")) not in call.model,
            call.completed and isinstance(call.result, str) == ("schema" in options),
            bool(call.standing and call.standing.cwd) and isolated != (options.get("isolation") == "worktree"),
            0 if self.relaunched else call.number,
        )


def _described_by(call: Call, ask: Ask, start: str) -> bool:
    if call.preview:
        preview = " ".join(normalise(call.preview).split())
        agrees = start.startswith(preview[:350]) if len(call.preview) > 350 else start == preview
        return agrees and call.label in ("", ask.label)
    return bool(call.label) and call.label.split() == (ask.label or ask.prompt[:60]).split()


def _by_prompt(calls: list[Call]) -> Preference:
    grouped: Preference = defaultdict(list)
    for call in calls:
        grouped[call.fingerprint].append(call)
    return grouped


def _table(calls: list[Call], arrived: dict[str, int], outcomes: Mapping[str, Entry]) -> list[Entry]:
    """Keyed by id rather than by prompt: here the evidence decides which call an ask was."""
    return [
        {"call": call.id, "prompt": call.id, "turn": 0, "arrived": arrived.get(call.id, 0)}
        | outcomes.get(call.id, outcome(call))
        for call in calls
    ]


def _one_result_each(calls: tuple[Call, ...]) -> Iterator[Call]:
    """A resume can leave several results under one key. Each competes on its own, and they are joined again later."""
    for call in calls:
        earlier = [it for it in call.attempts if it.completed and it is not call.standing]
        yield from (replace(call, id=f"{it.id}+", attempts=(it,), standing=it) for it in earlier)
        yield replace(call, attempts=tuple(it for it in call.attempts if it not in earlier)) if earlier else call


def _orderings(usable: Callable[[Call], bool], run_ids: list[str]) -> list[Callable[[list[Call]], list[Call]]]:
    def oldest_first(calls: list[Call]) -> list[Call]:
        return sorted(calls, key=lambda call: not usable(call))

    def newest_first(calls: list[Call]) -> list[Call]:
        return sorted(calls, key=lambda call: (not usable(call), -(call.standing.arrival if call.standing else 0)))

    def in_place(calls: list[Call]) -> list[Call]:
        first_run = [call for call in calls if call.standing and call.standing.run_id == run_ids[0]]
        later = [call for call in calls if usable(call) and call not in first_run]
        placed = [call if usable(call) or not later else later.pop(0) for call in first_run]
        return placed + [call for call in oldest_first(calls) if call not in placed]

    return [in_place, newest_first, oldest_first]


def _readings(replayer: Replayer) -> Iterator[Replayer]:
    """Runtimes differ on whether `args` that hold JSON as a string are parsed."""
    with suppress(ValueError, TypeError):
        args = json.loads(replayer.args or "")
        if isinstance(json.loads(args) if isinstance(args, str) else args, dict | list):
            yield with_fields(replayer, args=args if isinstance(args, str) else json.dumps(replayer.args))


def replay_history(chain: Chain, replayer: Replayer) -> History:
    """Where a task has several results, take the set under which the script reaches the most."""
    run, run_ids = chain.merged, [run.id for run in chain.runs]
    distrusted = set(chain.earlier.header.distrusted if chain.earlier else ())
    calls = list(_one_result_each(run.calls))
    arrived = arrival_order(calls, run_ids)
    done = {call.id for call in calls if call.standing and call.completed and call.standing.id not in distrusted}
    grouped = _by_prompt(calls)
    relaunched = run.resumed or bool(run.continues) or len(calls) > len(run.calls)
    orderings = _orderings(lambda call: call.id in done, run_ids) if relaunched else [list]
    preference = {prompt: orderings[0](group) for prompt, group in grouped.items()}
    table = _table(calls, arrived, {})
    best = replayer.play(table, identify=_Binder(preference, relaunched))

    def consider(other_replayer: Replayer, other: Preference) -> None:
        nonlocal replayer, preference, best
        if best.broken or done <= best.reached.keys() or (other_replayer, other) == (replayer, preference):
            return
        trace = other_replayer.play(table, identify=_Binder(other, relaunched))
        if len(done & trace.reached.keys()) > len(done & best.reached.keys()):
            replayer, preference, best = other_replayer, other, trace

    for reading in _readings(replayer):
        consider(reading, preference)
    for ordering in orderings[1:]:
        consider(replayer, {prompt: ordering(group) for prompt, group in grouped.items()})
    rivals = [it for it, group in grouped.items() if len({repr(c.result) for c in group if c.id in done}) > 1]
    for prompt in rivals[:_MAX_SWAPS] if relaunched else ():
        results = [call for call in preference[prompt] if call.id in done]
        consider(replayer, preference | {prompt: results[1:] + results[:1] + preference[prompt][len(results) :]})

    reached = best.reached
    calls = [_as_asked(call, reached[call.id]) if call.id in reached else call for call in calls]
    calls.sort(key=lambda call: reached[call.id].index if call.id in reached else MAX_CALLS + 1)
    return History(replayer, calls, best, arrived)


def _as_asked(call: Call, ask: Ask) -> Call:
    prompt = ask.prompt if call.prompt is None else call.prompt
    call = replace(call, label=ask.label, phase=call.phase or ask.phase, prompt=prompt, fingerprint=ask.fingerprint)
    was = call.standing
    if was and was.completed and not was.journalled and isinstance(was.result, str) and "schema" in ask.options:
        # Its last text looked like an answer, but the runtime was still waiting for the structured one.
        ending = Ending("process_killed", "it had not given its structured output", "nothing", spot=was.ending.spot)
        now = replace(was, ending=ending, result=None, last_words=was.result)
        return replace(call, standing=now, attempts=tuple(now if it is was else it for it in call.attempts))
    return call
