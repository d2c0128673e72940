"""A run or a whole session, read for its findings alone: nothing is saved, and no plan is made."""

from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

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


class Examination(Struct):
    run: Run
    chain: list[str]
    findings: Findings
    not_checked: dict[str, str]


def examine(archive: Archive, files: RunFiles, offline: bool, repo: Path | None) -> Examination:
    chain = read_chain(archive, files, moved_to=repo)
    run = with_own_turns(chain.merged, files)
    folder = find_place(run, repo).folder if repo else launch_folder(run, None)
    activity = Activity(run)
    if run.script or run.continues:
        from rescue.planner.narrowing.narrower import Narrower  # slow to import

        # Only a replay tells which records are one call, and gives them the numbers that `plan` does.
        calls = Narrower(chain, folder, archive.config, activity).by_default.calls
        run = replace(run, calls=(*calls, *run.calls[len(chain.merged.calls) :]))
    not_checked = {"PRs and issues": OFFLINE} if offline else {}

    @cache
    def inventory() -> Inventory:
        repository = find_place(run, repo, must_exist=False).repository
        taken = take_inventory(run, chain.run_ids, activity, repository, offline)
        not_checked.update(taken.not_checked)
        return taken

    live = bool(live_among(list(chain.runs), archive))
    findings = all_findings(run, activity, inventory, quiet_findings(folder), live)
    return Examination(run, chain.run_ids, findings, not_checked)
