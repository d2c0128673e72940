"""What Claude Code's own `resumeFromRunId` does, by version."""

import re

from rescue.journal.model import Call

# The first version on which the better resume has been seen. It may have come sooner.
_BETTER_RESUME = (2, 1, 358)
_TAKES_A_STAGED_RUN = (2, 1, 352)


def continues_staged_agents(version: tuple[int, ...]) -> bool:
    """Return whether it goes on with the agents of a run folder that was written for it."""
    return version >= _TAKES_A_STAGED_RUN


def version_numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", version)))


def continues_conversations(version: tuple[int, ...]) -> bool:
    return version >= _BETTER_RESUME


def goes_on_in_its_conversation(call: Call, version: tuple[int, ...]) -> bool:
    """Return whether the resume continues this agent, which then knows what it has published.

    One with a worktree starts afresh.
    """
    was_killed = call.cause in ("usage_limit", "process_killed")
    return continues_conversations(version) and was_killed and not any(attempt.worktree for attempt in call.attempts)


def run_again_by_resume(calls: list[Call], version: tuple[int, ...]) -> list[Call]:
    """Return the gaps, and every call after the first gap that ends the cache.

    On newer versions a usage limit does not.
    """
    repeated = []
    cache_has_ended = False
    for call in sorted(calls, key=lambda call: call.number):
        # The runtime knows nothing of a revival.
        is_gap = not any(attempt.completed and not attempt.apart for attempt in call.attempts)
        if is_gap or cache_has_ended:
            repeated.append(call)
        if is_gap and not (version >= _BETTER_RESUME and call.cause == "usage_limit"):
            cache_has_ended = True
    return repeated
