"""A machine that slept: a long silence while the model was to answer, which no tool and no person explains."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from rescue.findings.model import Hit
from rescue.journal import messages
from rescue.journal.lines import moment, read_lines
from rescue.journal.model import Attempt, Spot
from rescue.text import duration

# A request times out after ten minutes, and its retry leaves a line.
_SILENCE_SECONDS = 20 * 60


def sleeps_of(attempt: Attempt) -> Iterator[Hit]:
    if attempt.seconds < _SILENCE_SECONDS or len(attempt.transcripts) != 1 or attempt.revives:
        return
    path = attempt.transcripts[0]
    asked_at = None
    with suppress(OSError):
        lines = enumerate(read_lines(Path(path)), 1)
        for number, raw in islice(lines, attempt.first_line - 1, attempt.ending.spot.line or None):
            line = messages.decode(raw)
            if not line or line.type not in ("user", "assistant", "system"):
                continue
            now = moment(line.timestamp)
            is_an_answer = line.type == "assistant" and b'"<synthetic>"' not in raw  # which a reopened session gets
            if is_an_answer and now and asked_at and now - asked_at >= _SILENCE_SECONDS:
                message = f"Nothing happened for {duration(now - asked_at)} while it waited for the model."
                yield Hit(
                    "machine-slept", f"{message} The machine probably slept.", str(line.timestamp), Spot(path, number)
                )
            asked_at = now if line.type != "assistant" else None
