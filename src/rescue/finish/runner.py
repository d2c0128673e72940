"""Carry out each action that `next_action` gives, record what came of it, plan again, and ask again."""

import shutil
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.api_errors import trouble_of
from rescue.claude.launch import launcher
from rescue.claude.launch.headless import Headless
from rescue.claude.launch.model import Launch
from rescue.claude.locate import Archive, RunFiles, find
from rescue.claude.probe import Probe
from rescue.claude.runs.revivals import ending_of_session
from rescue.claude.setup.access import Access
from rescue.errors import GitFailed
from rescue.finish import choices, decide
from rescue.finish.decide import Follow, Limits, RunSteps, Start, Wait, safe_steps
from rescue.finish.history import BoundChoice, save_history
from rescue.finish.launches import LaunchBuilder
from rescue.finish.model import Progress, Settings, Stop
from rescue.finish.planning import Planned, Planner, what_agents_need
from rescue.finish.progress import Watcher
from rescue.finish.rounds import record_round
from rescue.generator import names
from rescue.inventory.liveness import commands_left_running
from rescue.journal.chain import lineage
from rescue.journal.finishes import ACTIVITY, FinishAtWork
from rescue.planner.case import Case
from rescue.planner.model import PlannedCall, Step
from rescue.reports.overview import summaries_of_chain
from rescue.support import system
from rescue.support.documents import load, replace_file, to_json
from rescue.support.secrets import mask
from rescue.support.text import count, duration, local_time, one_line

LOCK = "lock"
_SESSIONS = "sessions"
_UNDER_WAY = "under-way.json"
_POLL_SECONDS = 0.2
_SECONDS_BETWEEN_LOOKS = 2  # at a live run, and for somebody else's launch
_SECONDS_BETWEEN_LINES = 1800


class _UnderWay(Struct):
    """The sessions of the round, for a `finish` that has to take them over."""

    folders: dict[str, list[str]]  # each with the attempts that it is to go on with; the launch has none
    choices: list[BoundChoice]  # that the launch carries


def ids_in(case: Case) -> set[str]:
    return {*case.chain.run_ids, *(attempt.id for attempt in case.run.attempts)}


class Runner(Struct, dict=True):
    planner: Planner
    planned: Planned  # the latest
    settings: Settings
    access: Access
    probe: Probe
    limits: Limits
    progress: Progress

    def __post_init__(self) -> None:
        self.history, self.folder = self.planner.history, self.planner.folder
        self.warnings: list[str] = []

    def run(self) -> Stop:
        while True:
            if not self.history.under_way:
                self.planned = self.planner.plan()
            self._save()
            self._note_activity("at work on it")
            action = decide.next_action(self.planned.plan, self.history, self.limits, time.time())
            if isinstance(action, Wait | Start) and self.planned.objection:
                action = self.planned.objection
            if stop := self._carry_out(action):
                return stop

    def _carry_out(self, action: decide.Action) -> Stop | None:
        match action:
            case Wait():
                self._wait(action)
            case RunSteps():
                self.history.steps_taken.update(step.command for step in action.steps)
                return self._run_steps(list(action.steps))
            case Start():
                return self._start(action)
            case Follow(ours=True):
                self._take_over()
            case Follow():
                self._follow()
            case Stop():
                return action
        return None

    def _save(self) -> None:
        save_history(self.folder, self.history)

    def _note_activity(self, doing: str) -> None:
        """For `list`, `status`, the clean-up and the plugin to see."""
        plan, worktrees = self.planned.plan, tuple(self.planned.case.inventory.worktrees)
        runs = (self.planned.case.chain.original_id, *plan.chain)
        has_taken_over = not plan.live or self.history.under_way
        activity = FinishAtWork(system.ProcessId.current(), doing, runs, worktrees, has_taken_over)
        replace_file(self.folder / ACTIVITY, to_json(activity))

    def _wait(self, wait: Wait) -> None:
        """Go by the wall clock, which goes on while a laptop sleeps."""
        self._note_activity(f"waiting until {local_time(wait.until)} {wait.why}")
        needed = what_agents_need(self.planned)
        said_at = looked_at = 0.0
        while (left := wait.until - time.time()) > 0:
            if time.time() - said_at >= _SECONDS_BETWEEN_LINES:
                said_at = time.time()
                self.progress.say(f"Waiting until {local_time(wait.until)} ({duration(left)}) {wait.why}")
            if self.progress.count_down(left):
                self.history.limits_waived_at = time.time()
                break
            if time.time() - looked_at >= _SECONDS_BETWEEN_LOOKS:
                looked_at = time.time()
                if any(files.id not in self.history.known for files in lineage(*self._find())):
                    break
        self.progress.show_agents([])
        changed = [name for name, state in what_agents_need(self.planned).items() if needed.get(name) != state]
        self.history.changed_meanwhile = "".join(changed[:1])

    def _follow(self) -> None:
        self._note_activity("following the live run")
        self.progress.say(f"{self.planned.plan.run_id} is live. Following it, to take over only if it dies")
        while any(summary.status == "live" for summary in summaries_of_chain(*self._find())):
            if decide.past_a_cap(0, self.limits, time.time()):
                break
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        self.history.followed = True
        self.history.known |= ids_in(self.planner.look())

    def _find(self) -> tuple[Archive, RunFiles]:
        return find(self.planner.reference, self.planner.options.config, self.planner.options.repo)

    def _run_steps(self, steps: list[Step]) -> Stop | None:
        for step in steps:
            if step.kind == "pin" and not system.find_shell():  # no launch depends on a pin
                continue
            done = subprocess.run([system.shell(), "-c", step.command], stdin=subprocess.DEVNULL, capture_output=True)
            if done.returncode:
                message = f'The step "{step.title}" failed: {one_line(done.stderr.decode(errors="replace"), 300)}'
                return Stop("step", message, f"Mend that, or run the step yourself: {step.command}")
            self.progress.say(f"Done: {step.title}")
        return None

    def _start(self, start: Start) -> Stop | None:
        plan = self.planned.plan
        starts_afresh = start.launches or any(call.start == "afresh" for call in start.apart)
        if starts_afresh and (stop := self._run_steps(safe_steps(plan))):
            return stop
        self._tell_of_commands_left_running([*start.apart, *start.in_launch])

        shutil.rmtree(self.folder / _SESSIONS, ignore_errors=True)
        inline = any(past.not_launched for past in self.history.rounds)
        sessions = LaunchBuilder(self.planned, start, self.access, self.probe.hooks_run, self.limits.forks)
        under_way = _UnderWay({}, self.planned.applied)
        groups = sessions.groups_apart()
        queue: list[Callable[[], None]] = [partial(self._start_apart, sessions, calls, under_way) for calls in groups]
        replace_file(self.folder / _UNDER_WAY, to_json(under_way))
        self.history.under_way = True
        self._save()
        if start.launches:
            reused = count(len(plan.having("reuse")), "call")
            self.progress.say(f"Launching: {reused} reused, {len(plan.having('run'))} to run")
            queue.insert(0, lambda: self._start_session(sessions.of_the_script("launcher", inline), [], under_way))
        self._see_through(under_way, queue, start.sessions + start.launches)
        return None

    def _start_apart(self, sessions: LaunchBuilder, calls: list[PlannedCall], under_way: _UnderWay) -> None:
        checks = [self.planned.case.revival_checks[call.id] for call in calls if call.start == "revive"]
        attempts = [check.attempt.id for check in checks]
        try:
            for worktree in (check.freed for check in checks if check.freed):
                worktree.take_branch_back()
        except GitFailed as error:
            self.history.refused |= dict.fromkeys(attempts, str(error))
            return
        session = sessions.side_run(calls)
        self._start_session(session, attempts or [calls[0].id], under_way)

    def _start_session(self, session: Launch, attempts: list[str], under_way: _UnderWay) -> None:
        folder = launcher.folder_of(session, self.probe, self.folder / _SESSIONS)
        under_way.folders[str(folder)] = attempts
        replace_file(self.folder / _UNDER_WAY, to_json(under_way))
        launcher.start(
            replace(session, max_budget_usd=self.access.max_budget_usd),
            folder,
            self.settings.claude,
            self.access,
            self.probe,
            self.folder / LOCK,
        )

    def _take_over(self) -> None:
        under_way = load(self.folder / _UNDER_WAY, _UnderWay) or _UnderWay({}, [])
        if running := [child for child in _children(under_way) if child.is_running]:
            self.progress.say(
                f"Waiting for {count(len(running), 'Claude Code session')} that an earlier finish started"
            )
        self._see_through(under_way, [], at_a_time=0)

    def _see_through(self, under_way: _UnderWay, queue: list[Callable[[], None]], at_a_time: int) -> None:
        """Keep sessions going until all have ended, or a cap is reached, and then record the round."""
        watcher = Watcher(self.planner.reference, self.planner.options, self.history.known, self.progress)
        used_before = decide.tokens_used(self.planned.plan, self.history, self.limits)
        try:
            while (running := _still_at_work(_children(under_way))) or queue:
                if watcher.has_met_trouble or any(map(_met_trouble, _children(under_way) if queue else [])):
                    queue.clear()  # the rest would only meet the same
                if queue and len(running) < at_a_time:
                    queue.pop(0)()
                    continue
                watcher.look_now_and_then()
                is_past_a_cap = decide.past_a_cap(used_before + watcher.tokens, self.limits, time.time())
                if is_past_a_cap or watcher.sees_another_launch({it.start.session for it in _children(under_way)}):
                    break
                time.sleep(_POLL_SECONDS)
        finally:
            if processes := [child.process for child in _children(under_way) if child.process and child.is_running]:
                self.history.ended_by_us = True
                self._save()
                system.end_processes(processes)
        self._close_round(under_way, watcher, is_inherited=at_a_time == 0)

    def _close_round(self, under_way: _UnderWay, watcher: Watcher, is_inherited: bool) -> None:
        children = _children(under_way)
        for child in children:
            launcher.clear_up(child)
        watcher.close()
        case = self.planner.look()
        attempts_of = {child.start.session: under_way.folders[str(child.folder)] for child in children}
        launched = any(child.launched_run() and not attempts_of[child.start.session] for child in children)
        record_round(
            self.history, case, children, {session: it for session, it in attempts_of.items() if it}, is_inherited
        )
        if launched:
            choices.after_a_launch(self.history, under_way.choices)
            (self.planned.case.out_dir / names.LAUNCH / names.SCRIPT).unlink(missing_ok=True)
        self._save()

    def _tell_of_commands_left_running(self, calls: list[PlannedCall]) -> None:
        for call in calls:
            check = self.planned.case.revival_checks.get(call.id)
            for pid, tool in commands_left_running(check.attempt) if check else ():
                command = one_line(mask(tool.target), 80)
                warning = f"{one_line(call.label, 60)}: its command was still running, as pid {pid}: {command}"
                self.warnings.append(warning)
                self.progress.say(warning)


def _children(under_way: _UnderWay) -> list[Headless]:
    return list(filter(None, (Headless.open(Path(folder)) for folder in under_way.folders)))


def _still_at_work(children: list[Headless]) -> list[Headless]:
    """End each session whose work is done. It would stay for as long as a server that an agent started is up."""
    running = [child for child in children if child.is_running]
    done = [child for child in running if (child.events("result") if child.start.revives else child.has_run_record)]
    if done:
        time.sleep(_POLL_SECONDS)  # for it to write its last lines
        system.end_processes([child.process for child in done if child.process])
    return [child for child in running if child not in done]


def _met_trouble(child: Headless) -> bool:
    return not child.is_running and bool(trouble_of(ending_of_session(child.transcript)))
