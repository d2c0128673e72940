import os
import time
from pathlib import Path

import click
from msgspec.structs import replace

from rescue.claude.locate import Archive
from rescue.claude.paths import checkout_root
from rescue.cli import options
from rescue.reports.overview import Summary, is_here, overview, sessions_in
from rescue.support.text import count, duration, one_line, printable

_HEADINGS = {
    "interrupted": "Need attention",
    "planned": "Planned, but not relaunched",
    "live": "Live",
    "continued": "Continued by a rescue that has not finished",
    "rescued": "Rescued",
    "clean": "Every call completed (results not checked)",
}


@click.command("list")
@click.option("--all", "everything", is_flag=True, help="Clean and rescued runs too.")
@click.option("--here", is_flag=True, help="Only this repository's.")
@click.option("--sessions", is_flag=True, help="Whole sessions instead, newest first.")
@options.since_option
@options.json_option
def command(everything: bool, here: bool, sessions: bool, since: float, as_json: bool) -> None:
    """List the runs that need attention, worst first, each with its reason and the next command."""
    archive = Archive()
    root = checkout_root(Path.cwd())
    if sessions:
        _list_sessions(archive, root if here else None, since, as_json)
        return
    found = overview(archive, since)
    runs = [run for run in found.runs if not here or is_here(run.folder, root)]
    shown = [run for run in runs if everything or run.is_open]
    hidden = len(runs) - len(shown)
    if as_json:
        options.print_json({"runs": shown, "hidden": hidden, "unreadable": found.unreadable})
        return

    if shown:
        paragraphs = _groups(shown)
    elif archive.runs:
        paragraphs = ["No run needs attention."]
    else:
        paragraphs = [printable(f"There are no runs under {archive.config}.")]
        if archive.sessions:
            paragraphs.append(f"For its {count(len(archive.sessions), 'session')}, add --sessions.")
    if footer := _footer(hidden, found.unreadable):
        paragraphs.append(footer)
    _print(paragraphs)


def say_what_is_next() -> None:
    """Show the run that a bare `rescue finish` would take, or else the newest, with the one command to run."""
    root = checkout_root(Path.cwd())
    everywhere = overview(Archive()).runs
    here = [run for run in everywhere if is_here(run.folder, root)]
    open_here = [run for run in here if run.is_open]
    if here:
        run = max(open_here or here, key=lambda run: run.ended)
        command = run.next.replace("rescue plan", "rescue finish").replace("rescue show", "rescue results")
        paragraphs = _groups([replace(run, name=run.name.removesuffix("-rescue"), next=command)])
        others = len(open_here) - 1
    else:
        paragraphs = [printable(f"No run was launched in {root}.")]
        others = sum(run.is_open for run in everywhere)
    if others > 0:
        paragraphs.append(f"{count(others, 'other run')} did not finish: `rescue list` shows them all.")
    elif not here:
        paragraphs.append("`rescue demo` shows what rescue does, and `rescue --help` lists its commands.")
    _print(paragraphs)


def _list_sessions(archive: Archive, root: Path | None, since: float, as_json: bool) -> None:
    sessions = [session for session in sessions_in(archive, since) if not root or is_here(session.folder, root)]
    if as_json:
        options.print_json({"sessions": sessions})
        return
    for session in sessions:
        where = one_line(Path(session.folder).name) or "an unknown folder"
        click.echo(f"{one_line(session.next)}    # in {where}, {duration(time.time() - session.ended)} ago")
    if not sessions:
        click.echo("There are no such sessions.")


def _groups(runs: list[Summary]) -> list[str]:
    """One paragraph for each status that a run has."""
    paragraphs = []
    for status, heading in _HEADINGS.items():
        entries = [_entry(run) for run in runs if run.status == status]
        if entries:
            paragraphs.append("\n".join([click.style(heading, bold=True), *entries]))
    return paragraphs


def _entry(run: Summary) -> str:
    where = printable(Path(run.folder).name.replace("\n", " ")) or "an unknown folder"
    age = duration(time.time() - run.ended)
    next_command = click.style(run.next, fg="cyan")
    return f"  {one_line(run.name, 32)} in {where}, {age} ago: {run.reason}\n    {next_command}"


def _footer(hidden: int, unreadable: int) -> str:
    sentences = []
    if hidden:
        sentences.append(f"{count(hidden, 'run')} completed or rescued (--all); `rescue check` reads results.")
    if unreadable:
        sentences.append(f"{count(unreadable, 'file')} could not be read.")
    return " ".join(sentences)


def _print(paragraphs: list[str]) -> None:
    """With plain click, since importing rich would take as long as reading a few hundred runs."""
    click.echo("\n\n".join(paragraphs), color=False if os.environ.get("NO_COLOR") else None)
