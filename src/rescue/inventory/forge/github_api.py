"""One request to GitHub's API, with each way that it can fail put in the user's words."""

from typing import Any

from rescue.inventory.forge.github_target import GitHubTarget
from rescue.inventory.forge.model import NotChecked, NotFound
from rescue.inventory.forge.query import REQUEST_SECONDS
from rescue.journal.lines import moment
from rescue.support.text import local_time, one_line


class Api:
    def __init__(self, target: GitHubTarget) -> None:
        from github import Auth, Github  # slow to import

        self._repository = target.repository
        self._requester = Github(
            auth=Auth.Token(target.token),
            base_url=target.api,
            timeout=REQUEST_SECONDS,
            retry=None,  # by default it sleeps until a rate limit resets
            seconds_between_requests=None,
        ).requester

    def get(self, path: str, **query: str | int) -> Any:
        """A path with no leading slash is below the repository."""
        from github import GithubException
        from requests import RequestException

        if not path.startswith("/"):
            path = f"/repos/{self._repository}/{path}"
        try:
            _headers, body = self._requester.requestJsonAndCheck("GET", path, query)
        except GithubException as error:
            raise self._refusal(error.status, error.headers or {}, str(error.data)) from None
        except (RequestException, RuntimeError, OSError) as error:
            raise NotChecked(f"GitHub could not be reached ({type(error).__name__})") from None
        return body

    def _refusal(self, status: int, headers: dict[str, str], body: str) -> NotChecked:
        if _is_rate_limit(status, headers, body):
            return _rate_limit_refusal(headers)
        if status in (404, 410):
            return NotFound(f"GitHub has no {self._repository}, or the token cannot see it")
        if status == 401:
            return NotChecked("GitHub refused the token; run `gh auth login` or set GH_TOKEN")
        return NotChecked(f"GitHub answered {status}: {one_line(body, 80)}")


def _is_rate_limit(status: int, headers: dict[str, str], body: str) -> bool:
    if status not in (403, 429):
        return False
    # GitHub may announce a secondary limit in the body of its answer alone.
    return headers.get("x-ratelimit-remaining") == "0" or "rate limit" in body.lower()


def _rate_limit_refusal(headers: dict[str, str]) -> NotChecked:
    reason = "GitHub's rate limit is reached"
    # retry-after marks a secondary limit, and the time of reset is that of the primary one.
    if "retry-after" not in headers:
        reset = moment(float(headers.get("x-ratelimit-reset") or 0))
        if reset:
            reason += f" until {local_time(reset)}"
    return NotChecked(reason)
