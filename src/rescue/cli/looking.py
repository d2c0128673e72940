"""Open a run for a command that only looks at it."""

from pathlib import Path

from rescue import recover
from rescue.cli.screen import progress
from rescue.config import read_config
from rescue.findings.check import all_findings
from rescue.findings.model import Finding
from rescue.planner.choices import Choices
from rescue.planner.model import Plan
from rescue.planner.plan import Case, make_plan


def look_at(run: str, offline: bool, repo: Path | None, out: Path | None = None) -> Case:
    with progress() as report:
        return recover.open_case(run, recover.Options(offline=offline, repo=repo, out=out, only_looking=True), report)


def default_plan(case: Case) -> Plan:
    return make_plan(case, Choices(), case.by_default)


def findings_in(case: Case) -> list[Finding]:
    return all_findings(case.run, case.conduct, case.inventory, read_config(case.launch_dir).quiet, case.live)


def gates_for(case: Case, given: tuple[str, ...]) -> tuple[str, ...]:
    return given or read_config(case.launch_dir).gates
