"""What each attempt of a run did, worked out once and only when asked."""

from rescue.effects.published import Published, published_by
from rescue.effects.written import Written, written_by
from rescue.journal.model import Attempt, Run


class Conduct:
    def __init__(self, run: Run) -> None:
        self.published: dict[str, Published] = {}
        for attempt in run.attempts:
            revived = self.published.get(attempt.revives)
            self.published[attempt.id] = published_by(attempt, revived.branch if revived else "")
        self._written: dict[str, Written] = {}

    def written(self, attempt: Attempt) -> Written:
        if attempt.id not in self._written:
            self._written[attempt.id] = written_by(attempt)
        return self._written[attempt.id]

    def edited_checkout(self, attempt: Attempt) -> bool:
        return not attempt.worktree and self.written(attempt).certain

    def changed_anything(self, attempt: Attempt) -> bool:
        published = self.published[attempt.id]
        return bool(published.effects or published.links) or self.written(attempt).certain
