"""The person's own sessions, as against the runs in them."""

from collections.abc import Iterator

from msgspec import Struct

from rescue.claude.locate import Archive
from rescue.claude.main_transcripts import is_a_launcher, limit_that_ended, main_transcripts
from rescue.claude.runs.launches import first_folder_of
from rescue.journal.standing import NextStep
from rescue.support.secrets import mask
from rescue.support.text import one_line, shell_word


class Session(Struct, frozen=True):
    run_id: str
    folder: str
    ended: float
    next: str


class CutOffConversation(Struct, frozen=True):
    session_id: str
    folder: str
    ended: float
    message: str  # of the limit
    resets_at: float | None
    next_step: NextStep


def sessions_in(archive: Archive, since: float = 0.0) -> Iterator[Session]:
    """Yield the sessions, newest first."""
    for ended, path in main_transcripts(archive, since):
        if not is_a_launcher(path.stem):
            yield Session(path.stem, first_folder_of(path), ended, f"rescue show {path.stem}")


def cut_off_conversations(archive: Archive, since: float) -> Iterator[CutOffConversation]:
    """Yield the conversations whose last turn met a usage limit, newest first."""
    for ended, path in main_transcripts(archive, since):
        limit = limit_that_ended(path)
        if not limit or is_a_launcher(path.stem):
            continue
        yield CutOffConversation(
            session_id=path.stem,
            folder=first_folder_of(path),
            ended=ended,
            message=one_line(mask(limit.message)),
            resets_at=limit.resets_at,
            next_step=NextStep("finish", f"rescue finish {shell_word(path.stem)} --in-conversation"),
        )
