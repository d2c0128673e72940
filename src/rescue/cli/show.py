from pathlib import Path

import click

from rescue.cli import options
from rescue.errors import BadUsage
from rescue.support.text import one_line, some


@click.command("show", short_help="Show how a run or a session went, or one call in full.")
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

    from rescue.cli.open_run import look_at
    from rescue.cli.render.reports import show_call, show_report
    from rescue.cli.render.screen import Screen
    from rescue.generator.progress.status import stored_plan
    from rescue.planner.choices import select_calls
    from rescue.reports.default_run import or_newest_session
    from rescue.reports.share import shared_report
    from rescue.reports.show import report_on, report_on_call
    from rescue.reports.views import default_plan, findings_in, whole_session

    reference = or_newest_session(run)
    case = look_at(reference, offline, repo)
    calls, plan = case.calls, default_plan(case)
    if case.run.kind == "session":
        own_turns, plan, findings = whole_session(reference, plan, offline, repo)
        calls = calls + own_turns
    else:
        findings = findings_in(case)

    if call is None:
        report = report_on(case, plan, findings, stored_plan(case))
        report = shared_report(report, plan) if share else report
        if as_json:
            options.print_json(report)
        else:
            show_report(Screen(), report)
        return
    named = select_calls(call, calls)
    if len(named) > 1:
        numbers = some([str(call.number) for call in named], 10)
        raise BadUsage(f"{one_line(call)} fits {len(named)} calls.\nGive one of their numbers: {numbers}.")
    one = report_on_call(named[0], plan, findings)
    if as_json:
        options.print_json(one)
    else:
        show_call(Screen(), one)
