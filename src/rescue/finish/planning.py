"""Plan each round, with the choices that hold for it."""

import dataclasses
from dataclasses import dataclass

from rescue import recover
from rescue.finish.desk import Desk
from rescue.folder.reading import read_plan, read_script
from rescue.planner.case import Case
from rescue.planner.choices import Choices, laid_over
from rescue.planner.model import Plan, PlannedCall
from rescue.planner.revival import Setbacks


@dataclass
class Round:
    case: Case
    prepared: recover.Prepared
    given_up: list[PlannedCall]  # the calls that have had all their tries, which the plan leaves out

    @property
    def plan(self) -> Plan:
        return self.prepared.plan

    @property
    def leaves_nothing(self) -> bool:
        """A plan also says "nothing" when all that is missing are the calls that it was told to leave out."""
        if self.given_up and self.case.left != "nothing":
            return False
        return self.plan.outcome == "nothing"


class Planner:
    """Choices about calls and files hold until a script has been launched with them. From then on it carries them."""

    def __init__(self, reference: str, choices: Choices, options: recover.Options) -> None:
        self.reference = reference
        self.choices = choices
        self.options = options
        self.setbacks = Setbacks()
        self.chosen_for = ""  # the newest run when the choices were made
        self.written: Plan | None = None  # the last plan that this wrote

    def look(self) -> Case:
        return recover.open_case(self.reference, dataclasses.replace(self.options, only_looking=True))

    def preview(self, case: Case) -> Round:
        """Plan without writing, from a case that may be live."""
        prepared = recover.prepare(case, self._choices_for(case), self.setbacks)
        gaps = [call for call in prepared.plan.calls if call.state != "completed"]
        given_up = [call for call in gaps if any(attempt.id in self.setbacks.given_up for attempt in call.attempts)]
        return Round(case, prepared, given_up)

    def settle_choices(self, case: Case, desk: Desk) -> bool:
        """Add what a plan that is already written chose. True if that changes how the case must be opened."""
        self.chosen_for = case.chain.newest.id
        if desk.were_used_up(self.choices, case):
            self.choices = _lasting(self.choices)
        stored = read_plan(case.out_dir)
        if not stored or stored.run_id != self.chosen_for:
            return False
        self.choices = laid_over(self.choices, stored.choices)
        return self._take_script_and_args(case, desk)

    def take_newer_choices(self, case: Case, desk: Desk) -> None:
        """The person may have written a plan since our last one. Its choices are then the later word."""
        stored = read_plan(case.out_dir)
        if not stored or not self.written or stored.run_id != self.written.run_id:
            return
        if stored.choices != self.written.choices:
            self.choices = laid_over(stored.choices, self.written.choices)
            self.chosen_for = case.chain.newest.id
        self._take_script_and_args(case, desk)

    def _take_script_and_args(self, case: Case, desk: Desk) -> bool:
        """That plan may have been given a mended script, or args that the run had lost."""
        narrowed, run = read_script(case.out_dir), case.chain.merged
        before = self.options
        if narrowed and not before.script and (not run.script or run.script.text != narrowed.script):
            self.options = dataclasses.replace(self.options, script=desk.keep_script(narrowed.script))
        replayed_args = case.narrower.past.replayer.args if case.narrower.past else run.args
        if narrowed and before.args is None and narrowed.args != replayed_args:
            self.options = dataclasses.replace(self.options, args=narrowed.args)
        return self.options != before

    def plan(self) -> Round:
        """Writing the plan saves the salvage, so this comes before anything is started."""
        case = recover.open_case(self.reference, self.options)
        this_round = self.preview(case)
        recover.write(case, this_round.prepared)
        self.written = this_round.plan
        return this_round

    def _choices_for(self, case: Case) -> Choices:
        return self.choices if case.chain.newest.id == self.chosen_for else _lasting(self.choices)


def _lasting(choices: Choices) -> Choices:
    return Choices(
        note=choices.note, max_parallel=choices.max_parallel, stop_after=choices.stop_after, max_calls=choices.max_calls
    )
