from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import asdict, astuple

from rescue.claude.locate import Archive
from rescue.claude.paths import checkout_root
from rescue.cli import options
from rescue.cli.render.screen import Screen, TableRow, progress
from rescue.inventory.liveness import live_among
from rescue.reports.agents import Readings
from rescue.reports.overview import is_here
from rescue.reports.retro.propose import FixRecord, outcomes_of_fixes
from rescue.reports.stats import Stats, Total, stats_of
from rescue.support.text import count, duration


@click.command("stats")
@click.option("--here", is_flag=True, help="Only this repository's runs.")
@options.since_option
@options.json_option
def command(here: bool, since: float, as_json: bool) -> None:
    """Count runs, agents and failures, their time and tokens, the slowest agents, and the trend by week."""
    archive = Archive()
    root = checkout_root(Path.cwd())
    with progress():
        readings = Readings(archive, since, own_turns=True)
        runs = list(readings)
        live = live_among(runs, archive)
        runs = [run for run in runs if run.id not in live]
        if here:
            runs = [run for run in runs if is_here(run.cwd, root)]
        stats = stats_of(runs, archive)
        fixes = outcomes_of_fixes(archive, [run for run in runs if run.id in archive.runs])
    if as_json:
        options.print_json(asdict(stats) | {"fixes": fixes, "live": len(live), "unreadable": readings.unreadable})
    else:
        _show_stats(Screen(), stats, fixes, len(live), readings.unreadable)


def _show_stats(screen: Screen, stats: Stats, fixes: Sequence[FixRecord], live: int, unreadable: int) -> None:
    _show_totals(screen, stats)
    if live or unreadable:
        screen.line(f"Left out: {count(live, 'live run')}, {count(unreadable, 'unreadable file')}.", "dim")
    if stats.failures:
        screen.heading("Failures by cause")
        screen.table([TableRow([f"{number:,}", cause.replace("_", " ")]) for cause, number in stats.failures.items()])
    if stats.slowest:
        screen.heading("The slowest agents")
        screen.table([TableRow([duration(agent.seconds), agent.label, agent.next]) for agent in stats.slowest], 20)
    if stats.weeks:
        screen.heading("By week")
        rows = [TableRow(["from", "runs", "interrupted", "agents", "lost", "tokens lost"], "dim")]
        for starting, *numbers in map(astuple, stats.weeks):
            rows.append(TableRow([starting, *(f"{number:,}" for number in numbers)]))
        screen.table(rows)
    if fixes:
        screen.heading("Since a fix was chosen")
    for record in fixes:
        before = f"{record.failures_before} of {record.runs_before}"
        after = f"{record.failures_after} of {record.runs_after}"
        screen.line(f"{record.fix}: {record.failure} in {before} runs before, and in {after} after ({record.trend})")


def _show_totals(screen: Screen, stats: Stats) -> None:
    totals = f"{count(stats.runs, 'run')} with {count(stats.agents, 'agent')}"
    screen.heading(f"{totals}; {stats.interrupted:,} interrupted, {stats.rescued:,} of them rescued")
    if stats.turns:
        failed = "".join(f"; {cause.replace('_', ' ')}: {number}" for cause, number in stats.failed_turns.items())
        screen.line(f"{count(stats.sessions, 'session')} with {count(stats.turns, 'turn')} of their own{failed}")
    screen.line(f"All agents together: {_describe(stats.all_agents)}")
    screen.line(f"Lost to retries: {_describe(stats.lost_to_retries)}")
    screen.line(f"Lost to kills and failures: {_describe(stats.lost_to_kills)}")
    if stats.revived.attempts:
        screen.line(f"Cut off, but continued and so not lost: {_describe(stats.revived)}")


def _describe(total: Total) -> str:
    return f"{count(total.attempts, 'attempt')}, {duration(total.seconds)}, {total.tokens:,} tokens"
