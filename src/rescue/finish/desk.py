"""The folder in which `finish` keeps its lock on a chain, and its last launch."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rescue.documents import load, replace_file, to_json
from rescue.errors import MayBeLive
from rescue.folder.swap import keep_out_of_git
from rescue.journal.headless import Headless
from rescue.journal.paths import plan_folder
from rescue.planner.case import Case
from rescue.planner.choices import Choices

_LOCK = "lock"
_LAUNCH = "launch"
_GIVEN = "given.json"
_SCRIPT = "script.js"


class Desk:
    """It lies beside the plans, since each plan's folder is replaced whole and belongs to one run of the chain."""

    def __init__(self, case: Case) -> None:
        self.original_id = case.chain.original_id
        self.folder = plan_folder(case.launch_dir, f".finish-{self.original_id}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        keep_out_of_git(self.folder)
        with open(self.folder / _LOCK, "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise MayBeLive(
                    f"Another `rescue finish` is at work on {self.original_id}.\n"
                    "Two would do the work twice. Let it go on, or stop it and run this again."
                ) from None
            yield

    @property
    def last_launch(self) -> Headless | None:
        return Headless.open(self.folder / _LAUNCH)

    def folder_for_a_launch(self) -> Path:
        shutil.rmtree(self.folder / _LAUNCH, ignore_errors=True)
        return self.folder / _LAUNCH

    def note_given(self, choices: Choices, run_id: str) -> None:
        replace_file(self.folder / _GIVEN, to_json((run_id, choices)))

    def were_used_up(self, choices: Choices, case: Case) -> bool:
        """Whether an earlier `finish` was given these very choices, and has launched a script with them since."""
        run_id, earlier_choices = load(self.folder / _GIVEN, tuple[str, Choices]) or ("", None)
        return earlier_choices == choices and run_id in case.chain.run_ids[:-1]

    def keep_script(self, text: str) -> Path:
        replace_file(self.folder / _SCRIPT, text)
        return self.folder / _SCRIPT
