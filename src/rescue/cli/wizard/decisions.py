"""The wizard's questions about calls: only those that need a person, each with its consequence."""

from collections import defaultdict
from dataclasses import dataclass

from rescue.cli.render.screen import Screen
from rescue.cli.wizard.asking import choose, read_through
from rescue.generator.handoff import handoff, result_text
from rescue.journal.model import CAUSE_WORDS
from rescue.planner.choices import Override
from rescue.planner.model import Plan, PlannedCall
from rescue.planner.plan import Case
from rescue.text import one_line, some

_PASSING_ERRORS = ("429", "500", "502", "503", "529", "verloaded", "onnection", "timed out", "401", "403", "login")
_OFFERS: dict[Override, str] = {
    "rerun": "Run again: costs tokens, and what follows from it may run again too",
    "keep": "Keep the recorded result: it will not reflect what the gap gives",
    "skip": "Skip: the script gets the same failure, and this work stays undone",
}


@dataclass
class Question:
    why: str
    calls: list[PlannedCall]

    @property
    def default(self) -> str:
        call = self.calls[0]
        if call.action == "reuse":
            return "Reuse: the result is hard-coded as it stands"
        if call.action == "skip":
            return "Skip: the script gets the same failure again"
        return (
            "Run again: it is told what it published before"
            if call.state == "completed"
            else "Run: it starts afresh, with a note"
        )


def other_choice(call: PlannedCall) -> Override:
    return "rerun" if call.action != "run" else "keep" if call.state == "completed" else "skip"


def questions_for(plan: Plan, decided: set[str]) -> list[Question]:
    doubts = {finding.number: finding for finding in reversed(plan.findings)}
    groups: dict[str, list[PlannedCall]] = defaultdict(list)
    for call in (it for it in plan.calls if it.id not in decided):
        if call.number in doubts:
            groups[f"Doubtful result. {doubts[call.number].message}"].append(call)
        elif call.after_gap and call.action == "reuse":
            groups["Completed after a gap, but its prompt will be the same."].append(call)
        elif call.state == "completed" and call.action == "run":
            groups[f"Completed, but {call.reason}."].append(call)
        elif call.action == "run" and _will_recur(call):
            groups[f"This will probably happen again: {one_line(call.detail, 120) or CAUSE_WORDS[call.cause]}"].append(
                call
            )
    return [Question(why, calls) for why, calls in groups.items()]


def _will_recur(call: PlannedCall) -> bool:
    passing = any(mark in call.detail for mark in _PASSING_ERRORS)
    return call.cause in ("stall", "no_structured_output") or (call.cause == "api_error" and not passing)


class Decisions:
    def __init__(self, screen: Screen, case: Case, plan: Plan) -> None:
        self.screen, self.case, self.plan = screen, case, plan
        self.made: dict[int, Override] = {}  # by call number

    def ask(self, decided: set[str]) -> dict[int, Override]:
        questions = questions_for(self.plan, decided)
        for question in questions:
            self._ask(question)
        self.screen.gap(always=True)
        free = [call for call in self.plan.calls if call.id not in decided]
        first = "Go on" if questions else "Go on: no call needs a decision"
        menu = [
            (first, "on"),
            ("Read a result or a handoff", "read"),
            *[("Change what happens to a call", "change")] * bool(free),
        ]
        while (wish := choose("Anything else about the calls?", menu)) != "on":
            if call := self._pick(free if wish == "change" else list(self.plan.calls)):
                self._read(call) if wish == "read" else self._ask(Question(f"{call.reason.capitalize()}.", [call]))
        return self.made

    def _ask(self, question: Question) -> None:
        calls, several = question.calls, bool(question.calls[1:])
        other = other_choice(calls[0])
        self.screen.gap(always=True)
        self.screen.line(question.why, "yellow", indent=0)
        for finding in [it for it in self.plan.findings if it.number == calls[0].number][:1]:
            self.screen.line(one_line(finding.quote, 200), "dim", mark="> ")
        menu = [(question.default, "default"), (_OFFERS[other], "other")]
        menu.append(("Decide one by one", "each") if several else ("Read it in full first", "read"))
        subject = (
            f"{len(calls)} calls ({some((it.label for it in calls), 3, 16)})"
            if several
            else one_line(calls[0].label, 50)
        )
        while (wish := choose(f"{subject}:", menu)) == "read":
            self._read(calls[0])
        for call in calls:
            if wish == "each":
                self._ask(Question(question.why, [call]))
            elif wish == "other":
                self.made[call.number] = other
            else:
                self.made.pop(call.number, None)

    def _pick(self, calls: list[PlannedCall]) -> PlannedCall | None:
        choices: list[tuple[str, PlannedCall | None]] = [("(back)", None)]
        for call in calls:
            fate = self.made.get(call.number, call.action)
            choices.append(
                (f"{call.number}. {one_line(call.label, 40)} ({call.state.replace('_', ' ')}; {fate})", call)
            )
        return choose("Which call?", choices)

    def _read(self, planned: PlannedCall) -> None:
        call = next((it for it in self.case.calls if it.id == planned.id), None)
        if not call or not call.standing:
            read_through("It never started." + (f" Its prompt:\n\n{call.prompt}" if call and call.prompt else ""))
        elif call.completed:
            drafts = (f"\n\nA draft that the schema rejected:\n{result_text(it)}" for it in call.standing.drafts)
            read_through(result_text(call.result) + "".join(drafts))
        else:
            read_through(handoff(call, self.case.conduct))
