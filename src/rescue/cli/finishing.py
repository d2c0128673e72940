"""`rescue finish` in front of a person: the consent, the lines while it works, and the outcome."""

import sys
import time

import click

from rescue import recover
from rescue.cli.options import print_json
from rescue.cli.render.finish import show_outcome, show_what_will_start
from rescue.cli.render.screen import Screen
from rescue.finish.entry import finish
from rescue.finish.model import Settings, Stop, Voice
from rescue.finish.planning import Round
from rescue.planner.choices import Choices
from rescue.text import printable

EXIT_UNFINISHED = 5
_ERASE_LINE = "\r\x1b[K"


def finish_and_show(
    reference: str,
    choices: Choices,
    options: recover.Options,
    settings: Settings,
    *,
    yes: bool = False,
    as_json: bool = False,
    notify: str | None = None,
) -> None:
    def consent(first_look: Round, settings: Settings) -> None:
        show_what_will_start(Screen(stderr=as_json), first_look.plan, first_look.case.live, settings)
        if settings.dry_run:
            raise Stop("dry_run", "A dry run: nothing was started.", "")
        if not yes and not _agrees():
            raise Stop("declined", "Nothing was started.", "")

    report = finish(reference, choices, options, settings, Voice(_say, _count_down), consent, notify)
    if as_json:
        print_json(report)
    else:
        show_outcome(Screen(), report)
    if not report.finished and report.stopped not in ("dry_run", "declined"):
        raise click.exceptions.Exit(EXIT_UNFINISHED)


def _agrees() -> bool:
    from rescue.cli.wizard.asking import choose

    return choose("Start?", [("No: nothing is started", False), ("Yes: go on with nobody watching", True)])


def _say(line: str) -> None:
    _count_down("")
    click.echo(f"{time.strftime('%H:%M:%S')}  {printable(line)}", err=True)


def _count_down(text: str) -> None:
    if sys.stderr.isatty():
        click.echo(_ERASE_LINE + text, err=True, nl=False, color=True)
