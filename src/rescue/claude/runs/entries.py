"""The journal: which agents started, and what each returned."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from rescue.claude.runs.journal_lines import FAILED, LAUNCHED, LINE_START, RESULT, STARTED, JournalLine, journal_line
from rescue.errors import RescueError
from rescue.journal.model import Damage, Spot
from rescue.support.lines import parse, read_lines
from rescue.support.patterns import regex
from rescue.support.text import some

_LINE_START = regex(LINE_START)
_SHOWN_LINE_NUMBERS = 20


class JournalEntry(Struct):
    """All that the journal says about one agent."""

    agent_id: str
    key: str = ""
    label: str = ""
    phase: str = ""
    worktree: str = ""
    is_staged: bool = False  # `rescue` had the runtime go on with a copy of an earlier conversation
    returned: bool = False
    failed: bool = False
    result: Any = None
    arrival: int = 0  # the journal line of its result or failure
    spot: Spot = Spot()


class Journal(Struct):
    entries: dict[str, JournalEntry] = {}
    launches: int = 0
    lines: int = 0
    damage: list[Damage] = []

    def add(self, fields: Any, spot: Spot) -> bool:
        """Take in one parsed line. Return False if it could be a result, but cannot be used."""
        if not isinstance(fields, dict):
            return False
        line = journal_line(fields)
        if line.kind == LAUNCHED:
            self.launches += 1
        if line.kind not in (STARTED, RESULT, FAILED):
            # Each release adds types, which do no harm unless they hold a result.
            return bool(line.kind) and not line.has_result

        entry = self._entry_for(line.agent_id, line.key, starting=line.kind == STARTED)
        if entry is None or (line.kind == RESULT and not line.has_result):
            return False
        self._update(entry, line, spot)
        return True

    def _update(self, entry: JournalEntry, line: JournalLine, spot: Spot) -> None:
        entry.key = entry.key or line.key
        entry.label = entry.label or line.label
        entry.phase = entry.phase or line.phase
        entry.worktree = entry.worktree or line.worktree
        entry.is_staged = entry.is_staged or line.is_staged
        if line.kind == STARTED:
            if not entry.arrival:
                entry.spot = spot
            return

        if line.kind == RESULT:
            entry.returned = True
            entry.result = line.result
        else:
            entry.failed = True
        entry.arrival = entry.arrival or self.lines
        entry.spot = spot

    def _entry_for(self, agent_id: str, key: str, starting: bool) -> JournalEntry | None:
        if not agent_id and not key:
            return None
        if not agent_id and not starting:
            # An outcome that names no agent is that of the last one still at work under its key.
            for entry in reversed(self.entries.values()):
                if entry.key == key and not entry.returned:
                    return entry
        agent_id = agent_id or f"line{self.lines}"
        return self.entries.setdefault(agent_id, JournalEntry(agent_id))


def read_journal(paths: list[Path]) -> Journal:
    journal = Journal()
    for path in paths:
        unread_numbers = []
        try:
            for number, raw in enumerate(read_lines(path), 1):
                if not _take_line(journal, raw, Spot(str(path), number)):
                    unread_numbers.append(number)
        except OSError as error:
            raise RescueError(
                f"The journal {path} cannot be read: {error.strerror}.\n"
                "Make it readable, or move it aside to plan from the transcripts alone."
            ) from None
        if unread_numbers:
            noun = "line" if len(unread_numbers) == 1 else "lines"
            listed = some(map(str, unread_numbers), _SHOWN_LINE_NUMBERS)
            message = f"Could not read {noun} {listed} of {path}. A result may be among what was lost."
            journal.damage.append(Damage("unreadable_lines", message))
    return journal


def _take_line(journal: Journal, raw: bytes, spot: Spot) -> bool:
    """Return False if any of the line was lost."""
    journal.lines += 1
    text = raw.decode("utf-8", "replace").strip().lstrip("\ufeff")
    if not text:
        return True
    with suppress(ValueError):
        return journal.add(parse(text), spot)
    # A resume appends straight after a line that the kill cut short, so the end of this one may be whole.
    for found in list(_LINE_START.finditer(text, 1))[-3:]:
        with suppress(ValueError):
            journal.add(parse(text[found.start() :]), spot)
            break
    return False
