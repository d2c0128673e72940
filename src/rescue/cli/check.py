from pathlib import Path

import click

from rescue.cli import options

FOUND_SOMETHING = 4


@click.command("check", short_help="Look for results that should not be trusted.")
@options.run_argument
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
def command(run: str | None, severity: str, strict: bool, as_json: bool, offline: bool, repo: Path | None) -> None:
    """Look for results that should not be trusted, attempts that went badly, and damage that nobody mentioned.

    Findings are hints. Each has a quotation, and the file and line that it comes from.
    """
    from rescue.cli.looking import look_at
    from rescue.cli.render.reports import show_blind_spots, show_finding_count, show_findings
    from rescue.cli.render.screen import Screen
    from rescue.findings.check import at_least
    from rescue.looking import findings_in
    from rescue.runs.default_run import or_newest

    case = look_at(or_newest(run), offline, repo)
    all_findings = findings_in(case)
    findings = at_least(all_findings, severity)
    not_checked = case.inventory.not_checked
    damage = case.chain.merged.damage_messages
    if as_json:
        options.print_json(
            {"run_id": case.run.id, "findings": findings, "not_checked": not_checked, "missing_evidence": damage}
        )
    else:
        screen = Screen()
        show_findings(screen, findings, case.run.id)
        show_finding_count(screen, case.run.id, shown=len(findings), hidden=len(all_findings) - len(findings))
        show_blind_spots(screen, damage, not_checked)
    if strict and findings:
        click.get_current_context().exit(FOUND_SOMETHING)
