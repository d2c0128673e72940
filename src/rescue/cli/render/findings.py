"""Findings on the screen."""

from collections.abc import Sequence

from rescue.cli.render.screen import Screen
from rescue.findings.model import Finding
from rescue.support.grouping import grouped
from rescue.support.text import count, one_line, some

_COLOURS = {"high": "red", "medium": "yellow", "low": "dim"}


def show_findings(screen: Screen, findings: Sequence[Finding], run_id: str) -> None:
    """Findings that say the same thing of many calls are shown once. Without `run_id`, drafts are not pointed to."""
    for finding, *repeats in grouped(findings, lambda finding: (finding.name, finding.message, finding.quote)).values():
        subject = f"{one_line(finding.label, 50)} (call {finding.number})"
        screen.heading(f"{finding.severity} {finding.name}: {subject}", _COLOURS[finding.severity])
        screen.line(finding.message)
        screen.line(one_line(finding.quote, 300), mark="> ")
        if finding.file:
            screen.command(f"{finding.file}:{finding.line}", "dim")
        if repeats:
            labels = some(repeat.label for repeat in repeats)
            screen.line(f"The same {count(len(repeats), 'more time')}: {labels}")
        if finding.drafts and run_id:
            screen.line(f"See {count(len(finding.drafts), 'rejected draft')}: rescue show {run_id} {finding.number}")
