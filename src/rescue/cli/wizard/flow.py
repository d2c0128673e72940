"""`rescue plan` in a terminal. Each question's first choice is what --yes would do, and only the last step writes."""

import dataclasses
import re
import shutil
import time
from pathlib import Path

from msgspec.structs import replace

from rescue import recover
from rescue.claude.locate import Archive
from rescue.claude.paths import checkout_root
from rescue.cli.finish_flow import finish_and_show
from rescue.cli.render import summary
from rescue.cli.render.ending import show_ending
from rescue.cli.render.screen import Screen, progress
from rescue.cli.wizard.asking import choose, type_in
from rescue.cli.wizard.carry_forward import choose_files
from rescue.cli.wizard.decisions import Decisions
from rescue.finish.command import find_claude
from rescue.finish.model import Settings
from rescue.generator.checklist.playbooks import playbooks_for
from rescue.journal.model import CAUSE_WORDS
from rescue.planner.case import Case
from rescue.planner.choices import Choices, laid_over
from rescue.planner.model import NOTHING_TO_LAUNCH, Plan, PlannedCall
from rescue.planner.user_input import from_flags
from rescue.reports.overview import Summary, is_here, overview
from rescue.support.grouping import grouped
from rescue.support.text import count, duration, one_line, shell_word

_MAX_PLAYBOOKS = 2
_MAX_LINES = 16
_MAX_LABELS = 3
_MAX_RUNS = 200


class Wizard:
    def __init__(self, options: recover.Options, choices: Choices, dry_run: bool) -> None:
        self.options = options
        self.choices = choices
        self.dry_run = dry_run
        self.screen = Screen()

    def run(self, reference: str | None) -> None:
        if reference is None:
            reference = _pick_run()
        with progress() as report:
            case = recover.open_case(reference, self.options, report)
        case = self._start_from_the_last_plan(reference, case)
        with progress():
            prepared = recover.prepare(case, self.choices)
        if prepared.plan.outcome in NOTHING_TO_LAUNCH:
            self._write(case, prepared)
            summary.show_plan(self.screen, prepared.plan, written=not self.dry_run)
            return

        self._show_what_happened(prepared.plan)
        prepared = self._revised(case, prepared, Decisions(self.screen, case, prepared.plan, self.choices).ask())
        prepared = self._revised(case, prepared, self._choose_files(case, prepared.plan))
        prepared = self._revised(case, prepared, self._add_correction(prepared.plan))
        self._show_what_will_happen(prepared.plan)

        menu = [("Write it: nothing else changes until you run its steps", True), ("Quit: nothing is saved", False)]
        agreed = self.dry_run or choose("The plan:", menu)
        if agreed:
            self._write(case, prepared)
        self._show_command_line(reference)
        if agreed:
            show_ending(self.screen, prepared.plan, written=not self.dry_run)
        if agreed and not self.dry_run:
            self._offer_to_finish(reference, prepared.plan)

    def _offer_to_finish(self, reference: str, plan: Plan) -> None:
        # The demo's run lies in a folder of its own, where no Claude Code should be started.
        if self.options.config or plan.will_throw or not plan.launch_sentence or not shutil.which("claude"):
            return
        self.screen.gap()
        menu = [("No: I will take the steps above", False), ("Yes: first show me what it would start", True)]
        if not choose("Let rescue finish the run by itself?", menu):
            return
        settings = Settings(find_claude(None), command=("rescue", "finish", reference))
        finish_and_show(reference, Choices(), self.options, settings)

    def _write(self, case: Case, prepared: recover.Prepared) -> None:
        if self.dry_run:
            return
        with progress() as report:
            report("Saving")
            recover.write(case, prepared)
            if not self.options.config:  # which only the demo gives
                recover.share_between_accounts(case)

    def _revised(self, case: Case, prepared: recover.Prepared, choices: Choices) -> recover.Prepared:
        """Take these choices on, and plan again if they differ."""
        if choices == self.choices:
            return prepared
        self.choices = choices
        with progress() as report:
            report("Replaying the script")
            return recover.prepare(case, choices)

    def _show_what_happened(self, plan: Plan) -> None:
        self.screen.gap(always=True)
        self.screen.heading(summary.title_of(plan))
        _show_phases(self.screen, plan)
        summary.show_effects(self.screen, plan, limit=10)

    def _show_what_will_happen(self, plan: Plan) -> None:
        for playbook in playbooks_for(plan)[:_MAX_PLAYBOOKS]:
            self.screen.heading(f"{playbook.title}: before you relaunch")
            for advice in playbook.before_relaunch:
                self.screen.line(advice, mark="- ")
        summary.show_salvage(self.screen, plan, written=False)
        summary.show_count(self.screen, plan)
        self.screen.gap()

    def _start_from_the_last_plan(self, reference: str, case: Case) -> Case:
        """Take on its choices and its edit, and offer an edit that was made to the script's own file."""
        options = self.options
        if case.stored and (flags := [*case.stored.choices.flags(), *case.stored.given]):
            self.screen.line(f"The last plan had: {one_line(' '.join(flags), 400)}", indent=0)
            if choose("Start from that?", [("Yes", True), ("No: start from the defaults", False)]):
                self.choices = laid_over(self.choices, case.stored.choices)
                script, args = from_flags(case.stored.given)
                options = dataclasses.replace(options, script=options.script or script, args=options.args or args)
        if case.edited_file and not options.script:
            self.screen.line(f"{case.edited_file} has been edited since the run.", "yellow", indent=0)
            if choose(
                "Which script?", [("As it ran", False), ("As it is now: results that still hold are kept", True)]
            ):
                options = dataclasses.replace(options, script=Path(case.edited_file))
        if options != self.options:
            self.options = options
            case = recover.open_case(reference, options)
        case.stored = None  # whatever is dropped from here on, the person chose to drop
        return case

    def _choose_files(self, case: Case, plan: Plan) -> Choices:
        if not any(item.has_work for item in plan.salvage):
            return self.choices
        self.screen.gap(always=True)
        self.screen.heading("What the agents left")
        return choose_files(self.screen, case, plan, self.choices)

    def _add_correction(self, plan: Plan) -> Choices:
        if not plan.having("run"):
            return self.choices
        self.screen.gap(always=True)
        self.screen.heading("Did you learn anything after the agents died? Every remaining one will be told.", style="")
        note = type_in("Correction (Enter for none):", self.choices.note)
        if note == self.choices.note.strip():
            return self.choices
        return replace(self.choices, note=note)

    def _show_command_line(self, reference: str) -> None:
        words = ["rescue plan", shell_word(reference), "--yes", *self.choices.flags()]
        for name in ("out", "repo", "script", "args"):
            if (value := getattr(self.options, name)) is not None:
                words += [f"--{name}", shell_word(value)]
        words += [f"--{name}" for name in ("offline", "force") if getattr(self.options, name)]
        self.screen.gap(always=True)
        self.screen.heading("To make this plan again without questions:", style="")
        self.screen.command(" ".join(words), "dim")


def _show_phases(screen: Screen, plan: Plan) -> None:
    lines = []
    for phase, calls in grouped(plan.calls, lambda call: call.phase).items():
        prefix = f"{one_line(phase, 24)}: " if phase else ""
        alike = grouped(calls, lambda call: (call.state, call.cause, _died_idle(call))).values()
        lines += [prefix + _describe_group(it) for it in sorted(alike, key=lambda it: it[0].state != "completed")]
    screen.listing(lines, _MAX_LINES, where=f": `rescue show {plan.run_id}` lists every call")
    if plan.error:
        screen.line(f"The script threw: {one_line(plan.error, 160)}")


def _died_idle(call: PlannedCall) -> bool:
    return bool(call.cause and call.attempts) and not any(attempt.tool_calls for attempt in call.attempts)


def _describe_group(calls: list[PlannedCall]) -> str:
    ending = "completed" if calls[0].state == "completed" else CAUSE_WORDS[calls[0].cause]
    if _died_idle(calls[0]):
        ending += " before doing anything"
    stem, *other_stems = {re.split(r"[:\- ]", call.label)[0] for call in calls}  # "build" for build:a and build-b
    if stem and not other_stems and len(calls) > _MAX_LABELS:
        return f"{count(len(calls), f'{one_line(stem, 20)} agent')} {ending}"
    return f"{count(len(calls), 'agent')} {ending} ({summary.labels_of(calls, _MAX_LABELS, 20)})"


def _pick_run() -> str:
    """Return the id of a run. Those that need attention are listed first, then this repository's, then the newest."""
    archive = Archive()
    root = checkout_root(Path.cwd())
    archive.require_runs()
    with progress():
        runs = overview(archive).runs
    if len(runs) == 1:
        return runs[0].run_id
    if not runs:
        # No run has a summary, so there are only ids to offer.
        return choose("Which run?", [(run_id, run_id) for run_id in archive.runs])
    runs.sort(key=lambda run: (not run.needs_attention, not is_here(run.folder, root), -run.ended))
    return choose("Which run?", [(_title(run, root), run.run_id) for run in runs[:_MAX_RUNS]])


def _title(run: Summary, root: Path) -> str:
    name = one_line(run.name, 20)
    if not is_here(run.folder, root):
        name += f" in {one_line(Path(run.folder).name, 16)}"
    standing: str = run.status
    if run.needs_attention and run.cause:
        standing = CAUSE_WORDS[run.cause]
    age = duration(time.time() - run.ended)
    return f"{name}, {age} ago, {run.completed}/{run.calls} done, {standing} ({run.run_id[:11]})"
