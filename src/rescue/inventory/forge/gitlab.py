"""GitLab's merge requests, issues and releases."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from rescue.inventory.forge.gitlab_target import GitLabTarget
from rescue.inventory.forge.query import (
    MAX_PAGES,
    PAGE_SIZE,
    REQUEST_SECONDS,
    Incomplete,
    NotChecked,
    NotFound,
    Ticket,
    iso_time,
)
from rescue.support.lines import moment
from rescue.support.text import one_line

_ENDPOINT_OF_SIGN = {"!": "merge_requests", "#": "issues"}
_STATES = {"opened": "open", "locked": "open"}  # one is locked for the moment that its merge takes


class _Forbidden(NotChecked):
    pass


class GitLab:
    name = "GitLab"

    def __init__(self, target: GitLabTarget) -> None:
        from gitlab import Gitlab  # slow to import

        self.repository = target.project
        self.client = Gitlab(
            target.url,
            private_token=None if target.is_oauth else target.token,
            oauth_token=target.token if target.is_oauth else None,
            timeout=REQUEST_SECONDS,
        )

    def opened_between(self, start: float, end: float) -> Iterator[Ticket]:
        span = {"created_after": iso_time(start), "created_before": iso_time(end + 1), "scope": "all"}
        is_whole = True
        for endpoint in _ENDPOINT_OF_SIGN.values():
            for page in range(1, MAX_PAGES + 1):
                try:
                    rows = self._get(endpoint, **span, per_page=PAGE_SIZE, page=page)
                except _Forbidden:
                    if endpoint != "issues":
                        raise
                    # A project can have its issues turned off, and its merge requests are still worth asking about.
                    rows, is_whole = [], False
                yield from map(_ticket, rows)
                if len(rows) < PAGE_SIZE:
                    break
            else:
                is_whole = False
        if not is_whole:
            raise Incomplete

    def pulls_from(self, branch: str) -> Iterator[Ticket]:
        return map(_ticket, self._get("merge_requests", source_branch=branch, state="all", per_page=PAGE_SIZE))

    def ticket(self, key: str) -> Ticket:
        return _ticket(self._get(f"{_ENDPOINT_OF_SIGN[key[0]]}/{key[1:]}"))

    def release_url(self, tag: str) -> str:
        return str(self._get(f"releases/{quote(tag, safe='')}")["_links"]["self"])

    def _get(self, path: str, **query: str | int) -> Any:
        from gitlab import GitlabError

        try:
            # By default it sleeps until a rate limit resets.
            return self.client.http_get(
                f"/projects/{quote(self.repository, safe='')}/{path}", query, obey_rate_limit=False
            )
        except GitlabError as error:
            raise self._refusal(error.response_code, str(error.error_message)) from None
        except OSError as error:
            raise NotChecked(f"GitLab could not be reached ({type(error).__name__})") from None

    def _refusal(self, status: int | None, message: str) -> NotChecked:
        if status == 404:
            return NotFound(f"GitLab has no {self.repository}, or the token cannot see it")
        if status == 401:
            return NotChecked("GitLab refused the token; run `glab auth login` or set GITLAB_TOKEN")
        if status == 403:
            return _Forbidden(f"GitLab answered 403: {one_line(message, 80)}")
        if status == 429:
            return NotChecked("GitLab's rate limit is reached")
        if status is None:
            return NotChecked("GitLab's answer could not be understood")
        return NotChecked(f"GitLab answered {status}: {one_line(message, 80)}")


def _ticket(row: dict[str, Any]) -> Ticket:
    is_merge_request = "source_branch" in row
    state = _STATES.get(row["state"], str(row["state"]))
    return Ticket(
        kind="pr" if is_merge_request else "issue",
        number=int(row["iid"]),
        url=str(row["web_url"]),
        title=str(row["title"]),
        state="draft" if state == "open" and row.get("draft") else state,
        created=moment(row["created_at"]) or 0.0,
        branch=str(row.get("source_branch", "")),
        sign="!" if is_merge_request else "#",
    )
