"""GitHub's pull requests, issues and releases."""

from collections.abc import Generator, Iterator
from typing import Any
from urllib.parse import quote

from rescue.inventory.forge.github_target import GitHubTarget
from rescue.inventory.forge.query import (
    MAX_PAGES,
    PAGE_SIZE,
    REQUEST_SECONDS,
    Incomplete,
    NotChecked,
    NotFound,
    Ticket,
    iso_time,
    repository_in,
)
from rescue.support.lines import moment
from rescue.support.text import local_time, one_line


class GitHub:
    name = "GitHub"

    def __init__(self, target: GitHubTarget) -> None:
        from github import Auth, Github  # slow to import

        self.target = target
        self.repository = target.repository
        # By default it sleeps until a rate limit resets.
        no_waiting: dict[str, Any] = {"retry": None, "seconds_between_requests": None}
        self.client = Github(auth=Auth.Token(target.token), base_url=target.api, timeout=REQUEST_SECONDS, **no_waiting)

    def opened_between(self, start: float, end: float) -> Iterator[Ticket]:
        listed_all_pulls = yield from self._list_back_to("pulls", start, end)
        listed_all_issues = yield from self._list_back_to("issues", start, end)
        if listed_all_pulls and listed_all_issues:
            return
        try:
            for kind in ("pr", "issue"):
                yield from self._search(f"is:{kind} created:{iso_time(start)}..{iso_time(end)}")
        except NotChecked:
            raise Incomplete from None

    def pulls_from(self, branch: str) -> list[Ticket]:
        owner = self.target.head_owner
        if self.target.repository.startswith(f"{owner}/"):
            owner = self.repository.partition("/")[0]
        return self._tickets(self._get("pulls", state="all", head=f"{owner}:{branch}", per_page=PAGE_SIZE))

    def ticket(self, key: str) -> Ticket:
        return _ticket(self._get(f"issues/{key[1:]}"))

    def release_url(self, tag: str) -> str:
        return str(self._get(f"releases/tags/{quote(tag, safe='')}")["html_url"])

    def _list_back_to(self, endpoint: str, start: float, end: float) -> Generator[Ticket, None, bool]:
        """List tickets, newest first. Return False if too much has been opened since the run to reach its start."""
        for page in range(1, MAX_PAGES + 1):
            rows = self._get(endpoint, state="all", sort="created", direction="desc", per_page=PAGE_SIZE, page=page)
            tickets = self._tickets(rows)
            yield from tickets
            if len(tickets) < PAGE_SIZE:
                return True
            oldest = min(ticket.created for ticket in tickets)
            if oldest < start:
                return True
            if page >= 2 and oldest > end:
                return False
        return False

    def _search(self, filters: str) -> Iterator[Ticket]:
        for page in range(1, MAX_PAGES + 1):
            answer = self._get("/search/issues", q=f"repo:{self.repository} {filters}", per_page=PAGE_SIZE, page=page)
            yield from self._tickets(answer["items"])
            if len(answer["items"]) < PAGE_SIZE:
                break
        if answer["incomplete_results"] or answer["total_count"] > PAGE_SIZE * MAX_PAGES:
            raise Incomplete

    def _get(self, path: str, **query: str | int) -> Any:
        """Make one request. A path with no leading slash is below the repository."""
        from github import GithubException

        if not path.startswith("/"):
            path = f"/repos/{self.target.repository}/{path}"
        try:
            return self.client.requester.requestJsonAndCheck("GET", path, query)[1]
        except GithubException as error:
            raise self._refusal(error.status, error.headers or {}, str(error.data)) from None
        except (RuntimeError, OSError) as error:
            raise NotChecked(f"GitHub could not be reached ({type(error).__name__})") from None

    def _refusal(self, status: int, headers: dict[str, str], body: str) -> NotChecked:
        # GitHub may announce a secondary limit in the body of its answer alone.
        if status in (403, 429) and (headers.get("x-ratelimit-remaining") == "0" or "rate limit" in body.lower()):
            # retry-after marks a secondary limit, and the time of reset is that of the primary one.
            if "retry-after" not in headers and (reset := moment(float(headers.get("x-ratelimit-reset") or 0))):
                return NotChecked(f"GitHub's rate limit is reached until {local_time(reset)}")
            return NotChecked("GitHub's rate limit is reached")
        if status in (404, 410):
            return NotFound(f"GitHub has no {self.target.repository}, or the token cannot see it")
        if status == 401:
            return NotChecked("GitHub refused the token; run `gh auth login` or set GH_TOKEN")
        return NotChecked(f"GitHub answered {status}: {one_line(body, 80)}")

    def _tickets(self, rows: list[dict[str, Any]]) -> list[Ticket]:
        tickets = [_ticket(row) for row in rows]
        if tickets:  # GitHub redirects a repository's old name in a path, but not in a search or a filter
            self.repository = repository_in(tickets[0].url) or self.repository
        return tickets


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
