"""What is asked of a forge and what it answers, whichever forge it is."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct


class NotChecked(Exception):
    """Why the forge was not asked, or did not answer."""


class Ticket(Struct, frozen=True):
    """A pull request or an issue."""

    kind: Literal["pr", "issue"]
    number: int
    url: str
    title: str
    state: str  # open, draft, merged or closed
    created: float
    branch: str = ""


@dataclass
class Lookup:
    """The question: all that was opened from `start` to `end`, and these things by name."""

    start: float
    end: float
    branches: list[str] = field(default_factory=list)
    urls: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)


@dataclass
class Hub:
    """The answer: what the forge has of one repository."""

    repository: str = ""
    items: dict[int, Ticket] = field(default_factory=dict)  # by number
    absent: set[int] = field(default_factory=set)  # numbers that the forge says it does not have
    releases: dict[str, str] = field(default_factory=dict)  # tag -> URL
    not_checked: str = ""  # why the answer is not whole

    def number_in(self, url: str) -> int | None:
        """The number of a pull request or issue of this repository."""
        # https://host/OWNER/NAME/pull/12
        path = url.partition("#")[0].lower().split("/")[3:]
        if len(path) < 4:
            return None
        owner, name, section, number = path[:4]
        if f"{owner}/{name}" != self.repository.lower():
            return None
        if section not in ("pull", "issues") or not number.isdecimal():
            return None
        return int(number)

    def item_at(self, url: str) -> Ticket | None:
        return self.items.get(self.number_in(url) or 0)

    def denies(self, url: str) -> bool:
        """Whether the forge was asked for this pull request or issue, and has none."""
        return self.number_in(url) in self.absent
