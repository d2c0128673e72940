"""Plan each round, with the choices and the tries that the history holds."""

import dataclasses
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rescue import recover
from rescue.finish import choices as binding
from rescue.finish.choices import MatchedChoice
from rescue.finish.decide.facts import UnclearChoice
from rescue.finish.decide.tries import out_of_tries
from rescue.finish.history import BoundChoice, History
from rescue.generator.store import read_script
from rescue.inventory.changes import digest_of
from rescue.inventory.git import Git
from rescue.journal.effects.written import absolute
from rescue.planner.case import Case
from rescue.planner.choices import Choices
from rescue.planner.model import Plan
from rescue.planner.narrowing.model import Narrowing
from rescue.planner.revival import RetryState
from rescue.support.documents import replace_file

_SCRIPT = "script.js"


class RoundPlan(Struct):
    case: Case
    shown: recover.Prepared  # with every choice and every call: the plan that is shown and written
    narrowing: Narrowing  # of `plan`
    plan: Plan  # what is acted on. It leaves out hopeless calls, and choices whose calls are not yet known.
    applied: list[BoundChoice]
    has_open_choices: bool  # so that a launch may start only the calls that are ready
    unclear_choice: UnclearChoice | None


class Planner:
    def __init__(self, reference: str, options: recover.Options, folder: Path, history: History) -> None:
        """`folder` is the chain's, or a scratch folder in a dry run."""
        self.reference = reference
        self.options = options
        self.folder = folder
        self.history = history

    def look(self) -> Case:
        return recover.open_case(self.reference, dataclasses.replace(self.options, only_looking=True))

    def take_choices(self, case: Case, given: Choices) -> Case:
        """Bind the choices of a plan that the person wrote, and then those of a new command line."""
        case = self.take_stored_plan(case)
        given = replace(given, max_calls=None)
        if given != self.history.given:
            binding.bind(given, case, self.history)
            self.history.given = given
        if self.options.force:
            self.history.bound = [choice for choice in self.history.bound if not binding.find(choice, case).rivals]
        return case

    def take_stored_plan(self, case: Case) -> Case:
        """Take over the choices, the mended script and the args of a plan that the person has written."""
        if self._take_stored_input(case):
            case = self.look()
        if case.stored and case.stored.choices != self.history.written:
            binding.bind(case.stored.choices, case, self.history)
            self.history.written = case.stored.choices
            self.history.to_revive = set()  # they may have chosen otherwise
        case.stored = None  # none of its choices is dropped, so there is nothing to warn of
        return case

    def _take_stored_input(self, case: Case) -> bool:
        """Return whether the stored plan has another script or other args, which are now in `options`."""
        narrowed = read_script(case.out_dir) if case.stored else None
        if not narrowed:
            return False
        run, before = case.chain.merged, self.options
        if not before.script and (not run.script or run.script.text != narrowed.script):
            replace_file(self.folder / _SCRIPT, narrowed.script)
            self.options = dataclasses.replace(self.options, script=self.folder / _SCRIPT)
        replayed_args = case.narrower.past.replayer.args if case.narrower.past else run.args
        if before.args is None and narrowed.args != replayed_args:
            self.options = dataclasses.replace(self.options, args=narrowed.args)
        return self.options != before

    def write(self, planned: RoundPlan) -> None:
        """Write the plan, which saves what the agents left."""
        planned.case.only_looking = False
        recover.write(planned.case, planned.shown)
        self.history.written = planned.shown.plan.choices

    def plan(self, case: Case, runtime: RetryState) -> RoundPlan:
        """Plan a round, and write nothing. `runtime` says what its host can do."""
        if self.options.force:
            case.live = False
        retries = replace(runtime, refused={**runtime.refused, **self.history.refused})
        found = binding.in_force(self.history, case)
        shown = recover.prepare(case, binding.as_choices(found, self.history.general), retries)

        certain = case.by_default.certain & shown.narrowing.certain
        settled = [it for it in found if binding.can_be_told_in_a_launch(it, certain, case)]
        still_open = [it for it in found if it not in settled]
        applied = settled + [_for_certain_calls(it, certain) for it in still_open if it.choice.is_glob]
        choices = binding.as_choices(applied, self.history.general)
        parent_of = _children_to_revive(case, shown.plan)
        retries = replace(retries, children=frozenset(parent_of))

        narrowing, plan = shown.narrowing, shown.plan
        if still_open or parent_of:
            narrowing, plan = recover.decide(case, choices, retries)
        if given_up := out_of_tries(plan, self.history):
            narrowing, plan = recover.decide(case, choices, replace(retries, given_up=given_up))

        waiting = {parent_of[call.id] for call in plan.having("run") if call.id in parent_of}
        waiting |= _calls_that_may_yet_be_named(narrowing, still_open, applied, case)
        carried = [it.choice for it in settled]
        unclear = _unclear_choice(found, certain)
        return RoundPlan(case, shown, narrowing, _not_ready(plan, waiting), carried, bool(still_open), unclear)


def _not_ready(plan: Plan, call_ids: set[str]) -> Plan:
    calls = []
    for call in plan.calls:
        if call.id in call_ids:
            call = replace(call, ready=False)
        calls.append(call)
    return replace(plan, calls=tuple(calls))


def _for_certain_calls(found: MatchedChoice, certain: frozenset[str]) -> MatchedChoice:
    verdicts = [verdict for verdict in found.verdicts if verdict.ask and verdict.ask.fingerprint in certain]
    return MatchedChoice(replace(found.choice, is_glob=False), verdicts, [])


def _calls_that_may_yet_be_named(
    narrowing: Narrowing, still_open: list[MatchedChoice], applied: list[MatchedChoice], case: Case
) -> set[str]:
    """Return the calls that an open choice may turn out to name: those that it names now, and any from their place."""
    settled = {(it.choice.flag, verdict.call.id) for it in applied for verdict in it.verdicts}
    call_ids = set()
    for found in still_open:
        for verdict in found.verdicts:
            if (found.choice.flag, verdict.call.id) not in settled:
                call_ids.add(verdict.call.id)

    sites = {it.choice.site for it in still_open if not it.choice.is_glob}
    has_a_glob = any(it.choice.is_glob for it in still_open)
    for verdict in narrowing.verdicts:
        is_newly_certain = not verdict.ask or verdict.ask.fingerprint not in case.by_default.certain
        if is_newly_certain and (has_a_glob or verdict.site in sites):
            call_ids.add(verdict.call.id)
    return call_ids


def _unclear_choice(found: list[MatchedChoice], certain: frozenset[str]) -> UnclearChoice | None:
    for choice, _, rivals in found:
        if any(rival.ask and rival.ask.fingerprint in certain for rival in rivals):
            names = tuple(f"{rival.call.number} ({rival.call.name})" for rival in rivals)
            return UnclearChoice(choice.flag, choice.pattern, names)
    return None


def _children_to_revive(case: Case, plan: Plan) -> dict[str, str]:
    """Return the id of each dead subagent of a revived subagent, with its parent's. The parent waits for it."""
    call_of_attempt = {
        attempt.id: call.id for call in plan.calls if call.start == "revive" for attempt in call.attempts
    }
    started = [call for call in case.calls if call.attempts]
    parent_of = {}
    for call in sorted(started, key=lambda call: call.attempts[0].started or 0):
        first = call.attempts[0]
        if not call.completed and first.started_by in call_of_attempt:
            parent_of[call.id] = call_of_attempt[first.started_by]
            call_of_attempt[first.id] = call.id
    return parent_of


def what_agents_need(planned: RoundPlan) -> dict[str, str]:
    """Return the state of each branch that the remaining agents need, and of each file that the run wrote there."""
    case = planned.case
    folders = {Path(call.worktree).name: Path(call.worktree) for call in planned.plan.calls if call.worktree}
    if planned.narrowing.needs_the_checkout:
        folders[""] = case.root

    needed = {}
    if case.inventory.repository:
        for folder in folders.values():
            needed[f"the branch of {folder}"] = Git(folder).maybe("rev-parse", "--symbolic-full-name", "HEAD")
    for attempt in case.run.attempts:
        if attempt.worktree not in folders:
            continue
        for path in case.activity.named_files(attempt).paths:
            file = Path(absolute(path, attempt.cwd))
            if file.is_relative_to(folders[attempt.worktree]):
                needed[str(file)] = _state_of(file)
    return needed


def _state_of(file: Path) -> str:
    with suppress(OSError, ValueError):
        if file.is_file():
            return digest_of(file)
    return ""


def ids_in(case: Case) -> set[str]:
    """Return the id of each run and attempt of the chain."""
    return {*case.chain.run_ids, *(attempt.id for attempt in case.run.attempts)}
