"""Go back to a transcript for what was not kept of it: a whole conversation, a line, or a whole input."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

from msgspec import Struct

from rescue.claude.markers import FORK_MARK, REVIVAL_LINE
from rescue.claude.transcripts import messages
from rescue.claude.transcripts.reader import lines_from
from rescue.claude.transcripts.tools import target_of
from rescue.journal.model import Attempt, Spot, ToolCall
from rescue.support.grouping import grouped
from rescue.support.lines import parse, read_lines
from rescue.support.patterns import regex

_END_OF_THE_COPY = f'{{"type":"{REVIVAL_LINE}"'.encode()
_NUMBERED_LINE = regex(r"(?m)^ *(\d+)[\t→](.*)$")  # how Read shows a file: "    12\tdef main():"


class Said(Struct):
    text: str


class Used(Struct):
    """A tool call with its whole input and output."""

    tool: str
    target: str
    input: Any
    output: str | None = None  # None if it was never answered
    failed: bool = False


def turns_of(attempt: Attempt) -> list[Said | Used]:
    """Return what the attempt said and did, in order."""
    turns: list[Said | Used] = []
    unanswered: dict[str, Used] = {}
    for line in filter(None, map(messages.decode, _own_lines(attempt))):
        if not line.message or line.is_api_error_message or line.type not in ("assistant", "user"):
            continue
        if line.type == "assistant" and line.message.text.strip():
            turns.append(Said(line.message.text))
        for block in line.message.blocks:
            if block.type == "tool_use":
                unanswered[block.id] = Used(block.name, target_of(block), messages.value_of(block.input))
                turns.append(unanswered[block.id])
            elif block.type == "tool_result" and (used := unanswered.pop(block.tool_use_id, None)):
                used.output = messages.text_of(block.content)
                used.failed = bool(block.is_error)
    return turns


def _own_lines(attempt: Attempt) -> Iterator[bytes]:
    for path in map(Path, attempt.transcripts):
        if not path.is_file():
            continue
        if attempt.forked:
            yield from lines_from(path, FORK_MARK.format(attempt=attempt.id).encode())
        elif attempt.revives:
            yield from dropwhile(lambda raw: not raw.startswith(_END_OF_THE_COPY), read_lines(path))
        elif attempt.inherits:
            yield from islice(read_lines(path), attempt.first_line - 1, None)
        else:
            yield from read_lines(path)


def still_reads_the_same(output_of_read: str, text_now: str) -> bool:
    """Return whether a file has the lines that the Read tool once showed of it."""
    lines_now = text_now.split("\n")
    shown = _NUMBERED_LINE.findall(output_of_read.replace("\r\n", "\n"))
    if not shown:
        return output_of_read.strip() == text_now.strip()
    return all(lines_now[int(number) - 1 : int(number)] == [text] for number, text in shown)


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def line_at(spot: Spot) -> str:
    with suppress(OSError, ValueError):
        for raw in islice(read_lines(Path(spot.file)), spot.line - 1, spot.line):
            return raw.decode("utf-8", "replace")
    return ""


def text_at(spot: Spot) -> str:
    """Return the line as it was written, followed by each string in it."""
    line = line_at(spot)
    try:
        return "\n".join([line, *strings_in(parse(line))])
    except ValueError:
        return ""


def never_shown(attempt: Attempt, texts: Iterable[str]) -> list[str]:
    """Return those of `texts` that are in no tool call of the attempt and in nothing that it was given."""
    unseen = [text for text in texts if not any(text in it.target or text in it.output for it in attempt.tools)]
    if not unseen:
        return []
    for path in attempt.transcripts:
        with suppress(OSError):
            for raw in read_lines(Path(path)):
                found = [text for text in unseen if text.encode("utf-8", "replace") in raw]
                # Its own words do not count, and newer runtimes repeat those in the log of each request.
                if found and b'"assistant"' not in raw and b'"api-request' not in raw[:40]:
                    unseen = [text for text in unseen if text not in found]
    return unseen


def full_inputs(calls: list[ToolCall]) -> Iterator[tuple[ToolCall, dict[str, Any]]]:
    """Yield each call with its whole input, such as what a Write wrote."""
    for file, in_file in grouped(calls, lambda call: call.file).items():
        by_line = grouped(in_file, lambda call: call.line)
        for number, raw in enumerate(read_lines(Path(file)), 1):
            if number in by_line:
                yield from _inputs_in(raw, by_line[number])


def _inputs_in(raw: bytes, calls: list[ToolCall]) -> Iterator[tuple[ToolCall, dict[str, Any]]]:
    line = messages.decode(raw)
    if not line or not line.message:
        return
    for block in line.message.blocks:
        alike = [call for call in calls if call.name == block.name and call.target == target_of(block)]
        given = messages.value_of(block.input)
        if not alike or not given:
            continue
        calls.remove(alike[0])  # one line can hold two calls with the same target
        if not isinstance(given, dict):
            given = {}
        yield alike[0], given
