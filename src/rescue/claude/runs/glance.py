"""Tell from its record alone that a run needs nobody, which takes a tenth of the time of reading it."""

from rescue.claude.locate import RunFiles, modified
from rescue.claude.runs.endings import API_ERROR_MESSAGE, LIMIT_MESSAGE
from rescue.claude.runs.record import Row, read_records
from rescue.claude.runs.refusals import may_have_given_up
from rescue.journal.narrowed import continued_run


def plainly_lost_nothing(files: RunFiles) -> bool:
    """Return True only for a first launch that returned with every call answered. False means: read it to know."""
    if len(files.records) != 1 or files.side_runs:
        return False
    if files.touched > modified(files.records[0]):  # a resume has written to the journal since
        return False
    for record in read_records(files.records, []):
        is_a_first_launch = bool(record.script) and not continued_run(record.script)
        has_returned = is_a_first_launch and record.status == "completed"
        return has_returned and all(_was_answered(row, files) for row in record.rows)
    return False


def _was_answered(row: Row, files: RunFiles) -> bool:
    preview = (row.result_preview or "").strip()
    if row.state != "done" or preview in ("", "null", '""'):
        return False
    if LIMIT_MESSAGE.match(preview) or API_ERROR_MESSAGE.match(preview):
        return False
    return not any(may_have_given_up(preview, f"{folder}/agent-{row.agent_id}.jsonl") for folder in files.folders)
