"""What a sweep remembers and reports."""

from msgspec import Struct

from rescue.reports.retro.failures import Failure


class Seen(Struct, frozen=True):
    """What is remembered of a run, so that it is not read again and later runs can be compared with it."""

    touched: float
    name: str
    seconds: float
    tool_calls: int
    failures: tuple[str, ...]


class Candidate(Struct, frozen=True):
    """One failure of one run, which may earn an entry in the ledger."""

    run_id: str
    name: str
    day: str
    failure: Failure
    runs: int = 1  # that had this failure, earlier sweeps included
    lesson: str = ""

    @property
    def id(self) -> str:
        return f"{self.run_id}:{self.failure.name}"


class LeftOut(Struct, frozen=True):
    run_id: str
    failure: str
    reason: str


class Sweep(Struct, frozen=True):
    read: int  # runs
    unreadable: int  # files
    kept: tuple[Candidate, ...]
    left_out: tuple[LeftOut, ...]
