"""Stop the guard's work, also where the guard itself was killed and its agents went on."""

import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from rescue.claude.locate import find
from rescue.errors import RescueError
from rescue.finish import armed, guard, reporting, rounds
from rescue.finish import conversation as conversations
from rescue.finish.command import locked_chain
from rescue.finish.history import read_history, read_under_way
from rescue.journal.chain import read_chain
from rescue.journal.finishes import FinishOutcome, chain_folder, last_outcome
from rescue.reports.overview import summaries_of_chain
from rescue.support import system
from rescue.support.state import make_private

_SECONDS_TO_STOP = 90


def stop_guards(root: Path | None, claude: str) -> list[str]:
    """Stop the guard's work in one repository, or with None everywhere. Return the runs that it has let go of."""
    at_work = guard.guards_at_work(root)
    system.end_processes(list(at_work.values()), patience=_SECONDS_TO_STOP)
    let_go = list(at_work)
    for run_id, followed in armed.followed_runs().items():
        if root is not None and followed["root"] != str(root):
            continue
        armed.set_open(run_id, False)
        with suppress(RescueError, system.Locked):  # its files have expired, or the person's own `finish` has it
            if run_id not in at_work and _stop_what_it_left(run_id, claude):
                let_go.append(run_id)
            if run_id in let_go and followed.get("took_over"):
                _store_why_it_ended(run_id)
    return let_go


def _store_why_it_ended(run_id: str) -> None:
    newest = summaries_of_chain(*find(run_id))[-1]
    if not newest.finished:
        last = last_outcome(newest.original_id) or FinishOutcome(at=0)
        outcome = replace(last, at=time.time(), stopped="guard_off", message="The guard was turned off.", next="")
        reporting.save_outcome(make_private(chain_folder(newest.original_id)), replace(outcome, by_the_guard=True))


def _stop_what_it_left(run_id: str, claude: str) -> bool:
    """Return whether a guard that was killed had left anything at work."""
    archive, files = find(run_id)
    original_id = summaries_of_chain(archive, files)[-1].original_id
    history = read_history(chain_folder(original_id))
    if not history.under_way and not history.conversation_since:
        return False
    with locked_chain(original_id, patience=0) as folder:
        under_way = read_under_way(folder)
        if under_way.by_the_guard is False:
            return False
        was_at_work = rounds.hosts_at_work(under_way) > 0
        rounds.end_launchers(under_way, history, folder)
        rounds.end_the_hosted_launch(under_way, history, folder, claude)
        chain = read_chain(archive, files)
        conversation = conversations.conversation_of(chain)
        if conversation and conversations.stop_our_turns(conversation, chain, history.conversation_since, claude):
            return True
    return was_at_work
