from pathlib import Path

import click

from rescue.cli import options
from rescue.errors import BadUsage


@click.command("show", short_help="Show how a run went, or one call in full.")
@options.run_argument
@click.argument("call", required=False)
@options.json_option
@options.share_option
@options.offline_option
@options.repo_option
def command(run: str | None, call: str | None, as_json: bool, share: bool, offline: bool, repo: Path | None) -> None:
    """Show a run's verdict, the work at risk and its calls. With CALL: its prompt, attempts, result and findings."""
    if share and call is not None:
        raise BadUsage("A call in full is all transcript text, so it cannot be shared.\nLeave out CALL or --share.")

    from rescue.cli.looking import look_at
    from rescue.cli.render.reports import show_call, show_report
    from rescue.cli.render.screen import Screen
    from rescue.looking import default_plan, findings_in
    from rescue.planner.choices import select_calls
    from rescue.runs.default_run import or_newest
    from rescue.runs.report import report_on, report_on_call
    from rescue.status.progress import stored_plan
    from rescue.status.share import shared_report
    from rescue.text import one_line, some

    case = look_at(or_newest(run), offline, repo)
    plan, findings = default_plan(case), findings_in(case)
    if call is None:
        report = report_on(case, plan, findings, stored_plan(case))
        report = shared_report(report, plan) if share else report
        options.print_json(report) if as_json else show_report(Screen(), report)
        return
    chosen, *others = select_calls(call, case.calls)
    if others:
        numbers = some((str(it.number) for it in (chosen, *others)), 10)
        raise BadUsage(f"{one_line(call)} fits {len(others) + 1} calls.\nGive one of their numbers: {numbers}.")
    details = report_on_call(chosen, plan, findings)
    options.print_json(details) if as_json else show_call(Screen(), details)
