"""Prove that the script itself retried a failed call, and that the retry did the work."""

from rescue.journal.model import Call
from rescue.replay.history import History
from rescue.replay.sandbox import Ask, Trace

_SUSPECTS_TRIED = 3  # the nearest may be a bystander


def holds_prompt(whole: str | None, part: str | None) -> bool:
    """Whether `whole` holds all of `part`, and not as the start of a longer word: issue-12 does not hold issue-1."""
    part = (part or "").strip()
    if not whole or not part or (start := whole.find(part)) < 0:
        return False
    return not (part[-1].isalnum() and whole[start + len(part) :][:1].isalnum())


def proven_retries(history: History) -> dict[str, str]:
    """For each failure that a retry made good, the id of that retry.

    The proof is a replay in which the failed call returns what its suspected retry did. A true retry is then never
    made, so fewer prompts hold the task. The next item of a loop is made all the same, if with another prompt.
    """
    asks = history.trace.reached
    made = [call for call in history.calls if call.id in asks]
    failures = [call for call in made if not call.completed and asks[call.id].settled is not None]
    suspects = {gap.id: _suspects(gap, made, asks) for gap in failures}
    if not any(suspects.values()):
        return {}
    before = history.replay_with({})
    proven: dict[str, str] = {}
    for _ in range(_SUSPECTS_TRIED):
        trial = {gap_id: calls.pop(0) for gap_id, calls in suspects.items() if calls and gap_id not in proven}
        if not trial:
            break
        after = history.replay_with({gap_id: {"output": retry.result} for gap_id, retry in trial.items()})
        if after.how != before.how or after.broken:
            break
        reached = after.reached
        for gap_id, retry in trial.items():
            task = asks[gap_id].prompt
            if gap_id not in reached or retry.id in reached or retry.id in proven.values():
                continue
            if _times_asked(task, after) < _times_asked(task, before):
                # Tries in between failed too, and must fail again for the script to get to the one that worked.
                between = [it.id for it in failures if it.id not in reached and holds_prompt(asks[it.id].prompt, task)]
                proven |= {it: retry.id for it in (gap_id, *between) if asks[it].index < asks[retry.id].index}
    return proven


def _times_asked(task: str, trace: Trace) -> int:
    return sum(holds_prompt(ask.prompt, task) for ask in trace.asks)


def _suspects(gap: Call, made: list[Call], asks: dict[str, Ask]) -> list[Call]:
    failed_on = asks[gap.id].settled or 0
    later = (call for call in made if asks[call.id].turn >= failed_on and call.completed)
    return [call for call in later if holds_prompt(asks[call.id].prompt, asks[gap.id].prompt)]
