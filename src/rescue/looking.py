"""A run as the commands see it that only look: it may be live, or its folder gone."""

from pathlib import Path

from msgspec.structs import replace

from rescue import recover
from rescue.config import read_config
from rescue.errors import MayBeLive
from rescue.findings.check import all_findings
from rescue.findings.model import Finding
from rescue.planner.case import Case
from rescue.planner.choices import Choices
from rescue.planner.model import Plan
from rescue.planner.revival import Setbacks
from rescue.status.progress import RescueStatus, status_of, stored_plan


def look_at(run: str, offline: bool, repo: Path | None, out: Path | None, announce: recover.Announce) -> Case:
    options = recover.Options(offline=offline, repo=repo, out=out, only_looking=True)
    return recover.open_case(run, options, announce)


def default_plan(case: Case) -> Plan:
    _, plan = recover.decide(case, Choices(), Setbacks())
    return plan


def findings_in(case: Case) -> list[Finding]:
    quiet = read_config(case.launch_dir).quiet
    return all_findings(case.run, case.conduct, case.inventory, quiet, case.live)


def gates_for(case: Case, given: tuple[str, ...]) -> tuple[str, ...]:
    return given or read_config(case.launch_dir).gates


def plan_as_it_stands(case: Case, gates: tuple[str, ...]) -> tuple[Plan, RescueStatus, bool]:
    """The stored plan or else the default one, with today's effects; its status; and whether it was stored."""
    stored = stored_plan(case)
    if case.live and not stored:
        run_id = case.run.id
        raise MayBeLive(f"{run_id} may still be running, so it has no plan.\nFollow it: rescue watch {run_id}")
    plan = stored or default_plan(case)
    status = status_of(case, plan, gates_for(case, gates))
    # When less can be checked now than then, the stored effects are the better knowledge.
    if len(case.inventory.not_checked) <= len(plan.not_checked):
        effects = case.inventory.effects
        plan = replace(plan, effects=tuple(effects.made), unexplained=tuple(effects.unexplained))
        plan = replace(plan, not_checked=status.not_checked)
    return plan, status, stored is not None
