"""A chain with its records joined into calls. Every command that reads one run in full starts here."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rescue.journal.chain import Chain
from rescue.journal.effects.activity import Activity
from rescue.journal.model import Run

if TYPE_CHECKING:
    from rescue.planner.narrowing.narrower import Narrower


class Reading:
    """Each part is worked out when it is first asked for."""

    def __init__(self, chain: Chain, launch_dir: Path, config: Path) -> None:
        self.chain = chain
        self.launch_dir = launch_dir
        self.config = config

    @cached_property
    def activity(self) -> Activity:
        return Activity(self.chain.merged)

    @cached_property
    def narrower(self) -> "Narrower":
        from rescue.planner.narrowing.narrower import Narrower  # slow to import

        return Narrower(self.chain, self.launch_dir, self.config, self.activity)

    @cached_property
    def run(self) -> Run:
        """The whole chain as one run. Only a replay tells which records are one call, and gives each its number."""
        merged = self.chain.merged
        if not merged.script and not merged.continues:
            return merged
        return replace(merged, calls=tuple(self.narrower.by_default.calls))
