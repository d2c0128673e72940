from typing import Any

import click

from rescue.cli.finish_flow import finish_and_show
from rescue.cli.finish_options import WithFlagsForClaude, finish_options, in_conversation_option, take_settings
from rescue.cli.options import run_argument
from rescue.cli.planning_options import choices_and_options, planning_options
from rescue.errors import BadUsage
from rescue.planner.choices import Choices
from rescue.recover import Options
from rescue.reports.overview import or_newest


@click.command("finish", cls=WithFlagsForClaude)
@run_argument
@click.option("--all", "everything", is_flag=True, help="Finish every interrupted run of this machine, in one queue.")
@in_conversation_option
@click.option("--pool", default="", hidden=True)
@click.option("--asked-at", type=float, hidden=True)
@finish_options
@planning_options
def command(run: str | None, everything: bool, yes: bool, as_json: bool, **given: Any) -> None:
    """Wait for the limit to reset, revive the killed agents, and launch what is left, until the run has finished.

    The agents keep the run's model, effort and restrictions, and your request. They get its rights again once you
    agree, or with --as-before. Each FLAG after `--` goes to every Claude Code that it starts, and wins.

    It never runs a destructive step. It is safe to interrupt, and to run again.
    """
    settings = take_settings(given, yes, as_json)
    choices, options = choices_and_options(given, settings.dry_run)
    if not everything:
        reference = or_newest(run, lambda summary: summary.is_open)
        finish_and_show(reference, choices, options, settings, yes=yes, as_json=as_json)
        return

    if run or choices != Choices() or options != Options(offline=options.offline, unpack_in=options.unpack_in):
        raise BadUsage(
            "--all takes no run, and no choice about one.\nGive those to `rescue finish RUN` or `plan` first."
        )
    from rescue.cli.finish_all import finish_all_and_show

    finish_all_and_show(settings, options.offline, yes=yes, as_json=as_json)
