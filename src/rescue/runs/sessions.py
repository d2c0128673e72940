"""Whole sessions at a glance."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from rescue.journal.locate import Archive, modified
from rescue.journal.session import first_folder_of


class Session(Struct, frozen=True):
    run_id: str
    folder: str
    ended: float
    next: str


def sessions_in(archive: Archive, since: float = 0.0) -> Iterator[Session]:
    """Newest first."""
    for ended, path in sorted(((modified(path), Path(path)) for path in archive.sessions), reverse=True):
        if ended >= since and not path.name.startswith("agent-"):
            yield Session(path.stem, first_folder_of(path), ended, f"rescue show {path.stem}")
