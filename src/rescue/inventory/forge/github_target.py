"""Which GitHub repository to ask, where, and with which token. It follows `gh`, and never a transcript."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from rescue.inventory.forge.query import GitRemotes, NotChecked
from rescue.support.subprocesses import answer_of

_PUBLIC_HOST = "github.com"
_PREFERRED_REMOTES = ("upstream", "github", "origin")
# https://github.com/acme/shop.git or git@github.com:acme/shop
_REMOTE_URL = re.compile(r"(?:\w[\w+]*://)?(?:[^/@]+@)?([\w.-]+)(?::\d+)?[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?")
# acme/shop or git.example.com/acme/shop
_GH_REPO = re.compile(r"(?:([\w.:-]+)/)?([\w.-]+/[\w.-]+)")


@dataclass(frozen=True)
class GitHubTarget:
    api: str
    repository: str
    head_owner: str  # differs from the repository's owner when branches are pushed to a fork
    token: str = field(repr=False)


class _Location(NamedTuple):
    host: str  # github.com
    repository: str  # acme/shop


def is_on_github(url: str) -> bool:
    return bool(_remotes_on_github({"": url}))


def find_target(git: GitRemotes) -> GitHubTarget:
    remotes = _remotes_on_github(git.urls)
    location = _location_to_ask(remotes, git.settings)
    pushed_to = remotes.get("origin", location)
    head_owner = pushed_to.repository.partition("/")[0]

    token = _token_for(location.host).strip()
    if not token:
        raise NotChecked("there is no token; set GH_TOKEN or run `gh auth login`")
    return GitHubTarget(_api_of(location.host), location.repository, head_owner, token)


def _given_api() -> str:
    return os.environ.get("GITHUB_API_URL", "").rstrip("/")


def _given_host() -> str:
    return os.environ.get("GH_HOST", "").lower()


def _remotes_on_github(remote_urls: Mapping[str, str]) -> dict[str, _Location]:
    remotes = {}
    for name, url in remote_urls.items():
        found = _REMOTE_URL.fullmatch(url)
        if found and _is_github(host := found[1].lower().removeprefix("ssh.")):
            remotes[name] = _Location(host, found[2])
    return remotes


def _is_github(host: str) -> bool:
    if _given_host():
        return host == _given_host()
    # An API that is given with no host stands for whichever host the remotes are on.
    return _is_hosted(host) or bool(_given_api())


def _is_hosted(host: str) -> bool:
    return host == _PUBLIC_HOST or host.endswith(".ghe.com")


def _location_to_ask(remotes: dict[str, _Location], settings: Mapping[str, str]) -> _Location:
    if given := os.environ.get("GH_REPO"):
        return _parse_gh_repo(given)
    in_order = [name for name in (*_PREFERRED_REMOTES, *remotes) if name in remotes]
    for name in in_order:
        # `gh repo set-default` marks a remote with "base", or with the name of a repository on its host.
        if default := settings.get(f"remote.{name}.gh-resolved"):
            named = _GH_REPO.fullmatch(default)
            return remotes[name]._replace(repository=named[2]) if named else remotes[name]
    if not in_order:
        raise NotChecked("no remote is on GitHub or GitLab; for your own server, set GH_HOST or GITLAB_HOST")
    return remotes[in_order[0]]


def _parse_gh_repo(given: str) -> _Location:
    found = _GH_REPO.fullmatch(given) or _REMOTE_URL.fullmatch(given)
    if not found:
        raise NotChecked("GH_REPO is not of the form OWNER/NAME")
    host = found[1] or _given_host() or _PUBLIC_HOST
    return _Location(host.lower(), found[2])


def _api_of(host: str) -> str:
    if _given_api():
        return _given_api()
    if _is_hosted(host):
        return f"https://api.{host}"
    return f"https://{host}/api/v3"


def _token_for(host: str) -> str:
    public_token = os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN", "")
    enterprise_token = os.environ.get("GH_ENTERPRISE_TOKEN") or os.environ.get("GITHUB_ENTERPRISE_TOKEN", "")
    if _given_api():
        # gh's token is for the host, and a given API may be anywhere.
        return public_token
    if _is_hosted(host):
        return public_token or _token_from_gh(host)
    if host == _given_host():
        return enterprise_token or _token_from_gh(host)
    return _token_from_gh(host)


def _token_from_gh(host: str) -> str:
    # gh would hand over an enterprise token from the environment for any host at all.
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_ENTERPRISE_TOKEN")}
    command = ["gh", "auth", "token", "--hostname", host]
    return answer_of(command, environment)
