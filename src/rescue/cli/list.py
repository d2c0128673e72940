import time
from pathlib import Path

import click

from rescue.cli import options
from rescue.text import count, duration, one_line, printable

_HEADINGS = {
    "interrupted": "Need attention",
    "planned": "Planned, but not relaunched",
    "live": "Live",
    "continued": "Continued by a rescue that has not finished",
    "rescued": "Rescued",
    "clean": "Every call completed (results not checked)",
}


@click.command("list", short_help="List the runs that need attention, worst first.")
@click.option("--all", "everything", is_flag=True, help="Clean and rescued runs too.")
@click.option("--here", is_flag=True, help="Only this repository's.")
@options.since_option
@options.json_option
def command(everything: bool, here: bool, since: float, as_json: bool) -> None:
    """List the runs that need attention, worst first, each with its reason and the next command."""
    from rescue.journal.locate import Archive
    from rescue.journal.paths import checkout_root
    from rescue.runs.overview import is_here, overview

    archive, root = Archive(), checkout_root(Path.cwd())
    found = overview(archive, since)
    runs = [run for run in found.runs if not here or is_here(run.folder, root)]
    shown = [run for run in runs if everything or run.needs_attention or run.status == "live"]
    if as_json:
        options.print_json({"runs": shown, "hidden": len(runs) - len(shown), "unreadable": found.unreadable})
        return
    # Plain click, since importing rich would take as long as reading a few hundred runs.
    lines = []
    for status, heading in _HEADINGS.items():
        group = [run for run in shown if run.status == status]
        lines += ["", click.style(heading, bold=True)] * bool(group)
        for run in group:
            where = printable(Path(run.folder).name.replace("\n", " ")) or "an unknown folder"
            lines.append(
                f"  {one_line(run.name, 32)} in {where}, {duration(time.time() - run.ended)} ago: {run.reason}"
            )
            lines.append("    " + click.style(run.next, fg="cyan"))
    lines += [
        "",
        "No run needs attention." if archive.runs else printable(f"There are no runs under {archive.config}."),
    ] * (not shown)
    footer = [f"{count(len(runs) - len(shown), 'run')} completed or rescued (--all); `rescue check` reads results."] * (
        len(runs) > len(shown)
    )
    footer += [f"{count(found.unreadable, 'file')} could not be read."] * bool(found.unreadable)
    click.echo(
        "\n".join([*lines[1:], *["", " ".join(footer)] * bool(footer)]), color=False if options.no_colour() else None
    )
