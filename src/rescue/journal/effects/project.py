"""Whether an address on a forge is this project's own."""

import os
from collections.abc import Iterable
from urllib.parse import urlsplit

from rescue.support.patterns import regex

# The acme/shop of https://host/acme/shop/pull/12, and the acme/web/shop of https://host/acme/web/shop/-/releases/v1
_PROJECT_IN_ADDRESS = regex(r"/(.+?)/-/|/([^/]+/[^/]+)/")
_VARIABLES_THAT_NAME_IT = ("GH_REPO", "GITLAB_REPO")


def is_this_projects(url: str, remote_urls: Iterable[str]) -> bool:
    """Compare paths alone, since a remote may name its host by an SSH alias."""
    found = _PROJECT_IN_ADDRESS.match(urlsplit(url).path.lower())
    if not found:
        return False
    project = found[1] or found[2]
    names = [*remote_urls, *(os.environ.get(variable, "") for variable in _VARIABLES_THAT_NAME_IT)]
    for name in names:
        path = name.lower().rstrip("/").removesuffix(".git").replace(":", "/")
        if f"/{path}".endswith(f"/{project}"):
            return True
    return False
