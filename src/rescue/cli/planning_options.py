"""The flags that `plan`, `finish` and their like share."""

import json
from pathlib import Path
from typing import Any

import click

from rescue.cli.options import combined, offline_option, repo_option, scratch_folder
from rescue.planner.choices import Choices
from rescue.recover import Options


def _as_json(_context: click.Context, _parameter: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    try:
        return json.dumps(json.loads(text), allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"""it is not JSON ({error}). Quote it for the shell: '{{"topic": "x"}}'""") from None


# Each is named after a field, either of Choices or of Options.
_OPTIONS = [
    click.option("--rerun", multiple=True, metavar="CALL", help="Run a completed call again."),
    click.option("--keep", multiple=True, metavar="CALL", help="Trust a recorded result, even if its prompt changes."),
    click.option("--skip", multiple=True, metavar="CALL", help="Leave a gap as it failed."),
    click.option("--leave", multiple=True, metavar="PATH", help="Save a file, but do not carry it forward."),
    click.option("--carry", multiple=True, metavar="PATH", help="Carry a file forward although it looks secret."),
    click.option("--restore-from", multiple=True, metavar="COPY", help="Restore this earlier copy of a worktree."),
    click.option("--note", default="", metavar="TEXT", help="A correction for every remaining agent."),
    click.option("--tell", multiple=True, metavar="CALL=TEXT", help="A correction for one call."),
    click.option("--model", multiple=True, metavar="CALL=MODEL", help="Run a call on another model."),
    click.option("--stall", multiple=True, metavar="CALL=SECONDS", help="Let a call be silent for this long."),
    click.option("--answer", multiple=True, metavar="CALL=FILE", help="Supply a call's result yourself."),
    click.option("--max-calls", type=click.IntRange(1), metavar="N", help="Start at most N agents."),
    click.option(
        "--max-parallel", type=click.IntRange(1), metavar="N", help="Agents at a time. [16, or the run's peak]"
    ),
    click.option(
        "--stop-after", type=click.IntRange(0), metavar="N", help="Start no more after N fail in a row. [5; 0: never]"
    ),
    offline_option,
    click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Write the plan here."),
    click.option("--force", is_flag=True, help="Go on although the run may be live."),
]
_OF_A_RUN_THAT_DIED = [
    repo_option,
    click.option("--script", type=click.Path(path_type=Path), metavar="FILE", help="The script, if lost or mended."),
    click.option("--args", metavar="JSON", callback=_as_json, help="The script's args, if lost."),
]
_ARGS = click.option("--args", metavar="JSON", callback=_as_json, help="The script's args.")

planning_options = combined([*_OPTIONS, *_OF_A_RUN_THAT_DIED])
options_for_a_new_run = combined([_ARGS, *_OPTIONS])


def choices_and_options(given: dict[str, Any], dry_run: bool) -> tuple[Choices, "Options"]:
    chosen = {name: value for name, value in given.items() if name in Choices.__struct_fields__}
    others = {name: value for name, value in given.items() if name not in chosen}
    if dry_run:
        others["unpack_in"] = scratch_folder()
    return Choices(**chosen), Options(**others)
