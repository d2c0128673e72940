"""The run record, which the runtime writes only when a run ends."""

import json
import time
import uuid
from pathlib import Path
from typing import Any

from msgspec import UNSET, Struct

from rescue.claude.locate import project_name
from rescue.claude.paths import RECORDS
from rescue.journal.model import Damage
from rescue.journal.narrowed import CUT_SHORT
from rescue.support.documents import replace_file
from rescue.support.lines import moment, read_document

_LONGEST_PROJECT_NAME = 200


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
    """Return the records, oldest first. A run that went on in another session can have two that disagree."""
    records = []
    for path in paths:
        record = read_document(Path(path), Record)
        if record and (record.status or record.script or record.workflow_progress):
            records.append(record)
        else:
            damage.append(Damage("unreadable_record", f"The run record {path} could not be read."))
    return sorted(records, key=lambda record: record.ended or 0)


def write_record_of_a_new_run(
    config: Path, launch_dir: Path, run_id: str, script: str, args: str | None, model: str
) -> Path:
    """Record a run that was cut short before its first call, and return the session folder that was made for it.

    `args` are JSON, or None if there are none.
    """
    record = {
        "runId": run_id,
        "script": script,
        "status": "completed",
        "logs": [CUT_SHORT],
        "cwd": str(launch_dir),
        "defaultModel": model,
        "startTime": time.time(),
        "timestamp": time.time(),
    }
    if args is not None:
        record["args"] = json.loads(args)
    session_folder = config / "projects" / project_name(launch_dir)[:_LONGEST_PROJECT_NAME] / str(uuid.uuid4())
    (session_folder / RECORDS).mkdir(parents=True)
    replace_file(session_folder / RECORDS / f"{run_id}.json", json.dumps(record))
    return session_folder
