"""Go back to the evidence to see whether it really holds some text."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from rescue.journal.lines import parse, read_lines
from rescue.journal.model import Attempt, Spot


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for item in value.values():
            yield from strings_in(item)
    elif isinstance(value, list):
        for item in value:
            yield from strings_in(item)


def line_at(spot: Spot) -> str:
    with suppress(OSError, ValueError):
        for raw in islice(read_lines(Path(spot.file)), spot.line - 1, spot.line):
            return raw.decode("utf-8", "replace")
    return ""


def text_at(spot: Spot) -> str:
    """The line as it was written, followed by each string in it."""
    line = line_at(spot)
    try:
        return "\n".join([line, *strings_in(parse(line))])
    except ValueError:
        return ""


def never_shown(attempt: Attempt, texts: Iterable[str]) -> list[str]:
    """Those of `texts` that are in no tool call of the attempt and in nothing that it was given."""
    unseen = [text for text in texts if not _is_in_a_tool_call(text, attempt)]
    if not unseen:
        return []
    for path in attempt.transcripts:
        with suppress(OSError):
            for raw in read_lines(Path(path)):
                found = [text for text in unseen if text.encode("utf-8", "replace") in raw]
                if found and not _holds_the_agents_own_words(raw):
                    unseen = [text for text in unseen if text not in found]
    return unseen


def _is_in_a_tool_call(text: str, attempt: Attempt) -> bool:
    return any(text in tool.target or text in tool.output for tool in attempt.tools)


def _holds_the_agents_own_words(raw: bytes) -> bool:
    # Newer runtimes also log each request, which repeats the agent's own words.
    return b'"assistant"' in raw or b'"api-request' in raw[:40]
