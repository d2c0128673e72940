"""How a session was started, which no transcript records. The plugin and `rescue` note it in the state folder.

A note is filed under the id of the run that the session launched, or else under its own.
"""

import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.setup import modes
from rescue.claude.setup.flags import (
    AGENT,
    MODE,
    NOTED,
    RESTRICTIONS,
    RIGHTS,
    SETTINGS,
    SHAPING,
    Flag,
    Flags,
    as_words,
    parse_flags,
    with_absolute_paths,
)
from rescue.support.documents import load, replace_file, to_json
from rescue.support.state import make_private, state_folder
from rescue.support.text import file_name

LAUNCHER_TYPE = "rescue-launcher"
_KEPT_SECONDS = 60 * 86_400  # twice as long as Claude Code keeps transcripts


class SessionNote(Struct, frozen=True):
    flags: tuple[str, ...] | None = None  # None if they are not known. Inline settings may hold secrets.
    cwd: str = ""  # which paths in the flags start from
    mode: str = ""  # the permission mode at the last launch
    lock: str = ""  # of the `rescue` that started the session, if one did
    is_of_rescue_run: bool = False

    @property
    def parsed_flags(self) -> Flags:
        return with_absolute_paths(parse_flags(self.flags or ()), self.cwd)


def note_of_launch(words: Sequence[str], cwd: str, mode: str) -> SessionNote:
    """Keep the flags of a command line that bear on agents, and never its prompt."""
    bearing = parse_flags(words).only(*RIGHTS, *RESTRICTIONS, *SHAPING, *NOTED)
    kept = [flag for flag in bearing if not _is_our_own(flag)]
    return SessionNote(tuple(as_words(kept)), cwd, mode)


def note_of_a_new_run(words: Sequence[str], cwd: str) -> SessionNote:
    """Return the note of a run that `rescue run` begins with these flags."""
    flags = parse_flags(words)
    note = note_of_launch(words, cwd, modes.as_recorded(flags.last(MODE)) or modes.OF_THE_SETTINGS)
    return replace(note, is_of_rescue_run=True)


def _is_our_own(flag: Flag) -> bool:
    """Return whether `rescue` made the flag for one session. The file that such a flag names goes with the session."""
    if flag == Flag(AGENT, (LAUNCHER_TYPE,)):
        return True
    return any(value.startswith(f"{state_folder()}{os.sep}") for value in flag.values)


def read_note(session_id: str) -> SessionNote:
    return load(_path(session_id), SessionNote) or SessionNote()


def write_note(session_id: str, note: SessionNote) -> None:
    folder = make_private(_path(session_id).parent)
    replace_file(_path(session_id), to_json(note))
    for entry in os.scandir(folder):
        if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
            Path(entry.path).unlink(missing_ok=True)


def restrictions_of_later_launches(first_run_id: str, later_run_ids: Sequence[str]) -> Flags:
    """Return what held agents back in the launches of a chain after its first, whoever made them."""
    flags = Flags()
    for name in (*later_run_ids, _typed_for(first_run_id)):
        flags = flags.plus(read_note(name).parsed_flags.only(*RESTRICTIONS, SETTINGS))
    return flags


def note_typed_restrictions(first_run_id: str, restrictions: Iterable[Flag]) -> None:
    """Remember, for the rest of a chain, restrictions with which `rescue` launches it."""
    name = _typed_for(first_run_id)
    earlier = read_note(name).parsed_flags
    flags = earlier.plus(restrictions)
    if set(flags) != set(earlier):
        write_note(name, SessionNote(tuple(as_words(flags))))


def _typed_for(first_run_id: str) -> str:
    return f"{first_run_id}-typed"


def _path(session_id: str) -> Path:
    return state_folder() / "sessions" / f"{file_name(session_id)}.json"
