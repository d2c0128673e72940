"""How far a launch in the person's conversation has come."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from rescue.claude import markers
from rescue.claude.launch import staging
from rescue.claude.launch.in_conversation import call_off_the_reopening, stop_our_work
from rescue.claude.launch.orders import (
    ORDERS,
    SECONDS_FOR_A_TURN_TO_BEGIN,
    HookOrders,
    Mark,
    has_mark,
    mark,
    read_orders,
)
from rescue.claude.locate import config_folder, modified
from rescue.claude.paths import JOURNAL, RECORDS, RUN_FOLDERS
from rescue.claude.runs.record import read_records
from rescue.claude.sessions import OpenSession, open_sessions, present_session

_SECONDS_FOR_THE_STATUS = 5  # a session notes that it is busy a moment after the hook
_SECONDS_TO_STOP = 60


class Hosted(Struct, frozen=True):
    """One launch in a conversation, as its folder and the session's files tell of it."""

    folder: Path
    orders: HookOrders

    @classmethod
    def open(cls, folder: Path) -> "Hosted | None":
        if not (folder / ORDERS).exists():
            return None
        return cls(folder, read_orders(folder))

    @property
    def session(self) -> str:
        return self.folder.parent.name

    @property
    def process(self) -> OpenSession | None:
        return open_sessions(config_folder()).get(self.session)

    @property
    def refusal(self) -> str:
        """Why the conversation could not be had, or ""."""
        if has_mark(self.folder, "refused"):
            return (self.folder / "refused").read_text(encoding="utf-8")
        return ""

    @property
    def has_begun(self) -> bool:
        return self.orders.host == "asked" or has_mark(self.folder, "prompted")

    @property
    def was_launched(self) -> bool:
        if has_mark(self.folder, "launched") or self.has_run_record:
            return True
        for journal in self._in_the_session(f"{RUN_FOLDERS}/{self.orders.run_id}/{JOURNAL}"):
            if any(markers.STAGED.encode() not in line for line in journal.read_bytes().splitlines()):
                return True
        return False

    @property
    def has_run_record(self) -> bool:
        paths = self._in_the_session(f"{RECORDS}/{self.orders.run_id}.json")
        return bool(read_records(list(map(str, paths)), []))

    @property
    def is_at_work(self) -> bool:
        """Whether the launch, or the turn that is to make it, is still under way."""
        if has_mark(self.folder, "refused") or self.has_run_record:
            return False
        process = self.process
        if self.was_launched:
            return process is not None and process.started <= self._marked_at("pinned")
        if has_mark(self.folder, "person-wrote"):
            return False
        began = self._marked_at("prompted") or self._marked_at("pinned")
        if not began:
            is_late = time.time() > modified(self.folder / ORDERS) + SECONDS_FOR_A_TURN_TO_BEGIN
            return not is_late and (process is not None or self.orders.host == "reopened")
        if not process or has_mark(self.folder, "turn-ended"):
            return False
        return not process.is_idle or time.time() < began + _SECONDS_FOR_THE_STATUS  # Esc fires no hook

    @property
    def prompted_at(self) -> float:
        return self._marked_at("prompted")

    def call_off(self, claude: str) -> None:
        """See that a turn which has not begun never does."""
        mark(self.folder, "refused", "its turn did not begin")
        if self.orders.host == "reopened":
            call_off_the_reopening(self.session, claude)

    def stop(self, claude: str) -> None:
        """Stop the launch. In the person's terminal that takes until each agent has finished its step."""
        is_our_turn = not has_mark(self.folder, "person-wrote")
        stop_our_work(self.session, claude, [self.orders.run_id], is_our_turn)
        deadline = time.monotonic() + _SECONDS_TO_STOP
        while self.was_launched and self.is_at_work and time.monotonic() < deadline:
            time.sleep(0.2)

    def clear_up(self) -> None:
        """Take back a run that was staged and never launched, and release the conversation from our hook."""
        if not self.was_launched:
            for run_folder in self._in_the_session(f"{RUN_FOLDERS}/{self.orders.run_id}"):
                staging.take_back(run_folder.parents[2], self.orders.run_id)
        shutil.rmtree(self.folder, ignore_errors=True)
        with suppress(OSError):
            self.folder.parent.rmdir()

    def _marked_at(self, name: Mark) -> float:
        return modified(self.folder / name)

    def _in_the_session(self, pattern: str) -> list[Path]:
        sessions = {self.session, present_session(config_folder(), self.session)}
        return [path for session in sessions for path in config_folder().glob(f"projects/*/{session}/{pattern}")]
