"""A transcript as a plain series of steps: what was said, what was run and what came back, each with its line."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from rescue.claude.tool_names import INTERRUPTED
from rescue.claude.transcripts import messages
from rescue.claude.transcripts.tools import target_of
from rescue.journal.model import Spot
from rescue.support.lines import moment, parse_line, read_lines
from rescue.support.patterns import regex

StepKind = Literal["prompt", "agent", "call", "output", "error", "interruption"]

_LINES_AROUND = 300  # most of them may be bookkeeping
_TOOL_RESULT = b'"tool_use_id"'
_SAID_MID_TURN = b'"queued_command"'
# What the runtime writes in the person's name
_NOT_THE_PERSON = regex(r"\s*(?:<(?:local-command|bash-|system-reminder|task-notif|teammate)|This session is being)")
_REJECTED = "The user doesn't want to proceed"
_WORDS_OF_REJECTION = "the user said:"


class TranscriptStep(NamedTuple):
    line: int
    kind: StepKind
    text: str  # whole
    tool: str = ""  # for a call
    call_id: str = ""  # the same for a call and its output


def words_in(path: str) -> Iterator[TranscriptStep]:
    """Give what the agent said, what it was told, and where the person stopped it."""
    rejected = _REJECTED.encode()
    for number, raw in _numbered_lines(path):
        if _TOOL_RESULT not in raw or rejected in raw:
            yield from (step for step in _steps_of(number, raw) if step.kind in ("prompt", "agent", "interruption"))


def outputs_in(path: str, is_wanted: Callable[[int, bytes], bool]) -> Iterator[TranscriptStep]:
    """Give the whole output in each line that is wanted. `is_wanted` gets a line's number and its bytes."""
    for number, raw in _numbered_lines(path):
        if is_wanted(number, raw):
            yield from (step for step in _steps_of(number, raw) if step.kind in ("output", "error"))


def steps_around(spot: Spot) -> list[TranscriptStep]:
    """Return the steps on both sides of a line, and the last prompt before it however far back that is."""
    before: deque[tuple[int, bytes]] = deque(maxlen=_LINES_AROUND)
    last_prompt: list[TranscriptStep] = []
    lines = _numbered_lines(spot.file)
    for number, raw in islice(lines, spot.line):
        before.append((number, raw))
        if _TOOL_RESULT not in raw and b'"user"' in raw:
            last_prompt = [step for step in _steps_of(number, raw) if step.kind == "prompt"] or last_prompt
    steps = list(_steps_in([*before, *islice(lines, _LINES_AROUND)]))
    return [prompt for prompt in last_prompt if prompt not in steps] + steps


def _numbered_lines(path: str) -> Iterator[tuple[int, bytes]]:
    with suppress(OSError, ValueError):
        yield from enumerate(read_lines(Path(path)), 1)


def _steps_in(lines: Iterable[tuple[int, bytes]]) -> Iterator[TranscriptStep]:
    for number, raw in lines:
        yield from _steps_of(number, raw)


def _steps_of(number: int, raw: bytes) -> Iterator[TranscriptStep]:
    line = messages.decode(raw)
    if not line or line.is_meta:
        return
    if line.type == "attachment" and _SAID_MID_TURN in raw:
        attachment = parse_line(raw).get("attachment")
        if isinstance(attachment, dict):
            yield from _prompt(number, messages.text_of(attachment.get("prompt")))
    if not line.message or line.type not in ("assistant", "user"):
        return

    if line.type == "user":
        yield from _prompt(number, line.message.text)
    elif line.message.text.strip():
        yield TranscriptStep(number, "error" if line.is_api_error_message else "agent", line.message.text)
    for block in line.message.blocks:
        if block.type == "tool_use":
            yield TranscriptStep(
                number, "call", target_of(block) or str(messages.value_of(block.input)), block.name, block.id
            )
        elif block.type == "tool_result":
            result = _result(number, messages.text_of(block.content), bool(block.is_error))
            yield result._replace(call_id=block.tool_use_id)


def _prompt(number: int, text: str) -> Iterator[TranscriptStep]:
    if text.startswith(INTERRUPTED):
        yield TranscriptStep(number, "interruption", text)
    elif text.strip() and not _NOT_THE_PERSON.match(text):
        yield TranscriptStep(number, "prompt", text)


def _result(number: int, text: str, is_error: bool) -> TranscriptStep:
    if not is_error:
        return TranscriptStep(number, "output", text)
    if text.startswith(_REJECTED):
        persons_words = text.partition(_WORDS_OF_REJECTION)[2].strip()
        return TranscriptStep(number, "interruption", persons_words or _REJECTED)
    return TranscriptStep(number, "error", text)


def waits_for_the_model(path: str, first_line: int, last_line: int) -> Iterator[tuple[float, str, Spot]]:
    """Give the seconds before each answer of the model, with that answer's time as written and its place."""
    asked_at = None
    for number, raw in islice(_numbered_lines(path), first_line - 1, last_line or None):
        line = messages.decode(raw)
        if not line or line.type not in ("user", "assistant", "system"):
            continue
        now = moment(line.timestamp)
        if line.type != "assistant":
            asked_at = now
            continue
        is_made_up = b'"<synthetic>"' in raw  # which a reopened session gets
        if now and asked_at and not is_made_up:
            yield now - asked_at, str(line.timestamp), Spot(path, number)
        asked_at = None
