from pathlib import Path

import click

from rescue.cli import options
from rescue.text import count, duration


@click.command("stats", short_help="Count failures by cause, and what they cost.")
@click.option("--here", is_flag=True, help="Only this repository's runs.")
@options.since_option
@options.json_option
def command(here: bool, since: float, as_json: bool) -> None:
    """Count runs, agents and failures, the time and tokens lost to them, and the trend by week."""
    from msgspec.structs import asdict

    from rescue.cli.render.screen import Screen, progress
    from rescue.journal.locate import Archive
    from rescue.journal.paths import checkout_root
    from rescue.retro.memory import outcomes_of_fixes
    from rescue.runs.overview import is_here, live_among, read_all
    from rescue.runs.stats import tally

    archive, root = Archive(), checkout_root(Path.cwd())
    with progress():
        runs, unreadable = read_all(archive, (it for it in archive.runs.values() if it.touched >= since), "gaps")
        live = live_among(runs, archive)
        runs = [run for run in runs if run.id not in live and (not here or is_here(run.cwd, root))]
        stats, fixes = tally(runs, archive), outcomes_of_fixes(archive, runs)
    if as_json:
        options.print_json(asdict(stats) | {"fixes": fixes, "live": len(live), "unreadable": unreadable})
        return
    screen = Screen()
    screen.heading(
        f"{count(stats.runs, 'run')} with {count(stats.agents, 'agent')}; {stats.interrupted} did not finish"
    )
    for what, loss in (("retries", stats.lost_to_retries), ("kills and failures", stats.lost_to_kills)):
        screen.line(
            f"Lost to {what}: {count(loss.attempts, 'attempt')}, {duration(loss.seconds)}, {loss.tokens:,} tokens"
        )
    if live or unreadable:
        screen.line(f"Left out: {count(len(live), 'live run')}, {count(unreadable, 'unreadable file')}.", "dim")
    if stats.failures:
        screen.heading("Failures by cause")
        screen.table([([f"{number:,}", cause.replace("_", " ")], "") for cause, number in stats.failures.items()])
    if stats.weeks:
        screen.heading("By week")
        rows = [
            ([f"{it:,}" if isinstance(it, int) else it for it in asdict(week).values()], "") for week in stats.weeks
        ]
        screen.table([(["from", "runs", "unfinished", "agents", "lost", "tokens lost"], "dim"), *rows])
    if fixes:
        screen.heading("Since a fix was chosen")
    for it in fixes:
        before, after = f"{it.failures_before} of {it.runs_before}", f"{it.failures_after} of {it.runs_after}"
        screen.line(f"{it.fix}: {it.failure} in {before} runs before, and in {after} after ({it.trend})")
