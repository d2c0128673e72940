"""One question to one forge, within limits of time and of requests."""

import copy
import threading
from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

from rescue.inventory.forge.model import ForgeAnswer, Lookup, NotChecked, NotFound, Ticket, repository_in

TOTAL_SECONDS = 45
REQUEST_SECONDS = 10
PAGE_SIZE = 100
MAX_PAGES = 10
_MAX_LOOKUPS = 100

T = TypeVar("T")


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
    """What could be learned before any failure is kept, and the failure is named."""
    inquiry = _Inquiry(forge, question)
    # A socket timeout does not cover a server that answers a byte at a time.
    thread = threading.Thread(target=inquiry.fill_the_answer, daemon=True)
    thread.start()
    thread.join(TOTAL_SECONDS)
    answer = inquiry.answer
    if thread.is_alive():  # and so it may go on writing
        parts = (
            copy.copy(answer.names),
            copy.copy(answer.items),
            copy.copy(answer.absent),
            copy.copy(answer.releases),
        )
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
        """A pull request that the lists did not cover can be found by its branch, even one from before the run."""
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
            try:
                self.answer.releases[tag] = self.forge.release_url(tag)
            except NotFound:
                continue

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
