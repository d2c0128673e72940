"""When a call has had its tries."""

from rescue.finish.history import History
from rescue.journal.model import OWN_FAULTS
from rescue.planner.model import Plan, PlannedAttempt, PlannedCall
from rescue.planner.narrowing.model import HELD

TRIES = 3  # for a call that fails on its own, or that Claude Code dies in
_STOPPED_AT_THE_START = ("not_continued", "unverified")
_STOPPED_BY_US = (*_STOPPED_AT_THE_START, "lacked_tool")


def has_finished(plan: Plan) -> bool:
    return plan.outcome == "nothing" and not held_calls(plan) and not plan.live


def held_calls(plan: Plan) -> list[PlannedCall]:
    """Return the calls that are left out because they have had their tries."""
    return [call for call in plan.calls if call.reason == HELD]


def out_of_tries(plan: Plan, history: History) -> frozenset[str]:
    """Return the last attempt of each call that is not to be started again."""
    last_attempts = set()
    for call in plan.having("run"):
        is_a_gap = call.attempts and call.state != "completed"
        if is_a_gap and max(_wasted_tries(call, history), crashes_in(call, history)) >= TRIES:
            last_attempts.add(call.attempts[-1].id)
    return frozenset(last_attempts - history.excused)


def crashes_in(call: PlannedCall, history: History) -> int:
    return sum(attempt.id in history.crashed for attempt in call.attempts)


def last_real_attempt(call: PlannedCall) -> str:
    """Return the id of the call's last attempt that our hook did not stop before its first step, or ""."""
    for attempt in reversed(call.attempts):
        if attempt.cause not in _STOPPED_AT_THE_START:
            return attempt.id
    return ""


def ready_to_revive(plan: Plan) -> set[str]:
    """Return the attempts that go on at once, whatever the results of others turn out to be."""
    return {last_real_attempt(call) for call in plan.calls if call.start == "revive" and call.ready}


def attempts_in(plan: Plan) -> list[PlannedAttempt]:
    return [attempt for call in plan.calls for attempt in call.attempts]


def _wasted_tries(call: PlannedCall, history: History) -> int:
    """Count the tries that came to nothing. Lost work counts too, or a call too long for one window would never end."""
    if call.start == "revive":
        return 0
    revived = {attempt.revives for attempt in call.attempts}
    wasted = 0
    failed_before = False
    for attempt in call.attempts:
        if not attempt.cause or attempt.id in revived:
            continue
        if attempt.id not in history.ours:
            failed_before = failed_before or _failed_on_its_own(attempt)
        elif attempt.cause not in _STOPPED_BY_US and (attempt.tool_calls or _failed_on_its_own(attempt)):
            wasted += 1
    return wasted + failed_before


def _failed_on_its_own(attempt: PlannedAttempt) -> bool:
    return attempt.cause in (*OWN_FAULTS, "stall", "unknown", "interrupted") and not attempt.trouble
