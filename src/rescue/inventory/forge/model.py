"""What is asked of a forge and what it answers, whichever forge it is."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

# https://host/acme/shop/pull/12 or https://host/acme/web/shop/-/merge_requests/12
_ADDRESS = re.compile(r"https?://[^/]+/(.+?)(?:/-)?/(pull|issues|work_items|merge_requests)/(\d{1,9})(?:[/#?].*)?")


class NotChecked(Exception):
    """Why the forge was not asked, or did not answer."""


class NotFound(NotChecked):
    """The forge has no such thing, or the token cannot see it."""


class Ticket(Struct, frozen=True):
    """A pull request, a merge request or an issue."""

    kind: Literal["pr", "issue"]
    number: int
    url: str
    title: str
    state: str  # open, draft, merged or closed
    created: float
    branch: str = ""
    sign: str = "#"  # GitLab numbers its merge requests apart from its issues, and writes them !12

    @property
    def key(self) -> str:
        return f"{self.sign}{self.number}"


@dataclass
class GitRemotes:
    """All that is taken from the repository in choosing whom to ask. A transcript has no say."""

    urls: dict[str, str]
    settings: dict[str, str]  # such as remote.origin.gh-resolved


@dataclass
class Lookup:
    """The question: all that was opened from `start` to `end`, and these things by name."""

    start: float
    end: float
    branches: list[str] = field(default_factory=list)
    urls: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)


@dataclass
class ForgeAnswer:
    """The answer: what the forge has of one repository."""

    names: set[str] = field(default_factory=set)  # of the repository, in lower case; two if it was renamed
    items: dict[str, Ticket] = field(default_factory=dict)  # by key
    absent: set[str] = field(default_factory=set)  # keys that the forge says it does not have
    releases: dict[str, str] = field(default_factory=dict)  # tag -> URL
    not_checked: str = ""  # why the answer is not whole

    def key_in(self, url: str) -> str:
        """The key of a ticket of this repository, or ""."""
        found = _ADDRESS.fullmatch(url.lower())
        if not found or found[1] not in self.names:
            return ""
        return f"{'!' if found[2] == 'merge_requests' else '#'}{int(found[3])}"

    def item_at(self, url: str) -> Ticket | None:
        return self.items.get(self.key_in(url))

    def has_number(self, number: int) -> bool:
        return f"#{number}" in self.items or f"!{number}" in self.items

    def denies(self, url: str) -> bool:
        """Whether the forge was asked for this ticket, and has none."""
        return self.key_in(url) in self.absent


def repository_in(url: str) -> str:
    found = _ADDRESS.fullmatch(url)
    return found[1] if found else ""


def iso_time(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%dT%H:%M:%SZ}"
