"""One line of a journal, read or written. No other module spells its fields.

Hooks import this around every tool call, so it uses nothing but the standard library.
"""

import json
from typing import Any, NamedTuple

from rescue.claude.markers import STAGED

LAUNCHED = "launched"
STARTED = "started"
RESULT = "result"
FAILED = "failed"
# {"type":"result"
LINE_START = rf'\{{"type":"(?:{LAUNCHED}|{STARTED}|{RESULT}|{FAILED})"'

_KIND = "type"
_KEY = "key"
_AGENT_ID = "agentId"
_LABEL = "label"
_PHASE = "phase"
_WORKTREE = "worktree"
_RESULT = "result"


class JournalLine(NamedTuple):
    """A field that the line lacks, or that is no text, is empty."""

    kind: str
    key: str
    agent_id: str
    label: str
    phase: str
    worktree: str
    has_result: bool
    result: Any
    is_staged: bool  # `rescue` wrote it, and the runtime did not


def journal_line(fields: dict[str, Any]) -> JournalLine:
    """Return what a parsed line says."""
    return JournalLine(
        kind=_text(fields.get(_KIND)),
        key=_text(fields.get(_KEY)),
        agent_id=_text(fields.get(_AGENT_ID)),
        label=_text(fields.get(_LABEL)),
        phase=_text(fields.get(_PHASE)),
        worktree=_text(fields.get(_WORKTREE)),
        has_result=_RESULT in fields,
        result=fields.get(_RESULT),
        is_staged=STAGED in fields,
    )


def parse_journal_line(raw: bytes) -> JournalLine | None:
    """Return what a line says, or None if it is cut short or damaged."""
    try:
        fields = json.loads(raw)
    except (ValueError, RecursionError):
        return None
    if not isinstance(fields, dict):
        return None
    return journal_line(fields)


def started_line(key: str, agent_id: str, label: str) -> dict[str, Any]:
    """Return the line that has the runtime continue a staged agent. It carries our mark."""
    return {_KIND: STARTED, _KEY: key, _AGENT_ID: agent_id, _LABEL: label, STAGED: True}


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return ""
