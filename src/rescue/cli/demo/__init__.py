import shutil
import tempfile
from pathlib import Path

import click

from rescue import recover
from rescue.cli import options
from rescue.cli.demo import staging
from rescue.cli.render.screen import Screen
from rescue.cli.render.summary import show_plan
from rescue.errors import BadUsage
from rescue.planner.choices import Choices
from rescue.support.text import shell_word


@click.command("demo")
@click.option("--wizard", is_flag=True, help="Go through the questions, as `rescue plan` does in a terminal.")
@options.json_option
def command(wizard: bool, as_json: bool) -> None:
    """Build the wreck of a 13-agent run in a temporary folder, and plan it. It needs no network and no account."""
    if wizard and (as_json or not options.in_a_terminal()):
        raise BadUsage("--wizard needs a terminal, and gives no JSON.\nLeave it out.")

    root = Path(tempfile.mkdtemp(prefix="rescue-")).resolve()
    try:
        _stage_and_plan(root, wizard, as_json)
    except BaseException:
        # After a success the folder stays, for trying other commands on.
        shutil.rmtree(root, ignore_errors=True)
        raise


def _stage_and_plan(root: Path, wizard: bool, as_json: bool) -> None:
    run_id = staging.stage(staging.THIRTEEN, root)
    settings = recover.Options(offline=True, config=root / "claude")
    if as_json:
        options.print_json(recover.recover(run_id, options=settings))
        return
    screen = Screen()
    screen.line("A recorded run, in a scratch repository. To try other commands on it:", "dim", indent=0)
    screen.command(f"cd {shell_word(root / 'widgets')} && CLAUDE_CONFIG_DIR=../claude rescue show", "dim")
    if wizard:
        from rescue.cli.wizard.flow import Wizard

        Wizard(settings, Choices(), dry_run=False).run(run_id)
    else:
        show_plan(screen, recover.recover(run_id, options=settings), written=True)
