"""`rescue edit`: from the editor to a written plan."""

import dataclasses
from pathlib import Path

import click
from msgspec.structs import replace

from rescue import recover
from rescue.cli.render.screen import Screen, progress
from rescue.cli.wizard.asking import choose
from rescue.cli.wizard.decisions import Decisions
from rescue.errors import RescueError
from rescue.folder import names
from rescue.folder.reading import read_script
from rescue.folder.swap import make_room_for
from rescue.given import read_given_script
from rescue.planner.case import Case
from rescue.planner.choices import Choices, laid_over
from rescue.planner.model import Plan
from rescue.text import one_line, some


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
        """None if there was nothing to plan."""
        case = self._open(self.options)
        copy = self._copy_to_edit(case)
        self._edit_until_it_parses(copy)
        if case.stored:  # which changed calls to keep is asked anew, since this is another edit
            self.choices = laid_over(self.choices, replace(case.stored.choices, keep=()))
        case = self._open(dataclasses.replace(self.options, script=copy))
        if not case.run.before_edit and not (case.stored and "--script" in case.stored.given):
            self.screen.heading(f"The script is as it was, so nothing was planned. For that: rescue plan {case.run.id}")
            return None

        case.stored = None  # what it chose has been taken over, so nothing is dropped
        prepared = recover.prepare(case, self.choices)
        show_edit(self.screen, prepared.plan)
        if self.asking:
            self.choices = Decisions(self.screen, case, prepared.plan, self.choices).ask_about_the_edit()
            prepared = recover.prepare(case, self.choices)
        recover.write(case, prepared)
        self.screen.gap(always=True)
        return prepared.plan

    def _open(self, options: recover.Options) -> Case:
        with progress() as report:
            return recover.open_case(self.reference, options, report)

    def _copy_to_edit(self, case: Case) -> Path:
        """An earlier edit goes on where it was."""
        script = case.run.script
        if not script:
            why = "Plain subagents have no script" if case.run.kind == "session" else "The script is gone"
            raise RescueError(f"{why}.\nChange one call with: rescue plan {case.run.id} --tell CALL=TEXT")
        copy = make_room_for(names.EDITED, case.out_dir, tuple(case.chain.run_ids))
        planned = read_script(case.out_dir)
        if self.options.script:
            text = script.text
        elif copy.exists():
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


def show_edit(screen: Screen, plan: Plan) -> None:
    screen.heading("What the edit does")
    for edit in ("kept", "changed", "new", "dropped"):
        if calls := [call for call in plan.calls if call.edit == edit]:
            screen.line(f"{len(calls)} {edit}: {some((call.label for call in calls), 8, 30)}")
    for call in plan.calls:
        if call.changed_options:
            screen.line(f"{one_line(call.label, 30)} has another {some(call.changed_options)}.")
