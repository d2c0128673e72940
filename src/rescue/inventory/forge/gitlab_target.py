"""Which GitLab project to ask, where, and with which token. It follows `glab`, and never a transcript."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rescue.inventory.forge.query import GitRemotes, NotChecked
from rescue.support.subprocesses import answer_of

_PUBLIC_HOST = "gitlab.com"
_PREFERRED_REMOTES = ("upstream", "gitlab", "origin")
_HOST_VARIABLES = ("GITLAB_HOST", "GITLAB_URI", "GL_HOST")
_TOKEN_VARIABLES = ("GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "OAUTH_TOKEN")
# https://gitlab.com/acme/web/shop.git or git@gitlab.com:acme/web/shop
_REMOTE_URL = re.compile(r"(?:\w[\w+]*://)?(?:[^/@]+@)?([\w.-]+)(?::\d+)?[:/]((?:[\w.-]+/)+[\w.-]+?)(?:\.git)?/?")


@dataclass(frozen=True)
class GitLabTarget:
    url: str
    project: str
    token: str = field(repr=False)
    is_oauth: bool


class _Server(NamedTuple):
    address: str  # as it was given: git.example.com, or http://example.com:8080/gitlab
    settings: dict[str, Any]  # glab's for that host

    @property
    def subfolder(self) -> str:
        return str(self.settings.get("subfolder") or self.address.rpartition("://")[2].partition("/")[2]).strip("/")


def is_on_gitlab(url: str) -> bool:
    return _project_at(url, _servers()) is not None


def find_target(git: GitRemotes) -> GitLabTarget:
    server, project = _project_to_ask(git, _servers())
    url = _api_address_of(server)
    given = _first_set(_TOKEN_VARIABLES)
    # A token in the environment is for the host that the environment names, and must reach no other.
    if given and _host_of(_first_set(_HOST_VARIABLES) or server.address) == _host_of(server.address):
        return GitLabTarget(url, project, given, is_oauth=given == os.environ.get("OAUTH_TOKEN"))
    token = server.settings.get("token") or _token_from_glab(_host_of(server.address))
    if not token:
        raise NotChecked("there is no token; set GITLAB_TOKEN or run `glab auth login`")
    return GitLabTarget(url, project, token, is_oauth=server.settings.get("is_oauth2") == "true")


def _api_address_of(server: _Server) -> str:
    protocol, _, address = server.address.rpartition("://")
    protocol = protocol or os.environ.get("API_PROTOCOL") or server.settings.get("api_protocol") or "https"
    url = str(os.environ.get("GITLAB_API_HOST") or server.settings.get("api_host") or address)
    if "://" not in url:
        url = f"{protocol}://{url}"
    if not url.rstrip("/").endswith(server.subfolder):
        url += f"/{server.subfolder}"
    return url


def _project_to_ask(git: GitRemotes, servers: dict[str, _Server]) -> tuple[_Server, str]:
    if given := os.environ.get("GITLAB_REPO"):
        host = _first_set(_HOST_VARIABLES) or str(_configuration().get("host") or _PUBLIC_HOST)
        default = servers.get(_host_of(host)) or _Server(host, {})
        return _project_at(given, servers) or (default, given)
    names = [name for name in (*_PREFERRED_REMOTES, *git.urls) if name in git.urls]
    places = {name: place for name in names if (place := _project_at(git.urls[name], servers))}
    for name, (server, project) in places.items():
        # glab marks the remote that the person chose with "base", or with "base:" and a project.
        # Under its older key, a bare project means the same, and "head" marks the remote that is pushed to.
        mark = git.settings.get(f"remote.{name}.glab-resolved-base") or git.settings.get(f"remote.{name}.glab-resolved")
        if mark in ("base", "base:"):
            return server, project
        if mark and mark.partition(":")[0] != "head":
            return server, mark.removeprefix("base:")
    return next(iter(places.values()))


def _project_at(url: str, servers: dict[str, _Server]) -> tuple[_Server, str] | None:
    found = _REMOTE_URL.fullmatch(url)
    if not found:
        return None
    server = servers.get(found[1].lower().removeprefix("altssh."))
    if not server:
        return None
    return server, found[2].removeprefix(f"{server.subfolder}/")


def _servers() -> dict[str, _Server]:
    """Return every host that is known to be a GitLab, by the name that a remote would have for it."""
    servers = {_PUBLIC_HOST: _Server(_PUBLIC_HOST, {})}
    hosts = _configuration().get("hosts")
    if not isinstance(hosts, dict):
        hosts = {}
    for address, settings in hosts.items():
        if isinstance(settings, dict):
            for name in filter(None, (address, settings.get("ssh_host"))):
                servers[_host_of(name)] = _Server(address, settings)
    if given := _first_set(_HOST_VARIABLES).rstrip("/"):
        known = servers.get(_host_of(given))
        servers[_host_of(given)] = _Server(given, known.settings if known else {})
    return servers


def _configuration() -> dict[str, Any]:
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "glab-cli")
    folders = [os.environ.get("GLAB_CONFIG_DIR") or usual, "~/Library/Application Support/glab-cli"]
    files = [Path(folder, "config.yml").expanduser() for folder in folders]
    file = next(filter(Path.is_file, files), None)
    if not file:
        return {}
    import yaml  # slow to import

    try:
        # This loader makes only strings, and so puts up with the tags that glab writes.
        return dict(yaml.load(file.read_bytes(), yaml.BaseLoader))
    except (OSError, yaml.YAMLError, TypeError, ValueError):
        return {}


def _token_from_glab(host: str) -> str:
    """Ask glab for the token, since it may be in the keyring."""
    environment = {name: value for name, value in os.environ.items() if name not in _TOKEN_VARIABLES}
    command = ["glab", "config", "get", "token", "--host", host]
    return answer_of(command, environment)


def _host_of(address: str) -> str:
    return re.split(r"[:/]", address.rpartition("://")[2])[0].lower()


def _first_set(variables: tuple[str, ...]) -> str:
    return next(filter(None, map(os.environ.get, variables)), "")
