"""Count what a session's requests cost, from its transcripts and those of all its agents."""

import math
import os
from pathlib import Path

from msgspec import Struct

from rescue.claude.paths import SUBAGENTS
from rescue.claude.transcripts.messages import Line, Usage, decode_as
from rescue.support.lines import moment, parse_line, read_lines
from rescue.support.patterns import regex

_MODEL = regex(r"(?P<family>fable|mythos|opus|sonnet)-(?P<major>\d)(?:[-.](?P<minor>\d)\b)?")  # claude-opus-5-5
# The price of a cache read, as a share of that of plain input, from each of these versions on.
_CHEAPER_READS = {
    "fable": ((5, 1), 0.025),
    "mythos": ((5, 1), 0.025),
    "opus": ((5, 5), 0.05),
    "sonnet": ((5, 5), 0.05),
}
CACHE_READ = 0.1  # on every other model
_COST_TAIL_BYTES = 2**16


class _Compaction(Struct, rename="camel"):
    pre_tokens: int = 0
    post_tokens: int = 0


class _Line(Line, rename="camel"):
    uuid: str = ""
    compact_metadata: _Compaction | None = None


def price_of_a_cache_read(model: str) -> float:
    """Return what a token read from the cache costs, in tokens of plain input. An unknown model pays the most."""
    found = _MODEL.search(model)
    if not found:
        return CACHE_READ
    since, price = _CHEAPER_READS[found["family"]]
    if (int(found["major"]), int(found["minor"] or 0)) >= since:
        return price
    return CACHE_READ


def tokens_of(usage: Usage, model: str) -> float:
    """Return what one request counts for under a cap."""
    return usage.tokens + (usage.cache_read_input_tokens or 0) * price_of_a_cache_read(model)


class Meter:
    """The tokens of a session's requests since a given time. Each reading takes in only the lines that are new."""

    def __init__(self, config: Path, session: str, since: float) -> None:
        self.config = config
        self.session = session
        self.since = since  # so the copy that a revived agent goes on from does not count
        self._offsets: dict[Path, int] = {}
        self._requests: dict[str, tuple[float, float]] = {}  # the time and the tokens of each
        self._model = ""

    def read(self, until: float = math.inf) -> int:
        for path in self._transcripts():
            self._take_new_lines(path)
        return round(sum(tokens for at, tokens in self._requests.values() if at <= until))

    def _transcripts(self) -> list[Path]:
        main = self.config.glob(f"projects/*/{self.session}.jsonl")
        agents = self.config.glob(f"projects/*/{self.session}/{SUBAGENTS}/**/agent-*.jsonl")
        return [*main, *agents]

    def _take_new_lines(self, path: Path) -> None:
        offset = self._offsets.get(path, 0)
        try:
            status = os.stat(path)
            if status.st_size <= offset:
                return
            with path.open("rb") as file:
                file.seek(offset)
                for raw in file:
                    if not raw.endswith(b"\n"):
                        break
                    offset += len(raw)
                    if b'"usage"' in raw or b'"compactMetadata"' in raw:
                        self._take(raw)
        except FileNotFoundError:  # a staged run that has been taken back
            return
        self._offsets[path] = offset

    def _take(self, raw: bytes) -> None:
        line = decode_as(raw, _Line)
        at = moment(line.timestamp) if line else None
        if not line or not at or at < self.since:
            return
        if summary := line.compact_metadata:  # which no reply stands for
            tokens = summary.pre_tokens * price_of_a_cache_read(self._model) + summary.post_tokens
            self._requests[line.uuid] = (at, tokens)
        elif line.type == "assistant" and line.message and line.message.usage:
            self._model = line.message.model
            _, so_far = self._requests.get(line.message.id, (at, 0))  # each line of a reply has the running count
            self._requests[line.message.id] = (at, max(so_far, tokens_of(line.message.usage, self._model)))


def dollars_noted_in(transcript: Path | None) -> float:
    """Return the cost that a session noted when it ended, by which it keeps to --max-budget-usd."""
    if not transcript:
        return 0.0
    for raw in reversed(list(read_lines(transcript, _COST_TAIL_BYTES))):
        line = parse_line(raw) if b'"cost-state"' in raw else None
        if isinstance(line, dict) and isinstance(line.get("totalCostUSD"), int | float):
            return float(line["totalCostUSD"])
    return 0.0
