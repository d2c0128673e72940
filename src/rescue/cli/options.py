"""Arguments and options that several commands share."""

import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from rescue.claude.locate import Archive
from rescue.cli.render.screen import Screen
from rescue.support.documents import to_json

Report = TypeVar("Report")
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_FLAG_GROUPS = {
    "Caps": ("until", "max_tokens", "max_calls", "max_parallel", "stop_after"),
    "Change what runs": ("rerun", "keep", "skip", "answer", "note", "tell", "model", "stall"),
    "Change which files come back": ("leave", "carry", "restore_from"),
    "When something has moved or is lost": ("repo", "script", "out", "offline", "force"),
    "For scripts": ("as_json", "short", "notify", "claude", "allow_sleep"),
}


def _complete_run(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    return [files.id for files in Archive().newest_first() if files.id.startswith(start)]


def seconds_in(span: str) -> float | None:
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])", span)
    return float(found[1]) * _SECONDS_IN[found[2]] if found else None


def moment_ago(span: str | None) -> float:
    """Return the time that --since means, or 0 without it."""
    if span is None:
        return 0.0
    if (seconds := seconds_in(span)) is None:
        raise click.BadParameter("give a number and a unit, such as 90m, 24h, 7d or 2w")
    return max(time.time() - seconds, 1.0)  # even the longest span stops short of 0


def _read_since(_context: click.Context, _parameter: click.Parameter, span: str | None) -> float:
    return moment_ago(span)


since_option = click.option(
    "--since", metavar="SPAN", callback=_read_since, help="Only this far back, such as 24h or 7d."
)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
run_argument = click.argument("run", required=False, shell_complete=_complete_run)
required_run_argument = click.argument("run", shell_complete=_complete_run)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")
offline_option = click.option("--offline", is_flag=True, help="Ask neither GitHub, GitLab nor a git remote.")
repo_option = click.option("--repo", type=FOLDER, metavar="DIR", help="The run's folder, if it has moved.")
plan_folder_option = click.option(
    "--out", type=FOLDER, metavar="DIR", help="The plan's folder, if it was made with --out."
)
gate_option = click.option(
    "--gate", "gates", multiple=True, metavar="CMD", help="A command that must be seen to exit 0."
)
share_option = click.option(
    "--share", is_flag=True, help="Leave out all text, paths, names and ids, for pasting in public."
)


def combined(options: Sequence[Decorator]) -> Decorator:
    """Return one decorator that adds these options, in this order."""

    def add_all(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return add_all


class GroupedHelp(click.Command):
    """A command whose --help lists its everyday flags first, and the rest under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {heading: [] for heading in ("Options", *_FLAG_GROUPS)}
        heading_of: dict[str, str] = {}
        for heading, names in _FLAG_GROUPS.items():
            heading_of |= dict.fromkeys(names, heading)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                groups[heading_of.get(parameter.name or "", "Options")].append(record)
        for heading, records in groups.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)


def in_a_terminal() -> bool:
    """Return whether questions can be asked. Without a terminal, a piped newline would answer one."""
    if not sys.stdin or not sys.stdin.isatty():
        return False
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def print_json(value: object, indent: int | None = 2) -> None:
    click.echo(to_json(value, indent))


def print_or_show(as_json: bool, report: Report, show: Callable[[Screen, Report], None]) -> None:
    if as_json:
        print_json(report)
    else:
        show(Screen(), report)


def scratch_folder() -> Path:
    """Make a folder that lasts until the command ends."""
    return Path(click.get_current_context().with_resource(tempfile.TemporaryDirectory(prefix="rescue-")))
