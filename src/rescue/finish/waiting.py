"""Let time pass: until a limit resets, until it is our turn, or while somebody else is at work."""

import time
from collections.abc import Callable

from rescue.claude.locate import config_folder
from rescue.claude.runs.read import read_run
from rescue.claude.sessions import open_sessions
from rescue.finish import armed
from rescue.finish import conversation as conversations
from rescue.finish.decide import stops, waits
from rescue.finish.decide.actions import Wait
from rescue.finish.ongoing import Ongoing
from rescue.finish.planning import ids_in, what_agents_need
from rescue.inventory.liveness import standstill_of
from rescue.journal.chain import lineage
from rescue.reports.overview import summaries_of_chain
from rescue.support.text import duration, local_time

_SECONDS_BETWEEN_LOOKS = 2
_SECONDS_BETWEEN_LINES = 1800


def wait_until(ongoing: Ongoing, wait: Wait) -> None:
    """Go by the wall clock, which goes on while a laptop sleeps."""
    ongoing.note_activity(f"waiting until {local_time(wait.until)} {wait.why}")
    if wait.why == waits.FOR_THE_LIMIT:  # through an outage it keeps its turn, so that the others make no request
        ongoing.queue.update(activity="waiting", ready_at=wait.until)
    said_at = 0.0

    def is_over() -> bool:
        nonlocal said_at
        left = wait.until - time.time()
        if left <= 0:
            return True
        if time.time() >= said_at + _SECONDS_BETWEEN_LINES:
            said_at = time.time()
            ongoing.progress.say(f"Waiting until {local_time(wait.until)} ({duration(left)}) {wait.why}")
        if ongoing.progress.count_down(left):
            ongoing.history.limits_waived_at = time.time()
            return True
        return False

    _pass_the_time(ongoing, is_over)
    ongoing.progress.show_agents([])


def wait_for_the_turn(ongoing: Ongoing) -> None:
    told = set()

    def is_over() -> bool:
        ahead = ongoing.queue.take_the_turn()
        if not ahead or stops.past_a_cap(ongoing.seen.facts, time.time()):
            return True
        if ahead not in told:
            told.add(ahead)
            ongoing.note_activity(f"waiting for its turn, after {ahead}")
            ongoing.progress.say(f"Waiting for its turn, after {ahead}")
        time.sleep(1)
        return False

    _pass_the_time(ongoing, is_over)


def _pass_the_time(ongoing: Ongoing, is_over: Callable[[], bool]) -> None:
    """Wait, but no longer than until something happens that the decision depends on."""
    needed, signs = what_agents_need(ongoing.seen.planned), _signs_of_change(ongoing)
    looked_at = time.time()
    while not is_over():
        if time.time() >= looked_at + _SECONDS_BETWEEN_LOOKS:
            looked_at = time.time()
            if _signs_of_change(ongoing) != signs:
                break
    if not ongoing.observer.folder_is_gone:
        changed = [name for name, state in what_agents_need(ongoing.seen.planned).items() if needed.get(name) != state]
        ongoing.history.changed_meanwhile = next(iter(changed), "")


def _signs_of_change(ongoing: Ongoing) -> tuple[object, ...]:
    if ongoing.observer.folder_is_gone:
        return ()
    runs = [files.id for files in lineage(*ongoing.find())]
    conversation = ongoing.current_conversation() if ongoing.seen.settings.in_conversation else None
    return runs, armed.consents_changed_at(), conversation and conversation.last_written_at


def follow_the_run(ongoing: Ongoing) -> None:
    ongoing.note_activity("following the live run")
    ongoing.queue.update(activity="blocked")
    ongoing.progress.say(f"{ongoing.seen.planned.plan.run_id} is live. Following it, to take over only if it dies")
    said_at = 0.0
    while live := [run for run in summaries_of_chain(*ongoing.find()) if run.status == "live"]:
        if stops.past_a_cap(ongoing.seen.facts, time.time()):
            break
        if time.time() >= said_at + _SECONDS_BETWEEN_LINES and (standstill := _standstill_of(ongoing, live[-1].run_id)):
            said_at = time.time()
            ongoing.progress.say(f"It is {standstill}. To have it taken over, close its Claude Code.")
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    ongoing.history.followed = True
    ongoing.history.known |= ids_in(ongoing.planner.look())


def _standstill_of(ongoing: Ongoing, run_id: str) -> str:
    archive, _ = ongoing.find()
    return standstill_of(read_run(archive.runs[run_id], "endings"))


def follow_the_conversation(ongoing: Ongoing) -> None:
    ongoing.note_activity("following the conversation, which has the result")
    ongoing.progress.say("The conversation has the result, and goes on with your request")
    chain = ongoing.seen.planned.case.chain
    while conversation := ongoing.current_conversation():
        process = open_sessions(config_folder()).get(conversation.session)
        if not conversations.is_answering(conversation, chain, process) or ongoing.is_past_a_cap([]):
            return
        ongoing.tell_of_a_prompt(conversation.session)
        time.sleep(1)
