"""Plain subagents have no journal to tie attempts together, so their prompts must."""

import re
from contextlib import suppress
from pathlib import Path

from rescue.claude.locate import RunFiles
from rescue.claude.setup.agent import agent_type_of
from rescue.journal.model import MODEL_FAMILIES, Call, joined
from rescue.support.lines import read_lines
from rescue.support.patterns import regex

# Every prompt in a relaunch brief ends with this and the id of the session that it was made for.
CONTINUES = "This continues the work of session "
_CONTINUES = regex(re.escape(CONTINUES).encode() + rb"([\w-]+)")


def continued_session(files: RunFiles) -> str:
    """Return the id of the session whose relaunch brief these subagents were started from, or an empty string."""
    for folder in files.folders:
        for path in Path(folder).glob("agent-*.jsonl"):
            with suppress(OSError):
                found = _CONTINUES.search(next(read_lines(path, only_some=True), b""))
                if found and found[1].decode() != files.id:
                    return found[1].decode()
    return ""


def agent_tool_input(call: Call, other_model: str) -> dict[str, str]:
    """Return what the Agent tool must be given, beside a prompt, to start this subagent as it was."""
    given = {}
    if any(attempt.worktree for attempt in call.attempts):
        given["isolation"] = "worktree"
    # The tool takes a model only by its alias. With none, the subagent gets the session's.
    aliases = [alias for alias in MODEL_FAMILIES if alias in (other_model or call.model).lower()]
    if aliases:
        given["model"] = aliases[0]
    if agent_type := agent_type_of(call.attempts[0]):
        given["subagent_type"] = agent_type
    return given


def with_relaunches_joined(calls: list[Call]) -> list[Call]:
    """Join a subagent that died with the one that was started in its place. `calls` are oldest first."""
    kept: list[Call] = []
    for call in calls:
        for place, earlier in enumerate(kept):
            if _is_relaunch_of(call, earlier):
                kept[place] = joined(call, earlier)
                break
        else:
            kept.append(call)
    return kept


def _is_relaunch_of(call: Call, earlier: Call) -> bool:
    if earlier.completed or not call.standing or not earlier.standing:
        return False
    earlier_ended = earlier.standing.ended or 0
    started = call.standing.started or call.standing.ended or 0
    # Two that were at work at the same time are two tasks, however alike.
    if earlier_ended >= started:
        return False
    if call.fingerprint and earlier.fingerprint:
        return call.fingerprint == earlier.fingerprint
    return call.label == earlier.label and bool(call.fingerprint or call.label)
