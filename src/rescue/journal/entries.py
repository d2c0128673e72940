"""The journal: which agents started, and what each returned."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rescue.errors import RescueError
from rescue.journal.lines import parse, read_lines
from rescue.journal.model import Damage, Spot

_ENTRY_START = re.compile(r'\{"type":"(?:launched|started|result|failed)"')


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
    arrival: int = 0
    spot: Spot = field(default_factory=Spot)


@dataclass
class Journal:
    entries: dict[str, JournalEntry] = field(default_factory=dict)
    launches: int = 0
    lines: int = 0
    damage: list[Damage] = field(default_factory=list)

    def add(self, line: Any, spot: Spot) -> bool:
        """Take in one parsed line. False if it could be a result, but cannot be used."""
        if not isinstance(line, dict):
            return False
        kind = line.get("type")
        self.launches += kind == "launched"
        if kind not in ("started", "result", "failed"):
            return isinstance(kind, str) and "result" not in line
        entry = self._entry_for(_text(line, "agentId"), _text(line, "key"), starting=kind == "started")
        if entry is None or (kind == "result" and "result" not in line):
            return False
        for name in ("key", "label", "phase", "worktree"):
            setattr(entry, name, getattr(entry, name) or _text(line, name))
        if kind == "result":
            entry.returned, entry.result = True, line["result"]
        entry.failed |= kind == "failed"
        if kind != "started":
            entry.arrival = entry.arrival or self.lines
        if kind != "started" or not entry.arrival:
            entry.spot = spot
        return True

    def _entry_for(self, agent_id: str, key: str, starting: bool) -> JournalEntry | None:
        if not agent_id and key:
            same_key = [entry for entry in self.entries.values() if entry.key == key and not entry.returned]
            agent_id = same_key[-1].agent_id if same_key and not starting else f"line{self.lines}"
        return self.entries.setdefault(agent_id, JournalEntry(agent_id)) if agent_id else None


def _text(line: dict[str, Any], name: str) -> str:
    value = line.get(name)
    return value if isinstance(value, str) else ""


def read_journal(paths: list[Path]) -> Journal:
    journal = Journal()
    for path in paths:
        try:
            unread = [
                number for number, line in enumerate(read_lines(path), 1) if not _take(journal, line, path, number)
            ]
        except OSError as error:
            raise RescueError(
                f"The journal {path} cannot be read: {error.strerror}.\n"
                "Make it readable, or move it aside to plan from the transcripts alone."
            ) from None
        if unread:
            numbers = ", ".join(map(str, unread[:20])) + (f" and {len(unread) - 20} more" if unread[20:] else "")
            lines = "lines" if unread[1:] else "line"
            journal.damage.append(
                Damage(
                    "unreadable_lines",
                    f"Could not read {lines} {numbers} of {path}. A result may be among what was lost.",
                )
            )
    return journal


def _take(journal: Journal, raw: bytes, path: Path, number: int) -> bool:
    journal.lines += 1
    text, spot = raw.decode("utf-8", "replace").strip().lstrip("\ufeff"), Spot(str(path), number)
    try:
        return not text or journal.add(parse(text), spot)
    except ValueError:
        pass
    # A resume appends straight after a line that the kill cut short, so the end of this one may be whole.
    for start in list(_ENTRY_START.finditer(text, 1))[-3:]:
        try:
            journal.add(parse(text[start.start() :]), spot)
            break
        except ValueError:
            continue
    return False
