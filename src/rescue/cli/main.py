"""The command group, and the one place where errors become messages and exit statuses."""

from importlib import import_module
from itertools import chain
from typing import Any, NoReturn

import click

from rescue import __version__
from rescue.errors import GitFailed, RescueError
from rescue.support.system import use_utf8_in_pipes
from rescue.support.text import one_line, printable

MAIN_COMMANDS = {
    "finish": "Take a dead run to its end, with nobody watching.",
    "plan": "Save what a dead run left, and write a script that finishes it.",
    "list": "List the runs that need attention, worst first.",
    "results": "Take out everything that a run produced, finished or not.",
    "run": "Launch a Workflow, and see it through every limit.",
    "guard": "Have Workflows finished if they die, here or on the whole machine.",
    "setup": "Install the plugin for this machine, and check that it works.",
}
OTHER_COMMANDS = {
    "Look closer": ("show", "status", "check", "watch", "checklist"),
    "Manage plans": ("edit", "verify", "pack", "prune", "allow"),
    "Learn": ("demo", "stats", "retro"),
}
COMMANDS = (*MAIN_COMMANDS, *chain(*OTHER_COMMANDS.values()), "hook")
INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"rescue.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands without importing any, so that --help stays quick."""
        with formatter.section("Commands"):
            formatter.write_dl(list(MAIN_COMMANDS.items()))
        with formatter.section("More, each with its own --help"):
            formatter.write_dl([(heading, " ".join(names)) for heading, names in OTHER_COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        use_utf8_in_pipes()
        try:
            return super().invoke(ctx)
        except RescueError as error:
            _fail(str(error), error.exit_status)
        except GitFailed as error:
            _fail(f"git failed: {one_line(str(error), 300)}\nMend that and run this again.", 1)
        except (KeyboardInterrupt, click.Abort):
            _fail("Interrupted.", INTERRUPTED)
        except BrokenPipeError:
            raise  # click ends quietly when the reader, such as `head`, has gone
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not error.filename:  # as `os.getcwd` raises it
                _fail("The current folder has been removed.\nGo to your repository, and run this again.", 1)
            file = error.filename or "A file"
            _fail(f"{file}: {error.strerror or error}.\nMend that and run this again.", 1)


def _fail(message: str, exit_status: int) -> NoReturn:
    click.echo(printable(message), err=True)
    raise click.exceptions.Exit(exit_status)


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option("--all", "whole_machine", is_flag=True, help="With no command: every repository of this machine.")
@click.option("--since", metavar="SPAN", help="With no command: this far back, such as 24h, not since the last look.")
@click.option("--json", "as_json", is_flag=True, help="With no command: print JSON, and nothing else.")
@click.version_option(__version__, message="rescue %(version)s")
@click.pass_context
def cli(context: click.Context, whole_machine: bool, since: str | None, as_json: bool) -> None:
    """Finish a Claude Code Workflow run that died partway, with nothing lost and nothing done twice.

    With no command, it says what has happened since you last looked, and what to do next.
    """
    if context.invoked_subcommand and (whole_machine or since or as_json):
        raise click.UsageError(f"Put that option after the command: rescue {context.invoked_subcommand} …")
    if not context.invoked_subcommand:
        # These are imported here, so that --help stays quick.
        from rescue.cli.morning import tell_the_morning
        from rescue.cli.options import moment_ago

        tell_the_morning(whole_machine, moment_ago(since), as_json)
