import dataclasses
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from rescue import recover
from rescue.cli.options import in_a_terminal, json_option, print_json, run_argument
from rescue.cli.planning_options import choices_and_options, planning_options
from rescue.cli.render.screen import Screen, progress
from rescue.cli.render.summary import show_plan
from rescue.cli.wizard.asking import choose
from rescue.cli.wizard.decisions import Decisions
from rescue.errors import BadUsage, RescueError
from rescue.generator import names
from rescue.generator.store import make_room_for, read_script
from rescue.planner.case import Case
from rescue.planner.choices import Choices, laid_over, overrides_for, that_still_apply
from rescue.planner.model import Plan
from rescue.planner.narrowing.model import Override
from rescue.planner.questions import call_in_a_flag
from rescue.planner.user_input import from_flags, read_given_script
from rescue.planner.warnings import about_lost_choices
from rescue.reports.overview import or_newest
from rescue.support.lines import read_text
from rescue.support.text import one_line, some


@click.command("edit")
@run_argument
@click.option("--yes", "-y", is_flag=True, help="Ask nothing: each changed call runs again.")
@json_option
@planning_options
def command(run: str | None, yes: bool, as_json: bool, **given: Any) -> None:
    """Open a copy of the run's script in $EDITOR, show what the edit changes, and plan.

    A call whose prompt is the same keeps its result, if that fits its schema. You are asked about the changed ones.
    The choices of a plan that is already written still hold.
    """
    choices, options = choices_and_options(given, dry_run=False)
    reference = or_newest(run, lambda summary: summary.needs_attention)
    asking = not yes and not as_json and in_a_terminal()
    plan = Editing(reference, options, choices, Screen(stderr=as_json), asking).run()
    if plan and as_json:
        print_json(plan)
    elif plan:
        show_plan(Screen(), plan, written=True)


class Editing:
    def __init__(
        self, reference: str, options: recover.Options, choices: Choices, screen: Screen, asking: bool
    ) -> None:
        self.reference = reference
        self.options = options
        self.choices = choices
        self.screen = screen
        self.asking = asking

    def run(self) -> Plan | None:
        """Edit the script and plan it. Return None if there was nothing to plan."""
        case = self._open(self.options)
        last_script, last_args = from_flags(case.stored.given if case.stored else ())
        copy = self._copy_to_edit(case, last_script)
        kept_for = self._prompts_kept_by_the_last_plan(case, last_args)
        self._edit_until_it_parses(copy)
        case = self._open(dataclasses.replace(self.options, script=copy, args=self.options.args or last_args))
        if not case.run.before_edit and not last_script:
            self.screen.heading(f"The script is as it was, so nothing was planned. For that: rescue plan {case.run.id}")
            return None

        warnings = self._take_over_the_last_plan(case, kept_for)
        prepared = recover.prepare(case, self.choices)
        _show_edit(self.screen, prepared.plan)
        if self.asking:
            self.choices = Decisions(self.screen, case, prepared.plan, self.choices).ask_about_the_edit()
            prepared = recover.prepare(case, self.choices)
        plan = replace(prepared.plan, warnings=(*warnings, *prepared.plan.warnings))
        recover.write(case, dataclasses.replace(prepared, plan=plan))
        recover.share_between_accounts(case)
        self.screen.gap(always=True)
        return plan

    def _prompts_kept_by_the_last_plan(self, case: Case, args: str | None) -> dict[str, str]:
        """Return the prompts for which it accepted an old result, by call id."""
        planned = read_script(case.out_dir)
        if not planned or not case.stored or not case.stored.choices.keep:
            return {}
        with tempfile.TemporaryDirectory(prefix="rescue-") as folder:
            script = Path(folder, names.ORIGINAL)
            script.write_bytes(planned.script.encode("utf-8", "backslashreplace"))
            as_planned = self._open(dataclasses.replace(self.options, script=script, args=args))
        return _prompts_if_kept(as_planned, case.stored.choices.keep)

    def _take_over_the_last_plan(self, case: Case, kept_for: dict[str, str]) -> list[str]:
        """Take over the last plan's choices, and return warnings about those that the edit undoes."""
        if not case.stored:
            return []
        earlier, lost = that_still_apply(case.stored.choices, case.calls, case.chain.original_id)
        prompts = _prompts_if_kept(case, earlier.keep)
        keep = []
        for call in case.calls:
            # One whose prompt this edit changes is asked about anew.
            if call.id in prompts and prompts[call.id] == kept_for.get(call.id):
                keep.append(call_in_a_flag(call, case.calls))
        self.choices = laid_over(self.choices, replace(earlier, keep=tuple(keep)))
        case.stored = None  # or the planner would say that the rest is dropped
        return list(about_lost_choices(lost))

    def _open(self, options: recover.Options) -> Case:
        with progress() as report:
            return recover.open_case(self.reference, options, report)

    def _copy_to_edit(self, case: Case, last_script: Path | None) -> Path:
        """Return the file to open in the editor. An earlier edit goes on where it was."""
        script = case.run.script
        if not script:
            why = "Plain subagents have no script" if case.run.kind == "session" else "The script is gone"
            raise RescueError(f"{why}.\nChange one call with: rescue plan {case.run.id} --tell CALL=TEXT")
        copy = make_room_for(names.EDITED, case.out_dir, tuple(case.chain.run_ids))
        planned = read_script(case.out_dir)
        if self.options.script:
            text = script.text
        elif _is_the_latest_edit(copy, script.text, last_script):
            return copy
        elif case.edited_file and self._wants(case.edited_file):
            text = read_given_script(Path(case.edited_file))
        else:
            text = planned.script if planned else script.text
        copy.write_bytes(text.encode("utf-8", "backslashreplace"))
        return copy

    def _wants(self, edited_file: str) -> bool:
        self.screen.line(f"{edited_file} has been edited since the run.", "yellow", indent=0)
        menu = [("That file, as it is now", True), ("The script as it ran", False)]
        return self.asking and choose("Start from:", menu)

    def _edit_until_it_parses(self, copy: Path) -> None:
        while True:
            try:
                click.edit(filename=str(copy))
            except click.ClickException as error:
                raise RescueError(f"{error.message}. The copy is {copy}\nSet EDITOR, and run this again.") from None
            try:
                read_given_script(copy)
                return
            except RescueError as error:
                if not self.asking:
                    raise
                self.screen.warning(str(error).partition("\n")[0])
                if not choose("What now?", [("Edit it again", True), ("Quit: your edit is kept for next time", False)]):
                    raise click.exceptions.Exit(1) from None


def _is_the_latest_edit(copy: Path, as_it_ran: str, last_script: Path | None) -> bool:
    if not copy.exists():
        return False
    if last_script and last_script.exists():
        return copy.stat().st_mtime >= last_script.stat().st_mtime
    return read_text(copy) != as_it_ran


def _prompts_if_kept(case: Case, patterns: tuple[str, ...]) -> dict[str, str]:
    """Return the fingerprint of the prompt that each of these calls would answer, by call id."""
    overrides: dict[str, Override] = {}
    for pattern in patterns:
        with suppress(BadUsage):
            overrides |= overrides_for(Choices(keep=(pattern,)), case.calls)
    prompts = {}
    for verdict in case.narrower.narrow(overrides).verdicts:
        if verdict.call.id in overrides and verdict.relaunched_as:
            prompts[verdict.call.id] = verdict.relaunched_as.fingerprint
    return prompts


def _show_edit(screen: Screen, plan: Plan) -> None:
    screen.heading("What the edit does")
    for edit in ("kept", "changed", "new", "dropped"):
        if calls := [call for call in plan.calls if call.edit == edit]:
            screen.line(f"{len(calls)} {edit}: {some((call.label for call in calls), 8, 30)}")
    if unreached := [call.label for call in plan.calls if call.unproven and not call.edit]:
        screen.line(f"{len(unreached)} not reached in a trial of the edited script: {some(unreached, 8, 30)}")
    for call in plan.calls:
        if call.changed_options:
            screen.line(f"The edit changes the {some(call.changed_options)} of {one_line(call.label, 30)}.")
