"""What one `finish` has spent: tokens, and each call's tries."""

import time
from collections import Counter

from rescue import recover
from rescue.finish.planning import Round
from rescue.journal.api_errors import trouble_of
from rescue.journal.chain import read_chain
from rescue.journal.locate import find
from rescue.journal.model import OWN_FAULTS, Attempt, Call
from rescue.planner.case import Case

MORE_TRIES = 2  # after a call's first failure of its own
_SECONDS_BETWEEN_COUNTS = 1
_IDLE_TO_BUSY = 10  # so that counting a large run takes little of the machine


def new_attempts(before: Case, after: Case) -> list[Attempt]:
    known = {attempt.id for attempt in before.run.attempts}
    return [attempt for attempt in after.run.attempts if attempt.id not in known]


class Tally:
    def __init__(self, first: Case, reference: str) -> None:
        self.reference = reference
        self.earlier_attempts = {attempt.id for attempt in first.run.attempts}
        self.last_count = 0
        self.next_count_at = 0.0

    def tokens(self, case: Case) -> int:
        return self._tokens_of(case.run.attempts)

    def tokens_so_far(self, options: recover.Options, at_once: bool) -> int:
        """Read from the transcripts, with those of the agents at work. Unless `at_once`, it may be a little old."""
        began = time.monotonic()
        if at_once or began >= self.next_count_at:
            chain = read_chain(*find(self.reference, options.config, options.repo), moved_to=options.repo)
            self.last_count = self._tokens_of(chain.merged.attempts)
            took = time.monotonic() - began
            self.next_count_at = began + max(_SECONDS_BETWEEN_COUNTS, took * _IDLE_TO_BUSY)
        return self.last_count

    def _tokens_of(self, attempts: list[Attempt]) -> int:
        return sum(attempt.tokens for attempt in attempts if attempt.id not in self.earlier_attempts)

    def out_of_tries(self, this_round: Round) -> set[str]:
        """The last attempt of each call that is not to be started again."""
        afresh = {call.id for call in this_round.plan.calls if call.start == "afresh"}
        hopeless = set()
        for call in this_round.prepared.narrowing.calls:
            if call.completed:
                continue
            tries = self._tries_used(call) if call.id in afresh else 0
            if max(tries, self._deaths_in_one_command(call)) > MORE_TRIES:
                hopeless.add(call.attempts[-1].id)
        return hopeless

    def _deaths_in_one_command(self, call: Call) -> int:
        """A command that takes Claude Code down, as by using up the memory, looks like a kill from outside."""
        deaths: Counter[str] = Counter()
        for attempt in call.attempts:
            killed = attempt.ending.cause == "process_killed" and attempt.id not in self.earlier_attempts
            if killed and attempt.tools and attempt.tools[-1].outcome == "unknown":
                deaths[attempt.tools[-1].target] += 1
        return max(deaths.values(), default=0)

    def _tries_used(self, call: Call) -> int:
        """A person who runs `finish` again has mended something, so all failures before that count as one."""
        revived = {attempt.revives for attempt in call.attempts}
        wasted = [attempt for attempt in call.attempts if _was_wasted(attempt) and attempt.id not in revived]
        ours = [attempt for attempt in wasted if attempt.id not in self.earlier_attempts]
        earlier = [attempt for attempt in wasted if attempt.id in self.earlier_attempts]
        return len(ours) + any(map(_failed_on_its_own, earlier))


def _was_wasted(attempt: Attempt) -> bool:
    """Work that is cut off and cannot be gone on with counts too, or a call too long for one window would never end."""
    revival_died = bool(attempt.revives) and attempt.ending.cause == "process_killed"
    return not attempt.completed and (_failed_on_its_own(attempt) or bool(attempt.tools) or revival_died)


def _failed_on_its_own(attempt: Attempt) -> bool:
    ending = attempt.ending
    return ending.cause in (*OWN_FAULTS, "stall", "unknown") and not trouble_of(ending.cause, ending.message)
