"""What a main transcript says of its plain subagents: the task of each, and how one in the background ended."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rescue.claude.transcripts import messages
from rescue.support.lines import moment, read_lines
from rescue.support.patterns import regex

# "<task-notification>\n<task-id>a1b2</task-id> … <status>failed</status>\n<summary>Agent "x" failed: …</summary>
_NOTICE = regex(
    rb'"<task-notification>(?:\\n)?<task-id>([\w-]+)</task-id>.{0,2000}?<status>(\w+)</status>'
    rb"(?:(?:\\n)?<summary>(.{0,1000}?)</summary>)?"
)
# On a resume the runtime calls "stopped" whatever died with the process before. Nobody stopped that.
_OF_AN_ORPHAN = regex(rb"before the previous session ended|No completion record was found|previous Claude Code process")
_STALL = "Agent stalled"  # Agent stalled: no progress for 600s (stream watchdog did not recover)


class TaskNotice(NamedTuple):
    """How the runtime told Claude that a subagent had ended."""

    at: float | None
    was_stopped: bool
    stall: str  # the watchdog's words, if it was that


def read_notices(sessions: list[str]) -> dict[str, TaskNotice]:
    """Return the last notice of each subagent, by its id."""
    notices = {}
    for raw in _lines_with(b'"<task-notification>', sessions):
        line = messages.decode(raw)
        if not line or not is_a_notice_of_an_end(raw):
            continue
        for agent_id, status, summary in _NOTICE.findall(raw):
            notice = TaskNotice(moment(line.timestamp), status in (b"killed", b"stopped"), _stall_in(status, summary))
            # Claude may be given a notice long after it was queued, when the agent is at work again.
            if line.type == "queue-operation" or agent_id.decode() not in notices:
                notices[agent_id.decode()] = notice
    return notices


def is_a_notice_of_an_end(raw: bytes) -> bool:
    """Return whether a line of a main transcript says how a task ended, and is no tool result that quotes as much."""
    if b"<task-notification>" not in raw or b'"tool_use_id"' in raw:
        return False
    before_the_result = raw.partition(b"<result>")[0]
    return not _OF_AN_ORPHAN.search(before_the_result)


def _stall_in(status: bytes, summary: bytes) -> str:
    reason = summary.rpartition(b'" failed: ')[2].decode("utf-8", "replace")
    if status == b"failed" and reason.startswith(_STALL):
        return reason
    return ""


def prompt_given_in(sessions: list[str], tool_use_id: str) -> str | None:
    """Return the prompt with which this tool call started a subagent."""
    for raw in _lines_with(f'"{tool_use_id}"'.encode("utf-8", "replace"), sessions):
        line = messages.decode(raw)
        if not line or not line.message:
            continue
        for block in line.message.blocks:
            given = messages.value_of(block.input)
            if block.id == tool_use_id and isinstance(given, dict) and isinstance(given.get("prompt"), str):
                return str(given["prompt"])
    return None


def _lines_with(text: bytes, sessions: list[str]) -> Iterator[bytes]:
    for session in sessions:
        with suppress(OSError):
            yield from (raw for raw in read_lines(Path(session)) if text in raw)
