"""One question to a forge, whichever it is, within limits of time and of requests."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, Protocol, TypeVar

from msgspec import Struct

from rescue.support.patterns import regex

# https://host/acme/shop/pull/12 or https://host/acme/web/shop/-/merge_requests/12
_ADDRESS = regex(r"https?://[^/]+/(.+?)(?:/-)?/(pull|issues|work_items|merge_requests)/(\d{1,9})(?:[/#?].*)?")
TOTAL_SECONDS = 45
REQUEST_SECONDS = 10
PAGE_SIZE = 100
MAX_PAGES = 10
_MAX_LOOKUPS = 100

T = TypeVar("T")


class NotChecked(Exception):
    """Why the forge was not asked, or did not answer."""


class NotFound(NotChecked):
    """The forge has no such thing, or the token cannot see it."""


class Ticket(Struct, frozen=True):
    """A pull request, a merge request or an issue."""

    kind: Literal["pr", "issue"]
    number: int
    url: str
    title: str
    state: str  # open, draft, merged or closed
    created: float
    branch: str = ""
    sign: str = "#"  # GitLab numbers its merge requests apart from its issues, and writes them !12

    @property
    def key(self) -> str:
        return f"{self.sign}{self.number}"


class GitRemotes(Struct):
    """All that is taken from the repository in choosing whom to ask. A transcript has no say."""

    urls: dict[str, str]
    settings: dict[str, str]  # such as remote.origin.gh-resolved


class Lookup(Struct):
    """The question: all that was opened from `start` to `end`, and these things by name."""

    start: float
    end: float
    branches: list[str] = []
    urls: list[str] = []
    tags: list[str] = []


class ForgeAnswer(Struct):
    """The answer: what the forge has of one repository."""

    names: set[str] = set()  # of the repository, in lower case; two if it was renamed
    items: dict[str, Ticket] = {}  # by key
    absent: set[str] = set()  # keys that the forge says it does not have
    releases: dict[str, str] = {}  # tag -> URL
    not_checked: str = ""  # why the answer is not whole

    @property
    def is_whole(self) -> bool:
        """Tell whether a forge was asked, and listed all that was opened during the run."""
        return bool(self.names) and not self.not_checked

    def key_in(self, url: str) -> str:
        """Return the key of a ticket of this repository, or nothing for any other address."""
        found = _ADDRESS.fullmatch(url.lower())
        if not found or found[1] not in self.names:
            return ""
        sign = "!" if found[2] == "merge_requests" else "#"
        return f"{sign}{int(found[3])}"

    def item_at(self, url: str) -> Ticket | None:
        return self.items.get(self.key_in(url))

    def has_number(self, number: int) -> bool:
        return f"#{number}" in self.items or f"!{number}" in self.items

    def denies(self, url: str) -> bool:
        """Tell whether the forge was asked for this ticket, and has none."""
        return self.key_in(url) in self.absent


def repository_in(url: str) -> str:
    found = _ADDRESS.fullmatch(url)
    return found[1] if found else ""


def iso_time(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%dT%H:%M:%SZ}"


class Incomplete(NotChecked):
    """What was listed holds, and there may be more."""


class Forge(Protocol):
    """A client that only reads. Any method may raise NotChecked, and the last two NotFound."""

    name: str
    repository: str

    def opened_between(self, start: float, end: float) -> Iterator[Ticket]: ...
    def pulls_from(self, branch: str) -> Iterable[Ticket]: ...
    def ticket(self, key: str) -> Ticket: ...
    def release_url(self, tag: str) -> str: ...


def ask(forge: Forge, question: Lookup) -> ForgeAnswer:
    """Ask the forge. What could be learned before any failure is kept, and the failure is named."""
    inquiry = _Inquiry(forge, question)
    # A socket timeout does not cover a server that answers a byte at a time.
    thread = threading.Thread(target=inquiry.fill_the_answer, daemon=True)
    thread.start()
    thread.join(TOTAL_SECONDS)
    answer = inquiry.answer
    if thread.is_alive():  # and so it may go on writing
        parts = answer.names.copy(), answer.items.copy(), answer.absent.copy(), answer.releases.copy()
        return ForgeAnswer(*parts, not_checked=f"{forge.name} took more than {TOTAL_SECONDS} s")
    return answer


class _Inquiry:
    """Each request adds what it learns to the answer at once."""

    def __init__(self, forge: Forge, question: Lookup) -> None:
        self.forge = forge
        self.question = question
        self.answer = ForgeAnswer({forge.repository.lower()})

    def fill_the_answer(self) -> None:
        try:
            self._list_the_time_span()
            self._look_up_branches()
            self._look_up_links()
            self._look_up_releases()
        except NotChecked as error:
            self.answer.not_checked = str(error)
        except (LookupError, TypeError, ValueError, AttributeError, AssertionError):
            self.answer.not_checked = f"{self.forge.name}'s answer could not be understood"

    def _list_the_time_span(self) -> None:
        try:
            self._keep(self.forge.opened_between(self.question.start, self.question.end))
        except Incomplete:
            self.answer.not_checked = f"{self.forge.name} could not list all that was opened during the run"

    def _look_up_branches(self) -> None:
        """Find by its branch each pull request that the lists did not cover, even one from before the run."""
        covered = {ticket.branch for ticket in self.answer.items.values()}
        branches = [branch for branch in self.question.branches if branch not in covered]
        for branch in self._within_limit(branches, "branches"):
            self._keep(self.forge.pulls_from(branch))

    def _look_up_links(self) -> None:
        keys = dict.fromkeys(map(self.answer.key_in, self.question.urls))
        for key in self._within_limit([key for key in keys if key and key not in self.answer.items], "links"):
            try:
                self._keep([self.forge.ticket(key)])
            except NotFound:
                self.answer.absent.add(key)

    def _look_up_releases(self) -> None:
        for tag in self._within_limit(self.question.tags, "releases"):
            with suppress(NotFound):
                self.answer.releases[tag] = self.forge.release_url(tag)

    def _within_limit(self, wanted: list[T], plural_noun: str) -> list[T]:
        if len(wanted) > _MAX_LOOKUPS:
            self.answer.not_checked = f"only {_MAX_LOOKUPS} of {len(wanted)} {plural_noun} were looked up"
        return wanted[:_MAX_LOOKUPS]

    def _keep(self, tickets: Iterable[Ticket]) -> None:
        for ticket in tickets:
            self.answer.names.add(repository_in(ticket.url).lower())
            # GitHub's issue list repeats pull requests, without their branch.
            if ticket.branch or ticket.key not in self.answer.items:
                self.answer.items[ticket.key] = ticket
