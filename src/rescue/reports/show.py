"""How one run went."""

from typing import Any, Literal

from msgspec import Struct

from rescue.findings.check import at_least
from rescue.findings.model import Finding
from rescue.inventory.liveness import activity_of
from rescue.journal.model import Call
from rescue.planner.carry_salvage import describe
from rescue.planner.case import Case
from rescue.planner.model import Plan, PlannedAttempt, PlannedCall
from rescue.support.secrets import mask

Grade = Literal["clean", "degraded", "failed"]
_MAX_NEXT_STEPS = 3


class Risk(Struct, frozen=True):
    label: str
    what: str
    saved: bool


class RunReport(Struct, frozen=True):
    run_id: str
    name: str
    kind: str
    chain: tuple[str, ...]
    verdict: Grade
    live: bool
    incomplete: bool  # some of the evidence is missing or unreadable
    missing_evidence: tuple[str, ...]
    not_checked: dict[str, str]
    duplicates: tuple[tuple[str, ...], ...]
    at_risk: tuple[Risk, ...]
    calls: tuple[PlannedCall, ...]
    findings: tuple[Finding, ...]
    next_steps: tuple[str, ...]
    error: str = ""  # what the script threw
    activity: str = ""  # what is going on in it now


class CallReport(Struct, frozen=True):
    number: int
    label: str
    state: str
    cause: str
    detail: str
    prompt: str | None
    attempts: tuple[PlannedAttempt, ...]
    transcripts: tuple[str, ...]
    result: Any
    findings: tuple[Finding, ...]


def report_on(case: Case, plan: Plan, findings: list[Finding], stored: Plan | None) -> RunReport:
    serious = at_least(findings, "medium")
    saved = {item.name for item in stored.salvage} if stored else set()
    not_checked = dict(plan.not_checked)
    if not case.inventory.repository:
        not_checked["worktrees"] = "no repository was found"
    return RunReport(
        run_id=plan.run_id,
        name=plan.name,
        kind=plan.kind,
        chain=plan.chain,
        verdict=_grade(case, plan, serious),
        live=case.live,
        incomplete=bool(case.chain.merged.damage),
        missing_evidence=case.chain.merged.damage_messages,
        not_checked=not_checked,
        duplicates=plan.duplicates,
        at_risk=tuple(Risk(item.label, describe(item), item.name in saved) for item in plan.salvage if item.has_work),
        calls=plan.calls,
        findings=tuple(serious),
        next_steps=tuple(_next_steps(case, plan, serious, stored)[:_MAX_NEXT_STEPS]),
        error=mask(case.chain.newest.error),
        activity=activity_of(case.chain, case.live)[0],
    )


def _has_gaps(case: Case, plan: Plan) -> bool:
    """In a live run, a call without a result is only under way."""
    return not case.live and any(call.state != "completed" for call in plan.having("run"))


def _grade(case: Case, plan: Plan, serious: list[Finding]) -> Grade:
    if not case.live and not case.finished:
        none_completed = not any(call.state == "completed" for call in plan.calls)
        if none_completed or not case.chain.newest.came_to_its_end:
            return "failed"
        return "degraded"
    return "degraded" if serious or plan.duplicates else "clean"


def _next_steps(case: Case, plan: Plan, serious: list[Finding], stored: Plan | None) -> list[str]:
    commands = []
    if to_follow := activity_of(case.chain, case.live)[1]:
        commands.append(to_follow.split()[1])
    elif not case.finished:
        commands += ["finish", "status"] if stored and stored.run_id == plan.run_id else ["plan"]
    if any(finding.name != "never-returned" for finding in serious):
        commands.append("check")
    if _has_gaps(case, plan) or (serious and not case.live):
        commands.append("retro")
    return [f"rescue {command} {plan.run_id}" for command in commands]


def report_on_call(call: Call, plan: Plan, findings: list[Finding]) -> CallReport:
    planned = next((planned for planned in plan.calls if planned.id == call.id), None)
    return CallReport(
        number=call.number,
        label=call.name,
        state=call.state,
        cause=call.cause,
        detail=planned.detail if planned else "",
        prompt=call.prompt,
        attempts=planned.attempts if planned else (),
        transcripts=tuple(path for attempt in call.attempts for path in attempt.transcripts),
        result=call.result,
        findings=tuple(finding for finding in findings if finding.number == call.number),
    )
