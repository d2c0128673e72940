"""The pull requests, issues and releases of a run's branches and time span, in a handful of requests."""

import threading
from datetime import UTC, datetime
from typing import Any, TypeVar
from urllib.parse import quote

from rescue.forge.github_api import Api, NotFound
from rescue.forge.github_target import Target
from rescue.forge.model import Hub, Lookup, NotChecked, Ticket
from rescue.journal.lines import moment

TOTAL_SECONDS = 45
_PAGE_SIZE = 100
_MAX_PAGES = 10
_MAX_LOOKUPS = 100

T = TypeVar("T")


def ask_github(target: Target, question: Lookup) -> Hub:
    """What could be learned before any failure is kept, and the failure is named."""
    hub = Hub(target.repository)

    # A socket timeout does not cover a server that answers a byte at a time.
    thread = threading.Thread(target=_fill, args=(hub, target, question), daemon=True)
    thread.start()
    thread.join(TOTAL_SECONDS)
    if thread.is_alive():
        # A copy, since the thread may go on writing to `hub`.
        return Hub(hub.repository, dict(hub.items), not_checked=f"GitHub took more than {TOTAL_SECONDS} s")
    return hub


def _fill(hub: Hub, target: Target, question: Lookup) -> None:
    try:
        _Inquiry(hub, target, question).ask()
    except NotChecked as error:
        hub.not_checked = str(error)
    except (LookupError, TypeError, ValueError, AttributeError, AssertionError):
        hub.not_checked = "GitHub's answer could not be understood"


class _Inquiry:
    """The requests that answer one question. Each adds what it learns to the hub at once."""

    def __init__(self, hub: Hub, target: Target, question: Lookup) -> None:
        self.hub = hub
        self.target = target
        self.question = question
        self.api = Api(target)

    def ask(self) -> None:
        listed_all_pulls = self._list_back_to_start("pulls")
        listed_all_issues = self._list_back_to_start("issues")
        if not (listed_all_pulls and listed_all_issues):
            self._search_time_span()
        self._look_up_branches()
        self._look_up_links()
        self._look_up_releases()

    def _list_back_to_start(self, endpoint: str) -> bool:
        """The list is newest first. False if too much has been opened since the run to reach its start."""
        for page in range(1, _MAX_PAGES + 1):
            rows = self.api.get(endpoint, state="all", sort="created", direction="desc", per_page=_PAGE_SIZE, page=page)
            tickets = self._keep(rows)
            if len(tickets) < _PAGE_SIZE:
                return True
            oldest = min(ticket.created for ticket in tickets)
            if oldest < self.question.start:
                return True
            if page >= 2 and oldest > self.question.end:
                return False
        return False

    def _search_time_span(self) -> None:
        span = f"{_search_time(self.question.start)}..{_search_time(self.question.end)}"
        try:
            is_whole = self._search(f"is:pr created:{span}") and self._search(f"is:issue created:{span}")
        except NotChecked:
            is_whole = False
        if not is_whole:
            self.hub.not_checked = "GitHub could not list all that was opened during the run"

    def _search(self, filters: str) -> bool:
        """False if GitHub gave only a part of what matches."""
        query = f"repo:{self.target.repository} {filters}"
        for page in range(1, _MAX_PAGES + 1):
            answer = self.api.get("/search/issues", q=query, per_page=_PAGE_SIZE, page=page)
            tickets = self._keep(answer["items"])
            if len(tickets) < _PAGE_SIZE:
                break
        return not answer["incomplete_results"] and answer["total_count"] <= _PAGE_SIZE * _MAX_PAGES

    def _look_up_branches(self) -> None:
        """A pull request that the lists did not cover can be found by its branch, even one from before the run."""
        covered = {ticket.branch for ticket in self.hub.items.values()}
        branches = [branch for branch in self.question.branches if branch not in covered]
        for branch in self._within_limit(branches, "branches"):
            head = f"{self.target.head_owner}:{branch}"
            self._keep(self.api.get("pulls", state="all", head=head, per_page=_PAGE_SIZE))

    def _look_up_links(self) -> None:
        numbers = []
        for url in self.question.urls:
            number = self.hub.number_in(url)
            if number and number not in self.hub.items:
                numbers.append(number)

        for number in self._within_limit(list(dict.fromkeys(numbers)), "links"):
            try:
                self._keep([self.api.get(f"issues/{number}")])
            except NotFound:
                self.hub.absent.add(number)

    def _look_up_releases(self) -> None:
        for tag in self._within_limit(self.question.tags, "releases"):
            try:
                release = self.api.get(f"releases/tags/{quote(tag, safe='')}")
            except NotFound:
                continue
            self.hub.releases[tag] = release["html_url"]

    def _within_limit(self, wanted: list[T], plural_noun: str) -> list[T]:
        if len(wanted) > _MAX_LOOKUPS:
            self.hub.not_checked = f"only {_MAX_LOOKUPS} of {len(wanted)} {plural_noun} were looked up"
        return wanted[:_MAX_LOOKUPS]

    def _keep(self, rows: list[dict[str, Any]]) -> list[Ticket]:
        tickets = [_ticket(row) for row in rows]
        for ticket in tickets:
            # The issue list repeats pull requests, without their branch.
            if ticket.branch or ticket.number not in self.hub.items:
                self.hub.items[ticket.number] = ticket
        return tickets


def _search_time(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _ticket(row: dict[str, Any]) -> Ticket:
    # Among issues and in a search, a pull request is an issue with a `pull_request` field.
    pull = row if "head" in row else row.get("pull_request")

    state = str(row["state"])
    if pull and pull.get("merged_at"):
        state = "merged"
    elif row.get("draft") and state == "open":
        state = "draft"

    return Ticket(
        kind="issue" if pull is None else "pr",
        number=int(row["number"]),
        url=str(row["html_url"]),
        title=str(row["title"]),
        state=state,
        created=moment(row["created_at"]) or 0.0,
        branch=str(row.get("head", {}).get("ref", "")),
    )
