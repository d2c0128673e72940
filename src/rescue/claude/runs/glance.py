"""What a run's record alone tells. That takes a tenth of the time of reading the run."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET

from rescue.claude.locate import RunFiles, modified, project_name
from rescue.claude.runs.endings import API_ERROR_MESSAGE, LIMIT_MESSAGE
from rescue.claude.runs.record import Row, read_records
from rescue.claude.runs.refusals import LONGEST_HOLLOW_RESULT, may_have_given_up, names_a_refusal
from rescue.journal.narrowed import continued_run
from rescue.support.lines import moment, text_or_empty

_PROJECT_PREFIX_LENGTH = 150  # Claude Code shortens longer names


class Heading(NamedTuple):
    name: str
    args: str | None  # as JSON
    continues: str  # the run that it is a rescue of
    started: float


class Glance:
    def __init__(self, files: RunFiles) -> None:
        self._files = files
        self._records = read_records(files.records, [])

    @property
    def heading(self) -> Heading | None:
        """What the run was launched as, or None if it must be read to know."""
        if not self._records:
            return None
        record, started = self._records[-1], moment(self._records[0].start_time)
        if not record.workflow_name or not record.script or not started:
            return None
        args = None if record.args is UNSET else json.dumps(record.args)
        return Heading(record.workflow_name, args, continued_run(record.script), started)

    @property
    def plainly_lost_nothing(self) -> bool:
        """True only for a first launch that returned with every call answered. False means: read it to know."""
        files = self._files
        if len(files.records) != 1 or not self._records or files.side_runs:
            return False
        if files.touched > modified(files.records[0]):  # a resume has written to the journal since
            return False
        (record,) = self._records
        if record.status != "completed" or not record.script or continued_run(record.script):
            return False
        if not all(_was_answered(row, files) for row in record.rows):
            return False
        # The record has only the start of each result, and an agent's excuse may come later.
        return not any(names_a_refusal(text_or_empty(f"{folder}/journal.jsonl")) for folder in files.folders)


def may_be_from(root: Path, files: RunFiles) -> bool:
    """Return whether the name of its project folder fits a launch in or below `root`."""
    prefix = project_name(root)[:_PROJECT_PREFIX_LENGTH]
    return any(os.path.basename(os.path.dirname(session)).startswith(prefix) for session in files.sessions)


def _was_answered(row: Row, files: RunFiles) -> bool:
    preview = (row.result_preview or "").strip()
    if row.state != "done" or preview in ("", "null", '""'):
        return False
    if LIMIT_MESSAGE.match(preview) or API_ERROR_MESSAGE.match(preview):
        return False
    if len(preview) > LONGEST_HOLLOW_RESULT:
        return True
    return not any(may_have_given_up(preview, f"{folder}/agent-{row.agent_id}.jsonl") for folder in files.folders)
