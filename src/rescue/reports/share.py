"""Copies that are safe to paste in public.

Each is built from a list of the fields that may stay: counts, states, causes and durations. Nothing is scrubbed out of
text, so a field that is added later stays private until somebody adds it here.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import fields

from rescue.findings.model import Finding
from rescue.generator.checklist.progress import RescueStatus
from rescue.journal.effects.model import Effect
from rescue.planner.carry_salvage import describe
from rescue.planner.model import Plan, PlannedCall, Salvage, Step, StepKind
from rescue.reports.show import Risk, RunReport

Shared = TypeVar("Shared", bound=Struct)

_WITHHELD = "the reason is withheld"
_EFFECT_STATES = ("open", "draft", "merged", "closed", "gone")
_SUBJECTS: dict[StepKind, str] = {"pin": "commits", "free": "a branch", "switch": "a branch", "remove": "a worktree"}


def _only(original: Shared, kept: str, **stand_ins: Any) -> Shared:
    """Copy the fields that `kept` names, and add the stand-ins. Any other field has its default, or is empty."""
    required = [field for field in fields(original) if field.required]
    empty = {field.name: type(getattr(original, field.name))() for field in required}
    public = {name: getattr(original, name) for name in kept.split()}
    return type(original)(**empty | public | stand_ins)


def _labels_of(plan: Plan) -> dict[str, str]:
    """Return what stands for each label. Calls that share a label go by the number of the first."""
    return {call.label: f"call {call.number}" for call in reversed(plan.calls)}


def _blanks(names: Sequence[str]) -> tuple[str, ...]:
    return ("",) * len(names)


def _step(kind: StepKind, destructive: bool) -> Step:
    return Step.to(kind, _SUBJECTS.get(kind, "files"), "", destructive)


def _finding(finding: Finding) -> Finding:
    return _only(finding, "name severity number", label=f"call {finding.number}")


def _call(call: PlannedCall, plan: Plan, phases: list[str]) -> PlannedCall:
    # Times count from a second before the run, since a time of 0 would read as unknown.
    origin = (plan.started or 0) - 1
    attempts = []
    for attempt in call.attempts:
        started, ended = (moment and moment - origin for moment in (attempt.started, attempt.ended))
        attempts.append(_only(attempt, "cause tool_calls", started=started, ended=ended))
    return _only(
        call,
        "number state action cause tokens after_gap",
        id=str(call.number),
        label=f"call {call.number}",
        phase=call.phase and f"phase {phases.index(call.phase) + 1}",
        attempts=tuple(attempts),
    )


def _effect(effect: Effect, labels: dict[str, str]) -> Effect:
    state = effect.state if effect.state in _EFFECT_STATES else ""
    return _only(effect, "kind certainty", state=state, label=labels.get(effect.label, ""))


def _salvage(item: Salvage, labels: dict[str, str]) -> Salvage:
    files = tuple(_only(file, "status size carried") for file in item.files)
    return _only(item, "kind commits operation", label=labels.get(item.label, "a worktree"), files=files)


def shared_plan(plan: Plan) -> Plan:
    phases = list(dict.fromkeys(call.phase for call in plan.calls))
    labels = _labels_of(plan)
    return _only(
        plan,
        "kind outcome tokens_saved tokens_remaining",
        run_id="the run",
        chain=_blanks(plan.chain),
        calls=tuple(_call(call, plan, phases) for call in plan.calls),
        effects=tuple(_effect(effect, labels) for effect in plan.effects),
        unexplained=tuple(_effect(effect, labels) for effect in plan.unexplained),
        duplicates=tuple(map(_blanks, plan.duplicates)),
        not_checked=dict.fromkeys(plan.not_checked, _WITHHELD),
        salvage=tuple(_salvage(item, labels) for item in plan.salvage),
        steps=tuple(_step(step.kind, step.destructive) for step in plan.steps),
        findings=tuple(map(_finding, plan.findings)),
    )


def shared_status(status: RescueStatus, plan: Plan) -> RescueStatus:
    labels = _labels_of(plan)
    return _only(
        status,
        "briefed done",
        run_id="the run",
        steps=tuple(_only(it, "destructive done kind", title=_step(it.kind, False).title) for it in status.steps),
        relaunches=tuple(_only(relaunch, "state") for relaunch in status.relaunches),
        missing=tuple(labels.get(label, "a call") for label in status.missing),
        duplicates=tuple(map(_blanks, status.duplicates)),
        salvage=tuple(_only(it, "state arrived", label=labels.get(it.label, "")) for it in status.salvage),
        gates=tuple(
            _only(it, "passed detail", command="a gate", label=labels.get(it.label, "")) for it in status.gates
        ),
        not_checked=dict.fromkeys(status.not_checked, _WITHHELD),
    )


def shared_report(report: RunReport, plan: Plan) -> RunReport:
    public = shared_plan(plan)
    # The report has one risk for each piece of salvage with work, in the plan's order.
    with_work = [shared for item, shared in zip(plan.salvage, public.salvage, strict=True) if item.has_work]
    risks = zip(with_work, report.at_risk, strict=True)
    return _only(
        report,
        "kind verdict live incomplete",
        run_id=public.run_id,
        chain=public.chain,
        duplicates=public.duplicates,
        not_checked=dict.fromkeys(report.not_checked, _WITHHELD),
        at_risk=tuple(Risk(item.label, describe(item), risk.saved) for item, risk in risks),
        calls=public.calls,
        findings=tuple(map(_finding, report.findings)),
        next_steps=tuple(_public_steps(report)),
    )


def _public_steps(report: RunReport) -> Iterator[str]:
    """Yield the next steps that are a command of ours and the run's id. Any other may hold a path or a label."""
    for step in report.next_steps:
        if found := re.fullmatch(rf"(rescue [a-z]+) {re.escape(report.run_id)}", step):
            yield f"{found[1]} RUN"
