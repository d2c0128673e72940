"""Decide how an attempt ended. The runtime's own words for it ("done", "completed") are never enough."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from rescue.journal.entries import JournalEntry
from rescue.journal.lines import parse
from rescue.journal.model import Cause, Ending, Returned, Spot
from rescue.journal.record import Record, Row
from rescue.journal.transcript import Transcript

_LIMIT = re.compile(
    r"(?i)(?:you.ve (?:hit|reached) your [\w -]{0,40}limit|(?:claude ai )?(?:usage|5-hour|weekly|session) limit reached"
    r"|you.re out of (?:extra )?usage)(?:\.?$|\s?[·∙|].{0,200}$|\. (?:Resets|Run /|Visit ).{0,200}$)"
)
_API_ERROR = re.compile(
    r"(?:Please run /login · )?API Error(?:: | \().{0,600}$|(?:Prompt is too long|Request timed out"
    r"|Credit balance is too low|(?:Invalid API key|Not logged in|OAuth token \w+)(?: · .{0,80})?)\.?$"
)
_RESET = re.compile(
    r"resets (?:at )?(?:([A-Z][a-z]{2}) (\d{1,2}),? (?:at )?)?(\d{1,2})(?::(\d\d))? ?([ap]m)(?: \(([\w/+-]+)\))?"
)
_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_WHOLE_PREVIEW = 300
_NO_OUTPUT = "agent({schema}): subagent completed without calling StructuredOutput"


@dataclass
class Evidence:
    entry: JournalEntry
    transcript: Transcript
    row: Row | None
    record: Record | None  # only if it was written after this attempt began
    restarted: bool  # the same key was started again


def reset_time(message: str, said_at: float | None) -> float | None:
    """The first time after `said_at` that fits "resets 7:52am (UTC)" or "resets Sep 23, 1 pm (Asia/Tokyo)"."""
    found = _RESET.search(message)
    if not found or not said_at:
        return None
    month, day, hour, minute, half, zone_name = found.groups()
    try:
        zone: tzinfo | None = UTC if zone_name == "UTC" else ZoneInfo(zone_name) if zone_name else None
        said = datetime.fromtimestamp(said_at, zone).replace(second=0, microsecond=0)
        reset = said.replace(hour=int(hour) % 12 + 12 * (half == "pm"), minute=int(minute or 0))
        if month:
            date = (_MONTHS.index(month) + 1, int(day))
            reset = reset.replace(year=said.year + (date < (said.month, said.day)), month=date[0], day=date[1])
        elif reset < said:
            reset += timedelta(days=1)
    except (ValueError, KeyError, OSError):
        return None
    return reset.timestamp()


def judge(evidence: Evidence) -> tuple[Ending, Any]:
    """How the attempt ended, and the value that it returned or was about to."""
    entry, transcript, row = evidence.entry, evidence.transcript, evidence.row
    if entry.returned:
        return _judge_value(entry.result, entry.spot, evidence), entry.result
    if transcript.last == "output":
        return Ending(spot=transcript.last_spot), transcript.output
    if transcript.last == "text" and transcript.mid_turn and not entry.failed and not (row and row.state == "done"):
        # Some runtimes leave even a last message open. But a journal that saw it start would have its result.
        announces = transcript.last_words.rstrip().endswith(":")
        transcript.last = "waiting" if entry.key or announces else "text"
    refused = entry.failed or bool(row and row.state in ("error", "done") and row.result_preview is None)
    if transcript.last == "text" and not (transcript.nudged or transcript.drafts or refused or evidence.restarted):
        return _judge_value(transcript.last_words, transcript.last_spot, evidence), transcript.last_words
    if transcript.last == "nothing" and row and (previewed := _whole_preview(row)) is not None:
        return _judge_value(previewed, entry.spot, evidence), previewed
    cause, message, returned = _why_no_result(evidence)
    spot = transcript.last_spot if transcript.last_spot.line else entry.spot
    return Ending(cause, message, returned, _resets_at(cause, message, evidence), spot), None


def _whole_preview(row: Row) -> Any:
    """The record previews each result. A short one is the result itself."""
    preview = row.result_preview
    if row.state != "done" or preview is None or len(preview) > _WHOLE_PREVIEW or preview.endswith(("…", "...")):
        return None
    with suppress(ValueError):
        if isinstance(value := parse(preview), dict):
            return value
    return preview


def _resets_at(cause: Cause, message: str, evidence: Evidence) -> float | None:
    said_at = evidence.transcript.ended or (evidence.record.ended if evidence.record else None)
    return evidence.transcript.resets_at or reset_time(message, said_at) if cause == "usage_limit" else None


def _judge_value(value: Any, spot: Spot, evidence: Evidence) -> Ending:
    if value is None or (isinstance(value, str) and not value.strip()):
        return Ending("empty_result", "its result is blank", spot=spot)
    if isinstance(value, str):
        text, transcript = value.strip(), evidence.transcript
        echoed = transcript.last in ("limit", "error") and text == transcript.error.strip()
        if _LIMIT.match(text) or (echoed and transcript.last == "limit"):
            return Ending("usage_limit", text, "value", _resets_at("usage_limit", text, evidence), spot)
        explains_an_error = transcript.last == "text" and len(text.split()) > 12 and "{" not in text
        if echoed or (_API_ERROR.match(text) and not explains_an_error):
            return Ending("api_error", text, spot=spot)
    return Ending(spot=spot)


def _why_no_result(evidence: Evidence) -> tuple[Cause, str, Returned]:
    transcript, row, record = evidence.transcript, evidence.row, evidence.record
    said = transcript.error if transcript.last in ("limit", "error") else row.error if row else ""
    if transcript.last == "limit" or _LIMIT.match(said):
        # 2.1.154 takes a limit for an agent that ended without its structured output, and throws.
        return "usage_limit", said, "throw" if row and row.state == "done" else "null"
    if transcript.last == "error":
        return "api_error", said, "null"
    if "stall" in said.lower():
        return "stall", said, "throw"
    if transcript.last == "text" or "StructuredOutput" in said:
        return "no_structured_output", said or _NO_OUTPUT, "throw"
    if transcript.last == "interrupted" and evidence.restarted:
        return "stall", "interrupted and started again under the same key", "nothing"
    if record and (not row or row.state in ("progress", "start") or transcript.last == "interrupted"):
        if record.status == "killed":
            return "stopped", "the run was stopped", "nothing"
        if record.status == "failed" and row and row.state != "error":
            return "script_error", "the script threw", "nothing"
        if row and row.state != "error":
            return "interrupted", "the script may have returned without waiting for it", "nothing"
    if transcript.last == "interrupted":
        return "interrupted", "a person, the stall watchdog or the end of the script interrupted it", "nothing"
    if said:
        return "api_error", said, "null"
    if evidence.entry.failed or (row and row.state in ("done", "error")):
        return "unknown", "no result was recorded, and no transcript says why", "null"
    doing = {"tool": "during a tool call", "waiting": "while it waited for the model"}.get(transcript.last, "early")
    return "process_killed", f"its transcript ends {doing}" if transcript.paths else "it has no transcript", "nothing"
