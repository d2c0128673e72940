"""Copies that are safe to paste in public.

Each is built from a list of what may stay: counts, states, causes and durations. Nothing is scrubbed out of text, so
a field that is added later stays private until somebody adds it here.
"""

from collections.abc import Sequence

from rescue.generator.progress.arrival import Arrival
from rescue.generator.progress.gates import Gate
from rescue.generator.progress.status import Relaunch, RescueStatus, StepState
from rescue.journal.effects.model import Effect
from rescue.planner.carrying import describe
from rescue.planner.findings.model import Finding
from rescue.planner.model import STEP_VERBS, Plan, PlannedAttempt, PlannedCall, Salvage, SavedFile, Step, StepKind
from rescue.reports.show import Risk, RunReport

_WITHHELD = "the reason is withheld"
_EFFECT_STATES = ("open", "draft", "merged", "closed", "gone")


def _public_labels(plan: Plan) -> dict[str, str]:
    """What stands for each label. Calls that share a label go by the number of the first."""
    labels: dict[str, str] = {}
    for call in plan.calls:
        labels.setdefault(call.label, f"call {call.number}")
    return labels


_SUBJECTS: dict[StepKind, str] = {"pin": "commits", "free": "a branch", "switch": "a branch", "remove": "a worktree"}


def _step(step: Step) -> Step:
    return Step.to(step.kind, _SUBJECTS.get(step.kind, "files"), command="", destructive=step.destructive)


def _step_state(step: StepState) -> StepState:
    title = f"{STEP_VERBS[step.kind]} {_SUBJECTS.get(step.kind, 'files')}"
    return StepState(title, command="", destructive=step.destructive, done=step.done, kind=step.kind)


def _blanks(names: Sequence[str]) -> tuple[str, ...]:
    """As many empty names as there were names."""
    return ("",) * len(names)


def _finding(finding: Finding) -> Finding:
    return Finding(
        name=finding.name,
        severity=finding.severity,
        label=f"call {finding.number}",
        number=finding.number,
        attempt="",
        message="",
        quote="",
        file="",
        line=0,
    )


def _seconds_after(origin: float, moment: float | None) -> float | None:
    if not moment:
        return moment
    return moment - origin


def _attempt(attempt: PlannedAttempt, origin: float) -> PlannedAttempt:
    return PlannedAttempt(
        id="",
        run_id="",
        started=_seconds_after(origin, attempt.started),
        ended=_seconds_after(origin, attempt.ended),
        cause=attempt.cause,
        tool_calls=attempt.tool_calls,
    )


def _calls(plan: Plan) -> tuple[PlannedCall, ...]:
    phases = list(dict.fromkeys(call.phase for call in plan.calls))
    # Times count from a second before the run, since a time of 0 would read as unknown.
    origin = (plan.started or 0) - 1
    return tuple(_call(call, phases, origin) for call in plan.calls)


def _call(call: PlannedCall, phases: list[str], origin: float) -> PlannedCall:
    return PlannedCall(
        id=str(call.number),
        number=call.number,
        label=f"call {call.number}",
        phase=f"phase {phases.index(call.phase) + 1}" if call.phase else "",
        state=call.state,
        action=call.action,
        reason="",
        cause=call.cause,
        tokens=call.tokens,
        after_gap=call.after_gap,
        attempts=tuple(_attempt(attempt, origin) for attempt in call.attempts),
    )


def _effect(effect: Effect, labels: dict[str, str]) -> Effect:
    state = effect.state if effect.state in _EFFECT_STATES else ""
    return Effect(effect.kind, effect.certainty, state=state, label=labels.get(effect.label, ""))


def _file(file: SavedFile) -> SavedFile:
    return SavedFile(path="", status=file.status, size=file.size, secret=False, carried=file.carried)


def _salvage(item: Salvage, labels: dict[str, str]) -> Salvage:
    return Salvage(
        label=labels.get(item.label, "a worktree"),
        call="",
        name="",
        kind=item.kind,
        folder="",
        source="",
        restore="",
        commits=item.commits,
        operation=item.operation,
        files=tuple(map(_file, item.files)),
    )


def _arrival(arrival: Arrival, labels: dict[str, str]) -> Arrival:
    return Arrival(labels.get(arrival.label, ""), arrival.state, arrival.arrived)


def _gate(gate: Gate, labels: dict[str, str]) -> Gate:
    return Gate("a gate", labels.get(gate.label, ""), gate.passed, gate.detail)


def shared_plan(plan: Plan) -> Plan:
    labels = _public_labels(plan)
    return Plan(
        run_id="the run",
        name="",
        kind=plan.kind,
        chain=_blanks(plan.chain),
        outcome=plan.outcome,
        launch_dir="",
        out_dir="",
        calls=_calls(plan),
        effects=tuple(_effect(effect, labels) for effect in plan.effects),
        unexplained=tuple(_effect(effect, labels) for effect in plan.unexplained),
        duplicates=tuple(map(_blanks, plan.duplicates)),
        not_checked=dict.fromkeys(plan.not_checked, _WITHHELD),
        salvage=tuple(_salvage(item, labels) for item in plan.salvage),
        steps=tuple(map(_step, plan.steps)),
        findings=tuple(map(_finding, plan.findings)),
        tokens_saved=plan.tokens_saved,
        tokens_remaining=plan.tokens_remaining,
    )


def shared_status(status: RescueStatus, plan: Plan) -> RescueStatus:
    labels = _public_labels(plan)
    return RescueStatus(
        run_id="the run",
        out_dir="",
        steps=tuple(map(_step_state, status.steps)),
        relaunches=tuple(Relaunch("", relaunch.state) for relaunch in status.relaunches),
        missing=tuple(labels.get(label, "a call") for label in status.missing),
        duplicates=tuple(map(_blanks, status.duplicates)),
        salvage=tuple(_arrival(arrival, labels) for arrival in status.salvage),
        gates=tuple(_gate(gate, labels) for gate in status.gates),
        briefed=status.briefed,
        not_checked=dict.fromkeys(status.not_checked, _WITHHELD),
        done=status.done,
        next="",
    )


def _risks(report: RunReport, plan: Plan) -> tuple[Risk, ...]:
    """The report has one risk for each piece of salvage with work, in the plan's order."""
    labels = _public_labels(plan)
    with_work = [_salvage(item, labels) for item in plan.salvage if item.has_work]
    risks = []
    for item, risk in zip(with_work, report.at_risk, strict=True):
        risks.append(Risk(item.label, describe(item), risk.saved))
    return tuple(risks)


def shared_report(report: RunReport, plan: Plan) -> RunReport:
    public = shared_plan(plan)
    return RunReport(
        run_id=public.run_id,
        name="",
        kind=report.kind,
        chain=public.chain,
        verdict=report.verdict,
        live=report.live,
        incomplete=report.incomplete,
        missing_evidence=(),
        duplicates=public.duplicates,
        not_checked=dict.fromkeys(report.not_checked, _WITHHELD),
        at_risk=_risks(report, plan),
        calls=public.calls,
        findings=tuple(map(_finding, report.findings)),
        next_steps=tuple(step.replace(report.run_id, "RUN") for step in report.next_steps),
    )
