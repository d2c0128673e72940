"""Which GitHub repository to ask, where, and with which token. It follows `gh`, and never a transcript."""

import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field

_REMOTE_URL = re.compile(r"(?:\w[\w+]*://)?(?:[^/@]+@)?([\w.-]+)(?::\d+)?[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?")
_GH_REPO = re.compile(r"(?:([\w.:-]+)/)?([\w.-]+/[\w.-]+)")


class NotChecked(Exception):
    """Why GitHub was not asked, or did not answer."""


@dataclass(frozen=True)
class Target:
    api: str
    repository: str
    head_owner: str  # differs from the repository's owner when branches are pushed to a fork
    token: str = field(repr=False)


def find_target(remote_urls: Mapping[str, str]) -> Target:
    environment = os.environ
    api, given_host = environment.get("GITHUB_API_URL", "").rstrip("/"), environment.get("GH_HOST", "").lower()
    remotes = {name: found for name, url in remote_urls.items() if (found := _REMOTE_URL.fullmatch(url))}
    hosts = {name: found[1].lower().removeprefix("ssh.") for name, found in remotes.items()}
    usable = [name for name in remotes if hosts[name] == (given_host or "github.com") or (api and not given_host)]
    usable.sort(key=lambda name: (name != "upstream", name != "github", name != "origin"))
    if given := environment.get("GH_REPO"):
        if not (found := _GH_REPO.fullmatch(given) or _REMOTE_URL.fullmatch(given)):
            raise NotChecked("GH_REPO is not of the form OWNER/NAME")
        host, repository = (found[1] or given_host or "github.com").lower(), found[2]
    elif usable:
        host, repository = hosts[usable[0]], remotes[usable[0]][2]
    else:
        raise NotChecked("no remote is on GitHub; set GH_REPO, and GH_HOST for another server")
    head_owner = (remotes["origin"][2] if "origin" in usable else repository).partition("/")[0]
    if api:
        token = environment.get("GH_TOKEN") or environment.get("GITHUB_TOKEN")
    elif host == "github.com":
        api = "https://api.github.com"
        token = environment.get("GH_TOKEN") or environment.get("GITHUB_TOKEN") or _token_from_gh(host)
    else:
        api = f"https://api.{host}" if host.endswith(".ghe.com") else f"https://{host}/api/v3"
        token = environment.get("GH_ENTERPRISE_TOKEN") or environment.get("GITHUB_ENTERPRISE_TOKEN")
        token = (host == given_host and token) or _token_from_gh(host)
    if not token or not token.strip():
        raise NotChecked("there is no token; set GH_TOKEN or run `gh auth login`")
    return Target(api, repository, head_owner, token.strip())


def _token_from_gh(host: str) -> str:
    # gh would hand over an enterprise token from the environment for any host at all.
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_ENTERPRISE_TOKEN")}
    command = ["gh", "auth", "token", "--hostname", host]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=5, stdin=subprocess.DEVNULL, env=environment
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout
