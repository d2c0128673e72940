"""The main transcripts of the person's own sessions, and which of them a usage limit cut off."""

import os
from pathlib import Path

from rescue.claude.locate import Archive, modified
from rescue.claude.runs.revivals import ending_of_session
from rescue.claude.setup.session_notes import read_note
from rescue.journal.model import Ending

_LIMIT_ERROR = b'"rate_limit"'
_TAIL_BYTES = 2**16


def is_a_launcher(session_id: str) -> bool:
    """Return whether `rescue` started the session. Its turns are then nobody's work."""
    return bool(read_note(session_id).lock)


def main_transcripts(archive: Archive, since: float) -> list[tuple[float, Path]]:
    """Return when each main transcript last changed, and its path, newest first."""
    found = []
    for path in archive.sessions:
        changed = modified(path)
        is_an_agents = os.path.basename(path).startswith("agent-")  # older runtimes keep those beside the sessions
        if changed >= since and not is_an_agents:
            found.append((changed, Path(path)))
    return sorted(found, reverse=True)


def limit_that_ended(transcript: Path) -> Ending | None:
    """Return the usage limit that the session's last turn met, if it met one."""
    try:
        with transcript.open("rb") as file:
            file.seek(max(transcript.stat().st_size - _TAIL_BYTES, 0))
            tail = file.read()
    except OSError:
        return None
    if _LIMIT_ERROR not in tail:  # which spares the decoding of nearly every session
        return None
    ending = ending_of_session(transcript)
    return ending if ending.cause == "usage_limit" else None
