"""The counts over many runs on the screen."""

from collections.abc import Sequence

from rescue.cli.render.screen import Screen, TableRow
from rescue.reports.retro.memory import FixRecord
from rescue.reports.stats import Loss, Stats, Week
from rescue.support.text import count, duration


def show_stats(screen: Screen, stats: Stats, fixes: Sequence[FixRecord], live: int, unreadable: int) -> None:
    totals = f"{count(stats.runs, 'run')} with {count(stats.agents, 'agent')}"
    screen.heading(f"{totals}; {stats.interrupted} did not finish")
    if stats.turns:
        failed = "".join(f"; {cause.replace('_', ' ')}: {number}" for cause, number in stats.failed_turns.items())
        screen.line(f"{count(stats.sessions, 'session')} with {count(stats.turns, 'turn')} of their own{failed}")
    screen.line(f"Lost to retries: {_describe_loss(stats.lost_to_retries)}")
    screen.line(f"Lost to kills and failures: {_describe_loss(stats.lost_to_kills)}")
    if live or unreadable:
        screen.line(f"Left out: {count(live, 'live run')}, {count(unreadable, 'unreadable file')}.", "dim")
    if stats.failures:
        _show_failures(screen, stats.failures)
    if stats.weeks:
        _show_weeks(screen, stats.weeks)
    if fixes:
        _show_fixes(screen, fixes)


def _describe_loss(loss: Loss) -> str:
    return f"{count(loss.attempts, 'attempt')}, {duration(loss.seconds)}, {loss.tokens:,} tokens"


def _show_failures(screen: Screen, failures: dict[str, int]) -> None:
    screen.heading("Failures by cause")
    rows = []
    for cause, number in failures.items():
        rows.append(TableRow([f"{number:,}", cause.replace("_", " ")]))
    screen.table(rows)


def _show_weeks(screen: Screen, weeks: Sequence[Week]) -> None:
    screen.heading("By week")
    rows = [TableRow(["from", "runs", "unfinished", "agents", "lost", "tokens lost"], "dim")]
    for week in weeks:
        numbers = (week.runs, week.interrupted, week.agents, week.lost_agents, week.lost_tokens)
        cells = [f"{number:,}" for number in numbers]
        rows.append(TableRow([week.starting, *cells]))
    screen.table(rows)


def _show_fixes(screen: Screen, fixes: Sequence[FixRecord]) -> None:
    screen.heading("Since a fix was chosen")
    for record in fixes:
        before = f"{record.failures_before} of {record.runs_before}"
        after = f"{record.failures_after} of {record.runs_after}"
        screen.line(f"{record.fix}: {record.failure} in {before} runs before, and in {after} after ({record.trend})")
