"""The stages of a rescue, in order.

    case = open_case("wf_1c9e")          # reads
    prepared = prepare(case, Choices())  # decides, and dry-runs the script
    write(case, prepared)                # the only stage that writes

`recover` does all three. `Case` and `Prepared` each say which of their fields are public.
"""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from rescue.claude.accounts import configs_of_chain, remember_shared_chain
from rescue.claude.locate import Archive, RunFiles, config_folder, find
from rescue.claude.paths import plan_folder
from rescue.claude.setup.agent import agent_setup_of
from rescue.errors import GitFailed, RescueError
from rescue.findings.check import doubts_about_results
from rescue.findings.config import quiet_findings
from rescue.generator import names
from rescue.generator.dry_run import dry_run
from rescue.generator.notes import write_notes
from rescue.generator.script import MAX_CHARACTERS, MAX_LINE, Original, generate
from rescue.generator.store import read_plan
from rescue.generator.writing import Prepared, write
from rescue.inventory.launch_folder import find_place
from rescue.inventory.liveness import live_run, may_be_live
from rescue.inventory.revival_checks import RevivalChecks, left_branch
from rescue.inventory.survey import take_inventory
from rescue.journal.chain import Chain, read_chain
from rescue.journal.model import Run
from rescue.pack.unpacking import is_pack, unpack
from rescue.planner.case import Case
from rescue.planner.checkout_steps import calls_to_redo
from rescue.planner.choices import Choices, overrides_for
from rescue.planner.model import Plan
from rescue.planner.narrowing.model import Narrowing, Override
from rescue.planner.plan import make_plan
from rescue.planner.reading import Reading
from rescue.planner.revival import RetryState
from rescue.planner.user_input import edited_since, flags_for, is_unchanged, read_answers, with_given_input
from rescue.planner.what_is_left import what_is_left
from rescue.salvage.checkout import in_checkout
from rescue.salvage.leftovers import commits_to_bring_back, in_worktrees, saved_copies
from rescue.support.text import one_line, shell_word

__all__ = ["Case", "Choices", "Options", "Plan", "Prepared", "RescueError", "open_case", "prepare", "recover", "write"]

_REDO: Override = "redo"
Announce = Callable[[str], None]


@dataclass(frozen=True)
class Options:
    offline: bool = False
    force: bool = False
    out: Path | None = None
    repo: Path | None = None
    script: Path | None = None
    args: str | None = None  # as JSON
    config: Path | None = None  # Claude Code's folder
    only_looking: bool = False  # go on although the run is live or its folder is gone; `write` refuses such a case
    unpack_in: Path | None = None  # where a pack goes, if not into the plan's folder


def recover(run: str, choices: Choices | None = None, options: Options | None = None) -> Plan:
    case = open_case(run, options)
    prepared = prepare(case, choices or Choices())
    write(case, prepared)
    return prepared.plan


def open_case(reference: str, options: Options | None = None, report: Announce = lambda _: None) -> Case:
    options = options or Options()
    archive, files = _find(reference, options)
    chain = read_chain(
        archive, files, lambda done, total: report(f"Reading transcripts ({done} of {total})"), options.repo
    )
    chain = replace(chain, merged=with_given_input(chain.merged, options.script, options.args))
    if not options.only_looking:
        require_evidence(chain.merged)
    place = find_place(chain.merged, options.repo, must_exist=not options.only_looking)
    live = live_run(chain, archive.config, place.git_dir)
    if live and not options.force and not options.only_looking:
        raise may_be_live(*live)

    report("Replaying the script")
    reading = Reading(chain, place.folder, archive.config)
    activity, narrower, run = reading.activity, reading.narrower, reading.run

    report("Looking at worktrees, branches and the forge")
    out_dir = plan_folder(place.folder, run.id)
    if options.out:
        out_dir = Path(os.path.realpath(options.out))
    earlier_folders = _earlier_plan_folders(chain, archive, place.folder)
    packs = filter(None, (archive.runs[run_id].pack for run_id in chain.run_ids))
    saved = saved_copies([*packs, *map(names.current, [*earlier_folders, out_dir])])
    try:
        inventory = take_inventory(run, chain.run_ids, activity, place.repository, options.offline)
        left = left_branch(run, activity, inventory)
        shared = in_checkout(run, activity, place.folder, place.repository, saved, left.name if left else "")
        leftovers = in_worktrees(run.attempts, activity, inventory, saved, place.root) + shared.leftovers
    except GitFailed as error:
        raise RescueError(
            f"git failed in {place.folder}: {one_line(str(error), 300)}\nMend that and run this again."
        ) from None
    stored = read_plan(out_dir)
    if stored and stored.run_id != run.id:
        stored = None
    return Case(
        chain=chain,
        config=archive.config,
        launch_dir=place.folder,
        out_dir=out_dir,
        activity=activity,
        inventory=inventory,
        leftovers=leftovers,
        shared=shared,
        unpacked_commits=commits_to_bring_back(saved, place.repository),
        left_branch=left,
        saved=saved,
        revival_checks=RevivalChecks(run, activity, inventory, place.folder, archive.config).by_call(list(run.calls)),
        runtime_version=agent_setup_of(run.attempts[0]).version if run.attempts else (),
        narrower=narrower,
        left=what_is_left(chain, narrower.by_default, Choices()),
        findings=doubts_about_results(run, activity, inventory, quiet_findings(place.folder)),
        live=live is not None,
        only_looking=options.only_looking,
        earlier_folders=earlier_folders,
        own_command=own_command(),
        script_unchanged=is_unchanged(run.script) and options.args is None,
        edited_file="" if options.script else edited_since(chain),
        given=flags_for(options.script, options.args),
        stored=stored,
    )


def _earlier_plan_folders(chain: Chain, archive: Archive, launch_dir: Path) -> list[Path]:
    folders = [plan_folder(launch_dir, run_id) for run_id in chain.run_ids]
    if chain.earlier and not archive.runs[chain.newest.id].pack:  # that plan may have been made with --out
        folders.append(Path(chain.earlier.header.folder))
    return folders


def prepare(case: Case, choices: Choices, setbacks: RetryState | None = None) -> Prepared:
    """Decide the plan, and generate its script. Only `rescue finish` has `setbacks`."""
    narrowing, plan = decide(case, choices, setbacks or RetryState())
    notes = write_notes(plan, case.inventory.effects.earlier)
    if not plan.launch:
        return Prepared(plan, narrowing, notes, None)

    generated = generate(plan, narrowing, notes, Original.of(case, narrowing))
    warnings = list(plan.warnings)
    if warning := dry_run(generated, narrowing):
        warnings.append(warning)
    if not generated.approvable:
        warnings.append(
            f"The original script alone takes narrowed.js past {MAX_CHARACTERS:,} characters or {MAX_LINE:,} a line, "
            "so a terminal cannot approve it. Launch it with `claude -p`, or shorten it and pass --script."
        )
    return Prepared(replace(plan, warnings=tuple(warnings)), narrowing, notes, generated)


def decide(case: Case, choices: Choices, retries: RetryState) -> tuple[Narrowing, Plan]:
    overrides = calls_to_redo(case) | dict.fromkeys(retries.children, _REDO) | overrides_for(choices, case.calls)
    for call in case.calls:
        if not call.completed and any(attempt.id in retries.given_up for attempt in call.attempts):
            overrides[call.id] = "hold"
    narrowing = case.narrower.narrow(overrides, read_answers(choices, case.by_default))
    return narrowing, make_plan(case, choices, narrowing, what_is_left(case.chain, narrowing, choices), retries)


def share_between_accounts(case: Case) -> None:
    """Remember that the run goes on under this account, if another holds a part of it, so that both see the whole."""
    chain = case.chain
    run_ids = list(dict.fromkeys([chain.original_id, *chain.run_ids]))
    is_from_elsewhere = chain.merged.is_from_a_pack or case.config.resolve() != config_folder().resolve()
    if is_from_elsewhere or configs_of_chain(run_ids):
        remember_shared_chain(run_ids, [case.config, config_folder()])


def _find(reference: str, options: Options) -> tuple[Archive, RunFiles]:
    if not is_pack(reference):
        return find(reference, options.config, options.repo)
    launch_dir = (options.repo or Path()).absolute()
    run_id, pack = unpack(Path(reference).expanduser(), launch_dir, options.unpack_in or options.out)
    archive = Archive(options.config, near=launch_dir)
    archive.add_pack(pack, launch_dir)
    return archive, archive.by_prefix(run_id)


def own_command() -> str:
    """Return shell words that run this very `rescue`, or the one on PATH once this has gone, as uvx's does."""
    beside_python = Path(sys.executable).with_name("rescue")
    if not beside_python.is_file():
        return f"{shell_word(sys.executable)} -P -m rescue"
    missing = "echo 'This step needs rescue on PATH. Install it, as with pipx or uv tool.' >&2; echo false"
    return f'"$(command -v {shell_word(beside_python)} || command -v rescue || {{ {missing}; }})"'


def require_evidence(run: Run) -> None:
    journal_is_damaged = any(damage.kind in ("unreadable_lines", "no_journal") for damage in run.damage)
    if journal_is_damaged and not run.calls:
        raise RescueError(
            f"Nothing usable is left of {run.id}. {run.damage[0].message}\n"
            "Restore the run's folder from a backup. Without it, what the run did is unknown: look before you rerun."
        )
