"""The stages of a rescue, in order.

    case = open_case("wf_1c9e")          # reads
    prepared = prepare(case, Choices())  # decides, and dry-runs the script
    write(case, prepared)                # the only stage that writes

`recover` does all three.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from rescue.config import read_config
from rescue.effects.conduct import Conduct
from rescue.errors import RescueError
from rescue.findings.check import doubts_about_results
from rescue.folder import names
from rescue.generator.dry_run import dry_run
from rescue.generator.notes import write_notes
from rescue.generator.script import MAX_CHARACTERS, MAX_LINE, Original, generate
from rescue.inventory.git import GitFailed
from rescue.inventory.place import Place, find_place, live_run, may_be_live
from rescue.inventory.survey import take_inventory
from rescue.journal.chain import Chain, read_chain
from rescue.journal.lines import read_text
from rescue.journal.locate import find
from rescue.journal.model import Script
from rescue.journal.paths import plan_folder
from rescue.narrowing.narrower import Narrower, without_replay
from rescue.planner.choices import Choices
from rescue.planner.model import Plan
from rescue.planner.plan import Case, make_plan, narrow
from rescue.replay import source
from rescue.replay.history import replay_history
from rescue.replay.sandbox import Replayer
from rescue.salvage.checkout import in_checkout
from rescue.salvage.leftovers import in_worktrees, saved_copies
from rescue.text import one_line, shell_word
from rescue.writing import Prepared, write

__all__ = ["Case", "Choices", "Options", "Plan", "Prepared", "RescueError", "open_case", "prepare", "recover", "write"]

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
    only_looking: bool = False  # go on although the run is live or its folder is gone; never write such a case


def recover(run: str, choices: Choices | None = None, options: Options | None = None) -> Plan:
    case = open_case(run, options)
    prepared = prepare(case, choices or Choices())
    write(case, prepared)
    return prepared.plan


def open_case(reference: str, options: Options | None = None, report: Announce = lambda _: None) -> Case:
    options = options or Options()
    archive, files = find(reference, options.config)
    chain = read_chain(archive, files, lambda done, total: report(f"Reading transcripts ({done} of {total})"))
    chain = _with_given_input(chain, options)
    run = chain.merged
    if (
        not run.calls
        and not options.only_looking
        and any(line.kind in ("unreadable_lines", "no_journal") for line in run.damage)
    ):
        raise RescueError(
            f"Nothing usable is left of {run.id}. {run.damage[0].message}\n"
            "Restore the run's folder from a backup. Without it, what the run did is unknown: look before you rerun."
        )
    place = find_place(run, options.repo, must_exist=not options.only_looking)
    live = live_run(chain, archive.config, place)
    if live and not (options.force or options.only_looking):
        raise may_be_live(*live)
    run_ids = [it.id for it in chain.runs]
    out_dir = Path(os.path.realpath(options.out)) if options.out else plan_folder(place.folder, run.id)
    earlier_folders = [plan_folder(place.folder, it) for it in run_ids]
    earlier_folders += [Path(chain.earlier.header.folder)] if chain.earlier else []
    saved = saved_copies([names.current(it) for it in (*earlier_folders, out_dir)])

    report("Replaying the script")
    conduct = Conduct(run)
    narrower = narrower_for(chain, place.folder, archive.config, conduct)
    by_default = narrower.narrow({}, []) if narrower else without_replay(list(run.calls), {})
    run = replace(run, calls=tuple(verdict.call for verdict in by_default.verdicts))

    report("Looking at worktrees, branches and GitHub")
    try:
        inventory = take_inventory(run, run_ids, conduct, place.repository, options.offline)
        shared = in_checkout(run, conduct, place.folder, place.repository, saved)
        leftovers = in_worktrees(run.attempts, conduct, inventory, saved) + shared.leftovers
    except GitFailed as error:
        raise RescueError(
            f"git failed in {place.folder}: {one_line(str(error), 300)}\nMend that and run this again."
        ) from None
    return Case(
        chain=chain,
        launch_dir=place.folder,
        out_dir=out_dir,
        conduct=conduct,
        inventory=inventory,
        leftovers=leftovers,
        other_changes=shared.others,
        narrower=narrower,
        by_default=by_default,
        findings=doubts_about_results(run, conduct, inventory, read_config(place.folder).quiet),
        live=live is not None,
        only_looking=options.only_looking,
        earlier_folders=earlier_folders,
        verify_command=_verify_command(place, out_dir),
        script_unchanged=_is_unchanged(run.script) and options.args is None,
    )


def narrower_for(chain: Chain, launch_dir: Path, config: Path, conduct: Conduct) -> Narrower | None:
    run = chain.merged
    if not run.script:
        return None
    children = source.Children(launch_dir, run.cwd, config, chain.earlier.children if chain.earlier else None)
    for reference, by_name in source.named_children(run.script.text):
        children(reference, by_name)  # one that the replay does not get to may still hold completed calls
    return Narrower(chain, replay_history(chain, Replayer(run.script.text, run.args, children)), conduct)


def _with_given_input(chain: Chain, options: Options) -> Chain:
    run = chain.merged
    if options.script:
        try:
            text = read_text(options.script)
        except OSError as error:
            raise RescueError(f"Cannot read {options.script}: {error.strerror or error}.\nCheck --script.") from None
        if not source.has_meta(text) or (error_text := Replayer(text).syntax_error()):
            why = one_line(error_text) if source.has_meta(text) else "it does not start with `export const meta =`"
            raise RescueError(f"{options.script} is not a Workflow script: {why}.\nMend it and run this again.")
        if not run.script or run.script.text != text:
            run = replace(run, script=Script(text, "given" if run.script else "file", str(options.script.absolute())))
    if options.args is not None and options.args != run.args:
        script = run.script and replace(run.script, origin="given" if run.args else run.script.origin)
        run = replace(run, args=options.args, script=script)
    return replace(chain, merged=run)


def _is_unchanged(script: Script | None) -> bool:
    with suppress(OSError, ValueError):
        return bool(script and script.origin in ("record", "launch") and read_text(Path(script.path)) == script.text)
    return False


def own_command() -> str:
    """This very `rescue`, for a shell in which it is not on PATH."""
    beside = Path(sys.executable).with_name("rescue")
    return shell_word(beside) if beside.is_file() else f"{shell_word(sys.executable)} -P -m rescue"


def _verify_command(place: Place, out_dir: Path) -> str:
    usual = place.repository and out_dir.parent.resolve() == (place.repository.main / ".claude/rescue").resolve()
    return f"{own_command()} verify {{}}" + ("" if usual else f" --plan {shell_word(out_dir)}")


def prepare(case: Case, choices: Choices) -> Prepared:
    narrowing = narrow(case, choices)
    plan = make_plan(case, choices, narrowing)
    notes = write_notes(plan, case.inventory.effects.earlier)
    if not (plan.launch and case.narrower):
        return Prepared(plan, narrowing, notes, None)
    replayer = case.narrower.history.replayer
    children = replayer.children.found if isinstance(replayer.children, source.Children) else {}
    meta = {} if narrowing.trace.broken else replayer.meta()
    earlier = case.chain.earlier.header if case.chain.earlier else None
    generated = generate(plan, narrowing, notes, Original(replayer.script, replayer.args, meta, children, earlier))
    warnings = [dry_run(generated, narrowing)]
    if not generated.approvable:
        warnings.append(
            f"The original script alone takes narrowed.js past {MAX_CHARACTERS:,} characters or {MAX_LINE:,} a line, "
            "so a terminal cannot approve it. Launch it with `claude -p`, or shorten it and pass --script."
        )
    return Prepared(replace(plan, warnings=(*plan.warnings, *filter(None, warnings))), narrowing, notes, generated)
