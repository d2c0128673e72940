"""How one run went."""

from typing import Any, Literal

from msgspec import Struct

from rescue.findings.check import at_least
from rescue.findings.model import Finding
from rescue.journal.model import Call
from rescue.planner.carrying import describe
from rescue.planner.model import Plan, PlannedAttempt, PlannedCall
from rescue.planner.plan import Case


class Risk(Struct, frozen=True):
    label: str
    what: str
    saved: bool


class RunReport(Struct, frozen=True):
    run_id: str
    name: str
    kind: str
    chain: tuple[str, ...]
    verdict: Literal["clean", "degraded", "failed"]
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
    newest, run_id = case.chain.newest, plan.run_id
    serious = at_least(findings, "medium")
    ended_badly = not case.live and (not newest.over or newest.error or newest.stopped)
    gaps = [call for call in plan.having("run") if call.state != "completed" and not case.live]
    none_done = bool(gaps) and not any(call.state == "completed" for call in plan.calls)
    saved = {item.name for item in stored.salvage} if stored else set()
    steps = [f"rescue watch {run_id}"] if case.live else []
    if plan.outcome != "nothing" and not case.live:
        steps.append(f"rescue {'status' if stored and stored.run_id == run_id else 'plan'} {run_id}")
    steps += [f"rescue check {run_id}"] * any(it.name != "never-returned" for it in serious)
    steps += [f"rescue retro {run_id}"] * bool((gaps or serious) and not case.live)
    return RunReport(
        run_id=run_id,
        name=plan.name,
        kind=plan.kind,
        chain=plan.chain,
        verdict="failed" if ended_badly or none_done else "degraded" if gaps or serious or plan.duplicates else "clean",
        live=case.live,
        incomplete=bool(case.chain.merged.damage),
        missing_evidence=case.chain.merged.damage_messages,
        not_checked=plan.not_checked | ({} if case.inventory.repository else {"worktrees": "no repository was found"}),
        duplicates=plan.duplicates,
        at_risk=tuple(Risk(it.label, describe(it), it.name in saved) for it in plan.salvage if it.has_work),
        calls=plan.calls,
        findings=tuple(serious),
        next_steps=tuple(steps[:3]),
    )


def report_on_call(call: Call, plan: Plan, findings: list[Finding]) -> CallReport:
    planned = next((it for it in plan.calls if it.id == call.id), None)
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
