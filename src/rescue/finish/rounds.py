"""Start the hosts of one round, and see them through."""

import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from rescue.claude.api_errors import trouble_of
from rescue.claude.launch import in_conversation, launcher
from rescue.claude.launch.headless import Headless
from rescue.claude.launch.model import Host, Launch
from rescue.claude.runs.revivals import ending_of_session
from rescue.errors import GitFailed
from rescue.finish import audit, telling
from rescue.finish import conversation as conversations
from rescue.finish.decide.actions import StartRound
from rescue.finish.history import LOCK, History, UnderWay, save_history, save_under_way
from rescue.finish.launches import LaunchBuilder
from rescue.finish.observe import Observation
from rescue.finish.recording import hosted_of, launchers_of
from rescue.finish.reporting import notice_of_the_result
from rescue.planner.model import PlannedCall
from rescue.support import system

_SESSIONS = "sessions"
_SECONDS_FOR_THE_LAST_LINES = 0.2


class RoundStarter:
    """The hosts of a round that have yet to start."""

    def __init__(self, seen: Observation, start: StartRound, history: History, folder: Path) -> None:
        self.seen = seen
        self.start = start
        self.history = history
        self.folder = folder
        self.builder = LaunchBuilder(seen.planned, start, seen.access, seen.probe.hooks_run, seen.facts.forks)
        self.under_way = UnderWay(
            choices=seen.planned.applied,
            promises=audit.promises_of(seen.planned),
            out_dir=seen.planned.plan.out_dir,
            by_the_guard=bool(seen.settings.guarded_run),
        )
        self.pending: list[Callable[[], None]] = []
        if start.host:
            self.pending.append(partial(self._start_the_script, start.host))
        self.pending += [partial(self._start_side_run, calls) for calls in self.builder.groups_apart()]
        self.at_a_time = start.sessions + bool(start.host)

    def begin(self) -> None:
        """Put the round on record, before anything of it exists."""
        plan = self.seen.planned.plan
        shutil.rmtree(self.folder / _SESSIONS, ignore_errors=True)
        save_under_way(self.folder, self.under_way)
        self.history.under_way = True
        self.history.tokens_saved = self.history.tokens_saved or plan.tokens_saved + plan.tokens_revival_saves
        save_history(self.folder, self.history)

    def _start_the_script(self, host: Host) -> None:
        if host == "launcher":
            # A launcher that may read no file fails to launch one.
            inline = any(past.not_launched for past in self.history.rounds)
            self._start_launcher(self.builder.of_the_script(host, inline), [])
            return
        launch = self._launch_in_the_conversation(host)
        self.note_hosted(launch)
        if host == "reopened":
            in_conversation.reopen(launch, self.seen.settings.claude, self.seen.access, self.seen.probe)
        else:
            in_conversation.prepare(launch)  # which the hook that waits in that conversation sees

    def note_hosted(self, launch: Launch) -> None:
        self.under_way.hosted = str(in_conversation.folder_of(launch))
        save_under_way(self.folder, self.under_way)
        self.history.conversation_since = self.history.conversation_since or time.time()
        save_history(self.folder, self.history)

    def _launch_in_the_conversation(self, host: Host) -> Launch:
        conversation, case = self.seen.conversation, self.seen.planned.case
        assert conversation  # or it could be no host
        if self.start.only_to_answer:
            launch, prompt = self.builder.of_nothing(host), telling.NEUTRAL_PROMPT
            task = [telling.to_go_on()]
            if not conversation.heard and case.calls:
                notice = notice_of_the_result(case, self.history, session="")
                task.insert(0, f"{telling.tag_of(case.chain.original_id, notice.key)} {notice.for_claude}")
        else:
            launch, prompt = self.builder.of_the_script(host, inline=False), conversations.prompt_for(conversation)
            task = [telling.to_resume(case.chain, self.seen.planned.plan, conversation.session)]
        why = telling.why_this_turn(self.seen.settings, host == "reopened", prompt != telling.NEUTRAL_PROMPT)
        return replace(launch, session=conversation.session, prompt=prompt, context="\n\n".join([why, *task]))

    def _start_side_run(self, calls: list[PlannedCall]) -> None:
        checks = [self.seen.planned.case.revival_checks[call.id] for call in calls if call.start == "revive"]
        attempts = [check.attempt.id for check in checks]
        try:
            for check in checks:
                if check.freed:
                    check.freed.take_branch_back()
        except GitFailed as error:
            self.history.refused |= dict.fromkeys(attempts, str(error))
            return
        self._start_launcher(self.builder.side_run(calls), attempts or [calls[0].id])

    def _start_launcher(self, launch: Launch, attempts: list[str]) -> None:
        seen = self.seen
        launch = replace(launch, max_budget_usd=self._share_of_the_budget())
        folder = launcher.folder_of(launch, seen.probe, self.folder / _SESSIONS)
        self.under_way.folders[str(folder)] = attempts
        save_under_way(self.folder, self.under_way)
        launcher.start(launch, folder, seen.settings.claude, seen.access, seen.probe, self.folder / LOCK)

    def _share_of_the_budget(self) -> float | None:
        """Return the next launcher's part of --max-budget-usd. The parts of those at work never add up to more."""
        left = self.seen.facts.dollars_left
        if left is None:
            return None
        for child in launchers_of(self.under_way):
            left -= child.start.max_budget_usd if child.is_running else child.dollars
        free_places = self.at_a_time - len([child for child in launchers_of(self.under_way) if child.is_running])
        return max(left, 0.000001) / max(min(free_places, len(self.pending) + 1), 1)


def hosts_at_work(under_way: UnderWay) -> int:
    """Count the hosts at work, and end each launcher whose work is done. A server of its agent's would keep it up."""
    running = [child for child in launchers_of(under_way) if child.is_running]
    if done := [child for child in running if child.has_done_its_work]:
        time.sleep(_SECONDS_FOR_THE_LAST_LINES)
        system.end_processes([child.process for child in done if child.process])
    hosted = hosted_of(under_way)
    return len(running) - len(done) + bool(hosted and hosted.is_at_work)


def a_launcher_met_trouble(under_way: UnderWay) -> bool:
    return any(_met_trouble(child) for child in launchers_of(under_way) if not child.is_running)


def _met_trouble(child: Headless) -> bool:
    return child.spent_its_budget or child.missed_our_hook or bool(trouble_of(ending_of_session(child.transcript)))


def end_launchers(under_way: UnderWay, history: History, folder: Path) -> None:
    """End the launchers that are still at work. Their agents can be revived later."""
    processes = [child.process for child in launchers_of(under_way) if child.process and child.is_running]
    if processes:
        history.ended_by_us = True
        save_history(folder, history)
        system.end_processes(processes)


def end_the_hosted_launch(under_way: UnderWay, history: History, folder: Path, claude: str) -> None:
    """End what we have started in the conversation, or were about to. A resume that the person approved is theirs."""
    hosted = hosted_of(under_way)
    if not hosted or hosted.orders.host == "asked":
        return
    is_at_work = hosted.is_at_work
    if is_at_work:
        history.ended_by_us = True
        save_history(folder, history)
    if not hosted.has_begun:
        hosted.call_off(claude)
    elif is_at_work:
        hosted.stop(claude)
