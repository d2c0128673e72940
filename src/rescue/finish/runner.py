"""Observe, ask `next_action`, carry its answer out, and begin again."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from rescue.claude.conversation import Conversation
from rescue.claude.launch import in_conversation
from rescue.claude.locate import Archive, RunFiles, config_folder, find, modified
from rescue.claude.runs.read import read_run
from rescue.claude.sessions import open_sessions
from rescue.claude.spending import Meter
from rescue.finish import armed, guard, recording, reporting, rounds
from rescue.finish import conversation as conversations
from rescue.finish.decide import next_action, stops, tries, waits
from rescue.finish.decide.actions import Action, Finished, Follow, RunSteps, StartRound, Wait, WaitForTurn
from rescue.finish.decide.starts import safe_steps
from rescue.finish.history import UnderWay, read_under_way, save_history
from rescue.finish.model import Progress, Stop
from rescue.finish.observe import Observation, Observer
from rescue.finish.planning import ids_in, what_agents_need
from rescue.finish.progress import Watcher
from rescue.inventory.liveness import commands_left_running, standstill_of
from rescue.journal.chain import lineage
from rescue.journal.finishes import ACTIVITY, FinishAtWork
from rescue.planner.model import PlannedCall, Step
from rescue.reports.overview import summaries_of_chain
from rescue.support import system
from rescue.support.documents import replace_file, to_json
from rescue.support.secrets import mask
from rescue.support.subprocesses import complaint_of
from rescue.support.text import count, duration, local_time, one_line

_POLL_SECONDS = 0.2
_SECONDS_BETWEEN_LOOKS = 2  # at a live run, and for somebody else's launch
_SECONDS_BETWEEN_LINES = 1800
_SECONDS_FOR_A_PROBE_TO_HOLD = 5
_IN_ITS_TERMINAL = "go to the terminal that has the conversation"
_HOST_WORDS = {"reopened": "Reopening the conversation", "woken": "Waking the conversation"}


class Runner:
    def __init__(self, observer: Observer, seen: Observation, progress: Progress) -> None:
        self.observer = observer
        self.planner = observer.planner
        self.history = observer.history
        self.queue = observer.queue
        self.seen = seen  # the latest
        self.progress = progress
        self.warnings: list[str] = []
        self.conversation: Conversation | None = seen.conversation
        self.conversation_read_at = 0.0
        self.waits_for_the_person = ""

    def run(self, seen_at: float) -> Stop | Finished:
        """Go on until the run has finished or there is a reason to stop. `seen_at` is the time of `seen`."""
        is_recent = time.time() < seen_at + _SECONDS_FOR_A_PROBE_TO_HOLD
        last_probe = self.seen.probe if is_recent else None
        try:
            while True:
                if not self.history.under_way:
                    self.seen = self.observer.observe(last_probe=last_probe)
                    self._write_the_plan()
                last_probe = None
                action = next_action(self.seen.planned.plan, self.history, self.seen.facts, time.time())
                self._keep_others_informed(action)
                if isinstance(action, Stop | Finished):
                    return action
                if stop := self._carry_out(action):
                    return stop
        finally:
            self._stop_our_turns()

    def _write_the_plan(self) -> None:
        self.conversation = self.seen.conversation
        if not self.seen.planned.plan.live and not self.seen.facts.folder_is_gone:
            self.planner.write(self.seen.planned)
        save_history(self.planner.folder, self.history)
        if self.seen.settings.guarded_run and not self.seen.planned.plan.live:
            guard.note_takeover(self.seen.settings.guarded_run, self.observer.original_id)

    def _keep_others_informed(self, action: Action) -> None:
        plan = self.seen.planned.plan
        limits = waits.limits_met(plan, self.history, self.seen.facts)
        self.queue.update(
            calls_left=len(plan.having("run")),
            limit_until=max((limit.resets_at or 0 for limit in limits if not limit.limited_model), default=0.0),
            tokens=self.observer.own_tokens(self.conversation),
        )
        self._note_activity("at work on it")

    def _carry_out(self, action: Wait | WaitForTurn | RunSteps | StartRound | Follow) -> Stop | None:
        match action:
            case Wait():
                self._wait(action)
            case WaitForTurn():
                self._wait_for_the_turn()
            case RunSteps():
                self.history.steps_taken.update(step.command for step in action.steps)
                return self._run_steps(list(action.steps))
            case StartRound():
                return self._start(action)
            case Follow("round"):
                self._take_over()
            case Follow("run"):
                self._follow_the_run()
            case Follow("conversation"):
                self._follow_the_conversation()
        return None

    def _note_activity(self, doing: str) -> None:
        """Leave what we are doing for `list`, `status`, the clean-up and the plugin to see."""
        plan, case = self.seen.planned.plan, self.seen.planned.case
        activity = FinishAtWork(
            process=system.ProcessId.current(),
            doing=doing,
            runs=(case.chain.original_id, *plan.chain),
            worktrees=tuple(case.inventory.worktrees),
            has_taken_over=not plan.live or self.history.under_way,
            waits_for_the_person=self.waits_for_the_person,
        )
        replace_file(self.planner.folder / ACTIVITY, to_json(activity))

    # Waiting

    def _wait(self, wait: Wait) -> None:
        """Go by the wall clock, which goes on while a laptop sleeps."""
        self._note_activity(f"waiting until {local_time(wait.until)} {wait.why}")
        if wait.why == waits.FOR_THE_LIMIT:  # through an outage it keeps its turn, so that the others make no request
            self.queue.update(activity="waiting", ready_at=wait.until)
        said_at = 0.0

        def is_over() -> bool:
            nonlocal said_at
            left = wait.until - time.time()
            if left <= 0:
                return True
            if time.time() >= said_at + _SECONDS_BETWEEN_LINES:
                said_at = time.time()
                self.progress.say(f"Waiting until {local_time(wait.until)} ({duration(left)}) {wait.why}")
            if self.progress.count_down(left):
                self.history.limits_waived_at = time.time()
                return True
            return False

        self._pass_the_time(is_over)
        self.progress.show_agents([])

    def _wait_for_the_turn(self) -> None:
        told = set()

        def is_over() -> bool:
            ahead = self.queue.take_the_turn()
            if not ahead or stops.past_a_cap(self.seen.facts, time.time()):
                return True
            if ahead not in told:
                told.add(ahead)
                self._note_activity(f"waiting for its turn, after {ahead}")
                self.progress.say(f"Waiting for its turn, after {ahead}")
            time.sleep(1)
            return False

        self._pass_the_time(is_over)

    def _pass_the_time(self, is_over: Callable[[], bool]) -> None:
        """Wait, but no longer than until something happens that the decision depends on."""
        needed, signs = what_agents_need(self.seen.planned), self._signs_of_change()
        looked_at = time.time()
        while not is_over():
            if time.time() >= looked_at + _SECONDS_BETWEEN_LOOKS:
                looked_at = time.time()
                if self._signs_of_change() != signs:
                    break
        if not self.observer.folder_is_gone:
            changed = [name for name, state in what_agents_need(self.seen.planned).items() if needed.get(name) != state]
            self.history.changed_meanwhile = next(iter(changed), "")

    def _signs_of_change(self) -> tuple[object, ...]:
        if self.observer.folder_is_gone:
            return ()
        runs = [files.id for files in lineage(*self._find())]
        conversation = self._current_conversation() if self.seen.settings.in_conversation else None
        return runs, armed.consents_changed_at(), conversation and conversation.last_written_at

    def _find(self) -> tuple[Archive, RunFiles]:
        return find(self.planner.reference, self.planner.options.config, self.planner.options.repo)

    # Following

    def _follow_the_run(self) -> None:
        self._note_activity("following the live run")
        self.queue.update(activity="blocked")
        self.progress.say(f"{self.seen.planned.plan.run_id} is live. Following it, to take over only if it dies")
        said_at = 0.0
        while live := [run for run in summaries_of_chain(*self._find()) if run.status == "live"]:
            if stops.past_a_cap(self.seen.facts, time.time()):
                break
            if time.time() >= said_at + _SECONDS_BETWEEN_LINES and (standstill := self._standstill_of(live[-1].run_id)):
                said_at = time.time()
                self.progress.say(f"It is {standstill}. To have it taken over, close its Claude Code.")
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        self.history.followed = True
        self.history.known |= ids_in(self.planner.look())

    def _standstill_of(self, run_id: str) -> str:
        archive, _ = self._find()
        return standstill_of(read_run(archive.runs[run_id], "endings"))

    def _follow_the_conversation(self) -> None:
        self._note_activity("following the conversation, which has the result")
        self.progress.say("The conversation has the result, and goes on with your request")
        chain = self.seen.planned.case.chain
        while conversation := self._current_conversation():
            process = open_sessions(config_folder()).get(conversation.session)
            if not conversations.is_answering(conversation, chain, process) or self._is_past_a_cap([]):
                return
            self._tell_of_a_prompt(conversation.session)
            time.sleep(1)

    def _current_conversation(self) -> Conversation | None:
        """Return the conversation, read again if its transcript has changed."""
        if self.conversation and (changed := modified(self.conversation.transcript)) != self.conversation_read_at:
            self.conversation_read_at = changed
            self.conversation = conversations.conversation_of(self.seen.planned.case.chain)
        return self.conversation

    def _tell_of_a_prompt(self, session: str) -> None:
        """Say so, and notify, when the conversation begins to wait for the person. Others may go on meanwhile."""
        process = open_sessions(config_folder()).get(session)
        command = ""
        if process and process.waits_for_the_person:
            command = in_conversation.command_to_open(session, process) or _IN_ITS_TERMINAL
        if command == self.waits_for_the_person:
            return
        self.waits_for_the_person = command
        self.queue.update(activity="blocked" if command else "working")
        self._note_activity("waiting for your answer to a permission prompt" if command else "at work on it")
        if command:
            stop = Stop("permission_prompt", "A permission prompt is waiting for you.", command)
            self.progress.say(f"{stop.message} To answer it: {command}")
            report = reporting.report_on(self.seen.planned, self.history, stop)
            reporting.notify(report, self.seen.settings, self.progress, needs_the_person=True)

    def _is_past_a_cap(self, meters: list[Meter]) -> bool:
        at_work = sum(meter.read() for meter in meters)
        self.queue.update(tokens=self.observer.own_tokens(self.conversation) + at_work)
        tokens = self.observer.tokens_under_the_cap(self.conversation) + at_work
        return stops.past_a_cap(replace(self.seen.facts, tokens=tokens), time.time()) is not None

    def _stop_our_turns(self) -> None:
        """Stop what we have started in the conversation, unless Claude has answered or the person has taken over."""
        conversation, since = self._current_conversation(), self.history.conversation_since
        if conversation and conversations.is_our_turn(conversation, self.seen.planned.case.chain, since):
            in_conversation.stop_our_work(conversation.session, self.seen.settings.claude)

    # Starting

    def _run_steps(self, steps: list[Step]) -> Stop | None:
        for step in steps:
            if step.kind == "pin" and not system.find_shell():  # no launch depends on a pin
                continue
            if complaint := complaint_of(step.command):
                message = f'The step "{step.title}" failed: {complaint}'
                return Stop("step", message, f"Mend that, or run the step yourself: {step.command}")
            self.progress.say(f"Done: {step.title}")
        return None

    def _start(self, start: StartRound) -> Stop | None:
        plan = self.seen.planned.plan
        launches_the_script = start.host and not start.only_to_answer
        starts_afresh = launches_the_script or any(call.start == "afresh" for call in start.apart)
        if starts_afresh and (stop := self._run_steps(safe_steps(plan))):
            return stop
        self._tell_of_commands_left_running([*start.apart, *start.in_launch])
        if start.host in _HOST_WORDS:
            self.progress.say(_HOST_WORDS[start.host])
        elif self.history.conversation_refused and launches_the_script:
            self.progress.say(f"Using a launcher in place of the conversation: {self.history.conversation_refused}")
        if launches_the_script:
            reused = count(len(plan.having("reuse")), "call")
            self.progress.say(f"Launching: {reused} reused, {len(plan.having('run'))} to run")

        self.queue.update(activity="working", has_begun=True)
        self.history.to_revive |= tries.ready_to_revive(plan)
        starter = rounds.RoundStarter(self.seen, start, self.history, self.planner.folder)
        starter.begin()
        self._see_through(starter.under_way, starter.pending, starter.at_a_time)
        return None

    def _take_over(self) -> None:
        under_way = read_under_way(self.planner.folder)
        if at_work := rounds.hosts_at_work(under_way):
            self.progress.say(f"Waiting for {count(at_work, 'Claude Code session')} that an earlier finish started")
            self.queue.update(activity="working", has_begun=True)
        self._see_through(under_way, [], at_a_time=0)

    def _see_through(self, under_way: UnderWay, pending: list[Callable[[], None]], at_a_time: int) -> None:
        """Keep hosts going until all have ended, or a cap is reached, and then record the round."""
        watcher = Watcher(self.planner.reference, self.planner.options, self.history.known, self.progress)
        meters: dict[str, Meter] = {}
        try:
            while (at_work := rounds.hosts_at_work(under_way)) or pending:
                if pending and (watcher.has_met_trouble or rounds.a_launcher_met_trouble(under_way)):
                    pending.clear()  # the rest would only meet the same
                if pending and at_work < at_a_time:
                    pending.pop(0)()
                elif watcher.look_now_and_then() and self._must_end(under_way, watcher, meters):
                    break
                else:
                    time.sleep(_POLL_SECONDS)
        finally:
            self._end_hosts(under_way)
        watcher.close()
        self.waits_for_the_person = ""
        recording.close_round(self.planner, under_way, is_inherited=at_a_time == 0)

    def _must_end(self, under_way: UnderWay, watcher: Watcher, meters: dict[str, Meter]) -> bool:
        for child in recording.launchers_of(under_way):
            if child.start.session not in meters:
                meters[child.start.session] = recording.meter_of(child)
        ours = set(meters)
        if hosted := recording.hosted_of(under_way):
            ours.add(hosted.session)
            self._current_conversation()
            self._tell_of_a_prompt(hosted.session)
        return self._is_past_a_cap(list(meters.values())) or watcher.sees_another_launch(ours)

    def _end_hosts(self, under_way: UnderWay) -> None:
        rounds.end_launchers(under_way, self.history, self.planner.folder)
        hosted = recording.hosted_of(under_way)
        if not hosted or not hosted.is_at_work or hosted.orders.host == "asked":
            return
        self.history.ended_by_us = True
        save_history(self.planner.folder, self.history)
        conversation = self._current_conversation()
        if conversation and conversation.last_written_at <= self.history.conversation_since:
            hosted.stop(self.seen.settings.claude)

    def _tell_of_commands_left_running(self, calls: list[PlannedCall]) -> None:
        checks = self.seen.planned.case.revival_checks
        for call in calls:
            if call.id not in checks:
                continue
            for pid, tool in commands_left_running(checks[call.id].attempt):
                command = one_line(mask(tool.target), 80)
                warning = f"{one_line(call.label, 60)}: its command was still running, as pid {pid}: {command}"
                self.warnings.append(warning)
                self.progress.say(warning)
