"""A run or a whole session, read for its findings alone: nothing is saved, and no plan is made."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from rescue.inventory.launch_folder import find_place
from rescue.inventory.liveness import live_run
from rescue.inventory.survey import take_inventory
from rescue.journal.chain import read_chain
from rescue.journal.effects.activity import Activity
from rescue.journal.locate import Archive, RunFiles
from rescue.journal.model import Run
from rescue.journal.turns import with_own_turns
from rescue.planner.findings.check import Findings, all_findings
from rescue.planner.findings.config import quiet_findings


@dataclass
class Examination:
    run: Run
    chain: list[str]
    findings: Findings
    not_checked: dict[str, str]


def examine(archive: Archive, files: RunFiles, offline: bool, repo: Path | None) -> Examination:
    chain = read_chain(archive, files, moved_to=repo)
    run = with_own_turns(chain.merged, files)
    place = find_place(run, repo, must_exist=False)
    activity = Activity(run)
    if run.script or run.continues:
        from rescue.planner.narrowing.narrower import Narrower  # slow to import

        # Only a replay tells which records are one call, and gives them the numbers that `plan` does.
        calls = Narrower(chain, place.folder, archive.config, activity).by_default.calls
        run = replace(run, calls=(*calls, *run.calls[len(chain.merged.calls) :]))
    inventory = take_inventory(run, chain.run_ids, activity, place.repository, offline)
    live = live_run(chain, archive.config, place.git_dir) is not None
    findings = all_findings(run, activity, inventory, quiet_findings(place.folder), live)
    return Examination(run, chain.run_ids, findings, inventory.not_checked)
