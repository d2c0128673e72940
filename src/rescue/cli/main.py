"""The command group, and the one place where errors become messages and exit statuses."""

import io
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from rescue import __version__
from rescue.errors import GitFailed, RescueError
from rescue.text import one_line, printable

COMMANDS = (
    "finish",
    "run",
    "guard",
    "plan",
    "edit",
    "results",
    "status",
    "checklist",
    "verify",
    "prune",
    "pack",
    "list",
    "show",
    "check",
    "stats",
    "watch",
    "retro",
    "demo",
    "allow",
    "hook",
)
INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"rescue.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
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
            file = error.filename or "A file"
            _fail(f"{file}: {error.strerror or error}.\nMend that and run this again.", 1)


def _fail(message: str, exit_status: int) -> NoReturn:
    click.echo(printable(message), err=True)
    raise click.exceptions.Exit(exit_status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="rescue %(version)s")
def cli() -> None:
    """Finish a Claude Code Workflow run that died partway, with nothing lost and nothing done twice.

    `rescue finish` takes a run to its end by itself. `rescue plan` only reads, and prints the steps for you to take.
    """
