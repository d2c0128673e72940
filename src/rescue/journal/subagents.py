"""Plain subagents have no journal to tie attempts together, so their prompts must."""

import re
from itertools import islice
from pathlib import Path

from rescue.journal.lines import read_lines
from rescue.journal.locate import RunFiles
from rescue.journal.model import Call, joined

# Every prompt in a relaunch brief ends with this and the id of the session that it was made for.
CONTINUES = "This continues the work of session "
_CONTINUES = re.compile(re.escape(CONTINUES).encode() + rb"([\w-]+)")


def continued_session(files: RunFiles) -> str:
    for path in (path for folder in files.folders for path in Path(folder).glob("agent-*.jsonl")):
        try:
            found = _CONTINUES.search(b"".join(islice(read_lines(path, only_some=True), 1)))
        except OSError:
            continue
        if found and found[1].decode() != files.id:
            return found[1].decode()
    return ""


def with_relaunches_joined(calls: list[Call]) -> list[Call]:
    """A subagent that was started again after it died is one call. `calls` are oldest first."""
    kept: list[Call] = []
    for call in calls:
        place = next((place for place, dead in enumerate(kept) if _starts_again(call, dead)), None)
        if place is None:
            kept.append(call)
        else:
            kept[place] = joined(call, kept[place])
    return kept


def _starts_again(call: Call, dead: Call) -> bool:
    if dead.completed or not (call.standing and dead.standing):
        return False
    # Two that were at work at the same time are two tasks, however alike.
    afterwards = (dead.standing.ended or 0) < (call.standing.started or call.standing.ended or 0)
    same_task = (
        call.fingerprint == dead.fingerprint if call.fingerprint and dead.fingerprint else call.label == dead.label
    )
    return afterwards and same_task and bool(call.fingerprint or call.label)
