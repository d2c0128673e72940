"""An attempt's conversation in full, to hand its contents on."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from typing import Any

from rescue.journal.lines import read_lines
from rescue.journal.markers import FORK_MARK, REVIVAL_LINE
from rescue.journal.model import Attempt
from rescue.journal.transcripts import messages
from rescue.journal.transcripts.reader import lines_from
from rescue.journal.transcripts.tools import target_of

_END_OF_THE_COPY = f'{{"type":"{REVIVAL_LINE}"'.encode()
_NUMBERED_LINE = re.compile(r"(?m)^ *(\d+)[\t→](.*)$")  # how Read shows a file: "    12\tdef main():"


@dataclass
class Said:
    text: str


@dataclass
class Used:
    """A tool call with its whole input and output."""

    tool: str
    target: str
    input: Any
    output: str | None = None  # None if it was never answered
    failed: bool = False


def turns_of(attempt: Attempt) -> list[Said | Used]:
    """What the attempt said and did, in order."""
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
        else:
            yield from read_lines(path)


def still_reads_the_same(output_of_read: str, text_now: str) -> bool:
    """Whether a file has the lines that the Read tool once showed of it."""
    lines_now = text_now.split("\n")
    shown = _NUMBERED_LINE.findall(output_of_read.replace("\r\n", "\n"))
    if not shown:
        return output_of_read.strip() == text_now.strip()
    return all(lines_now[int(number) - 1 : int(number)] == [text] for number, text in shown)
