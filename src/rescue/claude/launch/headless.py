"""One `claude -p` that `rescue` started, as its folder tells of it.

The process writes straight into the folder, so all this holds even if `rescue` was killed in the meantime.
"""

from pathlib import Path
from typing import Any

from msgspec import Struct

from rescue.claude.launch.orders import has_mark
from rescue.claude.markers import CANNOT_TELL_IF_CONTINUED, HOOK_CANNOT_RUN, STAGED
from rescue.claude.paths import JOURNAL, RECORDS, RUN_FOLDERS
from rescue.claude.runs.record import read_records
from rescue.claude.spending import dollars_noted_in
from rescue.support.documents import load
from rescue.support.lenient_json import fit
from rescue.support.lines import parse_line, read_lines, read_text, text_or_empty
from rescue.support.system import ProcessId

START = "start.json"
OUTPUT = "output.jsonl"  # its standard output
ERRORS = "errors.txt"
PROCESS = "process.json"
TRANSCRIPT = "transcript.jsonl"  # our own copy of a forked session's, made once it has ended


class SessionRecord(Struct, frozen=True):
    """What was started. It is written before the process is."""

    session: str
    config: str  # Claude Code's folder
    at: float
    attempt: str = ""  # for a forked session, the id of the new attempt
    revives: str = ""  # and of the one that it goes on from
    has_schema: bool = False
    format: int = 1
    hooks_run: bool = False  # our hook was expected to pin its launch
    max_budget_usd: float = 0.0


class McpServer(Struct):
    name: str = ""
    status: str = ""


class StreamEvent(Struct):
    """A line of `--output-format stream-json`."""

    type: str = ""
    subtype: str = ""
    is_error: bool = False
    result: str = ""
    structured_output: Any = None
    message: Any = None
    tool_use_result: Any = None
    total_cost_usd: float = 0.0
    stdout: str = ""  # of a hook
    # These are of the `init` event.
    tools: list[str] = []
    agents: list[str] = []
    mcp_servers: list[McpServer] = []
    permissionMode: str = ""
    claude_code_version: str = ""


def parse_event(raw: bytes) -> StreamEvent:
    return fit(parse_line(raw), StreamEvent) or StreamEvent()


class Headless(Struct, frozen=True):
    folder: Path
    start: SessionRecord

    @classmethod
    def open(cls, folder: Path) -> "Headless | None":
        start = load(folder / START, SessionRecord)
        return cls(folder, start) if start else None

    @property
    def process(self) -> ProcessId | None:
        return load(self.folder / PROCESS, ProcessId)

    @property
    def is_running(self) -> bool:
        process = self.process
        return process is not None and process.is_running

    @property
    def session_transcript(self) -> Path | None:
        return next(Path(self.start.config).glob(f"projects/*/{self.start.session}.jsonl"), None)

    @property
    def transcript(self) -> Path | None:
        own_copy = self.folder / TRANSCRIPT
        return own_copy if own_copy.exists() else self.session_transcript

    @property
    def has_run_record(self) -> bool:
        """Whether the record has been written to its end."""
        paths = Path(self.start.config).glob(f"projects/*/{self.start.session}/{RECORDS}/wf_*.json")
        return bool(read_records(list(map(str, paths)), []))

    @property
    def spent_its_budget(self) -> bool:
        """Whether --max-budget-usd ended it. With a Workflow at work, it says so only on its standard error."""
        errors = text_or_empty(self.folder / ERRORS)
        return "Budget limit reached" in errors or any(
            it.subtype == "error_max_budget_usd" for it in self.events("result")
        )

    def events(self, kind: str) -> list[StreamEvent]:
        if not (self.folder / OUTPUT).exists():
            return []
        events = [parse_event(raw) for raw in read_lines(self.folder / OUTPUT) if f'"{kind}"'.encode() in raw]
        return [event for event in events if event.type == kind]

    def launched_run(self) -> str:
        """The id of the Workflow that it launched, or ""."""
        outcomes = [event.tool_use_result for event in self.events("user")]
        run_ids = [str(it["runId"]) for it in outcomes if isinstance(it, dict) and it.get("runId")]
        # It may have been killed before it said so.
        for journal in (folder / JOURNAL for folder in self.run_folders()):
            if journal.exists() and any(STAGED.encode() not in line for line in read_lines(journal)):
                run_ids.append(journal.parent.name)
        return next(iter(run_ids), "")

    @property
    def missed_our_hook(self) -> bool:
        """Whether the model's call of the Workflow tool got by, or was stopped, without our hook."""
        if not self.start.hooks_run or has_mark(self.folder, "pinned"):
            return False
        output = text_or_empty(self.folder / OUTPUT)
        return bool(self.launched_run()) or CANNOT_TELL_IF_CONTINUED in output or HOOK_CANNOT_RUN in output

    @property
    def failed_to_enter_its_worktree(self) -> bool:
        """Whether Claude Code itself refused the worktree. What the model says of it does not count."""
        errors = [event.tool_use_result for event in self.events("user") if isinstance(event.tool_use_result, str)]
        return not has_mark(self.folder, "pinned") and any("worktree" in error.lower() for error in errors)

    @property
    def died_without_a_word(self) -> bool:
        return not self.events("result") and not text_or_empty(self.folder / ERRORS)

    @property
    def heard_its_run_end(self) -> bool:
        return any(event.subtype == "task_notification" for event in self.events("system"))

    @property
    def has_done_its_work(self) -> bool:
        if self.start.revives:
            return bool(self.events("result"))
        return self.has_run_record

    @property
    def dollars(self) -> float:
        """What it has cost, by Claude Code's own count."""
        reported = [event.total_cost_usd for event in self.events("result")]
        return max([*reported, dollars_noted_in(self.session_transcript)])

    def run_folders(self) -> list[Path]:
        return list(Path(self.start.config).glob(f"projects/*/{self.start.session}/{RUN_FOLDERS}/*"))

    def last_complaint(self) -> str:
        """What it said when it did not do as it was asked: a tool's error, its own reply, or its standard error."""
        said = [event.tool_use_result for event in self.events("user") if isinstance(event.tool_use_result, str)]
        said = said or [event.result for event in self.events("result") if event.result]
        if said:
            return said[0]
        errors = self.folder / ERRORS
        return (read_text(errors).strip() if errors.exists() else "") or "it ended without a word"
