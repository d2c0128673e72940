"""What each attempt of a run did, worked out once and only when asked."""

from pathlib import Path
from typing import NamedTuple

from rescue.claude.paths import checkout_root
from rescue.journal.effects.published import Published, published_by
from rescue.journal.effects.written import Written, absolute, inside, written_by
from rescue.journal.model import Attempt, Run


class NamedFiles(NamedTuple):
    paths: list[str]
    removed: list[str]  # of those


class Activity:
    def __init__(self, run: Run) -> None:
        self.published: dict[str, Published] = {}
        for attempt in run.attempts:
            revived = self.published.get(attempt.revives)
            self.published[attempt.id] = published_by(attempt, revived.branch if revived else "")
        self._written: dict[str, Written] = {}
        self._named_files: dict[str, NamedFiles] = {}

    def written(self, attempt: Attempt) -> Written:
        if attempt.id not in self._written:
            self._written[attempt.id] = written_by(attempt)
        return self._written[attempt.id]

    def named_files(self, attempt: Attempt) -> NamedFiles:
        """Return the part of `written` that is needed of every attempt of a run."""
        if attempt.id not in self._named_files:
            written = self._written.get(attempt.id) or written_by(attempt, only_named=True)
            self._named_files[attempt.id] = NamedFiles(written.paths, written.removed)
        return self._named_files[attempt.id]

    def edited_checkout(self, attempt: Attempt) -> bool:
        written = self.written(attempt)
        if attempt.worktree or not written.certain:
            return False
        # What it names lies all in other folders, and nothing else that it ran can have written.
        return not written.paths or written.changed_unnamed_files or bool(self.own_edits(attempt))

    def own_edits(self, attempt: Attempt) -> list[str]:
        """Return the files that the attempt wrote by name, in the checkout or the folder that it was started in."""
        root = _root_of(attempt.cwd)
        return [path for path in self.written(attempt).paths if inside(absolute(path, attempt.cwd), root)]

    def depends_on_the_checkout(self, attempt: Attempt) -> bool:
        """Tell whether the attempt tested, reviewed or shipped the shared checkout as a whole, and built no part."""
        if attempt.worktree:
            return False
        published = self.published[attempt.id]
        ships = any(effect.kind in ("push", "pr") for effect in published.effects)
        if not self.own_edits(attempt):
            # One that only filed something would file it again.
            return ships or not (published.effects or published.announces_a_link)
        # One that ships may touch a changelog first.
        return ships and self.written(attempt).commits_everything

    def changed_anything(self, attempt: Attempt) -> bool:
        """Tell whether its own commands show a change. What a printed link stands for is the inventory's to say."""
        published = self.published[attempt.id]
        return bool(published.effects) or self.written(attempt).certain


def _root_of(folder: str) -> str:
    if "\0" in folder:
        return folder
    return str(checkout_root(Path(folder)))
