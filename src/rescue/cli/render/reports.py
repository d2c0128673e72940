"""Runs, calls and findings on the screen."""

from collections import Counter
from collections.abc import Sequence

from rescue.cli.render.screen import Screen
from rescue.findings.model import Finding
from rescue.generator.handoff import result_text
from rescue.journal.model import CAUSE_WORDS
from rescue.planner.model import PlannedCall
from rescue.runs.report import CallReport, RunReport
from rescue.text import count, duration, one_line, some

_COLOURS = {"high": "red", "medium": "yellow", "low": "dim", "clean": "green", "degraded": "yellow", "failed": "red"}


def show_findings(screen: Screen, findings: Sequence[Finding], run_id: str) -> None:
    """Those that say the same thing of many calls are shown once."""
    alike: dict[tuple[str, str, str], list[Finding]] = {}
    for finding in findings:
        alike.setdefault((finding.name, finding.message, finding.quote), []).append(finding)
    for finding, *others in alike.values():
        subject = f"{one_line(finding.label, 50)} (call {finding.number})"
        screen.heading(f"{finding.severity} {finding.name}: {subject}", _COLOURS[finding.severity])
        screen.line(finding.message)
        screen.line(one_line(finding.quote, 300), mark="> ")
        if finding.file:
            screen.command(f"{finding.file}:{finding.line}", "dim")
        if others:
            screen.line(f"The same {count(len(others), 'more time')}: {some(it.label for it in others)}")
        if finding.drafts and run_id:
            screen.line(f"See {count(len(finding.drafts), 'rejected draft')}: rescue show {run_id} {finding.number}")


def _state(call: PlannedCall, report: RunReport) -> str:
    return "running" if report.live and call.cause == "process_killed" else call.state.replace("_", " ")


def _row(call: PlannedCall, report: RunReport, flags: Sequence[str]) -> tuple[list[str], str]:
    running = (state := _state(call, report)) == "running"
    seconds = sum((it.ended or 0) - (it.started or 0) for it in call.attempts if it.started and it.ended)
    remarks = [CAUSE_WORDS[call.cause]] * bool(call.cause and not running) + list(flags)
    remarks += [count(len(call.attempts), "attempt")] * (len(call.attempts) > 1)
    cells = [str(call.number), call.label, state, duration(seconds) if seconds else "", ", ".join(remarks)]
    return cells, "" if call.state == "completed" or running else "yellow"


def show_report(screen: Screen, report: RunReport) -> None:
    name = f"{one_line(report.name, 40)} ({report.run_id})" if report.name else "This run"
    remarks = " so far; it is live" * report.live + "; the evidence is incomplete" * report.incomplete
    screen.heading(f"{name}: {report.verdict}{remarks}", f"bold {_COLOURS[report.verdict]}")
    states = Counter(_state(call, report) for call in report.calls)
    screen.line(", ".join(f"{number} {state}" for state, number in states.items()) or "It made no calls.")
    if report.error:
        screen.line(f"The script threw: {one_line(report.error, 300)}", "red")
    if report.chain[1:]:
        screen.line(
            f"This covers the original run {report.chain[0]} and {count(len(report.chain) - 1, 'rescue')} of it."
        )
    screen.listing(report.missing_evidence, 5, "yellow")
    screen.listing(
        (f"Duplicates: {' and '.join(filter(None, it)) or len(it)}" for it in report.duplicates), 5, "yellow"
    )
    if report.at_risk or "worktrees" in report.not_checked:
        screen.heading("Work at risk")
        screen.listing((f"{one_line(it.label, 40)}: {it.what}{' (saved)' * it.saved}" for it in report.at_risk), 10)
        if "worktrees" in report.not_checked:
            screen.line(f"Not checked: {report.not_checked['worktrees']}.", "yellow")
    flags: dict[int, dict[str, None]] = {}
    for finding in report.findings:
        if finding.name != "never-returned":
            flags.setdefault(finding.number, {})[finding.name] = None
    if report.calls:
        screen.heading("Calls")
        screen.table([_row(call, report, list(flags.get(call.number, ()))) for call in report.calls], widest=26)
    if report.next_steps:
        screen.heading("Next")
        for step in report.next_steps:
            screen.command(step)


def show_call(screen: Screen, call: CallReport) -> None:
    screen.heading(f"Call {call.number}, {one_line(call.label, 60)}: {call.state.replace('_', ' ')}")
    if call.detail:
        screen.line(call.detail)
    screen.heading("Prompt")
    screen.block("Its transcript is gone." if call.prompt is None else call.prompt)
    if call.attempts:
        screen.heading("Attempts")
    for it in call.attempts:
        took = f" after {duration(it.ended - it.started)}" if it.started and it.ended else ""
        screen.line(
            f"{it.id}: {CAUSE_WORDS[it.cause] if it.cause else 'completed'}{took}, {count(it.tool_calls, 'tool call')}"
        )
    for path in call.transcripts:
        screen.command(path, "dim")
    if call.result is not None:
        screen.heading("Result")
        screen.block(result_text(call.result))
    show_findings(screen, call.findings, run_id="")
    for number, draft in enumerate((draft for finding in call.findings for draft in finding.drafts), 1):
        screen.heading(f"Rejected draft {number}")
        screen.block(result_text(draft))
