"""`rescue plan` in a terminal. Each question's first choice is what --yes would do, and only the last step writes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from rescue import recover
from rescue.checklist.playbooks import playbooks_for
from rescue.cli.render import summary
from rescue.cli.render.screen import Screen, progress
from rescue.cli.wizard.asking import choose, type_in
from rescue.cli.wizard.carry_forward import choose_files
from rescue.cli.wizard.decisions import Decisions
from rescue.journal.locate import Archive
from rescue.journal.model import CAUSE_WORDS
from rescue.journal.paths import checkout_root
from rescue.planner.choices import Choices, overrides_for
from rescue.planner.model import Plan, PlannedCall
from rescue.planner.plan import Case
from rescue.runs.overview import Summary, is_here, overview
from rescue.text import count, duration, one_line, shell_word, some

_MAX_RUNS = 200
_MAX_GROUPS = 16


class Wizard:
    def __init__(self, options: recover.Options, choices: Choices, dry_run: bool) -> None:
        self.options, self.choices, self.dry_run = options, choices, dry_run
        self.screen = Screen()

    def run(self, reference: str | None) -> None:
        reference = self._pick_run() if reference is None else reference
        with progress() as report:
            case = recover.open_case(reference, self.options, report)
            prepared = recover.prepare(case, self.choices)
        if prepared.plan.outcome == "nothing":
            self._write(case, prepared)
            summary.show_plan(self.screen, prepared.plan, written=not self.dry_run)
            return
        self._show_what_happened(prepared.plan)
        summary.show_effects(self.screen, prepared.plan, limit=10)
        prepared = self._revised(case, prepared, self._decide_calls(case, prepared.plan))
        prepared = self._revised(case, prepared, self._choose_files(case, prepared.plan))
        prepared = self._revised(case, prepared, self._add_correction(prepared.plan))
        self._advise(prepared.plan)
        summary.show_salvage(self.screen, prepared.plan, written=False)
        summary.show_count(self.screen, prepared.plan)
        self.screen.gap()
        menu = [("Write it: nothing else changes until you run its steps", True), ("Quit: nothing is saved", False)]
        agreed = self.dry_run or choose("The plan:", menu)
        if agreed:
            self._write(case, prepared)
        self.screen.gap(always=True)
        self.screen.heading("To make this plan again without questions:", "")
        self.screen.command(self._command_line(reference), "dim")
        if agreed:
            summary.show_ending(self.screen, prepared.plan, written=not self.dry_run)

    def _write(self, case: Case, prepared: recover.Prepared) -> None:
        if not self.dry_run:
            with progress() as report:
                report("Saving")
                recover.write(case, prepared)

    def _revised(self, case: Case, prepared: recover.Prepared, choices: Choices) -> recover.Prepared:
        if choices == self.choices:
            return prepared
        self.choices = choices
        with progress() as report:
            report("Replaying the script")
            return recover.prepare(case, choices)

    def _pick_run(self) -> str:
        archive, root = Archive(), checkout_root(Path.cwd())
        archive.require_runs()
        with progress():
            runs = overview(archive).runs
        runs.sort(key=lambda run: (not run.needs_attention, not is_here(run.folder, root), -run.ended))
        choices = [(_run_title(run, is_here(run.folder, root)), run.run_id) for run in runs[:_MAX_RUNS]]
        if len(choices) == 1:
            return choices[0][1]
        return choose("Which run?", choices or [(name, name) for name in archive.runs])

    def _show_what_happened(self, plan: Plan) -> None:
        self.screen.gap(always=True)
        self.screen.heading(summary.title_of(plan))
        phases: dict[str, list[PlannedCall]] = defaultdict(list)
        for call in plan.calls:
            phases[call.phase].append(call)
        lines = [
            f"{one_line(phase, 24)}: " * bool(phase) + it for phase, calls in phases.items() for it in _folded(calls)
        ]
        self.screen.listing(lines, _MAX_GROUPS, where=f": `rescue show {plan.run_id}` lists every call")
        if plan.error:
            self.screen.line(f"The script threw: {one_line(plan.error, 160)}")

    def _advise(self, plan: Plan) -> None:
        for playbook in playbooks_for(plan)[:2]:
            self.screen.heading(f"{playbook.title}: before you relaunch")
            for advice in playbook.before_relaunch:
                self.screen.line(advice, mark="- ")

    def _decide_calls(self, case: Case, plan: Plan) -> Choices:
        made = Decisions(self.screen, case, plan).ask(set(overrides_for(self.choices, case.calls)))
        known = {call.number: call for call in case.calls}
        names = [call.name for call in case.calls]
        added: dict[str, list[str]] = defaultdict(list)
        for number, override in sorted(made.items()):
            if call := known.get(number):
                plain = call.label and names.count(call.label) == 1 and not call.label.lstrip("#").isdigit()
                added[override].append(call.label if plain and call.label[0] != "-" else str(number))
        return replace(self.choices, **{flag: (*getattr(self.choices, flag), *it) for flag, it in added.items()})

    def _choose_files(self, case: Case, plan: Plan) -> Choices:
        if not any(item.has_work for item in plan.salvage):
            return self.choices
        self.screen.gap(always=True)
        self.screen.heading("What the agents left")
        leave, carry = choose_files(self.screen, case, plan)
        return replace(self.choices, leave=(*self.choices.leave, *leave), carry=(*self.choices.carry, *carry))

    def _add_correction(self, plan: Plan) -> Choices:
        if not plan.having("run"):
            return self.choices
        self.screen.gap(always=True)
        self.screen.heading("Did you learn anything after the agents died? Every remaining one will be told.", "")
        note = type_in("Correction (Enter for none):", self.choices.note)
        return self.choices if note == self.choices.note.strip() else replace(self.choices, note=note)

    def _command_line(self, reference: str) -> str:
        options = self.options
        words = ["rescue plan", shell_word(reference), "--yes", *self.choices.flags()]
        values = {"out": options.out, "repo": options.repo, "script": options.script, "args": options.args}
        words += [f"--{name} {shell_word(value)}" for name, value in values.items() if value is not None]
        return " ".join(words + ["--offline"] * options.offline + ["--force"] * options.force)


def _run_title(run: Summary, here: bool) -> str:
    where = "" if here else f" in {one_line(Path(run.folder).name, 16)}"
    how = CAUSE_WORDS[run.cause] if run.needs_attention and run.cause else run.status
    age = duration(time.time() - run.ended)
    return f"{one_line(run.name, 20)}{where}, {age} ago, {run.completed}/{run.calls} done, {how} ({run.run_id[:11]})"


def _folded(calls: list[PlannedCall]) -> Iterator[str]:
    """One line for all the calls that ended alike."""
    groups = defaultdict(list)
    for call in calls:
        idle = bool(call.cause and call.attempts) and not any(attempt.tool_calls for attempt in call.attempts)
        groups[call.state, call.cause, idle].append(call)
    for (state, _, idle), like in sorted(groups.items(), key=lambda group: group[0][0] != "completed"):
        stems = {call.label.replace(":", " ").replace("-", " ").partition(" ")[0] for call in like}
        stem = stems.pop() if len(stems) == 1 and len(like) > 3 else ""
        what = "completed" if state == "completed" else CAUSE_WORDS[like[0].cause] + " before doing anything" * idle
        names = "" if stem else f" ({some((call.label for call in like), 3, 20)})"
        yield f"{count(len(like), f'{one_line(stem, 20)} agent'.strip())} {what}{names}"
