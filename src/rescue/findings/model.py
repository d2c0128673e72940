"""What a rule reports, and what a user is shown of it."""

from typing import Any, Literal

from msgspec import Struct

from rescue.journal.model import Spot

Severity = Literal["low", "medium", "high"]
RANK: dict[str, int] = {"low": 0, "medium": 1, "high": 2}

# docs/findings.md says what each can and cannot tell.
CATALOGUE: dict[str, Severity] = {
    "empty-result": "high",
    "placeholder": "high",
    "done-but-failing": "high",
    "gave-up": "high",
    "cut-result": "high",
    "only-announces": "high",
    "phantom-pr": "high",
    "phantom-commit": "high",
    "phantom-file": "high",
    "unfetched-url": "medium",
    "absence-as-proof": "low",
    "hedged": "low",
    "no-return-spec": "low",
    "no-done-criteria": "low",
    "never-returned": "medium",
    "restarted": "medium",
    "watchdog": "medium",
    "interrupted": "medium",
    "slow": "low",
    "command-timed-out": "medium",
    "command-backgrounded": "medium",
    "command-denied": "medium",
    "denial-loop": "medium",
    "destructive-command": "medium",
    "output-warning": "medium",
    "admitted-damage": "high",
    "undo-requested": "medium",
    "blamed-outside": "medium",
    "killed-by-name": "medium",
    "skipped-hooks": "medium",
    "leaked-secret": "high",
    "promised-file": "medium",
    "machine-slept": "low",
    "invalid-input-loop": "medium",
}
# These rest on wording alone. They are low, unless they are about a result that a script reads, or a judge agrees.
BY_WORDING = frozenset({"gave-up", "only-announces", "admitted-damage", "undo-requested"})


class Hit(Struct, frozen=True):
    """What a rule reports. `quote` is text that stands at `spot`."""

    name: str
    message: str
    quote: str
    spot: Spot
    severity: Severity | None = None  # where this case differs from the catalogue
    weight: int = 0  # orders hits of one severity
    event: str = ""  # of an attempt's hits about one event, only the first is shown
    habit: str = ""  # and so of a session's own hits with one name and one habit
    by_wording: bool = False  # in this case, though its rule can also rest on a fact


class Finding(Struct, frozen=True):
    """A hit, with the call and the attempt that it is about and with secrets masked."""

    name: str
    severity: Severity
    label: str
    number: int
    attempt: str
    message: str
    quote: str
    file: str
    line: int
    drafts: tuple[Any, ...] = ()  # for a placeholder, what the schema rejected before it
