"""The run record, which the runtime writes only when a run ends."""

from pathlib import Path
from typing import Any

from msgspec import UNSET, Struct

from rescue.journal.model import Damage
from rescue.support.lines import moment, read_document


class Row(Struct, rename="camel"):
    """One item of the record's progress list."""

    type: str = ""
    index: int = 0
    label: str = ""
    phase_title: str = ""
    agent_id: str = ""
    state: str = ""
    error: str = ""
    model: str = ""
    prompt_preview: str = ""
    result_preview: str | None = None
    tokens: int = 0
    started_at: float | None = None
    duration_ms: float = 0
    cached: bool = False
    skipped: bool = False  # the person stopped it with `x`
    isolation: str = ""


class Record(Struct, rename="camel"):
    script: str = ""
    script_path: str = ""
    args: Any = UNSET
    result: Any = None
    error: Any = None
    status: str = ""
    workflow_name: str = ""
    default_model: str = ""
    cwd: str = ""  # only in the record that `rescue run` writes
    logs: list[str] = []
    start_time: float | str | None = None
    timestamp: float | str | None = None
    workflow_progress: list[Row] = []

    @property
    def rows(self) -> list[Row]:
        return [row for row in self.workflow_progress if row.type == "workflow_agent"]

    @property
    def ended(self) -> float | None:
        return moment(self.timestamp)


def read_records(paths: list[str], damage: list[Damage]) -> list[Record]:
    """The records, oldest first. A run that went on in another session can have two that disagree."""
    records = []
    for path in paths:
        record = read_document(Path(path), Record)
        if record and (record.status or record.script or record.workflow_progress):
            records.append(record)
        else:
            damage.append(Damage("unreadable_record", f"The run record {path} could not be read."))
    return sorted(records, key=lambda record: record.ended or 0)
