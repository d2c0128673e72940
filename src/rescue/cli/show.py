from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from rescue.claude.locate import find
from rescue.cli import options
from rescue.cli.open_run import look_at
from rescue.cli.options import print_or_show
from rescue.cli.render.findings import show_findings
from rescue.cli.render.screen import Screen, TableRow
from rescue.errors import BadUsage
from rescue.journal.model import CAUSE_WORDS
from rescue.planner.choices import select_calls
from rescue.planner.model import PlannedCall
from rescue.reports.check import examine_case
from rescue.reports.overview import or_newest_session
from rescue.reports.share import shared_report
from rescue.reports.show import CallReport, Risk, RunReport, report_on, report_on_call
from rescue.reports.status.progress import stored_plan
from rescue.reports.views import default_plan, with_own_turns_planned
from rescue.support.documents import result_text
from rescue.support.secrets import mask
from rescue.support.text import count, duration, one_line, some

_COLOURS = {"clean": "green", "degraded": "yellow", "failed": "red"}


@click.command("show")
@options.run_argument
@click.argument("call", required=False)
@options.json_option
@options.share_option
@options.offline_option
@options.repo_option
def command(run: str | None, call: str | None, as_json: bool, share: bool, offline: bool, repo: Path | None) -> None:
    """Show a run's verdict, the work at risk and its calls. With CALL: its prompt, attempts, result and findings.

    RUN may also be a session, whose own turns are then calls, or the id of one of a run's agents.
    """
    if share and call is not None:
        raise BadUsage("A call in full is all transcript text, so it cannot be shared.\nLeave out CALL or --share.")

    reference = or_newest_session(run)
    case = look_at(reference, offline, repo)
    session_files = None
    if case.run.kind == "session" and not case.run.is_from_a_pack:
        _, session_files = find(reference, near=repo)
    examination = examine_case(case, session_files, offline, repo)
    plan = with_own_turns_planned(default_plan(case), examination.run)

    if call is None:
        report = report_on(case, plan, examination, stored_plan(case))
        if share:
            report = shared_report(report, plan)
        print_or_show(as_json, report, _show_report)
        return
    named = select_calls(call, list(examination.run.calls))
    if len(named) > 1:
        numbers = some([str(call.number) for call in named], 10)
        raise BadUsage(f"{one_line(call)} fits {len(named)} calls.\nGive one of their numbers: {numbers}.")
    one = report_on_call(named[0], plan, examination.findings.shown)
    print_or_show(as_json, one, _show_call)


def _show_report(screen: Screen, report: RunReport) -> None:
    screen.heading(_title(report), f"bold {_COLOURS[report.verdict]}")
    if report.standing and (report.standing.calls or not report.standing.finished):
        screen.line(f"{report.standing.sentence}.")
    if report.error:
        screen.line(f"The script threw: {one_line(report.error, 300)}", "red")
    if len(report.chain) > 1:
        original, *rescues = report.chain
        screen.line(f"This covers the original run {original} and {count(len(rescues), 'rescue')} of it.")
    screen.listing(report.missing_evidence, 5, "yellow")
    screen.listing(map(_duplicates_line, report.duplicates), 5, "yellow")
    _show_work_at_risk(screen, report)
    if report.published:
        screen.heading("Published")
        screen.listing((mask(effect.describe()) for effect in report.published), 20, where=" with --json")
    _show_calls(screen, report)
    if report.next_steps:
        screen.heading("Next")
        for step in report.next_steps:
            screen.command(step)


def _show_calls(screen: Screen, report: RunReport) -> None:
    if not report.calls:
        screen.line("It made no calls.")
        return
    states = Counter(_state_in_words(call, report) for call in report.calls)
    counts = ", ".join(f"{number} {state}" for state, number in states.items())
    screen.heading(f"Calls: {counts}")
    screen.table([_call_row(call, report) for call in report.calls], widest=26)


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
    screen.listing(map(_risk_line, report.at_risk), 10)
    if "worktrees" in report.not_checked:
        screen.line(f"Not checked: {report.not_checked['worktrees']}.", "yellow")


def _risk_line(risk: Risk) -> str:
    line = f"{one_line(risk.label, 40)}: {risk.what}"
    if risk.saved:
        line += " (saved)"
    return line


def _state_in_words(call: PlannedCall, report: RunReport) -> str:
    # In the files, a call that is still going looks like one whose process was killed.
    if report.live and call.cause == "process_killed":
        return "running"
    return call.state.replace("_", " ")


def _call_row(call: PlannedCall, report: RunReport) -> TableRow:
    state = _state_in_words(call, report)
    remarks = []
    if call.cause and state != "running":
        remarks.append(CAUSE_WORDS[call.cause])
    for finding in report.findings:
        # The call's state already says that it never returned.
        if finding.number == call.number and finding.name not in (*remarks, "never-returned"):
            remarks.append(finding.name)
    if len(call.attempts) > 1:
        remarks.append(count(len(call.attempts), "attempt"))
    seconds = sum(attempt.seconds for attempt in call.attempts)
    cells = [str(call.number), call.label, state, duration(seconds) if seconds else "", ", ".join(remarks)]
    return TableRow(cells, "" if state in ("completed", "running") else "yellow")


def _show_call(screen: Screen, call: CallReport) -> None:
    screen.heading(f"Call {call.number}, {one_line(call.label, 60)}: {call.state.replace('_', ' ')}")
    if call.detail:
        screen.line(call.detail)
    screen.heading("Prompt")
    screen.block("Its transcript is gone." if call.prompt is None else call.prompt)
    if call.attempts:
        screen.heading("Attempts")
    for attempt in call.attempts:
        how_long = f" after {duration(attempt.seconds)}" if attempt.started and attempt.ended else ""
        screen.line(f"{attempt.id}: {attempt.ending_in_words}{how_long}, {count(attempt.tool_calls, 'tool call')}")
    for path in call.transcripts:
        screen.command(path, "dim")
    if call.result is not None:
        screen.heading("Result")
        if call.refused:
            screen.line(f"Its agent gave this after it was refused {some(call.refused)}.", "yellow")
        screen.block(result_text(call.result))
    show_findings(screen, call.findings, run_id="")
    drafts: list[object] = []
    for finding in call.findings:
        drafts += finding.drafts
    for number, draft in enumerate(drafts, 1):
        screen.heading(f"Rejected draft {number}")
        screen.block(result_text(draft))
