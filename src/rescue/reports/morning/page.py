"""Choose what the page tells of. Among a thousand runs it reads only those that may need a word."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import asdict

from rescue.claude.locate import Archive
from rescue.claude.paths import checkout_root, names_in
from rescue.claude.runs.glance import may_be_from
from rescue.errors import GitFailed, RescueError
from rescue.journal.finishes import chain_folder
from rescue.journal.standing import Standing, Verdict
from rescue.reports.morning.details import Details, details_of
from rescue.reports.morning.finished_runs import FinishedRuns
from rescue.reports.morning.looks import Looks
from rescue.reports.overview import is_here, read_all, with_ancestors
from rescue.reports.sessions import CutOffConversation, cut_off_conversations
from rescue.reports.standing import standings_of

MOST_IN_DETAIL = 8
_FIRST_LOOK_SECONDS = 7 * 86_400
_CONVERSATIONS_STAY_SECONDS = 86_400
_MOST_URGENT_FIRST = get_args(Verdict)


class Entry(Standing, frozen=True, kw_only=True):
    is_new: bool  # something has happened to it since the last look, or is happening
    details: Details | None  # None if they were not read


class Page(Struct, frozen=True):
    """What the morning tells. It is printed as JSON, so fields may only be added."""

    repository: str | None  # None for the whole machine
    since: float
    last_look: float | None
    runs: list[Entry]  # the new ones first, and the most urgent of those
    more_finished: bool  # other runs have finished since then, with every call answered
    conversations: list[CutOffConversation]
    unfinished_elsewhere: int
    unreadable: int


class _Look(NamedTuple):
    standings: list[Standing]
    more_finished: bool
    unreadable: int


def morning_page(archive: Archive, root: Path | None, since: float = 0.0) -> Page:
    """Tell of one repository, or with None of the machine. `since` stands in for the time of the last look."""
    looks = Looks()
    last_look = looks.at(root)
    start = since or last_look or time.time() - _FIRST_LOOK_SECONDS

    everywhere, more_finished, unreadable = _look_at_the_machine(archive, root, start)

    news, earlier = [], []
    unfinished_elsewhere = 0
    for standing in filter(_is_worth_telling, everywhere):
        if root and not is_here(standing.folder, root):
            unfinished_elsewhere += not standing.is_settled
        elif standing.is_under_way or standing.changed > (since or _last_look_at(standing, start, looks)):
            news.append(standing)
        elif not standing.is_settled:
            earlier.append(standing)

    return Page(
        repository=str(root) if root else None,
        since=start,
        last_look=last_look or None,
        runs=_entries(news, earlier, archive),
        more_finished=more_finished,
        conversations=_conversations(archive, root, start, everywhere),
        unfinished_elsewhere=unfinished_elsewhere,
        unreadable=unreadable,
    )


def _look_at_the_machine(archive: Archive, root: Path | None, start: float) -> _Look:
    """Read every run that may need a word, and the newest of the Workflows that finished with no rescue."""
    began = time.time()
    known_finished = FinishedRuns(archive)
    taken_up = set(names_in(chain_folder("")))
    in_doubt, finished = [], []
    for files in archive.runs.values():
        if files.id in taken_up or files not in known_finished:
            in_doubt.append(files)
        elif not files.plain and (not root or may_be_from(root, files)) and files.touched > start:
            finished.append(files)
    finished.sort(key=lambda files: -files.touched)

    runs, unreadable = read_all(archive, in_doubt + finished[:MOST_IN_DETAIL], "endings")
    standings = standings_of(with_ancestors(runs, archive), archive, known_finished.headings)
    for standing in standings:
        if standing.verdict == "finished":
            known_finished.add(archive.runs[standing.run_id], began)
    known_finished.save()
    return _Look(standings, len(finished) > MOST_IN_DETAIL, unreadable)


def _is_worth_telling(standing: Standing) -> bool:
    """Nearly every conversation has subagents, and that they finished is no news."""
    if standing.verdict != "finished":
        return True
    return standing.kind == "workflow" and standing.calls > 0


def _last_look_at(standing: Standing, start: float, looks: Looks) -> float:
    """A page for the machine does not repeat what the page for a repository has told."""
    if standing.changed <= start:
        return start
    return max(start, looks.at(checkout_root(Path(standing.folder.replace("\0", "")))))


def _entries(news: list[Standing], earlier: list[Standing], archive: Archive) -> list[Entry]:
    entries = []
    news.sort(key=lambda standing: (_MOST_URGENT_FIRST.index(standing.verdict), -standing.changed))
    for place, standing in enumerate(news):
        details = None
        if place < MOST_IN_DETAIL:
            with suppress(RescueError, GitFailed):  # the page then says that they could not be read
                details = details_of(standing, archive)
        entries.append(Entry(**asdict(standing), is_new=True, details=details))
    for standing in sorted(earlier, key=lambda standing: -standing.changed):
        entries.append(Entry(**asdict(standing), is_new=False, details=None))
    return entries


def _conversations(
    archive: Archive, root: Path | None, start: float, standings: list[Standing]
) -> list[CutOffConversation]:
    """Return the conversations that a limit cut off, but not one that the next step of its run sees to."""
    told_of = set()
    for standing in standings:
        if standing.next_step.action not in ("results", "attach"):
            for run_id in standing.chain:
                told_of |= {Path(session).stem for session in archive.runs[run_id].sessions}

    conversations = []
    for conversation in cut_off_conversations(archive, min(start, time.time() - _CONVERSATIONS_STAY_SECONDS)):
        if conversation.session_id not in told_of and (not root or is_here(conversation.folder, root)):
            conversations.append(conversation)
    return conversations
