"""The machine's one queue of rescues. One limit kills every run, and a fresh window should finish them one by one."""

import time
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.locate import Archive, config_folder, project_name
from rescue.claude.paths import names_in
from rescue.finish.history import Failure
from rescue.reports.overview import is_here, overview
from rescue.support import system
from rescue.support.documents import load, replace_file, to_json
from rescue.support.state import make_private, state_folder

_KEPT_SECONDS = 30 * 86_400
_LIVE_RUNS_SECONDS = 8 * 86_400  # a weekly limit can pause one

Activity = Literal[
    "waiting",  # for `ready_at`, and then for its turn
    "working",
    "blocked",  # at a permission prompt, or by a run of the person's: it keeps its place, and lets others go first
]


class QueueTicket(Struct, frozen=True):
    """What one rescue tells the others. Only its own process writes it."""

    run_id: str  # the first of its chain
    process: system.ProcessId
    pool: str  # empty for a rescue that the person started by itself, which waits only for its conversation
    account: str  # Claude Code's folder
    checkout: str
    calls_left: int = 0
    activity: Activity = "waiting"
    has_begun: bool = False  # so its checkout is taken
    ready_at: float = 0.0
    limit: Failure | None = None  # on every model, that it has met
    conversation: str = ""  # that is to host its launches
    tokens: int = 0  # that it has spent for its pool
    spent_at: float = 0.0

    @property
    def is_held_up(self) -> bool:
        return self.activity == "blocked" or (self.activity == "waiting" and self.ready_at > 0)


class Queue:
    """One rescue's place in the queue."""

    def __init__(self, run_id: str, pool: str, checkout: Path) -> None:
        self.ticket = QueueTicket(run_id, system.ProcessId.current(), pool, str(config_folder()), str(checkout))

    @property
    def has_the_turn(self) -> bool:
        if self.ticket.activity == "working":
            return True
        return not self.ticket.pool and not self._others_in_the_conversation()

    def update(self, **changes: object) -> None:
        ticket = replace(self.ticket, **changes)
        if ticket.tokens != self.ticket.tokens:
            ticket = replace(ticket, spent_at=time.time())
        if ticket != self.ticket or not _path_of(ticket.run_id).exists():
            self.ticket = ticket
            make_private(_folder())
            replace_file(_path_of(ticket.run_id), to_json(ticket))

    def take_the_turn(self) -> str:
        """Take the turn if it is ours, and return "". Otherwise return the id of the run that comes first."""
        with system.lock(make_private(_folder()) / "lock"):
            if ahead := self._rescue_ahead():
                self.update(activity="waiting", ready_at=self.ticket.ready_at or time.time())
                return ahead
            if self.ticket.pool and (live := self._live_run_in_the_checkout()):
                self.update(activity="blocked")
                return live
            self.update(activity="working", has_begun=True)
        return ""

    def _rescue_ahead(self) -> str:
        ours = self.ticket
        hosted_there = [other.run_id for other in self._others_in_the_conversation() if other.has_begun]
        if hosted_there and not ours.has_begun:
            return hosted_there[0]
        if not ours.pool:
            return ""
        others = [ticket for ticket in self._others() if ticket.process.is_running]
        taken = {ticket.checkout: ticket.run_id for ticket in others if ticket.has_begun}
        if ours.checkout in taken and not ours.has_begun:
            return taken[ours.checkout]
        for other in others:
            if other.account != ours.account or not other.pool:
                continue
            can_begin = other.has_begun or (other.checkout not in taken and not _shares_with(other, ours))
            is_ready = other.activity == "waiting" and other.ready_at <= time.time() and can_begin
            if other.activity == "working" or (is_ready and _rank(other) < _rank(ours)):
                return other.run_id
        return ""

    def _others_in_the_conversation(self) -> list[QueueTicket]:
        """Return the rescues that need our conversation too. To reopen it for one would end the other's launch."""
        if not self.ticket.conversation:
            return []
        return [it for it in self._others() if it.conversation == self.ticket.conversation and it.process.is_running]

    def _live_run_in_the_checkout(self) -> str:
        root = Path(self.ticket.checkout)
        archive = Archive(project_prefix=project_name(root)[:150])
        rescued = {ticket.run_id for ticket in all_tickets() if ticket.process.is_running}
        for run in overview(archive, since=time.time() - _LIVE_RUNS_SECONDS).runs:
            if run.status == "live" and run.original_id not in rescued and is_here(run.folder, root):
                return run.run_id
        return ""

    def limit_of_the_others(self, launched_at: float) -> float:
        """Return the reset of a limit that another rescue of this account has met. A later launch has got past it."""
        if not self.ticket.pool:
            return 0.0
        pooled = [ticket for ticket in self._others() if ticket.pool and ticket.account == self.ticket.account]
        limits = [ticket.limit for ticket in pooled if ticket.limit and ticket.limit.at >= launched_at]
        return max((limit.resets_at or 0 for limit in limits), default=0.0)

    def tokens_of_the_others(self, since: float) -> int:
        """Return what the other rescues of this pool have spent."""
        if not self.ticket.pool:
            return 0
        of_the_pool = [ticket for ticket in self._others() if ticket.pool == self.ticket.pool]
        return sum(ticket.tokens for ticket in of_the_pool if ticket.spent_at >= since)

    def _others(self) -> list[QueueTicket]:
        return [ticket for ticket in all_tickets() if ticket.run_id != self.ticket.run_id]


def all_tickets() -> list[QueueTicket]:
    tickets = []
    for name in names_in(_folder()):
        path = _folder() / name
        ticket = load(path, QueueTicket) if name.endswith(".json") else None
        if ticket and path.stat().st_mtime < time.time() - _KEPT_SECONDS:
            path.unlink(missing_ok=True)
        elif ticket:
            tickets.append(ticket)
    return tickets


def _shares_with(other: QueueTicket, ours: QueueTicket) -> bool:
    """Return whether `other` has to wait for us, since we have begun in its checkout."""
    return ours.has_begun and other.checkout == ours.checkout


def _rank(ticket: QueueTicket) -> tuple[int, str]:
    """Nearest to done goes first."""
    return ticket.calls_left, ticket.run_id


def _folder() -> Path:
    return state_folder() / "queue"


def _path_of(run_id: str) -> Path:
    return _folder() / f"{run_id}.json"
