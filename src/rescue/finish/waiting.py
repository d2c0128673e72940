"""Wait by the wall clock, which goes on while a laptop sleeps, and see whether the person was at work meanwhile."""

import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rescue.errors import GitFailed
from rescue.finish.model import Voice
from rescue.finish.planning import Round
from rescue.inventory.git import Git
from rescue.inventory.status import read_status
from rescue.journal.api_errors import trouble_of
from rescue.journal.locate import modified
from rescue.journal.model import Ending
from rescue.journal.paths import is_made_by_a_tool
from rescue.text import duration, local_time

_SECONDS_PAST_THE_RESET = 3  # for a clock that is a little ahead of the server's
_SECONDS_BETWEEN_LINES = 1800
BACKOFF_SECONDS = (10, 30, 60, 120, 300, 600, 900, 1800)
_WAITING = "Waiting until"
_TO_GO = "to go. Ctrl-C is safe."
_OUR_OWN_LINE = re.compile(rf"\d\d:\d\d +(?:{re.escape(_WAITING)}|{re.escape(_TO_GO)})".encode())  # after a time
_END_OF_A_LOG = 2**14  # in bytes


def known_reset(endings: Iterable[Ending]) -> float:
    """When the last usage limit ends, or 0. A spend limit is not waited for: the person has to raise it."""
    limits = [ending for ending in endings if trouble_of(ending.cause, ending.message) == "usage_limit"]
    return max((ending.resets_at + _SECONDS_PAST_THE_RESET for ending in limits if ending.resets_at), default=0)


def sleep_until(moment: float, why: str, voice: Voice) -> None:
    said_at = 0.0
    try:
        while (left := moment - time.time()) > 0:
            if time.time() - said_at >= _SECONDS_BETWEEN_LINES:
                said_at = time.time()
                voice.say(f"{_WAITING} {local_time(moment)} ({duration(left)}) {why}")
            minutes, seconds = divmod(round(left), 60)
            voice.count_down(f"{minutes // 60}:{minutes % 60:02}:{seconds:02} {_TO_GO}")
            time.sleep(min(left, 1))
    finally:
        voice.count_down("")


def folders_needed(this_round: Round) -> set[Path]:
    """The checkouts that the remaining agents will work in."""
    case = this_round.case
    if not case.inventory.repository:
        return set()
    revived = {call.id for call in this_round.plan.to_revive}
    folders = set()
    for call_id in revived:
        worktree = case.inventory.worktrees.get(case.workplaces[call_id].attempt.worktree)
        folders.add(Path(worktree.path) if worktree else case.inventory.repository.root)
    if this_round.prepared.narrowing.needs_the_checkout:
        folders.add(case.inventory.repository.root)
    return folders


class CheckoutState(NamedTuple):
    position: str | None  # its commit and branch
    modified_at: dict[str, float]  # of each file that is not as committed


def state_of(checkout: Path) -> CheckoutState:
    git = Git(checkout)
    try:
        paths = [path for path in read_status(git, ignored=False).paths if not is_made_by_a_tool(path)]
    except GitFailed:
        return CheckoutState(None, {})
    position = git.maybe("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
    return CheckoutState(position, {path: modified(checkout / path) for path in paths})


def has_changed(checkout: Path, before: CheckoutState) -> bool:
    """Whether there has been an edit, a commit or a change of branch."""
    now = state_of(checkout)
    if now.position != before.position:
        return True
    changed = {path for path, _ in now.modified_at.items() ^ before.modified_at.items()}
    return not all(_is_our_log(checkout / path) for path in changed)


def _is_our_log(path: Path) -> bool:
    """`nohup` puts it in the checkout. Only its text can tell, since `tee` or `script` may be what writes it."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as log:
            log.seek(max(0, path.stat().st_size - _END_OF_A_LOG))
            return _OUR_OWN_LINE.search(log.read()) is not None
    except OSError:
        return False
