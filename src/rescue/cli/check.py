from collections.abc import Iterator
from pathlib import Path

import click

from rescue.claude.locate import Archive, find
from rescue.cli import options
from rescue.cli.render.findings import show_findings
from rescue.cli.render.screen import Screen
from rescue.errors import BadUsage, GitFailed, RescueError
from rescue.findings.check import at_least
from rescue.findings.model import RANK, Finding
from rescue.reports.check import Examination, examine
from rescue.reports.overview import or_newest_session
from rescue.support.text import count, one_line, some

FOUND_SOMETHING = 4


@click.command("check")
@options.run_argument
@click.option("--all", "everything", is_flag=True, help="Every run and session, newest first.")
@options.since_option
@click.option("--severity", type=click.Choice(list(RANK)), default="medium", help="The lowest to show. [medium]")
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
            _show(examination, findings)
    if as_json:
        options.print_json({"runs": reports, "unreadable": unreadable} if everything else reports[0])
    elif everything:
        click.echo(f"\n{count(found, 'finding')} in {count(len(reports), 'run or session', 'runs and sessions')}.")
        if unreadable:
            click.echo(f"Could not be read: {some(unreadable)}")
    if strict and found:
        click.get_current_context().exit(FOUND_SOMETHING)


def _examine_all(since: float, offline: bool, repo: Path | None, unreadable: list[str]) -> Iterator[Examination]:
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


def _show(examination: Examination, findings: list[Finding]) -> None:
    screen, run_id = Screen(), examination.run.id
    show_findings(screen, findings, run_id)
    hidden = len(examination.findings.shown) - len(findings)
    more = f" {hidden} more with --severity low." if hidden else ""
    screen.heading(f"{count(len(findings), 'finding') if findings else 'No findings'} in {run_id}.{more}")
    not_checked = [f"Not checked: {what} ({one_line(why)})." for what, why in examination.not_checked.items()]
    screen.listing([*examination.run.damage_messages, *not_checked], 6, "dim")
