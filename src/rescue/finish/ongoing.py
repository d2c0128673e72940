"""One `finish` while it is at work: what it has last seen, and what it lets others see."""

import time

from msgspec.structs import replace

from rescue.claude.conversation import Conversation
from rescue.claude.launch import in_conversation
from rescue.claude.locate import Archive, RunFiles, config_folder, find, modified
from rescue.claude.sessions import open_sessions
from rescue.claude.spending import Meter
from rescue.finish import conversation as conversations
from rescue.finish import reporting
from rescue.finish.decide import stops
from rescue.finish.decide.actions import Stop
from rescue.finish.model import Progress
from rescue.finish.observe import Observation, Observer
from rescue.journal.finishes import ACTIVITY, FinishAtWork
from rescue.support import system
from rescue.support.documents import replace_file, to_json

_IN_ITS_TERMINAL = "go to the terminal that has the conversation"


class Ongoing:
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

    def note_activity(self, doing: str) -> None:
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

    def find(self) -> tuple[Archive, RunFiles]:
        return find(self.planner.reference, self.planner.options.config, self.planner.options.repo)

    def current_conversation(self) -> Conversation | None:
        """Return the conversation, read again if its transcript has changed."""
        if self.conversation and (changed := modified(self.conversation.transcript)) != self.conversation_read_at:
            self.conversation_read_at = changed
            self.conversation = conversations.conversation_of(self.seen.planned.case.chain)
        return self.conversation

    def tell_of_a_prompt(self, session: str) -> None:
        """Say so, and notify, when the conversation begins to wait for the person. Others may go on meanwhile."""
        process = open_sessions(config_folder()).get(session)
        command = ""
        if process and process.waits_for_the_person:
            command = in_conversation.command_to_open(session, process) or _IN_ITS_TERMINAL
        if command == self.waits_for_the_person:
            return
        self.waits_for_the_person = command
        self.queue.update(activity="blocked" if command else "working")
        self.note_activity("waiting for your answer to a permission prompt" if command else "at work on it")
        if command:
            stop = Stop("permission_prompt", "A permission prompt is waiting for you.", command)
            self.progress.say(f"{stop.message} To answer it: {command}")
            report = reporting.report_on(self.seen.planned, self.history, stop)
            reporting.notify(report, self.seen.settings, self.progress, needs_the_person=True)

    def is_past_a_cap(self, meters: list[Meter]) -> bool:
        at_work = sum(meter.read() for meter in meters)
        self.queue.update(tokens=self.observer.own_tokens(self.conversation) + at_work)
        tokens = self.observer.tokens_under_the_cap(self.conversation) + at_work
        return stops.past_a_cap(replace(self.seen.facts, tokens=tokens), time.time()) is not None
