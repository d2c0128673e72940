"""Prove that the script itself retried a failed call, and that the retry did the work.

The proof is a replay in which the failed call returns what its suspected retry did. A true retry is then never made,
so fewer prompts hold the task. The next item of a loop is made all the same, if with another prompt.
"""

from rescue.journal.model import Call, holds_prompt
from rescue.journal.narrowed import Answer
from rescue.planner.replay.history import History
from rescue.planner.replay.trace import Ask, Trace

_SUSPECTS_TRIED = 3  # the nearest may be a bystander


def proven_retries(history: History) -> dict[str, str]:
    """For each failure that a retry made good, the id of that retry."""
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
    """The completed calls that were made after the failure, and whose prompts hold its whole prompt."""
    later = (call for call in completed if asks[call.id].turn >= (failure.settled or 0))
    return [call for call in later if holds_prompt(asks[call.id].prompt, failure.prompt)]


def _is_retry(failure: Ask, suspect: Call, before: Trace, after: Trace) -> bool:
    if failure.call not in after.reached or suspect.id in after.reached:
        return False
    return _times_asked(failure.prompt, after) < _times_asked(failure.prompt, before)


def _times_asked(task: str, trace: Trace) -> int:
    return sum(holds_prompt(ask.prompt, task) for ask in trace.asks)


def _tries_before(retry: Ask, first: Ask, failures: list[Ask], after: Trace) -> list[Ask]:
    """Tries in between failed too, and must fail again for the script to get to the one that worked."""
    between = [ask for ask in failures if ask.call not in after.reached and holds_prompt(ask.prompt, first.prompt)]
    return [ask for ask in (first, *between) if ask.index < retry.index]
