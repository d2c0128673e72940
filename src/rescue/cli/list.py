import os
from pathlib import Path

import click

from rescue.claude.locate import Archive
from rescue.claude.paths import checkout_root
from rescue.cli import options
from rescue.cli.render.screen import Screen, TableRow, progress
from rescue.cli.render.standing import ago, folder_name, restarts_of, title_of
from rescue.errors import BadUsage
from rescue.inventory.liveness import live_among
from rescue.journal.standing import VERDICT_WORDS
from rescue.reports.agents import Agent, Readings, agents_of, newest_runs
from rescue.reports.overview import Summary, is_here, overview
from rescue.reports.sessions import sessions_in
from rescue.support.text import count, duration, one_line, printable

_HEADINGS = VERDICT_WORDS | {"finished": "Finished (results not checked)"}
_MOST_AGENTS = 50


@click.command("list")
@click.option("--all", "everything", is_flag=True, help="Finished and rescued runs too; with --agents, every agent.")
@click.option("--here", is_flag=True, help="Only this repository's.")
@click.option("--sessions", is_flag=True, help="Whole sessions instead, newest first.")
@click.option("--agents", is_flag=True, help="The agents of all sessions instead, newest first.")
@options.since_option
@options.json_option
def command(everything: bool, here: bool, sessions: bool, agents: bool, since: float, as_json: bool) -> None:
    """List the runs that need attention, worst first, each with its reason and the next command."""
    if sessions and agents:
        raise BadUsage("Give either --sessions or --agents.\nSee `rescue list --help`.")
    archive = Archive()
    root = checkout_root(Path.cwd())
    only_in = root if here else None
    if sessions:
        _list_sessions(archive, only_in, since, as_json)
    elif agents:
        _list_agents(archive, only_in, since, everything, as_json)
    else:
        _list_runs(archive, only_in, since, everything, as_json)


def _list_runs(archive: Archive, root: Path | None, since: float, everything: bool, as_json: bool) -> None:
    found = overview(archive, since)
    runs = [run for run in found.runs if not root or is_here(run.folder, root)]
    shown = [run for run in runs if everything or _is_worth_a_look(run)]
    if as_json:
        options.print_json({"runs": shown, "hidden": len(runs) - len(shown), "unreadable": found.unreadable})
        return

    if shown:
        paragraphs = _groups(shown)
    elif archive.runs:
        paragraphs = ["No run needs attention."]
    else:
        paragraphs = [printable(f"There are no runs under {archive.config}.")]
        if archive.sessions:
            paragraphs.append(f"For its {count(len(archive.sessions), 'session')}, add --sessions.")
    hidden_chains = {run.original_id for run in runs} - {run.original_id for run in shown}
    if footer := _footer(len(hidden_chains), found.unreadable):
        paragraphs.append(footer)
    # With plain click, since importing rich would take as long as reading a few hundred runs.
    click.echo("\n\n".join(paragraphs), color=False if os.environ.get("NO_COLOR") else None)


def _is_worth_a_look(run: Summary) -> bool:
    was_silently_restarted = run.verdict == "finished" and run.restarts > 0
    if run.is_the_newest and (run.is_under_way or run.worktrees_at_risk):
        return True
    return run.is_open or was_silently_restarted


def _groups(runs: list[Summary]) -> list[str]:
    """Return one paragraph for each verdict, with one entry for each chain."""
    chains = {run.original_id: run for run in runs}.values()
    paragraphs = []
    for verdict, heading in _HEADINGS.items():
        entries = [_entry(run) for run in chains if run.verdict == verdict]
        if entries:
            paragraphs.append("\n".join([click.style(heading, bold=True), *entries]))
    return paragraphs


def _entry(run: Summary) -> str:
    line = f"  {title_of(run)}: {printable(run.reason)}"
    if run.restarts:
        line += f"; {restarts_of(run)}"
    return f"{line}\n    {click.style(printable(run.next), fg='cyan')}"


def _footer(hidden: int, unreadable: int) -> str:
    sentences = []
    if hidden:
        sentences.append(f"{count(hidden, 'run')} finished or rescued (--all); `rescue check` reads results.")
    if unreadable:
        sentences.append(f"{count(unreadable, 'file')} could not be read.")
    return " ".join(sentences)


def _list_sessions(archive: Archive, root: Path | None, since: float, as_json: bool) -> None:
    sessions = [session for session in sessions_in(archive, since) if not root or is_here(session.folder, root)]
    if as_json:
        options.print_json({"sessions": sessions})
        return
    for session in sessions:
        click.echo(f"{one_line(session.next)}    # in {folder_name(session.folder)}, {ago(session.ended)}")
    if not sessions:
        click.echo("There are no such sessions.")


def _list_agents(archive: Archive, root: Path | None, since: float, everything: bool, as_json: bool) -> None:
    readings = Readings(archive, since, own_turns=False)
    with progress():
        in_scope = (run for run in readings if not root or is_here(run.cwd, root))
        runs = list(in_scope) if everything or as_json else newest_runs(in_scope, _MOST_AGENTS)
        agents = agents_of(runs, live_among(runs, archive))
    if as_json:
        options.print_json({"agents": agents, "unreadable": readings.unreadable})
        return

    screen = Screen()
    shown = agents if everything else agents[:_MOST_AGENTS]
    if shown:
        heading = TableRow(["agent", "label", "in", "started", "took", "tokens", "state"], "dim")
        screen.table([heading, *map(_agent_row, shown)], widest=24)
        screen.heading("To see an agent's run: rescue show AGENT", style="")
    else:
        screen.line("There are no such agents.", indent=0)
    if len(shown) < len(agents):
        screen.line(f"These are the newest {len(shown)}. For the rest, add --all.", indent=0)
    if readings.unreadable:
        screen.line(f"{count(readings.unreadable, 'file')} could not be read.", indent=0)


def _agent_row(agent: Agent) -> TableRow:
    started = took = ""
    if agent.started:
        started, took = ago(agent.started), duration(agent.seconds)
    cells = [agent.id, agent.label, folder_name(agent.folder), started, took, f"{agent.tokens:,}", agent.state]
    return TableRow(cells, "yellow" if agent.cause else "")
