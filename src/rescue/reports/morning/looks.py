"""When the person last looked, at the machine and at each repository."""

import time
from contextlib import suppress
from pathlib import Path

from rescue.support.state import recall, remembering

_MEMORY = "last-look"
_MACHINE = "machine"  # every other key is a path


class Looks:
    def __init__(self) -> None:
        self._times: dict[str, float] = {}
        for place, at in recall(_MEMORY).items():
            if isinstance(at, int | float) and at <= time.time():  # a look in the future would hide all news
                self._times[place] = at

    def at(self, root: Path | None) -> float:
        """Return the last look that covered this repository, or with None the whole machine. 0 is never."""
        last_look = self._times.get(_MACHINE, 0.0)
        if root:
            last_look = max(last_look, self._times.get(str(root), 0.0))
        return last_look


def note_look(root: Path | None, at: float) -> None:
    with suppress(OSError), remembering(_MEMORY) as times:  # without the note, the next page only repeats this one
        times[str(root or _MACHINE)] = at
