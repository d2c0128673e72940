"""How one run went."""

from typing import Any, Literal

from msgspec import Struct

from rescue.findings.check import at_least
from rescue.findings.model import Finding
from rescue.journal.effects.model import Effect
from rescue.journal.model import Call
from rescue.journal.standing import Standing
from rescue.planner.carry_salvage import describe
from rescue.planner.case import Case
from rescue.planner.model import Plan, PlannedAttempt, PlannedCall
from rescue.reports.check import Examination
from rescue.reports.refusals import tools_refused_to
from rescue.reports.standing import standing_of_case
from rescue.support.secrets import mask

Grade = Literal["clean", "degraded", "failed"]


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
    standing: Standing | None = None  # None in a shared copy
    published: tuple[Effect, ...] = ()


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
    refused: tuple[str, ...]  # the tools that its agent had been refused when it gave the result


def report_on(case: Case, plan: Plan, examination: Examination, stored: Plan | None) -> RunReport:
    standing = standing_of_case(case)
    serious = at_least(examination.findings.shown, "medium")
    saved = {item.name for item in stored.salvage} if stored else set()
    not_checked = dict(plan.not_checked)
    if not case.inventory.repository:
        not_checked["worktrees"] = "no repository was found"
    return RunReport(
        run_id=plan.run_id,
        name=plan.name,
        kind=plan.kind,
        chain=plan.chain,
        verdict=_grade(case, standing, is_doubted=bool(serious or plan.duplicates)),
        live=case.live,
        incomplete=bool(examination.run.damage),
        missing_evidence=examination.run.damage_messages,
        not_checked=not_checked,
        duplicates=plan.duplicates,
        at_risk=tuple(Risk(item.label, describe(item), item.name in saved) for item in plan.salvage if item.has_work),
        calls=plan.calls,
        findings=tuple(serious),
        next_steps=_next_steps(standing, serious),
        error=mask(case.chain.newest.error),
        activity=standing.sentence if standing.is_under_way else "",
        standing=standing,
        published=plan.effects,
    )


def _grade(case: Case, standing: Standing, is_doubted: bool) -> Grade:
    if standing.finished or case.live:
        return "degraded" if is_doubted else "clean"
    if standing.completed and case.chain.newest.came_to_its_end:
        return "degraded"
    return "failed"


def _next_steps(standing: Standing, serious: list[Finding]) -> tuple[str, ...]:
    """Return the chain's next step, and then the commands that look closer at what went wrong."""
    commands = []
    if standing.calls or not standing.finished:  # a session with no subagent has no results to take out
        commands.append(standing.next_step.command)
    if any(finding.name != "never-returned" for finding in serious):
        commands.append(f"rescue check {standing.run_id}")
    if not standing.is_under_way and (serious or not standing.finished):
        commands.append(f"rescue retro {standing.run_id}")
    return tuple(commands)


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
        refused=tools_refused_to(call),
    )
