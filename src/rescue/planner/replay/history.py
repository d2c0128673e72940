"""Replay a run as it happened, to learn which agent() each recorded call was.

After one launch there is one way to do that. After a resume or a rescue a task can have several results, and later
prompts depend on which the script gets. So a few ways of handing them out are tried, and the one wins under which
the script reaches the most completed calls.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.transcripts.prompts import normalise
from rescue.claude.workflow_options import SCHEMA
from rescue.journal.chain import Chain
from rescue.journal.model import Call, Ending, holds_prompt
from rescue.journal.narrowed import Answer, Identity, TableEntry
from rescue.planner.matching.binding import Binder, KeptCall, Preference
from rescue.planner.replay.sandbox import Replayer
from rescue.planner.replay.table import arrival_order, as_it_happened
from rescue.planner.replay.trace import Ask, Trace
from rescue.support.grouping import grouped
from rescue.support.patterns import regex

_MAX_SWAPS = 24

_NUMBER = regex(r"\d+")
_SUSPECTS_TRIED = 3  # the nearest may be a bystander


class ReplayedChain(Struct):
    replayer: Replayer
    calls: list[Call]  # in the order in which the script made them, then those that it did not reach
    trace: Trace
    arrived: dict[str, int]
    # For each call that a revived agent has completed since: the call as the script last saw it.
    before_revival: dict[str, Call]

    def replay_with(self, answers: Mapping[str, Answer]) -> Trace:
        """Replay with other answers for some calls, and stand-ins for all that would be left waiting."""
        waiting = grouped(self.trace.asks, lambda ask: (ask.fingerprint, ask.label))

        def as_before(ask: Ask) -> str:
            alike = waiting.get((ask.fingerprint, ask.label))
            if not alike:
                return ""
            return alike.pop(0).call

        calls = [self.before_revival.get(call.id, call) for call in self.calls]
        return self.replayer.play(_table(calls, self.arrived, answers), fill_gaps=True, identify=as_before)


def replay_history(chain: Chain, replayer: Replayer) -> ReplayedChain:
    search = _Search(chain, replayer)
    search.try_other_reading_of_args()
    search.learn_what_was_spent()
    if search.relaunched:
        search.try_other_orders()
        search.try_swapping_rival_results()

    reached = search.trace.reached
    made = [_as_asked(call, reached[call.id]) for call in search.calls if call.id in reached]
    made.sort(key=lambda call: reached[call.id].index)
    missed = [call for call in search.calls if call.id not in reached]
    if search.trace.lacks and any(call.fingerprint for call in missed):
        search.trace.blame_the_engine()
    return ReplayedChain(search.replayer, made + missed, search.trace, search.arrived, search.before_revival)


def _table(calls: list[Call], arrived: dict[str, int], answers: Mapping[str, Answer]) -> list[TableEntry]:
    """Return a table that is keyed by id and not by prompt, since here the evidence decides which call an ask was."""
    table = []
    for call in calls:
        answer = answers.get(call.id) or as_it_happened(call)
        table.append(TableEntry(call.id, Identity("", call.id), answer, arrived=arrived.get(call.id, 0)))
    return table


class _Search:
    """Holds the best replay so far: its `replayer`, its `preference` and its `trace`."""

    def __init__(self, chain: Chain, replayer: Replayer) -> None:
        run = chain.merged
        self.first_run_id = chain.runs[0].id
        self.calls = list(_one_result_each(run.calls))
        self.relaunched = run.resumed or bool(run.continues) or len(self.calls) > len(run.calls)
        self.before_revival = _before_revival(self.calls, chain.unseen_results)
        as_the_script_saw_them = [self.before_revival.get(call.id, call) for call in self.calls]
        self.arrived = arrival_order(as_the_script_saw_them, chain.run_ids)
        self.table = _table(as_the_script_saw_them, self.arrived, {})
        self.kept = _kept_earlier(chain, self.calls)
        distrusted = chain.distrusted
        self.usable = {it.id for it in self.calls if it.standing and it.completed and it.standing.id not in distrusted}
        # A call that a later one took over from is that call, and must not pass for another with the same prompt.
        taken_over = {call.follows for call in self.calls}
        distinct = [call for call in self.calls if taken_over.isdisjoint(attempt.id for attempt in call.attempts)]
        self.by_prompt = grouped(distinct, lambda call: call.fingerprint)
        self.replayer = replayer
        self.preference = self._ordered(self._in_place if self.relaunched else list)
        self.trace = self._play(replayer, self.preference)

    def try_other_reading_of_args(self) -> None:
        other_args = _other_reading(self.replayer.args)
        if other_args is not None:
            self._consider(replace(self.replayer, args=other_args), self.preference)

    def learn_what_was_spent(self) -> None:
        while self.trace.spent and (reading := next_reading(self.trace, self.calls, self.replayer.spent)):
            self.replayer = replace(self.replayer, spent={**self.replayer.spent, **reading})
            self.trace = self._play(self.replayer, self.preference)

    def try_other_orders(self) -> None:
        for order in (self._newest_first, self._oldest_first):
            self._consider(self.replayer, self._ordered(order))

    def try_swapping_rival_results(self) -> None:
        """Try putting the first result of one prompt last, for one prompt at a time."""
        contested = [prompt for prompt, calls in self.by_prompt.items() if self._have_different_results(calls)]
        for prompt in contested[:_MAX_SWAPS]:
            calls = self.preference[prompt]
            first, *others = (call for call in calls if call.id in self.usable)
            swapped = [*others, first, *calls[len(others) + 1 :]]
            self._consider(self.replayer, self.preference | {prompt: swapped})

    def _have_different_results(self, calls: list[Call]) -> bool:
        return len({repr(call.result) for call in calls if call.id in self.usable}) > 1

    def _consider(self, replayer: Replayer, preference: Preference) -> None:
        if self.trace.broken or self._score(self.trace) == len(self.usable):
            return
        if replayer == self.replayer and preference == self.preference:
            return
        trace = self._play(replayer, preference)
        if self._score(trace) > self._score(self.trace):
            self.replayer, self.preference, self.trace = replayer, preference, trace

    def _play(self, replayer: Replayer, preference: Preference) -> Trace:
        return replayer.play(self.table, identify=Binder(preference, self.relaunched, self.kept))

    def _score(self, trace: Trace) -> int:
        return len(self.usable & trace.reached.keys())

    def _ordered(self, order: Callable[[list[Call]], list[Call]]) -> Preference:
        return {prompt: order(calls) for prompt, calls in self.by_prompt.items()}

    def _oldest_first(self, calls: list[Call]) -> list[Call]:
        return sorted(calls, key=lambda call: call.id not in self.usable)

    def _newest_first(self, calls: list[Call]) -> list[Call]:
        by_arrival = sorted(calls, key=lambda call: call.standing.arrival if call.standing else 0, reverse=True)
        return self._oldest_first(by_arrival)

    def _in_place(self, calls: list[Call]) -> list[Call]:
        """Return the first run's order, with each of its gaps filled by the next result of a later run."""
        of_first_run = [call for call in calls if call.standing and call.standing.run_id == self.first_run_id]
        later_results = [call for call in calls if call.id in self.usable and call not in of_first_run]
        placed = []
        for call in of_first_run:
            if call.id not in self.usable and later_results:
                placed.append(later_results.pop(0))
            else:
                placed.append(call)
        return placed + [call for call in self._oldest_first(calls) if call not in placed]


def _kept_earlier(chain: Chain, calls: list[Call]) -> list[KeptCall]:
    by_attempt = {call.standing.id: call for call in calls if call.standing and call.completed}
    kept = []
    for entry in chain.earlier.answered if chain.earlier else ():
        if entry.identity.fallback and entry.attempt in by_attempt:
            kept.append((by_attempt[entry.attempt], entry.identity.fallback))
    return kept


def _before_revival(calls: list[Call], unseen_results: set[str]) -> dict[str, Call]:
    before = {}
    for call in calls:
        if call.standing and call.standing.id in unseen_results:
            attempts = tuple(attempt for attempt in call.attempts if not attempt.apart)
            before[call.id] = replace(call, attempts=attempts, standing=attempts[-1])
    return before


def _one_result_each(calls: tuple[Call, ...]) -> Iterator[Call]:
    """Yield the calls with one result each.

    A resume can leave several results under one key. Each competes on its own, and they are joined again later.
    """
    for call in calls:
        spares = [attempt for attempt in call.attempts if attempt.completed and attempt is not call.standing]
        for spare in spares:
            yield replace(call, id=f"{spare.id}+", attempts=(spare,), standing=spare, origin="spare_result")
        yield replace(call, attempts=tuple(attempt for attempt in call.attempts if attempt not in spares))


def _other_reading(args: str | None) -> str | None:
    """Return the args as another runtime would read them, or None if that makes no difference.

    Some parse a string of JSON.
    """
    with suppress(ValueError):
        value = json.loads(args or "")
        if isinstance(value, dict | list):
            return json.dumps(args)
        if isinstance(value, str) and isinstance(json.loads(value), dict | list):
            return value
    return None


def _as_asked(call: Call, ask: Ask) -> Call:
    """Return the call, with what only the script knows of it."""
    prompt = ask.prompt if call.prompt is None else call.prompt
    call = replace(call, label=ask.label, phase=call.phase or ask.phase, prompt=prompt)
    call = replace(call, fingerprint=call.fingerprint or ask.fingerprint)  # a kept call's is not the ask's
    standing = call.standing
    if not standing or not standing.completed or standing.journalled:
        return call
    if not isinstance(standing.result, str) or SCHEMA not in ask.options:
        return call
    # Its last text looked like an answer, but the runtime was still waiting for the structured one.
    ending = Ending("process_killed", "it had not given its structured output", "nothing", spot=standing.ending.spot)
    killed = replace(standing, ending=ending, result=None, last_words=standing.result)
    attempts = tuple(killed if attempt is standing else attempt for attempt in call.attempts)
    return replace(call, standing=killed, attempts=attempts)


def next_reading(trace: Trace, calls: Iterable[Call], known: Mapping[int, int]) -> dict[int, int]:
    """Return the first reading that a missed prompt gives away, by its place among the readings.

    Empty if there is none.
    """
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


def proven_retries(history: ReplayedChain) -> dict[str, str]:
    """Return, for each failure that the script itself made good with a retry, the id of that retry.

    The proof is a replay in which the failed call returns what its suspected retry did. A true retry is then never
    made, so fewer prompts hold the task. The next item of a loop is made all the same, if with another prompt.
    """
    asks = history.trace.reached
    made = [call for call in history.calls if call.id in asks]
    failures = [asks[call.id] for call in made if not call.completed and asks[call.id].settled is not None]
    completed = [call for call in made if call.completed]
    suspects = {failure.call: _suspects(failure, completed, asks) for failure in failures}
    if not any(suspects.values()):
        return {}

    before = history.replay_with({})
    proven: dict[str, str] = {}
    for _ in range(_SUSPECTS_TRIED):
        trial = {gap_id: calls.pop(0) for gap_id, calls in suspects.items() if calls and gap_id not in proven}
        if not trial:
            break
        after = history.replay_with({gap_id: Answer(retry.result) for gap_id, retry in trial.items()})
        if after.how != before.how or after.broken:
            break
        for gap_id, retry in trial.items():
            if retry.id not in proven.values() and _is_retry(asks[gap_id], retry, before, after):
                for failure in _tries_before(asks[retry.id], asks[gap_id], failures, after):
                    proven[failure.call] = retry.id
    return proven


def _suspects(failure: Ask, completed: list[Call], asks: dict[str, Ask]) -> list[Call]:
    """Return the completed calls that were made after the failure, and whose prompts hold its whole prompt."""
    later = (call for call in completed if asks[call.id].turn >= (failure.settled or 0))
    return [call for call in later if holds_prompt(asks[call.id].prompt, failure.prompt)]


def _is_retry(failure: Ask, suspect: Call, before: Trace, after: Trace) -> bool:
    if failure.call not in after.reached or suspect.id in after.reached:
        return False
    return _times_asked(failure.prompt, after) < _times_asked(failure.prompt, before)


def _times_asked(task: str, trace: Trace) -> int:
    return sum(holds_prompt(ask.prompt, task) for ask in trace.asks)


def _tries_before(retry: Ask, first: Ask, failures: list[Ask], after: Trace) -> list[Ask]:
    """Return the failures that led up to a retry.

    Tries in between failed too, and must fail again for the script to get to the one that worked.
    """
    between = [ask for ask in failures if ask.call not in after.reached and holds_prompt(ask.prompt, first.prompt)]
    return [ask for ask in (first, *between) if ask.index < retry.index]
