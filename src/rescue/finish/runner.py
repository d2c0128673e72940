"""Observe, ask `next_action`, carry its answer out, and begin again."""

import time
from collections.abc import Callable

from rescue.claude.spending import Meter
from rescue.finish import conversation as conversations
from rescue.finish import guard, recording, rounds
from rescue.finish.decide import next_action, tries, waits
from rescue.finish.decide.actions import Action, Finished, Follow, RunSteps, StartRound, Stop, Wait, WaitForTurn
from rescue.finish.decide.starts import safe_steps
from rescue.finish.history import UnderWay, read_under_way, save_history
from rescue.finish.ongoing import Ongoing
from rescue.finish.progress import Watcher
from rescue.finish.waiting import follow_the_conversation, follow_the_run, wait_for_the_turn, wait_until
from rescue.inventory.liveness import commands_left_running
from rescue.planner.model import PlannedCall, Step
from rescue.support import system
from rescue.support.secrets import mask
from rescue.support.subprocesses import complaint_of
from rescue.support.text import count, one_line

_POLL_SECONDS = 0.2
_SECONDS_FOR_A_PROBE_TO_HOLD = 5
_HOST_WORDS = {"reopened": "Reopening the conversation", "woken": "Waking the conversation"}


def run(ongoing: Ongoing, seen_at: float) -> Stop | Finished:
    """Go on until the run has finished or there is a reason to stop. `seen_at` is the time of `seen`."""
    is_recent = time.time() < seen_at + _SECONDS_FOR_A_PROBE_TO_HOLD
    last_probe = ongoing.seen.probe if is_recent else None
    if ongoing.seen.settings.in_conversation and ongoing.conversation:
        ongoing.queue.update(conversation=ongoing.conversation.session)
    try:
        while True:
            if not ongoing.history.under_way:
                ongoing.seen = ongoing.observer.observe(last_probe=last_probe)
                _write_the_plan(ongoing)
            last_probe = None
            action = next_action(ongoing.seen.planned.plan, ongoing.history, ongoing.seen.facts, time.time())
            _keep_others_informed(ongoing, action)
            if isinstance(action, Stop | Finished):
                return action
            if stop := _carry_out(ongoing, action):
                return stop
    finally:
        _stop_our_turns(ongoing)


def _write_the_plan(ongoing: Ongoing) -> None:
    ongoing.conversation = ongoing.seen.conversation
    if not ongoing.seen.planned.plan.live and not ongoing.seen.facts.folder_is_gone:
        ongoing.planner.write(ongoing.seen.planned)
    save_history(ongoing.planner.folder, ongoing.history)
    if ongoing.seen.settings.guarded_run and not ongoing.seen.planned.plan.live:
        guard.note_takeover(ongoing.seen.settings.guarded_run, ongoing.observer.original_id)


def _keep_others_informed(ongoing: Ongoing, action: Action) -> None:
    plan = ongoing.seen.planned.plan
    limits = waits.limits_met(plan, ongoing.history, ongoing.seen.facts)
    on_every_model = [limit for limit in limits if not limit.limited_model]
    ongoing.queue.update(
        calls_left=len(plan.having("run")),
        limit=max(on_every_model, key=lambda limit: limit.resets_at or 0, default=None),
        tokens=ongoing.observer.own_tokens(ongoing.conversation),
    )
    ongoing.note_activity("at work on it")


def _carry_out(ongoing: Ongoing, action: Wait | WaitForTurn | RunSteps | StartRound | Follow) -> Stop | None:
    match action:
        case Wait():
            wait_until(ongoing, action)
        case WaitForTurn():
            wait_for_the_turn(ongoing)
        case RunSteps():
            ongoing.history.steps_taken.update(step.command for step in action.steps)
            return _run_steps(ongoing, list(action.steps))
        case StartRound():
            return _start(ongoing, action)
        case Follow("round"):
            _take_over(ongoing)
        case Follow("run"):
            follow_the_run(ongoing)
        case Follow("conversation"):
            follow_the_conversation(ongoing)
    return None


def _stop_our_turns(ongoing: Ongoing) -> None:
    if conversation := ongoing.current_conversation():
        chain, since = ongoing.seen.planned.case.chain, ongoing.history.conversation_since
        conversations.stop_our_turns(conversation, chain, since, ongoing.seen.settings.claude)


def _run_steps(ongoing: Ongoing, steps: list[Step]) -> Stop | None:
    for step in steps:
        if step.kind == "pin" and not system.find_shell():  # no launch depends on a pin
            continue
        if complaint := complaint_of(step.command):
            message = f'The step "{step.title}" failed: {complaint}'
            return Stop("step", message, f"Mend that, or run the step yourself: {step.command}")
        ongoing.progress.say(f"Done: {step.title}")
    return None


def _start(ongoing: Ongoing, start: StartRound) -> Stop | None:
    plan = ongoing.seen.planned.plan
    launches_the_script = start.host and not start.only_to_answer
    starts_afresh = launches_the_script or any(call.start == "afresh" for call in start.apart)
    if starts_afresh and (stop := _run_steps(ongoing, safe_steps(plan))):
        return stop
    _tell_of_commands_left_running(ongoing, [*start.apart, *start.in_launch])
    if start.host in _HOST_WORDS:
        ongoing.progress.say(_HOST_WORDS[start.host])
    elif ongoing.history.conversation_refused and launches_the_script:
        ongoing.progress.say(f"Using a launcher in place of the conversation: {ongoing.history.conversation_refused}")
    if launches_the_script:
        reused = count(len(plan.having("reuse")), "call")
        ongoing.progress.say(f"Launching: {reused} reused, {len(plan.having('run'))} to run")

    ongoing.queue.update(activity="working", has_begun=True)
    ongoing.history.to_revive |= tries.ready_to_revive(plan)
    starter = rounds.RoundStarter(ongoing.seen, start, ongoing.history, ongoing.planner.folder)
    starter.begin()
    _see_through(ongoing, starter.under_way, starter.pending, starter.at_a_time)
    return None


def _take_over(ongoing: Ongoing) -> None:
    under_way = read_under_way(ongoing.planner.folder)
    if at_work := rounds.hosts_at_work(under_way):
        ongoing.progress.say(f"Waiting for {count(at_work, 'Claude Code session')} that an earlier finish started")
        ongoing.queue.update(activity="working", has_begun=True)
    _see_through(ongoing, under_way, [], at_a_time=0)


def _see_through(ongoing: Ongoing, under_way: UnderWay, pending: list[Callable[[], None]], at_a_time: int) -> None:
    """Keep hosts going until all have ended, or a cap is reached, and then record the round."""
    watcher = Watcher(ongoing.planner.reference, ongoing.planner.options, ongoing.history.known, ongoing.progress)
    meters: dict[str, Meter] = {}
    try:
        while (at_work := rounds.hosts_at_work(under_way)) or pending:
            if pending and (watcher.has_met_trouble or rounds.a_launcher_met_trouble(under_way)):
                pending.clear()  # the rest would only meet the same
            if pending and at_work < at_a_time:
                pending.pop(0)()
            elif watcher.look_now_and_then() and _must_end(ongoing, under_way, watcher, meters):
                break
            else:
                time.sleep(_POLL_SECONDS)
    finally:
        _end_hosts(ongoing, under_way)
    watcher.close()
    ongoing.waits_for_the_person = ""
    recording.close_round(ongoing.planner, under_way, is_inherited=at_a_time == 0)


def _must_end(ongoing: Ongoing, under_way: UnderWay, watcher: Watcher, meters: dict[str, Meter]) -> bool:
    for child in recording.launchers_of(under_way):
        if child.start.session not in meters:
            meters[child.start.session] = recording.meter_of(child)
    ours = set(meters)
    if hosted := recording.hosted_of(under_way):
        ours.add(hosted.session)
        ongoing.current_conversation()
        ongoing.tell_of_a_prompt(hosted.session)
    return ongoing.is_past_a_cap(list(meters.values())) or watcher.sees_another_launch(ours)


def _end_hosts(ongoing: Ongoing, under_way: UnderWay) -> None:
    rounds.end_launchers(under_way, ongoing.history, ongoing.planner.folder)
    rounds.end_the_hosted_launch(under_way, ongoing.history, ongoing.planner.folder, ongoing.seen.settings.claude)


def _tell_of_commands_left_running(ongoing: Ongoing, calls: list[PlannedCall]) -> None:
    checks = ongoing.seen.planned.case.revival_checks
    for call in calls:
        if call.id not in checks:
            continue
        for pid, tool in commands_left_running(checks[call.id].attempt):
            command = one_line(mask(tool.target), 80)
            warning = f"{one_line(call.label, 60)}: its command was still running, as pid {pid}: {command}"
            ongoing.warnings.append(warning)
            ongoing.progress.say(warning)
