"""The pull requests, issues and releases of a run's branches and time span, in a handful of requests."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal
from urllib.parse import quote

from msgspec import Struct

from rescue.forge.github_target import NotChecked, Target
from rescue.journal.lines import moment
from rescue.text import local_time, one_line

REQUEST_SECONDS = 10
TOTAL_SECONDS = 45
_PAGE = 100
_MAX_PAGES = 10
_MAX_LOOKUPS = 100


class Ticket(Struct, frozen=True):
    kind: Literal["pr", "issue"]
    number: int
    url: str
    title: str
    state: str  # open, draft, merged or closed
    created: float
    branch: str = ""


@dataclass
class Lookup:
    start: float
    end: float
    branches: list[str] = field(default_factory=list)
    urls: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)


@dataclass
class Hub:
    repository: str = ""
    items: dict[int, Ticket] = field(default_factory=dict)
    absent: set[int] = field(default_factory=set)  # numbers that GitHub says it does not have
    releases: dict[str, str] = field(default_factory=dict)  # tag -> URL
    not_checked: str = ""

    def number_in(self, url: str) -> int | None:
        """The number of a pull request or issue of this repository."""
        parts = url.partition("#")[0].lower().split("/")
        ours = self.repository and "/".join(parts[3:5]) == self.repository.lower()
        return (
            int(parts[6]) if ours and parts[5:6] in (["pull"], ["issues"]) and "".join(parts[6:7]).isdecimal() else None
        )

    def item_at(self, url: str) -> Ticket | None:
        return self.items.get(self.number_in(url) or 0)


class _NotFound(NotChecked):
    pass


def ask_github(target: Target, question: Lookup) -> Hub:
    """What could be learned before any failure is kept, and the failure is named."""
    hub = Hub(target.repository)

    def work() -> None:
        try:
            _Client(target, hub).answer(question)
        except NotChecked as error:
            hub.not_checked = str(error)
        except (LookupError, TypeError, ValueError, AttributeError, AssertionError):
            hub.not_checked = "GitHub's answer could not be understood"

    # A socket timeout does not cover a server that answers a byte at a time.
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(TOTAL_SECONDS)
    if thread.is_alive():
        return Hub(hub.repository, dict(hub.items), not_checked=f"GitHub took more than {TOTAL_SECONDS} s")
    return hub


class _Client:
    def __init__(self, target: Target, hub: Hub) -> None:
        from github import Auth, Github  # slow to import

        self.target, self.hub = target, hub
        self.requester = Github(
            auth=Auth.Token(target.token),
            base_url=target.api,
            timeout=REQUEST_SECONDS,
            retry=None,  # by default it sleeps until a rate limit resets
            seconds_between_requests=None,
        ).requester

    def get(self, path: str, **query: str | int) -> Any:
        from github import GithubException
        from requests import RequestException

        try:
            url = path if path.startswith("/") else f"/repos/{self.target.repository}/{path}"
            return self.requester.requestJsonAndCheck("GET", url, query)[1]
        except GithubException as error:
            raise self._refusal(error.status, error.headers or {}, str(error.data)) from None
        except (RequestException, RuntimeError, OSError) as error:
            raise NotChecked(f"GitHub could not be reached ({type(error).__name__})") from None

    def _refusal(self, status: int, headers: dict[str, str], body: str) -> NotChecked:
        if status in (403, 429) and (headers.get("x-ratelimit-remaining") == "0" or "rate limit" in body.lower()):
            reset = moment(float(headers.get("x-ratelimit-reset") or 0)) if "retry-after" not in headers else None
            return NotChecked("GitHub's rate limit is reached" + (f" until {local_time(reset)}" if reset else ""))
        if status in (404, 410):
            return _NotFound(f"GitHub has no {self.target.repository}, or the token cannot see it")
        if status == 401:
            return NotChecked("GitHub refused the token; run `gh auth login` or set GH_TOKEN")
        return NotChecked(f"GitHub answered {status}: {one_line(body, 80)}")

    def answer(self, question: Lookup) -> None:
        listed = self._list("pulls", question)
        if not (self._list("issues", question) and listed):
            self._search(question)
        # A pull request that the lists did not cover can be found by its branch, even one from before the run.
        seen = {item.branch for item in self.hub.items.values()}
        for branch in self._at_most((it for it in question.branches if it not in seen), "branches"):
            self._take(self.get("pulls", state="all", head=f"{self.target.head_owner}:{branch}", per_page=_PAGE))
        numbers = dict.fromkeys(filter(None, map(self.hub.number_in, question.urls)))
        for number in self._at_most((it for it in numbers if it not in self.hub.items), "links"):
            try:
                self._take([self.get(f"issues/{number}")])
            except _NotFound:
                self.hub.absent.add(number)
        for tag in self._at_most(question.tags, "releases"):
            try:
                self.hub.releases[tag] = self.get(f"releases/tags/{quote(tag, safe='')}")["html_url"]
            except _NotFound:
                continue

    def _at_most(self, things: Iterable[Any], what: str) -> list[Any]:
        every = list(things)
        if len(every) > _MAX_LOOKUPS:
            self.hub.not_checked = f"only {_MAX_LOOKUPS} of {len(every)} {what} were looked up"
        return every[:_MAX_LOOKUPS]

    def _list(self, what: str, question: Lookup) -> bool:
        """Newest first, back to the run's start. False if too much has been opened since the run."""
        for page in range(1, _MAX_PAGES + 1):
            rows = self.get(what, state="all", sort="created", direction="desc", per_page=_PAGE, page=page)
            oldest = min((item.created for item in self._take(rows)), default=0)
            if len(rows) < _PAGE or oldest < question.start:
                return True
            if page >= 2 and oldest > question.end:
                break
        return False

    def _search(self, question: Lookup) -> None:
        span = "..".join(
            f"{datetime.fromtimestamp(it, UTC):%Y-%m-%dT%H:%M:%SZ}" for it in (question.start, question.end)
        )
        try:
            for kind in ("pr", "issue"):
                for page in range(1, _MAX_PAGES + 1):
                    words = f"repo:{self.target.repository} is:{kind} created:{span}"
                    found = self.get("/search/issues", q=words, per_page=_PAGE, page=page)
                    if len(self._take(found["items"])) < _PAGE:
                        break
                if found["incomplete_results"] or found["total_count"] > _PAGE * _MAX_PAGES:
                    raise NotChecked("it gave only a part")
        except NotChecked:
            self.hub.not_checked = "GitHub could not list all that was opened during the run"

    def _take(self, rows: list[dict[str, Any]]) -> list[Ticket]:
        items = [_item(row) for row in rows]
        for item in items:
            if item.branch or item.number not in self.hub.items:  # the issue list repeats pull requests, with less
                self.hub.items[item.number] = item
        return items


def _item(row: dict[str, Any]) -> Ticket:
    pull = row if "head" in row else row.get("pull_request")
    state = "draft" if row.get("draft") and row["state"] == "open" else str(row["state"])
    return Ticket(
        kind="issue" if pull is None else "pr",
        number=int(row["number"]),
        url=str(row["html_url"]),
        title=str(row["title"]),
        state="merged" if pull and pull.get("merged_at") else state,
        created=moment(row["created_at"]) or 0.0,
        branch=str(row.get("head", {}).get("ref", "")),
    )
