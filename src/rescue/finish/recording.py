"""Record in the history what came of one round."""

import time
from pathlib import Path

from msgspec.structs import replace

from rescue.claude.api_errors import limited_model, trouble_of
from rescue.claude.conversation import Conversation, read_conversation, transcript_of
from rescue.claude.launch import launcher
from rescue.claude.launch.headless import Headless
from rescue.claude.launch.hosted import Hosted
from rescue.claude.locate import config_folder
from rescue.claude.runs.revivals import ending_of_session, read_fork
from rescue.claude.spending import Meter
from rescue.finish import audit, choices
from rescue.finish import conversation as conversations
from rescue.finish.decide.waits import failure_of
from rescue.finish.history import Failure, History, Round, UnderWay, save_history
from rescue.finish.planning import Planner
from rescue.generator import names
from rescue.journal.model import Attempt, Run
from rescue.planner.case import Case
from rescue.planner.model import PlannedAttempt


def launchers_of(under_way: UnderWay) -> list[Headless]:
    found = (Headless.open(Path(folder)) for folder in under_way.folders)
    return [child for child in found if child]


def hosted_of(under_way: UnderWay) -> Hosted | None:
    if not under_way.hosted:
        return None
    return Hosted.open(Path(under_way.hosted))


def meter_of(child: Headless) -> Meter:
    return Meter(Path(child.start.config), child.start.session, child.start.at)


def close_round(planner: Planner, under_way: UnderWay, is_inherited: bool) -> Case:
    """Clear up after the hosts, audit what they did, and record it. Return the chain as it is now.

    A host that `is_inherited` from a killed `finish` may never have been given its prompt.
    """
    history, children, hosted = planner.history, launchers_of(under_way), hosted_of(under_way)
    tokens = sum(meter_of(child).read() for child in children)
    dollars = sum(child.dollars for child in children)
    for child in children:
        launcher.clear_up(child)
    case = planner.look()

    recorder = _Recorder(history, case, under_way, is_inherited)
    recorder.take_runs({child.start.session for child in children}, hosted)
    for child in children:
        recorder.take_launcher(child)
    if hosted:
        recorder.take_conversation(hosted)
    recorder.record()
    history.tokens = (history.tokens or 0) + tokens
    history.dollars += dollars
    save_history(planner.folder, history)
    if hosted:
        hosted.clear_up()
    return case


def add_the_conversations_tokens(history: History, conversation: Conversation | None) -> None:
    """Move what our turns in the conversation have cost into the history's total."""
    if conversation and history.conversation_since:
        meter = Meter(config_folder(), conversation.session, history.conversation_since)
        until = conversations.first_words_after(conversation, history.conversation_since)
        history.tokens = (history.tokens or 0) + meter.read(until)
    history.conversation_since = 0.0


class _Recorder:
    def __init__(self, history: History, case: Case, under_way: UnderWay, is_inherited: bool) -> None:
        self.history = history
        self.case = case
        self.under_way = under_way
        self.was_cut_short = is_inherited or history.ended_by_us
        self.runs: dict[str, Run] = {}  # that the round launched
        self.new: list[Attempt] = []
        self.round = Round(time.time())

    def take_runs(self, sessions: set[str], hosted: Hosted | None) -> None:
        history, newest = self.history, self.case.chain.newest
        for run in self.case.chain.runs:
            if sessions.intersection(run.sessions) or (hosted and run.id == hosted.orders.run_id):
                self.runs[run.id] = run
        for attempt in self.case.run.attempts:
            if attempt.id not in history.known and (attempt.run_id in self.runs or attempt.apart):
                self.new.append(attempt)

        new_ids = {attempt.id for attempt in self.new}
        killed = {attempt.id for attempt in self.new if attempt.ending.cause == "process_killed"}
        if not history.ended_by_us:
            history.crashed |= killed
        troubled = [attempt for attempt in self.new if trouble_of(attempt.ending)]
        self._note(
            attempts=tuple(attempt.id for attempt in self.new),
            advanced=any(_has_advanced(attempt) for attempt in self.new),
            crashed=bool(killed) and not history.ended_by_us,
            failures=tuple(failure_of(PlannedAttempt.of(it), it.ending.message) for it in troubled),
            departures=tuple(audit.departures(self.under_way.promises, self.case.calls, new_ids)),
        )
        if newest.id in self.runs and not newest.held_back:
            self._note(threw=newest.error)

    def take_launcher(self, child: Headless) -> None:
        attempts = self.under_way.folders[str(child.folder)]
        if child.spent_its_budget:
            self._note(spent_its_budget=True)
        if child.missed_our_hook:
            self._note(missed_our_hook=True)
        elif run_id := child.launched_run():
            self._take_launch(child, run_id, is_the_script=not attempts)
        elif self.was_cut_short or (child.start.revives and read_fork(child)):
            return
        elif failure := _failure_of_launcher(child):
            self._note(failures=(*self.round.failures, failure))
        elif child.died_without_a_word:
            self._note(crashed=True)
        elif attempts and (child.start.revives or child.failed_to_enter_its_worktree):
            self.history.refused |= dict.fromkeys(attempts, child.last_complaint())
        else:
            self._note(not_launched=child.last_complaint())

    def _take_launch(self, child: Headless, run_id: str, is_the_script: bool) -> None:
        if not child.has_run_record and not self.history.ended_by_us:
            self._note(crashed=True)
        side_runs = {side.id: side for run in self.case.chain.runs for side in run.side_runs}
        run = self.runs.get(run_id) or side_runs.get(run_id)
        # A run that came to its end has a record and a journal, unless they could not be written.
        if not run or (child.heard_its_run_end and not _is_whole(run)):
            self.history.unrecorded_run = run_id
        if is_the_script:
            choices.after_a_launch(self.history, self.under_way.choices)
            (Path(self.under_way.out_dir or self.case.out_dir) / names.LAUNCH / names.SCRIPT).unlink(missing_ok=True)

    def take_conversation(self, hosted: Hosted) -> None:
        if hosted.was_launched:
            choices.after_a_launch(self.history, self.under_way.choices)
            if hosted.orders.run_id not in self.runs:
                self.history.unrecorded_run = hosted.orders.run_id
            elif not self.history.ended_by_us:
                was_stopped = self.runs[hosted.orders.run_id].stopped and hosted.orders.host != "asked"
                self._note(interrupted=was_stopped, crashed=self.round.crashed or not hosted.has_run_record)
        elif self.history.ended_by_us or hosted.orders.host == "asked":  # a dialog that is declined counts for nothing
            self.was_cut_short = True
        elif hosted.refusal:
            self.history.conversation_refused = hosted.refusal
            self.was_cut_short = True
        elif transcript := transcript_of(hosted.session, config_folder()):
            self._take_turn(read_conversation(transcript), hosted)

    def _take_turn(self, conversation: Conversation, hosted: Hosted) -> None:
        """Take in a turn of ours that launched nothing."""
        if conversation.last_turn == "interrupted":
            self._note(interrupted=True)
        elif failure := conversations.failure_of(conversation):
            has_worked = not hosted.orders.launch and conversation.last_reply_at > hosted.prompted_at
            self._note(failures=(failure,), advanced=has_worked)
        elif not hosted.process:
            self._note(crashed=True)
        elif hosted.orders.launch:
            self._note(ignored=True)

    def record(self) -> None:
        history = self.history
        if self.new or not self.was_cut_short:
            history.rounds.append(self.round)
        history.departures += [it for it in self.round.departures if it not in history.departures]
        history.ours |= {attempt.id for attempt in self.new}
        history.known |= set(self.runs) | history.ours
        history.under_way = False
        history.ended_by_us = False

    def _note(self, **fields: object) -> None:
        self.round = replace(self.round, **fields)


def _has_advanced(attempt: Attempt) -> bool:
    """Return whether the agent completed or took a step. A call at which our hook stopped it is none."""
    if attempt.ending.at_a_refusal or attempt.ending.cause in ("not_continued", "unverified"):
        return any(tool.fate != "denied" for tool in attempt.tools)
    return attempt.completed or bool(attempt.tools)


def _is_whole(run: Run) -> bool:
    return run.over and not any(damage.kind in ("no_journal", "unreadable_record") for damage in run.damage)


def _failure_of_launcher(child: Headless) -> Failure | None:
    ending = ending_of_session(child.transcript)
    if trouble := trouble_of(ending):
        return Failure(trouble, ending.message, time.time(), ending.resets_at, "", limited_model(ending))
    return None
