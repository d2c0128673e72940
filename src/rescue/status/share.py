"""Copies that are safe to paste in public.

Each is built from a list of what may stay: counts, states, causes and durations. Nothing is scrubbed out of text, so
a field that is added later stays private until somebody adds it here.
"""

from rescue.effects.model import Effect
from rescue.findings.model import Finding
from rescue.planner.carrying import describe
from rescue.planner.model import Plan, PlannedAttempt, PlannedCall, Salvage, SavedFile, Step
from rescue.runs.report import Risk, RunReport
from rescue.status.arrival import Arrival
from rescue.status.gates import Gate
from rescue.status.progress import Relaunch, RescueStatus, StepState

_WITHHELD = "the reason is withheld"
_STATES = ("open", "draft", "merged", "closed", "gone")


def _names(plan: Plan) -> dict[str, str]:
    return {call.label: f"call {call.number}" for call in reversed(plan.calls)}


def _step_title(destructive: bool) -> str:
    return "Remove a worktree" if destructive else "Free a branch"


def _finding(finding: Finding) -> Finding:
    return Finding(finding.name, finding.severity, f"call {finding.number}", finding.number, "", "", "", "", 0)


def _calls(plan: Plan) -> tuple[PlannedCall, ...]:
    phases = list(dict.fromkeys(call.phase for call in plan.calls))
    start = (plan.started or 0) - 1

    def attempt(it: PlannedAttempt) -> PlannedAttempt:
        return PlannedAttempt(
            "", "", it.started and it.started - start, it.ended and it.ended - start, it.cause, it.tool_calls
        )

    return tuple(
        PlannedCall(
            id=str(it.number),
            number=it.number,
            label=f"call {it.number}",
            phase=it.phase and f"phase {phases.index(it.phase) + 1}",
            state=it.state,
            action=it.action,
            reason="",
            cause=it.cause,
            tokens=it.tokens,
            after_gap=it.after_gap,
            attempts=tuple(map(attempt, it.attempts)),
        )
        for it in plan.calls
    )


def shared_plan(plan: Plan) -> Plan:
    names = _names(plan)

    def effect(it: Effect) -> Effect:
        return Effect(
            it.kind, it.certainty, state=it.state if it.state in _STATES else "", label=names.get(it.label, "")
        )

    def salvage(it: Salvage) -> Salvage:
        files = tuple(SavedFile("", file.status, file.size, False, file.carried) for file in it.files)
        return Salvage(
            names.get(it.label, "a worktree"), "", "", it.kind, "", "", "", "", it.commits, it.operation, files
        )

    return Plan(
        run_id="the run",
        name="",
        kind=plan.kind,
        chain=("",) * len(plan.chain),
        outcome=plan.outcome,
        launch_dir="",
        out_dir="",
        calls=_calls(plan),
        effects=tuple(map(effect, plan.effects)),
        unexplained=tuple(map(effect, plan.unexplained)),
        duplicates=tuple(("",) * len(group) for group in plan.duplicates),
        not_checked=dict.fromkeys(plan.not_checked, _WITHHELD),
        salvage=tuple(map(salvage, plan.salvage)),
        steps=tuple(
            Step(
                _step_title(it.destructive),
                "",
                it.destructive,
                "",
                it.kind,
                _step_title(it.destructive).partition(" ")[2],
            )
            for it in plan.steps
        ),
        findings=tuple(map(_finding, plan.findings)),
        tokens_saved=plan.tokens_saved,
        tokens_remaining=plan.tokens_remaining,
    )


def shared_status(status: RescueStatus, plan: Plan) -> RescueStatus:
    names = _names(plan)
    return RescueStatus(
        run_id="the run",
        out_dir="",
        steps=tuple(StepState(_step_title(it.destructive), "", it.destructive, it.done) for it in status.steps),
        relaunches=tuple(Relaunch("", it.state) for it in status.relaunches),
        missing=tuple(names.get(it, "a call") for it in status.missing),
        duplicates=tuple(("",) * len(group) for group in status.duplicates),
        salvage=tuple(Arrival(names.get(it.label, ""), it.state, it.arrived) for it in status.salvage),
        gates=tuple(Gate("a gate", names.get(it.label, ""), it.passed, it.detail) for it in status.gates),
        briefed=status.briefed,
        not_checked=dict.fromkeys(status.not_checked, _WITHHELD),
        done=status.done,
        next="",
    )


def shared_report(report: RunReport, plan: Plan) -> RunReport:
    public = shared_plan(plan)
    with_work = [ours for ours, theirs in zip(public.salvage, plan.salvage, strict=True) if theirs.has_work]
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
        at_risk=tuple(
            Risk(it.label, describe(it), risk.saved) for it, risk in zip(with_work, report.at_risk, strict=True)
        ),
        calls=public.calls,
        findings=tuple(map(_finding, report.findings)),
        next_steps=tuple(step.replace(report.run_id, "RUN") for step in report.next_steps),
    )
