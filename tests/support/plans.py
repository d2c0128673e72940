"""Plans and histories written out by hand, for the function that decides."""

import itertools

from rescue.finish.history import History
from rescue.planner.model import Plan, PlannedAttempt, PlannedCall

NOW = 1_800_000_000.0
_numbers = itertools.count(1)


def attempt(cause="usage_limit", *, at=NOW - 100, tool_calls=1, **fields):
    fields.setdefault("trouble", "usage_limit" if cause == "usage_limit" else "")
    return PlannedAttempt(f"a{next(_numbers)}", "wf_1", at - 1, at, cause, tool_calls, **fields)


def call(label, *attempts, **fields):
    cause = attempts[-1].cause if attempts else ""
    completed = bool(attempts) and not cause
    usual = {
        "state": "completed" if completed else "killed" if attempts else "not_started",
        "action": "reuse" if completed else "run",
        "start": "" if completed else "revive" if attempts and attempts[-1].tool_calls else "afresh",
        "ready": not completed,
        "reason": "",
    }
    return PlannedCall(label, 1, label, "", cause=cause, attempts=attempts, **usual | fields)


def plan(*calls, **fields):
    usual = {"kind": "workflow", "chain": ("wf_1",), "outcome": "relaunch", "max_parallel": 16}
    return Plan(run_id="wf_1", name="ship", launch_dir="/repo", out_dir="/plan", calls=calls, **usual | fields)


def history(of, **fields):
    """That of a `finish` which has seen all that the plan has."""
    known = {*of.chain, *(it.id for call in of.calls for it in call.attempts)}
    return History(**{"known": known} | fields)
