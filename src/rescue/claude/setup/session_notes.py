"""How a session was started, which no transcript records. The plugin and `rescue` note it in the state folder.

A note is filed under the id of the run that the session launched, or else under its own.
"""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from rescue.claude.setup.flags import ALWAYS_KEPT, OWN_CAPS, RIGHTS, as_words, parse_flags
from rescue.support.documents import load, replace_file, to_json
from rescue.support.state import make_private, state_folder
from rescue.support.text import file_name

_KEPT_SECONDS = 60 * 86_400  # twice as long as Claude Code keeps transcripts


class SessionNote(Struct, frozen=True):
    flags: tuple[str, ...] | None = None  # None if they are not known. Inline settings may hold secrets.
    cwd: str = ""  # which paths in the flags start from
    mode: str = ""  # the permission mode at the last launch
    lock: str = ""  # of the `rescue` that started the session, if one did


def note_of_launch(words: Sequence[str], cwd: str, mode: str) -> SessionNote:
    """Of a command line only the flags that bear on agents are kept, and never the prompt."""
    kept = [flag for flag in parse_flags(words) if flag.name in (*RIGHTS, *ALWAYS_KEPT, *OWN_CAPS, "--effort")]
    return SessionNote(tuple(as_words(kept)), cwd, mode)


def read_note(session_id: str) -> SessionNote:
    return load(_path(session_id), SessionNote) or SessionNote()


def write_note(session_id: str, note: SessionNote) -> None:
    folder = make_private(_path(session_id).parent)
    replace_file(_path(session_id), to_json(note))
    for entry in os.scandir(folder):
        if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
            Path(entry.path).unlink(missing_ok=True)


def _path(session_id: str) -> Path:
    return state_folder() / "sessions" / f"{file_name(session_id)}.json"
