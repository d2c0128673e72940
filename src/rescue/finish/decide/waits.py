"""Every reason to wait: a usage limit, an outage, or a crash."""

from collections.abc import Iterator

from rescue.finish.decide.actions import Wait
from rescue.finish.decide.facts import Facts
from rescue.finish.decide.tries import attempts_in
from rescue.finish.history import Failure, History, Round
from rescue.planner.model import Plan, PlannedAttempt, PlannedCall

BACKOFF_SECONDS = (10, 30, 60, 120, 300, 600, 900, 1800)
CRASH_BACKOFF_SECONDS = (2, 8)
FOR_THE_LIMIT = "for the limit to reset"
_SECONDS_PAST_THE_RESET = 3  # for a clock that is a little ahead of the server's


def longest_wait(plan: Plan, history: History, facts: Facts) -> Wait | None:
    return max(_waits(plan, history, facts), default=None)


def _waits(plan: Plan, history: History, facts: Facts) -> Iterator[Wait]:
    models = _models_needed(plan, facts)
    for limit in limits_met(plan, history, facts):
        if any(holds_for(limit, model) for model in models):
            yield Wait((limit.resets_at or 0) + _SECONDS_PAST_THE_RESET, FOR_THE_LIMIT)
    if facts.shared_limit_until:
        yield Wait(facts.shared_limit_until + _SECONDS_PAST_THE_RESET, FOR_THE_LIMIT)

    if not history.rounds or history.rounds[-1].ended <= history.limits_waived_at:
        return
    last = history.rounds[-1]
    if needs_a_backoff(last):
        yield Wait(last.ended + BACKOFF_SECONDS[fruitless_rounds(history)], "before trying again")
    elif last.crashed:
        crashes_in_a_row = sum(past.crashed for past in history.rounds[-2:])
        yield Wait(last.ended + CRASH_BACKOFF_SECONDS[crashes_in_a_row - 1], "since Claude Code died")


def limits_met(plan: Plan, history: History, facts: Facts) -> list[Failure]:
    """Return the usage limits with a known reset that nobody has waived, and that no later attempt has got past."""
    attempts = attempts_in(plan)
    failures = [failure for past in history.rounds for failure in past.failures]
    failures += [failure_of(attempt) for attempt in attempts if attempt.trouble]
    if facts.conversation and facts.conversation.failure:
        failures.append(facts.conversation.failure)
    served = [attempt for attempt in attempts if attempt.tool_calls or not attempt.cause]

    limits = []
    for failure in failures:
        if failure.trouble != "usage_limit" or not failure.resets_at or failure.at <= history.limits_waived_at:
            continue
        if not any(_got_past(failure, attempt) for attempt in served):
            limits.append(failure)
    return limits


def failure_of(attempt: PlannedAttempt, message: str = "") -> Failure:
    at = attempt.ended or attempt.started or 1.0
    return Failure(attempt.trouble, message, at, attempt.resets_at, attempt.model, attempt.limited_model)


def _got_past(limit: Failure, attempt: PlannedAttempt) -> bool:
    if (attempt.started or 0) <= limit.at:
        return False
    return not limit.limited_model or (attempt.model != "" and holds_for(limit, attempt.model))


def holds_for(limit: Failure, model: str) -> bool:
    """Return whether the limit keeps this model from working. An unknown model may be the limited one."""
    return not limit.limited_model or model in ("", limit.model) or limit.limited_model in model.lower()


def _models_needed(plan: Plan, facts: Facts) -> list[str]:
    """Return the models that the remaining calls will use, or with no call left, that of the host."""
    chosen = chosen_model(plan, facts)
    models = [call.model or chosen or _last_model(call) or plan.setup.model for call in plan.having("run")]
    return models or [chosen or plan.setup.model]


def _last_model(call: PlannedCall) -> str:
    for attempt in reversed(call.attempts):
        if attempt.model:
            return attempt.model
    return ""


def chosen_model(plan: Plan, facts: Facts) -> str:
    """Return the model that the person has chosen for every call, or ""."""
    if facts.model:
        return facts.model
    for pair in reversed(plan.choices.model):
        if pair.startswith("*="):
            return pair.removeprefix("*=")
    return ""


def needs_a_backoff(last: Round) -> bool:
    """Return whether the round met trouble, and no limit whose end is known."""
    resets = [failure.resets_at or 0 for failure in last.failures if failure.trouble == "usage_limit"]
    return bool(last.failures) and max(resets, default=0) + _SECONDS_PAST_THE_RESET <= last.ended


def fruitless_rounds(history: History) -> int:
    """Count the rounds in a row that have ended with no advance."""
    count = 0
    for past in reversed(history.rounds):
        if past.advanced:
            break
        count += 1
    return count
