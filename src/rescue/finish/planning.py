"""Plan each round, with the choices and the tries that the history holds."""

import dataclasses
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rescue import recover
from rescue.claude.locate import Archive, config_folder
from rescue.claude.runs.read import read_run
from rescue.claude.runs.revivals import ending_of_session
from rescue.finish import choices as binding
from rescue.finish.decide import out_of_tries
from rescue.finish.history import BoundChoice, History
from rescue.finish.model import Stop
from rescue.generator.store import read_script
from rescue.inventory.changes import digest_of
from rescue.inventory.git import Git
from rescue.inventory.liveness import open_sessions
from rescue.journal.effects.written import absolute
from rescue.planner.case import Case
from rescue.planner.choices import Choices
from rescue.planner.model import Plan, PlannedCall
from rescue.planner.narrowing.model import Narrowing
from rescue.planner.revival import RetryState
from rescue.support.documents import replace_file
from rescue.support.text import one_line, shell_word, some

_SCRIPT = "script.js"


class Planned(Struct):
    case: Case
    shown: recover.Prepared  # with every choice and every call: the plan that is shown and written
    narrowing: Narrowing  # of `plan`
    plan: Plan  # what is acted on. It leaves out hopeless calls, and choices whose calls are not yet known.
    applied: list[BoundChoice]
    has_open_choices: bool  # so that a launch may start only the calls that are ready
    objection: Stop | None  # to starting anything, for a reason that `plan` does not show


class Planner:
    def __init__(
        self, reference: str, options: recover.Options, folder: Path, history: History, by_the_guard: bool
    ) -> None:
        """`folder` is the chain's, or a scratch folder in a dry run."""
        self.reference = reference
        self.options = options
        self.folder = folder
        self.history = history
        self.by_the_guard = by_the_guard
        self.runtime = RetryState()

    def look(self) -> Case:
        return recover.open_case(self.reference, dataclasses.replace(self.options, only_looking=True))

    def take_choices(self, case: Case, given: Choices) -> Case:
        """Bind the choices of a plan that the person wrote, and then those of a new command line."""
        case = self._take_stored_plan(case)
        given = replace(given, max_calls=None)
        if given != self.history.given:
            binding.bind(given, case, self.history)
            self.history.given = given
        if self.options.force:
            self.history.bound = [choice for choice in self.history.bound if not binding.find(choice, case).rivals]
        return case

    def plan(self) -> Planned:
        """Look again, and write the plan unless the run is live. Writing saves what the agents left."""
        planned = self.preview(self._take_stored_plan(self.look()))
        if not planned.plan.live:
            planned.case.only_looking = False
            recover.write(planned.case, planned.shown)
            self.history.written = planned.shown.plan.choices
        return planned

    def preview(self, case: Case) -> Planned:
        if self.options.force:
            case.live = False
        retries = replace(self.runtime, refused=self.history.refused)
        found = binding.in_force(self.history, case)
        shown = recover.prepare(case, binding.as_choices(found, self.history.general), retries)

        certain = case.by_default.certain & shown.narrowing.certain
        applied = [it for it in found if binding.can_be_told_in_a_launch(it, certain, case)]
        has_open_choices = applied != found
        applied += [_for_certain_calls(it, certain) for it in found if it.choice.is_glob and it not in applied]
        children = _children_to_revive(case, shown.plan)
        retries = replace(retries, children=frozenset(children))
        choices = binding.as_choices(applied, self.history.general)
        narrowing, plan = shown.narrowing, shown.plan
        if has_open_choices or children:
            narrowing, plan = recover.decide(case, choices, retries)
        if given_up := out_of_tries(plan, self.history):
            narrowing, plan = recover.decide(case, choices, replace(retries, given_up=given_up))

        waiting = {children[call.id] for call in plan.having("run") if call.id in children}
        if has_open_choices:
            waiting |= _only_reached_by_a_choice(narrowing, found, applied, case)
        calls = tuple(replace(call, ready=False) if call.id in waiting else call for call in plan.calls)
        carried = [it.choice for it in applied if it in found]
        objection = _unclear_choice(found, certain) or (None if self.options.force else _session_will_go_on(case))
        objection = objection or (_launched_afresh(case) if self.by_the_guard else None)
        return Planned(case, shown, narrowing, replace(plan, calls=calls), carried, has_open_choices, objection)

    def _take_stored_plan(self, case: Case) -> Case:
        """That plan may also have been given a mended script, or args that the run had lost."""
        stored, narrowed, run = case.stored, read_script(case.out_dir), case.chain.merged
        before = self.options
        if stored and narrowed and not before.script and (not run.script or run.script.text != narrowed.script):
            replace_file(self.folder / _SCRIPT, narrowed.script)
            self.options = dataclasses.replace(self.options, script=self.folder / _SCRIPT)
        replayed_args = case.narrower.past.replayer.args if case.narrower.past else run.args
        if stored and narrowed and before.args is None and narrowed.args != replayed_args:
            self.options = dataclasses.replace(self.options, args=narrowed.args)
        if self.options != before:
            case = self.look()
        if stored and stored.choices != self.history.written:
            binding.bind(stored.choices, case, self.history)
            self.history.written = stored.choices
        case.stored = None  # none of its choices is dropped, so there is nothing to warn of
        return case


def _for_certain_calls(found: binding.Found, certain: frozenset[str]) -> binding.Found:
    verdicts = [verdict for verdict in found.verdicts if verdict.ask and verdict.ask.fingerprint in certain]
    return binding.Found(replace(found.choice, is_glob=False), verdicts, [])


def _only_reached_by_a_choice(
    narrowing: Narrowing, found: list[binding.Found], applied: list[binding.Found], case: Case
) -> set[str]:
    """The calls that an open choice may turn out to name: those that it names now, and any from the same place."""
    settled = {(it.choice.flag, verdict.call.id) for it in applied for verdict in it.verdicts}
    still_open = [it for it in found if it not in applied]
    named = [
        verdict for it in still_open for verdict in it.verdicts if (it.choice.flag, verdict.call.id) not in settled
    ]
    sites = {it.choice.site for it in still_open if not it.choice.is_glob}
    has_a_glob = any(it.choice.is_glob for it in still_open)
    waiting = {verdict.call.id for verdict in named}
    for verdict in narrowing.verdicts:
        is_newly_certain = not verdict.ask or verdict.ask.fingerprint not in case.by_default.certain
        if is_newly_certain and (has_a_glob or verdict.site in sites):
            waiting.add(verdict.call.id)
    return waiting


def _unclear_choice(found: list[binding.Found], certain: frozenset[str]) -> Stop | None:
    for choice, _, rivals in found:
        if any(rival.ask and rival.ask.fingerprint in certain for rival in rivals):
            flag = f"--{choice.flag} {shell_word(one_line(choice.pattern, 60))}"
            now = some((f"{rival.call.number} ({rival.call.name})" for rival in rivals), 6)
            message = f"{flag} named a call that had not started. With the real results, it could be any of: {now}"
            next_step = f"Run this again with --{choice.flag} and the calls that you mean, or with --force to drop it."
            return Stop("unclear_choice", message, next_step)
    return None


def _session_will_go_on(case: Case) -> Stop | None:
    """An open session goes on by itself at the reset, and gives its subagents' tasks out again."""
    run = case.chain.newest
    if run.kind != "session" or run.id not in open_sessions(config_folder()):
        return None
    transcript = next(config_folder().glob(f"projects/*/{run.id}.jsonl"), None)
    if ending_of_session(transcript).cause != "usage_limit" and (run.resets_at or 0) < time.time():
        return None
    message = "Their session is still open, and will go on by itself at the reset. The work would be done twice."
    return Stop("session_open", message, "Leave it to that session, or close it and run this again.")


def _launched_afresh(case: Case) -> Stop | None:
    """Told that a run has failed, Claude may launch it anew. That is no rescue, so it is in no chain."""
    first = case.chain.runs[0]
    for files in Archive().runs.values():
        in_its_session = any(Path(session).stem in first.sessions for session in files.sessions)
        if in_its_session and not files.plain and files.id not in case.chain.run_ids:
            other = read_run(files, "endings")
            if (other.name, other.args) == (first.name, first.args) and (other.started or 0) > (first.ended or 0):
                message = f"Its session has launched it again, as {other.id}, so nothing was started."
                return Stop("relaunched_by_person", message, f"To finish it all the same: rescue finish {first.id}")
    return None


def _children_to_revive(case: Case, plan: Plan) -> dict[str, str]:
    """The id of each dead subagent of a subagent that is revived, with its parent's. The parent waits for it."""
    parents: list[PlannedCall] = [call for call in plan.calls if call.start == "revive"]
    parent_of = {attempt.id: parent.id for parent in parents for attempt in parent.attempts}
    children = {}
    for call in sorted((call for call in case.calls if call.attempts), key=lambda call: call.attempts[0].started or 0):
        if not call.completed and call.attempts[0].started_by in parent_of:
            children[call.id] = parent_of[call.attempts[0].started_by]
            parent_of[call.attempts[0].id] = call.id
    return children


def what_agents_need(planned: Planned) -> dict[str, str]:
    """The state of each branch that the remaining agents need, and of each file that the run has written there."""
    case, repository = planned.case, planned.case.inventory.repository
    worktrees = {Path(call.worktree).name: Path(call.worktree) for call in planned.plan.calls if call.worktree}
    if planned.narrowing.needs_the_checkout:
        worktrees[""] = case.root
    needed = {}
    for folder in worktrees.values() if repository else ():
        needed[f"the branch of {folder}"] = Git(folder).maybe("rev-parse", "--symbolic-full-name", "HEAD")
    for attempt in case.run.attempts:
        for path in case.activity.named_files(attempt).paths if attempt.worktree in worktrees else ():
            file = Path(absolute(path, attempt.cwd))
            if file.is_relative_to(worktrees[attempt.worktree]):
                with suppress(OSError, ValueError):
                    needed[str(file)] = digest_of(file) if file.is_file() else ""
    return needed
