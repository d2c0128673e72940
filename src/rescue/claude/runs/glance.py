"""Tell from its record alone that a run needs nobody, which takes a tenth of the time of reading it."""

from rescue.claude.locate import RunFiles, modified
from rescue.claude.runs.endings import API_ERROR_MESSAGE, LIMIT_MESSAGE
from rescue.claude.runs.record import Row, read_records
from rescue.journal.narrowed import continued_run


def plainly_lost_nothing(files: RunFiles) -> bool:
    """Return True only for a first launch that returned with every call answered. False means: read it to know."""
    if len(files.records) != 1 or files.side_runs:
        return False
    if files.touched > modified(files.records[0]):  # a resume has written to the journal since
        return False
    for record in read_records(files.records, []):
        is_a_first_launch = bool(record.script) and not continued_run(record.script)
        return is_a_first_launch and record.status == "completed" and all(map(_was_answered, record.rows))
    return False


def _was_answered(row: Row) -> bool:
    preview = (row.result_preview or "").strip()
    if row.state != "done" or preview in ("", "null", '""'):
        return False
    return not LIMIT_MESSAGE.match(preview) and not API_ERROR_MESSAGE.match(preview)
