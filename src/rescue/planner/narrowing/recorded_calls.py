"""What the run as it happened says of each call. None of it depends on the person's choices."""

import copy
from collections import defaultdict

from rescue.journal.chain import Chain
from rescue.journal.effects.activity import Activity
from rescue.journal.model import Call, joined
from rescue.planner.replay.history import History
from rescue.planner.replay.retries import proven_retries
from rescue.planner.replay.sandbox import Replayer


class Past:
    def __init__(self, chain: Chain, history: History, activity: Activity, replayer: Replayer) -> None:
        """`history` is of the script that ran, and `replayer` has the one to launch, which may be an edit of it."""
        self.run = chain.merged
        self.earlier_table = chain.earlier.answered if chain.earlier else []
        self.distrusted = chain.distrusted
        self.history = history
        self.activity = activity
        self.replayer = replayer
        self.edited = self.run.before_edit is not None
        self.asks = history.trace.reached  # the agent() that each call was, by call id
        self.retried = proven_retries(history)
        # Calls that the script saw fail, or never saw end, and that a revived agent has completed since.
        self.late = history.before_revival.keys()
        self.stale = frozenset(call.id for call in history.calls if self._is_stale(call))
        self.calls = self._with_twins_joined(history.calls)

    def without_the_edit(self) -> "Past":
        unedited = copy.copy(self)
        unedited.replayer = self.history.replayer
        return unedited

    def trusts(self, call: Call) -> bool:
        return call.completed and call.standing is not None and call.standing.id not in self.distrusted

    def may_be_a_repeat(self, call: Call) -> bool:
        """Whether this may be one more record of a task that another call stands for."""
        if call.id in self.stale:
            return True
        return bool(self.run.continues) and not call.completed and call.id not in self.asks

    def _is_stale(self, call: Call) -> bool:
        """A call that the replay misses is out of date if the run has moved on. If not, the replay is wrong."""
        if call.id in self.asks:
            return False
        run = self.run
        return run.resumed or self.edited or call.id in run.superseded or call.origin == "spare_result"

    def _with_twins_joined(self, calls: list[Call]) -> list[Call]:
        """A resume or a rescue records a task once more. Such twins become one call with all their attempts."""
        by_id = {call.id: call for call in calls}
        made_with_prompt = defaultdict(list)
        for call in calls:
            if call.id in self.asks:
                made_with_prompt[call.fingerprint].append(call.id)
        for call in calls:
            # While the script has not returned, it may yet ask for a second result with this prompt.
            may_yet_be_asked_for = self.trusts(call) and self.history.trace.how != "returned"
            twin_ids = made_with_prompt[call.fingerprint]
            if twin_ids and self.may_be_a_repeat(call) and not may_yet_be_asked_for:
                twin = self._closest([by_id[twin_id] for twin_id in twin_ids], call)
                by_id[twin.id] = joined(twin, by_id.pop(call.id))
        return list(by_id.values())

    def _closest(self, twins: list[Call], call: Call) -> Call:
        own_attempts = {attempt.id for attempt in call.attempts}

        def distance(twin: Call) -> tuple[bool, bool, bool, int]:
            took_over = twin.follows in own_attempts or any(attempt.id == call.follows for attempt in twin.attempts)
            return not took_over, twin.label != call.label, twin.id in self.run.superseded, len(twin.attempts)

        return min(twins, key=distance)
