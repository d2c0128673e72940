import dataclasses
from typing import Any

import click

from rescue.cli.finish_flow import finish_and_show
from rescue.cli.finish_options import WithFlagsForClaude, finish_options, take_settings
from rescue.cli.options import scratch_folder
from rescue.cli.planning_options import choices_and_options, options_for_a_new_run
from rescue.cli.render.screen import Screen
from rescue.finish.new_run import begin_or_continue
from rescue.support.documents import replace_file


@click.command("run", cls=WithFlagsForClaude)
@click.argument("script")
@click.option("--fresh", is_flag=True, help="Start another run, although the last one was cut short.")
@finish_options
@options_for_a_new_run
def command(script: str, fresh: bool, yes: bool, as_json: bool, **given: Any) -> None:
    """Launch SCRIPT in this folder, and do what `rescue finish` does until it has finished.

    SCRIPT is a path, or the name of a saved workflow. Each FLAG after `--` goes to every Claude Code that it starts.

    If it is cut short, the same command goes on with that run. After one that ended by itself, even with a failed call
    or a throw, it begins a new one.
    """
    settings = take_settings(given, yes, as_json)

    args = given.pop("args")
    choices, options = choices_and_options(given, settings.dry_run)
    run = begin_or_continue(script, args, settings.flags, choices, fresh)
    if run.failed_before:
        Screen(stderr=True).line(
            f"The last run ended by itself, so this is a new one. To retry that: rescue finish {run.failed_before}",
            indent=0,
        )
    if run.mended_script:
        file = scratch_folder() / "script.js"
        replace_file(file, run.mended_script)
        options = dataclasses.replace(options, script=file)
    finish_and_show(run.run_id, choices, options, settings, yes=yes, as_json=as_json, if_not_started=run.take_back)
