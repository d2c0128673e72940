from pathlib import Path
from typing import TYPE_CHECKING

import click

from rescue.cli import options
from rescue.errors import BadUsage
from rescue.text import one_line, some

if TYPE_CHECKING:
    from rescue.planner.case import Case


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
    from rescue.runs.default_run import or_newest

    case = look_at(or_newest(run), offline, repo)
    if call is None:
        _whole_run(case, as_json, share)
    else:
        _one_call(case, call, as_json)


def _whole_run(case: "Case", as_json: bool, share: bool) -> None:
    from rescue.cli.render.reports import show_report
    from rescue.cli.render.screen import Screen
    from rescue.looking import default_plan, findings_in
    from rescue.runs.report import report_on
    from rescue.status.progress import stored_plan
    from rescue.status.share import shared_report

    plan = default_plan(case)
    report = report_on(case, plan, findings_in(case), stored_plan(case))
    if share:
        report = shared_report(report, plan)
    if as_json:
        options.print_json(report)
    else:
        show_report(Screen(), report)


def _one_call(case: "Case", pattern: str, as_json: bool) -> None:
    from rescue.cli.render.reports import show_call
    from rescue.cli.render.screen import Screen
    from rescue.looking import default_plan, findings_in
    from rescue.planner.choices import select_calls
    from rescue.runs.report import report_on_call

    calls = select_calls(pattern, case.calls)
    if len(calls) > 1:
        numbers = some([str(call.number) for call in calls], 10)
        raise BadUsage(f"{one_line(pattern)} fits {len(calls)} calls.\nGive one of their numbers: {numbers}.")
    report = report_on_call(calls[0], default_plan(case), findings_in(case))
    if as_json:
        options.print_json(report)
    else:
        show_call(Screen(), report)
