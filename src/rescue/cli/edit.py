from typing import Any

import click

from rescue.cli.options import in_a_terminal, json_option, print_json, run_argument
from rescue.cli.planning_options import choices_and_options, planning_options


@click.command("edit", short_help="Change the script, and keep every result that still holds.")
@run_argument
@click.option("--yes", "-y", is_flag=True, help="Ask nothing: each changed call runs again.")
@json_option
@planning_options
def command(run: str | None, yes: bool, as_json: bool, **given: Any) -> None:
    """Open a copy of the run's script in $EDITOR, show what the edit changes, and plan.

    A call whose prompt is the same keeps its result, if that fits its schema. You are asked about the changed ones.
    The choices of a plan that is already written still hold.
    """
    from rescue.cli.render.screen import Screen
    from rescue.cli.render.summary import show_plan
    from rescue.cli.wizard.editing import Editing
    from rescue.reports.default_run import or_newest

    choices, options = choices_and_options(given, dry_run=False)
    reference = or_newest(run, lambda summary: summary.needs_attention)
    asking = not yes and not as_json and in_a_terminal()
    plan = Editing(reference, options, choices, Screen(stderr=as_json), asking).run()
    if plan and as_json:
        print_json(plan)
    elif plan:
        show_plan(Screen(), plan, written=True)
