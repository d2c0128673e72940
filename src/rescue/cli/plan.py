from typing import Any

import click

from rescue import recover
from rescue.cli.options import GroupedHelp, in_a_terminal, json_option, print_json, run_argument
from rescue.cli.planning_options import choices_and_options, planning_options
from rescue.cli.render.screen import Screen, progress
from rescue.cli.render.summary import show_plan
from rescue.errors import BadUsage, RescueError
from rescue.generator.short_plan import short_form
from rescue.planner.model import why_there_is_no_script
from rescue.reports.overview import or_newest


@click.command("plan", cls=GroupedHelp)
@run_argument
@click.option("--yes", "-y", is_flag=True, help="Ask nothing, and take every default.")
@json_option
@click.option("--short", is_flag=True, help="With --json, only what it takes to act on the plan.")
@click.option("--dry-run", is_flag=True, help="Write nothing.")
@planning_options
def command(run: str | None, yes: bool, as_json: bool, short: bool, dry_run: bool, **given: Any) -> None:
    """Save what a dead run left, and write a script that runs only what is missing.

    RUN is an id, a unique prefix, a pack, or the path of a run's folder or journal. Without it you get a picker, or
    with --yes the newest interrupted run of this repository. CALL is a label, a number or a glob.

    It writes only under .claude/rescue/, and prints every other step for you to run.
    """
    asking = not yes and not as_json and in_a_terminal()
    if not asking and not yes and not dry_run:
        why = "--json asks no questions" if as_json else "There is no terminal to ask questions in"
        raise BadUsage(f"{why}.\nPass --yes to take every default, or --dry-run to only look.")

    choices, options = choices_and_options(given, dry_run)
    if asking:
        from rescue.cli.wizard.flow import Wizard

        Wizard(options, choices, dry_run).run(run)
        return
    with progress() as report:
        reference = or_newest(run, lambda summary: summary.needs_attention)
        case = recover.open_case(reference, options, report)
        prepared = recover.prepare(case, choices)
        if not dry_run:
            report("Saving")
            recover.write(case, prepared)
            recover.share_between_accounts(case)
    if as_json and short:
        print_json(short_form(prepared.plan), indent=None)
    elif as_json:
        print_json(prepared.plan)
    else:
        show_plan(Screen(), prepared.plan, written=not dry_run)
    if prepared.plan.outcome == "no_match":
        raise RescueError("\n".join(why_there_is_no_script(prepared.plan)))
