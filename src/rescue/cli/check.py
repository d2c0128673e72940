from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rescue.cli import options
from rescue.errors import BadUsage, GitFailed, RescueError

if TYPE_CHECKING:
    from rescue.reports.check import Examination

FOUND_SOMETHING = 4


@click.command("check", short_help="Look for results that should not be trusted.")
@options.run_argument
@click.option("--all", "everything", is_flag=True, help="Every run and session, newest first.")
@options.since_option
@click.option(
    "--severity",
    type=click.Choice(["low", "medium", "high"]),
    default="medium",
    show_default=True,
    help="The lowest to show.",
)
@click.option("--strict", is_flag=True, help="Exit with 4 if there is a finding.")
@options.json_option
@options.offline_option
@options.repo_option
def command(
    run: str | None,
    everything: bool,
    since: float,
    severity: str,
    strict: bool,
    as_json: bool,
    offline: bool,
    repo: Path | None,
) -> None:
    """Look for results that should not be trusted, attempts that went badly, and damage that nobody mentioned.

    RUN may also be a session, or the id of one of a run's agents. Findings are hints. Each has a quotation, and the
    file and line that it comes from.
    """
    if (everything and run) or (since and not everything):
        raise BadUsage("Give either RUN, or --all with or without --since.\nSee `rescue check --help`.")

    from rescue.journal.locate import find
    from rescue.planner.findings.check import at_least
    from rescue.reports.check import examine
    from rescue.reports.default_run import or_newest_session

    unreadable: list[str] = []
    if everything:
        examined = _examine_all(since, offline, repo, unreadable)
    else:
        examined = iter([examine(*find(or_newest_session(run), near=repo), offline, repo)])
    reports = []
    found = 0
    for examination in examined:
        findings = at_least(examination.findings.shown, severity)
        found += len(findings)
        reports.append(
            {
                "run_id": examination.run.id,
                "findings": findings,
                "not_checked": examination.not_checked,
                "missing_evidence": examination.run.damage_messages,
                "quieted": examination.findings.quieted,
            }
        )
        if not as_json and (findings or not everything):
            _show(examination, severity)
    if as_json:
        options.print_json({"runs": reports, "unreadable": unreadable} if everything else reports[0])
    elif everything:
        _show_totals(found, len(reports), unreadable)
    if strict and found:
        click.get_current_context().exit(FOUND_SOMETHING)


def _examine_all(since: float, offline: bool, repo: Path | None, unreadable: list[str]) -> Iterator["Examination"]:
    from rescue.journal.locate import Archive
    from rescue.reports.check import examine

    archive = Archive()
    covered: set[str] = set()  # a chain is examined once
    for files in sorted(archive.with_whole_sessions(), key=lambda files: -files.last_activity):
        if files.last_activity < since or files.id in covered:
            continue
        archive.runs.setdefault(files.id, files)
        try:
            examination = examine(archive, files, offline, repo)
        except (RescueError, GitFailed):
            unreadable.append(files.id)
            continue
        covered.update(examination.chain)
        if examination.run.calls:
            yield examination


def _show(examination: "Examination", severity: str) -> None:
    from rescue.cli.render.findings import show_blind_spots, show_finding_count, show_findings
    from rescue.cli.render.screen import Screen
    from rescue.planner.findings.check import at_least

    screen, run_id = Screen(), examination.run.id
    findings = at_least(examination.findings.shown, severity)
    show_findings(screen, findings, run_id)
    show_finding_count(screen, run_id, shown=len(findings), hidden=len(examination.findings.shown) - len(findings))
    show_blind_spots(screen, examination.run.damage_messages, examination.not_checked)


def _show_totals(findings: int, runs: int, unreadable: list[str]) -> None:
    from rescue.support.text import count, some

    click.echo(f"\n{count(findings, 'finding')} in {count(runs, 'run or session', 'runs and sessions')}.")
    if unreadable:
        click.echo(f"Could not be read: {some(unreadable)}")
