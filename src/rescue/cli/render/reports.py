"""Runs and calls on the screen."""

from collections import Counter
from collections.abc import Sequence

from rescue.cli.render.findings import show_findings
from rescue.cli.render.screen import Screen, TableRow
from rescue.journal.model import CAUSE_WORDS
from rescue.planner.findings.model import Finding
from rescue.planner.model import PlannedAttempt, PlannedCall
from rescue.reports.show import CallReport, RunReport
from rescue.support.documents import result_text
from rescue.support.text import count, duration, one_line

_COLOURS = {"clean": "green", "degraded": "yellow", "failed": "red"}


def show_report(screen: Screen, report: RunReport) -> None:
    screen.heading(_title(report), f"bold {_COLOURS[report.verdict]}")
    states = Counter(_state_in_words(call, report) for call in report.calls)
    counts = ", ".join(f"{number} {state}" for state, number in states.items())
    screen.line(counts or "It made no calls.")
    if report.activity:
        screen.line(f"{report.activity}.")
    if report.error:
        screen.line(f"The script threw: {one_line(report.error, 300)}", "red")
    if len(report.chain) > 1:
        original, *rescues = report.chain
        screen.line(f"This covers the original run {original} and {count(len(rescues), 'rescue')} of it.")
    screen.listing(report.missing_evidence, 5, "yellow")
    screen.listing(map(_duplicates_line, report.duplicates), 5, "yellow")
    _show_work_at_risk(screen, report)
    _show_calls(screen, report)
    if report.next_steps:
        screen.heading("Next")
        for step in report.next_steps:
            screen.command(step)


def _title(report: RunReport) -> str:
    name = "This run"
    if report.name:
        name = f"{one_line(report.name, 40)} ({report.run_id})"
    title = f"{name}: {report.verdict}"
    if report.live:
        title += " so far; it is live"
    if report.incomplete:
        title += "; the evidence is incomplete"
    return title


def _duplicates_line(group: Sequence[str]) -> str:
    # With --share the names are empty, and only their number is left.
    names = " and ".join(name for name in group if name)
    return f"Duplicates: {names or len(group)}"


def _show_work_at_risk(screen: Screen, report: RunReport) -> None:
    if not report.at_risk and "worktrees" not in report.not_checked:
        return
    screen.heading("Work at risk")
    lines = []
    for risk in report.at_risk:
        line = f"{one_line(risk.label, 40)}: {risk.what}"
        if risk.saved:
            line += " (saved)"
        lines.append(line)
    screen.listing(lines, 10)
    if "worktrees" in report.not_checked:
        screen.line(f"Not checked: {report.not_checked['worktrees']}.", "yellow")


def _show_calls(screen: Screen, report: RunReport) -> None:
    if not report.calls:
        return
    finding_names: dict[int, list[str]] = {}
    for finding in report.findings:
        names = finding_names.setdefault(finding.number, [])
        # The call's state already says that it never returned.
        if finding.name != "never-returned" and finding.name not in names:
            names.append(finding.name)
    screen.heading("Calls")
    rows = [_call_row(call, report, finding_names.get(call.number, [])) for call in report.calls]
    screen.table(rows, widest=26)


def _is_running(call: PlannedCall, report: RunReport) -> bool:
    """In the files, a call that is still going looks like one whose process was killed."""
    return report.live and call.cause == "process_killed"


def _state_in_words(call: PlannedCall, report: RunReport) -> str:
    if _is_running(call, report):
        return "running"
    return call.state.replace("_", " ")


def _call_row(call: PlannedCall, report: RunReport, finding_names: list[str]) -> TableRow:
    running = _is_running(call, report)
    remarks = []
    if call.cause and not running:
        remarks.append(CAUSE_WORDS[call.cause])
    remarks += finding_names
    if len(call.attempts) > 1:
        remarks.append(count(len(call.attempts), "attempt"))
    cells = [str(call.number), call.label, _state_in_words(call, report), _time_spent(call), ", ".join(remarks)]
    if call.state == "completed" or running:
        return TableRow(cells)
    return TableRow(cells, "yellow")


def _time_spent(call: PlannedCall) -> str:
    seconds = 0.0
    for attempt in call.attempts:
        if attempt.started and attempt.ended:
            seconds += attempt.ended - attempt.started
    return duration(seconds) if seconds else ""


def show_call(screen: Screen, call: CallReport) -> None:
    screen.heading(f"Call {call.number}, {one_line(call.label, 60)}: {call.state.replace('_', ' ')}")
    if call.detail:
        screen.line(call.detail)
    screen.heading("Prompt")
    if call.prompt is None:
        screen.block("Its transcript is gone.")
    else:
        screen.block(call.prompt)
    if call.attempts:
        screen.heading("Attempts")
    for attempt in call.attempts:
        screen.line(_attempt_line(attempt))
    for path in call.transcripts:
        screen.command(path, "dim")
    if call.result is not None:
        screen.heading("Result")
        screen.block(result_text(call.result))
    show_findings(screen, call.findings, run_id="")
    _show_rejected_drafts(screen, call.findings)


def _attempt_line(attempt: PlannedAttempt) -> str:
    ending = CAUSE_WORDS[attempt.cause] if attempt.cause else "completed"
    if attempt.started and attempt.ended:
        ending += f" after {duration(attempt.ended - attempt.started)}"
    return f"{attempt.id}: {ending}, {count(attempt.tool_calls, 'tool call')}"


def _show_rejected_drafts(screen: Screen, findings: Sequence[Finding]) -> None:
    drafts: list[object] = []
    for finding in findings:
        drafts += finding.drafts
    for number, draft in enumerate(drafts, 1):
        screen.heading(f"Rejected draft {number}")
        screen.block(result_text(draft))
