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
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def text_at(spot: Spot) -> str:
    """The line as it was written, followed by each string in it."""
    with suppress(OSError, ValueError):
        for raw in islice(read_lines(Path(spot.file)), spot.line - 1, spot.line):
            line = raw.decode("utf-8", "replace")
            return "\n".join([line, *strings_in(parse(line))])
    return ""


def never_shown(attempt: Attempt, texts: Iterable[str]) -> list[str]:
    """Those of `texts` that are in no tool call of the attempt and in nothing that it was given."""
    unseen = [it for it in texts if not any(it in tool.target or it in tool.output for tool in attempt.tools)]
    for path in attempt.transcripts if unseen else ():
        with suppress(OSError):
            for raw in read_lines(Path(path)):
                if (
                    found := [it for it in unseen if it.encode("utf-8", "replace") in raw]
                ) and b'"assistant"' not in raw:
                    # Newer runtimes also log each request, which repeats the agent's own words.
                    unseen = unseen if b'"api-request' in raw[:40] else [it for it in unseen if it not in found]
    return unseen
