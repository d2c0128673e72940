import json
from pathlib import Path
from typing import Any

import click

from rescue.cli.options import in_a_terminal, json_option, offline_option, print_json, repo_option, run_argument
from rescue.errors import BadUsage


def _as_json(_context: click.Context, _parameter: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    try:
        return json.dumps(json.loads(text), allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"""it is not JSON ({error}). Quote it for the shell: '{{"topic": "x"}}'""") from None


@click.command("plan", short_help="Save what a dead run left, and write a script that finishes it.")
@run_argument
@click.option("--yes", "-y", is_flag=True, help="Ask nothing, and take every default.")
@json_option
@click.option("--dry-run", is_flag=True, help="Write nothing.")
@click.option("--rerun", multiple=True, metavar="CALL", help="Run a completed call again.")
@click.option("--keep", multiple=True, metavar="CALL", help="Trust a recorded result, even if its prompt changes.")
@click.option("--skip", multiple=True, metavar="CALL", help="Leave a gap as it failed.")
@click.option("--leave", multiple=True, metavar="PATH", help="Save a file, but do not carry it forward.")
@click.option("--carry", multiple=True, metavar="PATH", help="Carry a file forward although it looks secret.")
@click.option("--note", default="", metavar="TEXT", help="A correction for every remaining agent.")
@click.option("--max-parallel", type=click.IntRange(1), metavar="N", help="Agents at a time. [16, or the run's peak]")
@click.option(
    "--stop-after", type=click.IntRange(0), metavar="N", help="Start no more after N fail in a row. [5; 0: never]"
)
@offline_option
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Write the plan here.")
@repo_option
@click.option("--script", type=click.Path(path_type=Path), metavar="FILE", help="The script, if lost or mended.")
@click.option("--args", metavar="JSON", callback=_as_json, help="The script's args, if lost.")
@click.option("--force", is_flag=True, help="Go on although the run may be live.")
def command(run: str | None, yes: bool, as_json: bool, dry_run: bool, **given: Any) -> None:
    """Save what a dead run left, and write a script that runs only what is missing.

    RUN is an id, a unique prefix, or the path of a run's folder or journal. Without it you get a picker, or with --yes
    the newest interrupted run of this repository. CALL is a label, a number or a glob.

    It writes only under .claude/rescue/, and prints every other step for you to run.
    """
    asking = not yes and not as_json and in_a_terminal()
    if not asking and not yes and not dry_run:
        why = "--json asks no questions" if as_json else "There is no terminal to ask questions in"
        raise BadUsage(f"{why}.\nPass --yes to take every default, or --dry-run to only look.")

    from rescue import recover
    from rescue.cli.render.screen import Screen, progress
    from rescue.cli.render.summary import show_plan
    from rescue.planner.choices import Choices
    from rescue.runs.default_run import or_newest

    # Every other flag is named after a field, either of Choices or of Options.
    choices = Choices(**{name: given.pop(name) for name in Choices.__struct_fields__})
    options = recover.Options(**given)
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
    if as_json:
        print_json(prepared.plan)
    else:
        show_plan(Screen(), prepared.plan, written=not dry_run)
