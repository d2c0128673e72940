"""The planner's whole input."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from rescue.findings.model import Finding
from rescue.inventory.revival_checks import LeftBranch, RevivalCheck
from rescue.inventory.survey import Inventory
from rescue.journal.chain import Chain
from rescue.journal.effects.activity import Activity
from rescue.journal.model import Call, Run
from rescue.planner.model import Outcome, Plan
from rescue.planner.narrowing.model import Narrowing
from rescue.planner.narrowing.narrower import Narrower
from rescue.salvage.checkout import SharedCheckout
from rescue.salvage.snapshot import Leftover


@dataclass
class Case:
    """All that is known of a run before anything is decided.

    `launch_dir`, `out_dir`, `live`, `finished`, `calls` and `run` are public. The rest may change in any release.
    """

    chain: Chain
    config: Path  # the configuration folder of Claude Code in which the run was found
    launch_dir: Path
    out_dir: Path
    activity: Activity
    inventory: Inventory
    leftovers: list[Leftover]
    shared: SharedCheckout
    unpacked_commits: Leftover | None  # the shared checkout's, from a pack, while this clone lacks them
    left_branch: LeftBranch | None
    saved: dict[str, Path]  # the copies that earlier plans made, by name
    revival_checks: dict[str, RevivalCheck]  # by call
    runtime_version: tuple[int, ...]
    narrower: Narrower
    left: Outcome  # what is left to do, by default
    findings: list[Finding]
    live: bool
    only_looking: bool
    earlier_folders: list[Path]  # where plans for this run may be, oldest first
    own_command: str  # this very `rescue`, quoted for a shell
    script_unchanged: bool  # the file that a built-in resume would read is the script that ran
    edited_file: str  # the file that the run was launched from, if it is no longer the script that the plan has
    given: tuple[str, ...]  # --script and --args, as words for a shell
    stored: Plan | None  # the plan that is already written for the newest run

    def leftover_named(self, name: str) -> Leftover:
        """Return what a plan's salvage of this name is made from. With --restore-from, that may be an earlier copy."""
        earlier = [leftover.richer for leftover in self.leftovers if leftover.richer]
        return next(leftover for leftover in earlier + self.leftovers if leftover.snapshot.name == name)

    @property
    def root(self) -> Path:
        """The top of the checkout, or the launch folder if that is in no repository."""
        if self.inventory.repository:
            return self.inventory.repository.root
        return self.launch_dir

    @property
    def by_default(self) -> Narrowing:
        return self.narrower.by_default

    @property
    def finished(self) -> bool:
        return self.left == "nothing" and not self.live

    @property
    def calls(self) -> list[Call]:
        return self.by_default.calls

    @property
    def run(self) -> Run:
        """The whole chain, with the attempts at each task joined into one call."""
        return replace(self.chain.merged, calls=tuple(self.calls))
