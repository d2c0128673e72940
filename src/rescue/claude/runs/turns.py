"""A session's own turns, and the delegations that only its main transcript knows of. Each is read as one call."""

import json
import os
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from rescue.claude.locate import RunFiles
from rescue.claude.requests import as_typed
from rescue.claude.transcripts import messages
from rescue.claude.transcripts.conversation import line_at
from rescue.claude.transcripts.model import Transcript
from rescue.claude.transcripts.reader import read_turn
from rescue.claude.transcripts.tools import has_invalid_input
from rescue.journal.model import Attempt, Call, Cause, Damage, Ending, Run, Spot, ToolCall, earliest, latest
from rescue.support.lines import parse, read_lines
from rescue.support.patterns import regex
from rescue.support.text import count

_FIRST_TYPE = regex(rb'"type":\s?"([\w-]+)"')
_TYPES_WITH_NO_MESSAGE = (b"progress", b"file-history-snapshot", b"queue-operation", b"api-request")
# What the runtime writes in the person's name: [Request interrupted by user], <local-command-stdout>…
_NOT_THE_PERSON = regex(r"\[Request interrupted|<(?:local-command|bash-|system-reminder)|This session is being")
_DELEGATING_TOOLS = ("Task", "Agent")
_FELL_WITH_ANOTHER = ("<tool_use_error>Sibling tool call errored", "<tool_use_error>Cancelled: parallel tool call")
_CONTEXT_CHARACTERS = 20_000
_LABEL_CHARACTERS = 40


def with_own_turns(run: Run, files: RunFiles) -> Run:
    """Add a session's own turns after its subagents, which keep the numbers that `plan` also gives them."""
    if not files.plain:
        return run
    own: list[Call] = []
    for session in map(Path, files.sessions):
        turns, unread = _read_turns(session)
        own += _calls_in(turns, run)
        if unread:
            damage = Damage("unreadable_lines", f"Could not read {count(unread, 'line')} of {session}.")
            run = replace(run, damage=(*run.damage, damage))
    if not own:
        return run
    first_number = max((call.number for call in run.calls), default=0) + 1
    own = [replace(call, number=number) for number, call in enumerate(own, first_number)]
    attempts = [attempt for call in own for attempt in call.attempts]
    return replace(
        run,
        calls=(*run.calls, *own),
        superseded=run.superseded | {call.id for call in own},  # no rescue is owed to any of them
        started=earliest(run.started, *(attempt.started for attempt in attempts)),
        ended=latest(run.ended, *(attempt.ended for attempt in attempts)),
        touched=files.last_activity,
    )


class _Turn(NamedTuple):
    spot: Spot  # of its first line
    transcript: Transcript


def _read_turns(session: Path) -> tuple[list[_Turn], int]:
    """Return the turns of a main transcript, and how many of its lines could not be read."""
    turns = []
    unread = 0
    try:
        for first_line, lines in _split_into_turns(session):
            transcript = read_turn(session, first_line, lines)
            unread += transcript.unread
            if _starts_a_turn(lines[0]):
                turns.append(_Turn(Spot(str(session), first_line), transcript))
    except FileNotFoundError:  # its subagents can outlast it
        pass
    except OSError:
        unread += 1
    return turns, unread


def _split_into_turns(session: Path) -> Iterator[tuple[int, list[bytes]]]:
    """Yield the lines before the first turn and those of each, after the number of the first of them."""
    first_line = 1
    lines: list[bytes] = []
    for number, raw in enumerate(read_lines(session), 1):
        first_type = _FIRST_TYPE.search(raw)
        if first_type and first_type[1] in _TYPES_WITH_NO_MESSAGE and raw.endswith(b"}\n"):
            raw = b"\n"  # which keeps the numbers of the others
        elif lines and _starts_a_turn(raw):
            yield first_line, lines
            first_line, lines = number, []
        lines.append(raw)
    if lines:
        yield first_line, lines


def _calls_in(turns: list[_Turn], run: Run) -> Iterator[Call]:
    context = ""
    for (spot, turn), following in zip_longest(turns, turns[1:]):
        prompt = turn.prompt or ""
        is_a_local_command = prompt.startswith("<command-name>") and not turn.tools
        if turn.last != "nothing" and not is_a_local_command:
            attempt = _attempt_of(turn, run.id, spot.line)
            label = " ".join(as_typed(prompt).split())[:_LABEL_CHARACTERS]
            call = Call(attempt.id, 0, f"turn: {label}", prompt=turn.prompt, attempts=(attempt,), standing=attempt)
            if following:
                call = replace(call, reaction=(following.spot, following.transcript.prompt or ""))
            yield replace(call, origin="turn", context=context)
            yield from _delegations(attempt, run)
        context = f"{context}\n{prompt}\n{turn.last_words}"[-_CONTEXT_CHARACTERS:]


def _starts_a_turn(raw: bytes) -> bool:
    if b'"user"' not in raw or b'"tool_use_id"' in raw:
        return False
    line = messages.decode(raw)
    if not line or line.type != "user" or not line.message or line.is_meta:
        return False
    return not _NOT_THE_PERSON.match(line.message.text)


def _attempt_of(turn: Transcript, run_id: str, first_line: int) -> Attempt:
    attempt = Attempt(
        id=f"{os.path.basename(turn.paths[0])[:8]}:{first_line}",
        run_id=run_id,
        ending=_ending_of(turn),
        transcripts=tuple(turn.paths),
        cwd=turn.cwd,
        started=turn.started,
        ended=turn.ended,
        tokens=turn.tokens,
        tools=tuple(turn.tools),
        first_line=first_line,
        said=tuple(turn.said or ()),
    )
    if attempt.completed:
        return replace(attempt, result=turn.last_words)
    return replace(attempt, last_words=turn.last_words)


def _ending_of(turn: Transcript) -> Ending:
    if turn.last == "limit":
        return Ending("usage_limit", turn.error, "null", turn.resets_at, turn.last_spot, turn.api_error)
    if turn.last == "error":
        return Ending("api_error", turn.error, "null", turn.resets_at, turn.last_spot, turn.api_error)
    if turn.last != "text":
        return Ending("stopped", "the turn was cut short", "nothing", spot=turn.last_spot)
    if turn.said:
        return Ending(spot=Spot(turn.paths[0], turn.said[-1][0]))
    return Ending(spot=turn.last_spot)


def _delegations(turn: Attempt, run: Run) -> Iterator[Call]:
    """Yield the turn's delegations.

    A launch with invalid input is only a slip of the tongue, if a later one got through.
    """
    launches = [tool for tool in turn.tools if tool.name in _DELEGATING_TOOLS]
    for place, tool in enumerate(launches):
        was_put_right = has_invalid_input(tool) and any(later.outcome == "ok" for later in launches[place:])
        if not was_put_right and (call := _delegation(tool, turn, run)):
            yield call


def _delegation(tool: ToolCall, turn: Attempt, run: Run) -> Call | None:
    """Read a delegation, unless it has a transcript, went to the background, was refused, or fell with another call."""
    if tool.unanswered or tool.fate or tool.output.startswith(_FELL_WITH_ANOTHER):
        return None
    spot = Spot(tool.file, tool.output_line)
    try:
        given, outcome = json.loads(tool.target), parse(line_at(spot)).get("toolUseResult")
        label, prompt = str(given.get("description", "")), str(given.get("prompt", ""))
    except (ValueError, AttributeError):
        return None
    attempt = Attempt(f"{turn.id}:{tool.output_line}", turn.run_id, Ending(spot=spot), cwd=turn.cwd)
    if isinstance(outcome, dict):
        if any(known.id == outcome.get("agentId") for known in run.attempts) or outcome.get("status") != "completed":
            return None
        blocks = [block for block in outcome.get("content") or () if isinstance(block, dict)]
        attempt = replace(attempt, result="\n".join(str(block.get("text", "")) for block in blocks))
    elif tool.outcome == "error" and not any(call.label == label or call.prompt == prompt for call in run.calls):
        attempt = replace(attempt, ending=Ending(_cause_of(tool.output), tool.output, "throw", spot=spot))
    else:
        return None
    return Call(attempt.id, 0, label, prompt=prompt, attempts=(attempt,), standing=attempt, origin="delegation")


def _cause_of(error: str) -> Cause:
    if "Agent stalled" in error[:80]:
        return "stall"
    if "terminated early" not in error:
        return "launch_failed"
    if " limit" in error:
        return "usage_limit"
    return "api_error"
