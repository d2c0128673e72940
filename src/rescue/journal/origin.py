"""What a run was started from: its script, and the run that it continues."""

import re
from pathlib import Path

from rescue.journal.lines import read_text
from rescue.journal.locate import RunFiles
from rescue.journal.model import Script
from rescue.journal.narrowed import continued_run
from rescue.journal.record import Record
from rescue.journal.session import Launch
from rescue.journal.subagents import continued_session

# /repo/.claude/rescue/wf_1c9e/narrowed.js, with either kind of slash
_NARROWED_SCRIPT_PATH = re.compile(r"[/\\]rescue[/\\](?P<run_id>[\w-]+)[/\\](?:launch[/\\])?narrowed\.js$")


def read_script(files: RunFiles, records: list[Record], launches: list[Launch]) -> Script | None:
    """The script as it ran. Files get edited after a run, so they are the last resort."""
    launch = launches[-1] if launches else None
    record = records[-1] if records else None
    if record and record.script and not _has_newer_script(launch, record):
        return Script(record.script, "record", record.script_path)
    if launch and launch.script:
        return Script(launch.script, "launch", launch.script_path)

    if files.pack:
        return _first_readable_script(files.scripts)
    paths = []
    if launch and launch.script_path:
        paths.append(launch.script_path)
    if record and record.script_path:
        paths.append(record.script_path)
    return _first_readable_script(paths + files.scripts)


def _has_newer_script(launch: Launch | None, record: Record) -> bool:
    if not launch or not launch.script:
        return False
    return (launch.at or 0) > (record.ended or 0)


def _first_readable_script(paths: list[str]) -> Script | None:
    for path in paths:
        try:
            text = read_text(Path(path))
        except (OSError, ValueError):
            continue
        if text.strip():
            return Script(text, "file", path)
    return None


def parent_of(files: RunFiles, script: Script | None, launches: list[Launch]) -> str:
    """The id of the run that this one continues, or an empty string."""
    if files.plain:
        return continued_session(files)
    if script:
        return continued_run(script.text)
    if not launches:
        return ""
    # The plan folder's name still tells when the script itself is gone.
    found = _NARROWED_SCRIPT_PATH.search(launches[-1].script_path)
    if found and found["run_id"] != files.id:
        return found["run_id"]
    return ""
