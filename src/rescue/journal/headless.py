"""One `claude -p` that `rescue finish` started, as its folder tells of it.

The process writes straight into the folder, so all this holds even if `finish` was killed in the meantime.
"""

import fcntl
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import Struct

from rescue.documents import load
from rescue.journal.lines import parse_line, read_lines, read_text
from rescue.journal.shapes import fit

START = "start.json"
MESSAGE = "message.txt"  # its standard input
OUTPUT = "output.jsonl"  # its standard output, on which it holds a lock for as long as it lives
ERRORS = "errors.txt"
PID = "pid"
TRANSCRIPT = "transcript.jsonl"  # our own copy, made once it has ended

# How the message to a revived agent begins. In the longer conversation, the new attempt starts there.
REVIVAL_MARK = "[rescue: going on as {attempt}]"


class Start(Struct, frozen=True):
    """What was started. It is written before the process is."""

    session: str
    config: str  # Claude Code's folder
    at: float
    attempt: str = ""  # for a revival, the id of the new attempt
    revives: str = ""  # and of the one that it goes on from
    has_schema: bool = False
    format: int = 1


class _Denial(Struct):
    tool_name: str = ""


class StreamEvent(Struct):
    """A line of `--output-format stream-json`."""

    type: str = ""
    subtype: str = ""
    agents: list[str] = []  # of the first event: the agent types that it knows
    is_error: bool = False
    result: str = ""
    structured_output: Any = None
    permission_denials: list[_Denial] = []


@dataclass(frozen=True)
class Headless:
    folder: Path
    start: Start

    @classmethod
    def open(cls, folder: Path) -> "Headless | None":
        start = load(folder / START, Start)
        return cls(folder, start) if start else None

    @property
    def is_running(self) -> bool:
        """A lock, unlike a pid, cannot outlive its process or come to mean another."""
        try:
            with open(self.folder / OUTPUT, "rb") as output:
                fcntl.flock(output, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except OSError:
            pass
        return False

    @property
    def pid(self) -> int | None:
        return load(self.folder / PID, int)

    @property
    def session_transcript(self) -> Path | None:
        return next(Path(self.start.config).glob(f"projects/*/{self.start.session}.jsonl"), None)

    @property
    def transcript(self) -> Path | None:
        own_copy = self.folder / TRANSCRIPT
        return own_copy if own_copy.exists() else self.session_transcript

    @property
    def has_run_record(self) -> bool:
        return any(Path(self.start.config).glob(f"projects/*/{self.start.session}/workflows/wf_*.json"))

    def events(self, kind: str) -> list[StreamEvent]:
        if not (self.folder / OUTPUT).exists():
            return []
        events = []
        for raw in read_lines(self.folder / OUTPUT):
            event = fit(parse_line(raw), StreamEvent) if f'"{kind}"'.encode() in raw else None
            if event and event.type == kind:
                events.append(event)
        return events

    def agent_types(self) -> list[str] | None:
        """The types that it knows. None until it has said."""
        return next((event.agents for event in self.events("system") if event.subtype == "init"), None)

    def denied_tools(self) -> list[str]:
        return [denial.tool_name for event in self.events("result") for denial in event.permission_denials]

    def last_complaint(self) -> str:
        """What it said when it did not do as it was asked."""
        results = self.events("result")
        if results and results[-1].result:
            return results[-1].result
        errors = self.folder / ERRORS
        return (read_text(errors).strip() if errors.exists() else "") or "it ended without a word"
