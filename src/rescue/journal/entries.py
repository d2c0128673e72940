"""The journal: which agents started, and what each returned."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rescue.errors import RescueError
from rescue.journal.lines import parse, read_lines
from rescue.journal.model import Damage, Spot

_ENTRY_START = re.compile(r'\{"type":"(?:launched|started|result|failed)"')  # {"type":"result"
_SHOWN_LINE_NUMBERS = 20


@dataclass
class JournalEntry:
    """All that the journal says about one agent."""

    agent_id: str
    key: str = ""
    label: str = ""
    phase: str = ""
    worktree: str = ""
    returned: bool = False
    failed: bool = False
    result: Any = None
    arrival: int = 0  # the journal line of its result or failure
    spot: Spot = field(default_factory=Spot)


@dataclass
class Journal:
    entries: dict[str, JournalEntry] = field(default_factory=dict)
    launches: int = 0
    lines: int = 0
    damage: list[Damage] = field(default_factory=list)

    def add(self, line: Any, spot: Spot) -> bool:
        """Take in one parsed line. Return False if it could be a result, but cannot be used."""
        if not isinstance(line, dict):
            return False
        kind = line.get("type")
        if kind == "launched":
            self.launches += 1
        if kind not in ("started", "result", "failed"):
            # Each release adds types, which do no harm unless they hold a result.
            return isinstance(kind, str) and "result" not in line

        entry = self._entry_for(_text(line, "agentId"), _text(line, "key"), starting=kind == "started")
        if entry is None:
            return False
        if kind == "result" and "result" not in line:
            return False
        self._update(entry, line, spot)
        return True

    def _update(self, entry: JournalEntry, line: dict[str, Any], spot: Spot) -> None:
        entry.key = entry.key or _text(line, "key")
        entry.label = entry.label or _text(line, "label")
        entry.phase = entry.phase or _text(line, "phase")
        entry.worktree = entry.worktree or _text(line, "worktree")
        if line["type"] == "started":
            if not entry.arrival:
                entry.spot = spot
            return

        if line["type"] == "result":
            entry.returned = True
            entry.result = line["result"]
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


def _text(line: dict[str, Any], name: str) -> str:
    value = line.get(name)
    return value if isinstance(value, str) else ""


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
            journal.damage.append(_unreadable_lines(path, unread_numbers))
    return journal


def _unreadable_lines(path: Path, numbers: list[int]) -> Damage:
    noun = "line" if len(numbers) == 1 else "lines"
    listed = ", ".join(str(number) for number in numbers[:_SHOWN_LINE_NUMBERS])
    if len(numbers) > _SHOWN_LINE_NUMBERS:
        listed += f" and {len(numbers) - _SHOWN_LINE_NUMBERS} more"
    message = f"Could not read {noun} {listed} of {path}. A result may be among what was lost."
    return Damage("unreadable_lines", message)


def _take_line(journal: Journal, raw: bytes, spot: Spot) -> bool:
    """Return False if any of the line was lost."""
    journal.lines += 1
    text = raw.decode("utf-8", "replace").strip().lstrip("\ufeff")
    if not text:
        return True
    try:
        line = parse(text)
    except ValueError:
        _take_end_of_broken_line(journal, text, spot)
        return False
    return journal.add(line, spot)


def _take_end_of_broken_line(journal: Journal, text: str, spot: Spot) -> None:
    """A resume appends straight after a line that the kill cut short, so the end of this one may be whole."""
    starts = [found.start() for found in _ENTRY_START.finditer(text, 1)]
    for start in starts[-3:]:
        try:
            line = parse(text[start:])
        except ValueError:
            continue
        journal.add(line, spot)
        return
