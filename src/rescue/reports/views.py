"""A run as the commands see it that only look: it may be live, or its folder gone."""

from msgspec.structs import replace

from rescue import recover
from rescue.errors import MayBeLive
from rescue.findings.config import read_config
from rescue.generator.checklist.progress import RescueStatus
from rescue.journal.model import Call, Run
from rescue.planner.case import Case
from rescue.planner.choices import Choices
from rescue.planner.model import Plan, PlannedAttempt, PlannedCall
from rescue.planner.revival import RetryState
from rescue.reports.status.progress import status_of, stored_plan


def default_plan(case: Case) -> Plan:
    _, plan = recover.decide(case, Choices(), RetryState())
    return plan


def with_own_turns_planned(plan: Plan, run: Run) -> Plan:
    """Return the plan with a line for each of the session's own turns."""
    own = [_as_planned(call) for call in run.calls if call.origin in ("turn", "delegation")]
    return replace(plan, calls=(*plan.calls, *own))


def _as_planned(call: Call) -> PlannedCall:
    return PlannedCall(
        id=call.id,
        number=call.number,
        label=call.name,
        phase="",
        state=call.state,
        action="skip",
        reason="it is a part of the session itself",
        cause=call.cause,
        tokens=sum(attempt.tokens for attempt in call.attempts),
        attempts=tuple(map(PlannedAttempt.of, call.attempts)),
    )


def gates_for(case: Case, given: tuple[str, ...]) -> tuple[str, ...]:
    return given or read_config(case.launch_dir).gates


def plan_as_it_stands(case: Case, gates: tuple[str, ...]) -> tuple[Plan, RescueStatus, bool]:
    """Return the stored plan or else the default one, with today's effects; its status; and whether it was stored."""
    stored = stored_plan(case)
    if case.live and not stored:
        run_id = case.run.id
        raise MayBeLive(f"{run_id} may still be running, so it has no plan.\nFollow it: rescue watch {run_id}")
    plan = stored or default_plan(case)
    status = status_of(case, plan, gates_for(case, gates))
    # When less can be checked now than then, the stored effects are the better knowledge.
    if len(case.inventory.not_checked) <= len(plan.not_checked):
        effects = case.inventory.effects
        plan = replace(plan, effects=tuple(effects.made), unexplained=tuple(effects.unexplained))
        plan = replace(plan, not_checked=status.not_checked)
    return plan, status, stored is not None
