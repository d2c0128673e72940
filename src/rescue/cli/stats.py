from pathlib import Path

import click

from rescue.cli import options


@click.command("stats", short_help="Count failures by cause, and what they cost.")
@click.option("--here", is_flag=True, help="Only this repository's runs.")
@options.since_option
@options.json_option
def command(here: bool, since: float, as_json: bool) -> None:
    """Count runs, agents and failures, the time and tokens lost to them, and the trend by week."""
    from msgspec.structs import asdict

    from rescue.cli.render.screen import Screen, progress
    from rescue.cli.render.stats import show_stats
    from rescue.inventory.liveness import live_among
    from rescue.journal.locate import Archive
    from rescue.journal.paths import checkout_root
    from rescue.reports.overview import is_here, read_all
    from rescue.reports.retro.memory import outcomes_of_fixes
    from rescue.reports.stats import tally

    archive = Archive()
    root = checkout_root(Path.cwd())
    with progress():
        recent = [files for files in archive.with_whole_sessions() if files.last_activity >= since]
        runs, unreadable = read_all(archive, recent, "gaps", own_turns=True)
        live = live_among(runs, archive)
        runs = [run for run in runs if run.id not in live]
        if here:
            runs = [run for run in runs if is_here(run.cwd, root)]
        stats = tally(runs, archive)
        fixes = outcomes_of_fixes(archive, [run for run in runs if run.id in archive.runs])
    if as_json:
        options.print_json(asdict(stats) | {"fixes": fixes, "live": len(live), "unreadable": unreadable})
    else:
        show_stats(Screen(), stats, fixes, len(live), unreadable)
