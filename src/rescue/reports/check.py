"""A run or a whole session, read for its findings alone: nothing is saved, and no plan is made."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from rescue.claude.locate import Archive, RunFiles
from rescue.claude.runs.turns import with_own_turns
from rescue.findings.check import Findings, all_findings
from rescue.findings.config import quiet_findings
from rescue.inventory.launch_folder import find_place, launch_folder
from rescue.inventory.liveness import live_among
from rescue.inventory.repository import OFFLINE
from rescue.inventory.survey import Inventory, take_inventory
from rescue.journal.chain import read_chain
from rescue.journal.effects.activity import Activity
from rescue.journal.model import Run
from rescue.planner.reading import Reading

if TYPE_CHECKING:
    from rescue.planner.case import Case


class Examination(Struct):
    run: Run  # with a session's own turns as calls
    chain: list[str]
    findings: Findings
    not_checked: dict[str, str]
    activity: Activity


def examine(archive: Archive, files: RunFiles, offline: bool, repo: Path | None) -> Examination:
    chain = read_chain(archive, files, moved_to=repo)
    folder = find_place(chain.merged, repo).folder if repo else launch_folder(chain.merged, None)
    run = with_own_turns(Reading(chain, folder, archive.config).run, files)
    live = bool(live_among(list(chain.runs), archive))
    return _examine(run, chain.run_ids, folder, live, offline, repo)


def examine_case(case: "Case", files: RunFiles | None, offline: bool, repo: Path | None) -> Examination:
    """Do as `examine` for a case that is already open. `files` are needed only for a session's own turns."""
    if files:
        run = with_own_turns(case.run, files)
        return _examine(run, case.chain.run_ids, case.launch_dir, case.live, offline, repo)
    quiet = quiet_findings(case.launch_dir)
    findings = all_findings(case.run, case.activity, lambda: case.inventory, quiet, case.live)
    return Examination(case.run, case.chain.run_ids, findings, case.inventory.not_checked, case.activity)


def _examine(run: Run, chain: list[str], folder: Path, live: bool, offline: bool, repo: Path | None) -> Examination:
    activity = Activity(run)
    not_checked = {}
    if offline:
        not_checked["PRs and issues"] = OFFLINE

    @cache
    def inventory() -> Inventory:
        """Ask git and the forge. Few runs make a claim that needs them."""
        repository = find_place(run, repo, must_exist=False).repository
        taken = take_inventory(run, chain, activity, repository, offline)
        not_checked.update(taken.not_checked)
        return taken

    findings = all_findings(run, activity, inventory, quiet_findings(folder), live)
    return Examination(run, chain, findings, not_checked, activity)
