"""A run as the commands see it that only look: it may be live, or its folder gone."""

from pathlib import Path

from msgspec.structs import replace

from rescue import recover
from rescue.claude.locate import find
from rescue.errors import MayBeLive
from rescue.findings.check import with_the_rest
from rescue.findings.config import quiet_findings, read_config
from rescue.findings.model import Finding
from rescue.generator.progress.status import RescueStatus, status_of, stored_plan
from rescue.journal.model import Call
from rescue.planner.case import Case
from rescue.planner.choices import Choices
from rescue.planner.model import Plan, PlannedAttempt, PlannedCall
from rescue.planner.revival import RetryState
from rescue.reports.check import examine


def default_plan(case: Case) -> Plan:
    _, plan = recover.decide(case, Choices(), RetryState())
    return plan


def findings_in(case: Case) -> list[Finding]:
    quiet = quiet_findings(case.launch_dir)
    return with_the_rest(case.findings, case.run, quiet, case.live)


def whole_session(
    reference: str, plan: Plan, offline: bool, repo: Path | None
) -> tuple[list[Call], Plan, list[Finding]]:
    """The session's own turns, the plan with a line for each of them, and the findings of it all."""
    examined = examine(*find(reference, near=repo), offline, repo)
    own = [call for call in examined.run.calls if call.origin in ("turn", "delegation")]
    return own, replace(plan, calls=(*plan.calls, *map(_as_planned, own))), examined.findings.shown


def _as_planned(call: Call) -> PlannedCall:
    attempts = tuple(map(PlannedAttempt.of, call.attempts))
    tokens = sum(attempt.tokens for attempt in call.attempts)
    reason = "it is a part of the session itself"
    return PlannedCall(
        call.id, call.number, call.name, "", call.state, "skip", reason, call.cause, tokens=tokens, attempts=attempts
    )


def gates_for(case: Case, given: tuple[str, ...]) -> tuple[str, ...]:
    return given or read_config(case.launch_dir).gates


def plan_as_it_stands(case: Case, gates: tuple[str, ...]) -> tuple[Plan, RescueStatus, bool]:
    """The stored plan or else the default one, with today's effects; its status; and whether it was stored."""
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
