"""Decide how an attempt ended. The runtime's own words for it ("done", "completed") are never enough."""

import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.api_errors import is_a_gateways_cap
from rescue.claude.markers import CANNOT_TELL_IF_CONTINUED, CLASSIFIER_IS_OUT, HALTED, LACKED_TOOL, NOT_CONTINUED
from rescue.claude.runs.entries import JournalEntry
from rescue.claude.runs.notices import TaskNotice
from rescue.claude.runs.record import Record, Row
from rescue.claude.runs.resets import reset_time
from rescue.claude.transcripts.model import Transcript
from rescue.journal.model import CANCELLED, ApiError, Ending, Returned, Spot
from rescue.support.lines import parse
from rescue.support.patterns import regex

_LONGEST_WHOLE_PREVIEW = 300
_NO_OUTPUT = "agent({schema}): subagent completed without calling StructuredOutput"

# "You've hit your session limit · resets 7:52am (UTC)", "5-hour limit reached", "You're out of extra usage"
LIMIT_MESSAGE = regex(
    r"^(?:you.ve (?:hit|reached) your [\w '-]{0,40}limit|(?:claude ai )?(?:usage|5-hour|weekly|session) limit reached"
    r"|you.re out of (?:extra )?usage(?: credits)?)(?:\.?$|\s?[·∙|].{0,200}$|\. (?:Resets|Run /|Visit ).{0,200}$)",
    re.IGNORECASE,
)
# "API Error: 529 Overloaded", "Prompt is too long", "Invalid API key · Please run /login"
API_ERROR_MESSAGE = regex(
    r"^(?:(?:Please run /login · )?API Error(?:: | \().{0,600}$|(?:Prompt is too long|Request timed out"
    r"|Credit balance is too low|(?:Invalid API key|Not logged in|OAuth token \w+)(?: · .{0,80})?)\.?$)"
)
# An agent may begin its own answer with an error's words. More than twelve words and no JSON is taken for that.
PROSE = regex(r"^(?:[^\s{]+\s+){12}[^{]+$")
# In auto mode the classifier's review comes before a result, also before the blank one of an agent that a hook stopped.
REVIEW_ALONE = regex(
    r"^(?:SECURITY WARNING: |Note: [^\n]{0,120}safety classifier)[^\n]*before acting on (?:them|its output)\.$"
)


class Evidence(Struct):
    entry: JournalEntry
    transcript: Transcript
    row: Row | None
    record: Record | None  # only if it was written after this attempt began
    restarted: bool  # the same key was started again
    notice: TaskNotice | None = None  # for a plain subagent, unless it has been at work since

    @property
    def row_state(self) -> str:
        if not self.row:
            return ""
        return self.row.state


def judge(evidence: Evidence) -> tuple[Ending, Any]:
    """Return how the attempt ended, and the value that it returned or was about to."""
    stop, spot = evidence.transcript.stopped_by_hook, evidence.transcript.last_spot
    if stop.startswith(LACKED_TOOL):
        return Ending("lacked_tool", stop.removeprefix(LACKED_TOOL), "nothing", spot=spot, at_a_refusal=True), None
    if stop == CLASSIFIER_IS_OUT:
        message, outage = "auto mode's classifier could not be reached", ApiError("server_error")
        return Ending("api_error", message, "nothing", spot=spot, error=outage, at_a_refusal=True), None
    if stop == CANNOT_TELL_IF_CONTINUED:
        return Ending("unverified", "it was stopped before its first step", "nothing"), None
    if stop == HALTED:
        return Ending("stopped", "rescue stopped it", "nothing", spot=spot), None
    if stop == NOT_CONTINUED:
        return Ending("not_continued", "it was started afresh, and stopped before its first step", "nothing"), None
    ending, value = _judge(evidence)
    if ending.cause == "api_error" and is_a_gateways_cap(ending.message):
        ending = replace(ending, resets_at=_resets_at(ending.message, evidence))
    if ending.cause in ("usage_limit", "api_error"):
        ending = replace(ending, error=evidence.transcript.api_error)
    return ending, value


def _judge(evidence: Evidence) -> tuple[Ending, Any]:
    entry, transcript = evidence.entry, evidence.transcript
    if entry.returned:
        return _judge_value(entry.result, entry.spot, evidence), entry.result
    if evidence.row and evidence.row.skipped:
        return Ending("skipped", "you stopped it under /workflows", "null", spot=entry.spot), None
    if transcript.last == "output":
        return Ending(spot=transcript.last_spot), transcript.output

    if transcript.last == "text" and _was_cut_off_mid_turn(evidence):
        transcript.last = "waiting"
    if transcript.last == "text" and _last_words_are_the_result(evidence):
        return _judge_value(transcript.last_words, transcript.last_spot, evidence), transcript.last_words
    if transcript.last == "nothing" and evidence.row:
        previewed = _result_in_preview(evidence.row)
        if previewed is not None:
            return _judge_value(previewed, entry.spot, evidence), previewed

    spot = transcript.last_spot if transcript.last_spot.line else entry.spot
    return replace(_why_no_result(evidence), spot=spot), None


def _was_cut_off_mid_turn(evidence: Evidence) -> bool:
    notice = evidence.notice
    if evidence.transcript.mid_turn and notice and (notice.was_stopped or notice.stall):
        return True
    if not evidence.transcript.mid_turn or evidence.entry.failed or evidence.row_state == "done":
        return False
    # Some runtimes leave even a last message open. But a journal that saw it start would have its result.
    journal_saw_it_start = bool(evidence.entry.key)
    announces_more = evidence.transcript.last_words.rstrip().endswith(":")
    return journal_saw_it_start or announces_more


def _last_words_are_the_result(evidence: Evidence) -> bool:
    owed_structured_output = evidence.transcript.nudged or evidence.transcript.drafts
    if owed_structured_output or evidence.entry.failed or evidence.restarted:
        return False
    row = evidence.row
    recorded_with_no_result = row and row.state in ("error", "done") and row.result_preview is None
    return not recorded_with_no_result


def _result_in_preview(row: Row) -> Any:
    """Return the result from the record, which previews each. A short preview is the result itself."""
    preview = row.result_preview
    if row.state != "done" or preview is None:
        return None
    if len(preview) > _LONGEST_WHOLE_PREVIEW or preview.endswith(("…", "...")):
        return None
    try:
        value = parse(preview)
    except ValueError:
        return preview
    if isinstance(value, dict):
        return value
    return preview


def _resets_at(message: str, evidence: Evidence) -> float | None:
    said_at = evidence.transcript.ended or (evidence.record or Record()).ended
    return evidence.transcript.resets_at or reset_time(message, said_at)


def _judge_value(value: Any, spot: Spot, evidence: Evidence) -> Ending:
    """Judge a returned value.

    A value that was returned may still be blank, or be the runtime's message of a limit or an error.
    """
    if value is None or (isinstance(value, str) and not value.strip()):
        return Ending("empty_result", "its result is blank", spot=spot)
    if not isinstance(value, str):
        return Ending(spot=spot)

    text = value.strip()
    if REVIEW_ALONE.match(text):
        return Ending("empty_result", "its result is only the classifier's review", spot=spot)
    transcript = evidence.transcript
    repeats_the_error = transcript.last in ("limit", "error") and text == transcript.error.strip()
    if LIMIT_MESSAGE.match(text) or (repeats_the_error and transcript.last == "limit"):
        return Ending("usage_limit", text, "value", _resets_at(text, evidence), spot)
    explains_an_error = transcript.last == "text" and PROSE.match(text)
    if repeats_the_error or (API_ERROR_MESSAGE.match(text) and not explains_an_error):
        return Ending("api_error", text, spot=spot)
    return Ending(spot=spot)


def _why_no_result(evidence: Evidence) -> Ending:
    """Return how an attempt with no result ended. The surest signs come first."""
    last = evidence.transcript.last
    error = (evidence.row or Row()).error
    if last in ("limit", "error"):
        error = evidence.transcript.error
    if last == "limit" or LIMIT_MESSAGE.match(error):
        # 2.1.154 takes a limit for an agent that ended without its structured output, and throws.
        returned: Returned = "throw" if evidence.row_state == "done" else "null"
        return Ending("usage_limit", error, returned, _resets_at(error, evidence))
    if last == "error":
        return Ending("api_error", error, "null")
    if evidence.notice and evidence.notice.stall:
        return Ending("stall", evidence.notice.stall, "null")
    if evidence.notice and evidence.notice.was_stopped:
        return Ending("stopped", CANCELLED, "null")
    if re.search(r"(?i)\bstall", error):
        return Ending("stall", error, "throw")
    if last == "text" or "StructuredOutput" in error:
        return Ending("no_structured_output", error or _NO_OUTPUT, "throw")
    if last == "interrupted" and evidence.restarted:
        return Ending("stall", "interrupted and started again under the same key", "nothing")
    if ending := _ending_with_the_run(evidence):
        return ending
    if last == "interrupted":
        return Ending("interrupted", "a person, the stall watchdog or the end of the script interrupted it", "nothing")
    if error:
        return Ending("api_error", error, "null")
    if evidence.row and evidence.row_state == "done" and evidence.row.result_preview and not evidence.entry.failed:
        return Ending("result_lost", "the record says that it gave a result, and keeps only the start of it", "nothing")
    if evidence.entry.failed or evidence.row_state in ("done", "error"):
        return Ending("unknown", "no result was recorded, and no transcript says why", "null")
    if not evidence.transcript.paths:
        return Ending("process_killed", "it has no transcript", "nothing")
    where = {"tool": "during a tool call", "waiting": "while it waited for the model"}.get(last, "early")
    return Ending("process_killed", f"its transcript ends {where}", "nothing")


def _ending_with_the_run(evidence: Evidence) -> Ending | None:
    """Return the ending of an attempt that was in flight when the run wrote its record."""
    record = evidence.record
    row = evidence.row
    was_in_flight = not row or row.state in ("progress", "start") or evidence.transcript.last == "interrupted"
    if not record or not was_in_flight:
        return None
    if record.status == "killed":
        return Ending("stopped", "the run was stopped", "nothing")
    if not row or row.state == "error":
        return None
    if record.status == "failed":
        return Ending("script_error", "the script threw", "nothing")
    return Ending("interrupted", "the script may have returned without waiting for it", "nothing")
