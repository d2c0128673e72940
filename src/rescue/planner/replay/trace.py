"""What a script did in one replay."""

import json
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

from rescue.claude.transcripts.prompts import KEYED_OPTIONS


class Ask(Struct):
    """One agent() call that the script made in a replay. A `Call` is one that the run recorded."""

    index: int
    prompt: str
    label: str
    phase: str
    options_text: str  # those that tell equal prompts apart, as prelude.js writes them
    all_options_text: str
    site: str  # where in the script, with its callers
    turn: int  # the timer turn on which it was made
    fingerprint: str
    call: str = ""  # the call whose table entry answered it
    settled: int | None = None  # the turn on which it got its answer

    @property
    def options(self) -> dict[str, Any]:
        given = zip(KEYED_OPTIONS, json.loads(self.options_text), strict=True)
        return {name: value for name, value in given if value is not None}

    @property
    def all_options(self) -> dict[str, Any]:
        return dict(json.loads(self.all_options_text))


class Trace(Struct, dict=True):
    asks: list[Ask] = []
    # "runaway" makes calls without end. "limit" and "syntax" mean that the replay itself broke.
    how: Literal["returned", "threw", "waiting", "runaway", "limit", "syntax"] = "waiting"
    error: str = ""
    result: str | None = None  # as JSON
    uses_timers: bool = False
    reads_budget: bool = False  # its total or what remains of it
    spent: list[int] = []  # each reading of `budget.spent()`
    lacks: str = ""  # something that it used, and that our engine has not, or has only roughly
    error_line: int = 0
    missing_children: set[str] = set()

    @cached_property
    def reached(self) -> dict[str, Ask]:
        """The ask that each call of the table answered, by call id."""
        return {ask.call: ask for ask in self.asks if ask.call}

    @property
    def broken(self) -> bool:
        return self.how in ("limit", "syntax")

    def blame_the_engine(self) -> None:
        self.how = "limit"
        self.error = f"rescue's JavaScript engine lacks the runtime's {self.lacks}, which is no fault of the script"
