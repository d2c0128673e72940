"""Check from the transcripts that a round did what was promised. Neither the plan nor the hook is taken at its word."""

from collections import Counter
from collections.abc import Iterator

from rescue.claude import workflow_options
from rescue.claude.transcripts.told import was_told
from rescue.finish.decide.tries import last_real_attempt
from rescue.finish.history import Promise
from rescue.finish.planning import RoundPlan
from rescue.journal.model import MODEL_FAMILIES, Attempt, Call
from rescue.support.text import one_line


def promises_of(planned: RoundPlan) -> list[Promise]:
    """Return what the plan that the person was shown says of each call."""
    verdicts = {verdict.call.id: verdict for verdict in planned.shown.narrowing.verdicts}
    promises = []
    for call in planned.shown.plan.calls:
        fate = call.start or ("reuse" if call.action == "reuse" else "skip")
        model = str(call.changes.get(workflow_options.MODEL, ""))
        promises.append(
            Promise(call.label, verdicts[call.id].fingerprint, fate, last_real_attempt(call), call.told, model)
        )
    return promises


def departures(promises: list[Promise], calls: list[Call], new: set[str]) -> list[str]:
    """Return a sentence for each promise that the attempts in `new` have broken."""
    workers = [(call, attempt) for call in calls for attempt in call.attempts if attempt.id in new and _worked(attempt)]
    found = [*_fresh_starts(promises, workers, calls), *_choices_missed(promises, workers)]
    return list(dict.fromkeys(found))


def _worked(attempt: Attempt) -> bool:
    return attempt.completed or any(tool.fate != "denied" for tool in attempt.tools)


def _fresh_starts(promises: list[Promise], workers: list[tuple[Call, Attempt]], calls: list[Call]) -> Iterator[str]:
    """Yield each call that an agent began from the start, although it was to be revived, reused or skipped."""
    revived = {attempt.revives for call in calls for attempt in call.attempts if _worked(attempt)}
    fresh = [(call, attempt) for call, attempt in workers if not attempt.revives]
    unexplained = Counter(call.fingerprint for call, _ in fresh)
    unexplained.subtract(promise.fingerprint for promise in promises if promise.fate == "afresh")
    restarted = {earlier.id for call, _ in fresh for earlier in call.attempts}
    # A script may well make one prompt again, as in a loop. Then its replay takes that for a call of its own.
    spare = {call.fingerprint for call, _ in fresh if call.origin == "spare_result"}

    for promise in promises:
        label = one_line(promise.label, 60)
        is_unexplained = unexplained[promise.fingerprint] > 0
        if promise.fate == "revive" and is_unexplained and promise.attempt not in revived:
            yield f"{label} was to go on where it stopped, but started afresh, and may have repeated its steps."
        elif (
            promise.fate == "reuse"
            and is_unexplained
            and (promise.attempt in restarted or promise.fingerprint in spare)
        ):
            yield f"{label} was to be reused, but ran again."
        elif promise.fate == "skip" and is_unexplained and promise.attempt in restarted:
            yield f"{label} was to be skipped, but ran."


def _choices_missed(promises: list[Promise], workers: list[tuple[Call, Attempt]]) -> Iterator[str]:
    for promise in promises:
        if not promise.told and not promise.model:
            continue
        label = one_line(promise.label, 60)
        attempts = [attempt for call, attempt in workers if _is_the_call_of(promise, call)]
        if attempts and promise.told and not any(was_told(attempt, promise.told) for attempt in attempts):
            yield f"{label} ran without what --tell was to tell it."
        if attempts and promise.model and not any(_may_be(promise.model, attempt.model) for attempt in attempts):
            yield f"{label} ran on {one_line(attempts[0].model, 60)}, and not on {one_line(promise.model, 60)}."


def _is_the_call_of(promise: Promise, call: Call) -> bool:
    if promise.attempt:
        return any(attempt.id == promise.attempt for attempt in call.attempts)
    return (call.fingerprint, call.name) == (promise.fingerprint, promise.label)


def _may_be(chosen: str, used: str) -> bool:
    """Return False only if the two names are of different families. An alias may stand for anything."""
    families = [{family for family in MODEL_FAMILIES if family in name.lower()} for name in (chosen, used)]
    return not all(families) or bool(families[0] & families[1])
