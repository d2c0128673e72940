"""The wizard's questions about calls: only those that need a person, each with its consequence."""

import json

import click
from msgspec.structs import replace

from rescue.claude.workflow_options import SCHEMA
from rescue.cli.render.screen import Screen
from rescue.cli.wizard.asking import choose, read_through, type_in
from rescue.errors import BadUsage
from rescue.generator import names
from rescue.generator.handoff import handoff_in_one_piece
from rescue.generator.store import make_room_for
from rescue.planner.call_changes import is_a_stall_time, split_pair
from rescue.planner.case import Case
from rescue.planner.choices import Choices, laid_over, overrides_for
from rescue.planner.model import Plan, PlannedCall
from rescue.planner.narrowing.model import Override, Verdict
from rescue.planner.questions import Question, call_in_a_flag, first_doubt, other_choice, questions_for, with_overrides
from rescue.planner.user_input import read_answer
from rescue.support.documents import result_text
from rescue.support.secrets import mask
from rescue.support.text import file_name, one_line, some

_OFFERS: dict[Override, str] = {
    "rerun": "Run again: costs tokens, and what follows from it may run again too",
    "keep": "Keep the recorded result: it was made for the old prompt",
    "skip": "Skip: the script gets the same failure, and this work stays undone",
}
STEERING = {
    "tell": "Tell it something: that is added to its prompt",
    "model": "Use another model",
    "stall": "Give it longer: an agent that is silent for too long is stopped",
    "answer": "Supply its result yourself: no agent is started",
}
_QUESTIONS = {"tell": "Tell it:", "model": "Model, such as haiku or opus:", "stall": "Seconds that it may be silent:"}


class Decisions:
    def __init__(self, screen: Screen, case: Case, plan: Plan, choices: Choices) -> None:
        self.choices = choices
        self.decided = set(overrides_for(choices, case.calls))  # by a flag
        self.screen = screen
        self.case = case
        self.plan = plan
        self.overrides: dict[int, Override] = {}  # by call number

    def ask_about_the_edit(self) -> Choices:
        changed = [call for call in self.plan.having("run") if call.edit == "changed" and call.state == "completed"]
        may_be_kept = [call for call in changed if call.id not in self.decided and "schema" not in call.changed_options]
        if may_be_kept:
            self._ask(Question("Completed, but the edit changes the prompt.", may_be_kept))
        return with_overrides(self.choices, self.overrides, self.case.calls)

    def ask(self) -> Choices:
        """Return the choices, with the person's answers added."""
        questions = questions_for(self.plan, self.decided)
        for question in questions:
            self._ask(question)
        self.screen.gap(always=True)
        undecided = [call for call in self.plan.calls if call.id not in self.decided]
        self._offer_anything_else(undecided, go_on="Go on" if questions else "Go on: no call needs a decision")
        return with_overrides(self.choices, self.overrides, self.case.calls)

    def _offer_anything_else(self, undecided: list[PlannedCall], go_on: str) -> None:
        menu = [(go_on, "on"), ("Read a result or a handoff", "read")]
        if undecided:
            menu.append(("Change a call: run it again, skip it, use another model…", "change"))
        to_run = self.plan.having("run")
        if len(to_run) > 1:
            menu.append((f"Use another model for all {len(to_run)} calls that are to run", "model"))
        while True:
            wish = choose("Anything else about the calls?", menu)
            if wish == "on":
                return
            if wish == "model":
                self._steer(wish, to_run)
            elif wish == "read":
                if call := self._pick(list(self.plan.calls)):
                    read_through(_full_text(call, self.case))
            elif call := self._pick(undecided):
                self._ask(Question(f"{call.reason[:1].upper()}{call.reason[1:]}.", [call]))

    def _ask(self, question: Question) -> None:
        first = question.calls[0]
        self._explain(question)
        subject = f"{_subject(question.calls)}:"
        menu = _menu(question.calls)
        wish = choose(subject, menu)
        while wish == "read":
            read_through(_full_text(first, self.case))
            wish = choose(subject, menu)
        if wish in STEERING:
            self._steer(wish, question.calls)
        for call in question.calls:
            if wish == "each":
                self._ask(Question(question.why, [call]))
            elif wish == "other":
                self.overrides[call.number] = other_choice(first)
            else:
                self.overrides.pop(call.number, None)
            if wish == "other" or (call.action == "run" and wish not in ("answer", "each")):
                self._forget_the_answer_for(call)

    def _steer(self, wish: str, calls: list[PlannedCall]) -> None:
        self.choices = laid_over(_ask_how(wish, calls, self.case, self.screen), self.choices)

    def _forget_the_answer_for(self, call: PlannedCall) -> None:
        """Forget a result that was supplied for the call, since a later decision about the call replaces it."""
        kept = []
        for pair in self.choices.answer:
            named, _file = split_pair("--answer", pair, self.case.calls)
            if [other.id for other in named] != [call.id]:
                kept.append(pair)
        self.choices = replace(self.choices, answer=tuple(kept))

    def _explain(self, question: Question) -> None:
        self.screen.gap(always=True)
        self.screen.line(question.why, "yellow", indent=0)
        doubt = first_doubt(question.calls[0], self.plan)
        if doubt:
            self.screen.line(one_line(doubt.quote, 200), "dim", mark="> ")

    def _pick(self, calls: list[PlannedCall]) -> PlannedCall | None:
        menu: list[tuple[str, PlannedCall | None]] = [("(back)", None)]
        for call in calls:
            state = call.state.replace("_", " ")
            fate = self.overrides.get(call.number, call.action)
            menu.append((f"{call.number}. {one_line(call.label, 40)} ({state}; {fate})", call))
        return choose("Which call?", menu)


def _subject(calls: list[PlannedCall]) -> str:
    if len(calls) == 1:
        return one_line(calls[0].label, 50)
    labels = some([call.label for call in calls], 3, 16)
    return f"{len(calls)} calls ({labels})"


def _menu(calls: list[PlannedCall]) -> list[tuple[str, str]]:
    first = calls[0]
    menu = [(_default_offer(first), "default"), (_OFFERS[other_choice(first)], "other")]
    if len(calls) > 1:
        menu.append(("Decide one by one", "each"))
    else:
        menu.append(("Read it in full first", "read"))
    if first.action == "run":
        menu += [(offer, wish) for wish, offer in STEERING.items() if wish != "answer" or len(calls) == 1]
    return menu


def _default_offer(call: PlannedCall) -> str:
    if call.action == "reuse":
        return "Reuse: the script gets the result as it stands"
    if call.action == "skip":
        return "Skip: the script gets the same failure again"
    if call.state == "completed":
        return "Run again: costs tokens; it is told of anything it published"
    if call.start == "revive":
        return "Run: it goes on where it was"
    return "Run: it starts afresh, with a note"


def _full_text(planned: PlannedCall, case: Case) -> str:
    """Return a call's result, its handoff or its prompt, by how far it came."""
    call = next((call for call in case.calls if call.id == planned.id), None)
    if not call or not call.standing:
        text = "It never started."
        if call and call.prompt:
            text += f" Its prompt:\n\n{call.prompt}"
        return text
    if not call.completed:
        return handoff_in_one_piece(call)
    text = result_text(call.result)
    for draft in call.standing.drafts:
        text += f"\n\nA draft that the schema rejected:\n{result_text(draft)}"
    return text


def _ask_how(wish: str, planned: list[PlannedCall], case: Case, screen: Screen) -> Choices:
    """Ask how the call is to run, and return only the new choices. An empty reply makes none."""
    numbers = {call.number for call in planned}
    verdicts = [verdict for verdict in case.by_default.verdicts if verdict.call.number in numbers]
    if not verdicts:
        return Choices()
    value = _write_an_answer(verdicts[0], case, screen) if wish == "answer" else type_in(_QUESTIONS[wish])
    while wish == "stall" and value and not is_a_stall_time(value):
        value = type_in("Whole seconds, such as 900:")
    pairs = tuple(f"{call_in_a_flag(verdict.call, case.calls)}={value}" for verdict in verdicts if value)
    return replace(Choices(), **{wish: pairs})


def _write_an_answer(verdict: Verdict, case: Case, screen: Screen) -> str:
    """Return the file that holds it, or "" if the person gives up."""
    call = verdict.call
    suffix = "json" if SCHEMA in verdict.options else "md"
    # A number alone may be another call's after an edit.
    stem = f"{call.number}-{file_name(mask(call.name))}"
    file = make_room_for(f"{names.ANSWERS}/{stem}.{suffix}", case.out_dir, tuple(case.chain.run_ids))
    if not file.exists():
        drafts = [result_text(draft) for attempt in call.attempts for draft in attempt.drafts]
        # The last of several rejected drafts is often a stub.
        file.write_bytes(max(drafts, key=len, default="").encode("utf-8", "backslashreplace"))
    if schema := verdict.options.get(SCHEMA):
        screen.line(f"The result must be JSON that fits: {one_line(json.dumps(schema), 600)}", "dim", indent=0)
    while True:
        try:
            click.edit(filename=str(file))
        except click.ClickException as error:  # leaving here would lose every answer given so far
            screen.warning(f"{error.message}. Set EDITOR, or write the result into {file} in another window.")
        try:
            read_answer(file, verdict)
            return str(file)
        except BadUsage as error:
            screen.warning(str(error).partition("\n")[0])
        if not choose("What now?", [("Edit it again", True), ("Leave it: the call runs", False)]):
            return ""
