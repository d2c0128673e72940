"""Count what a session's requests cost, from its transcripts and those of all its agents."""

import math
import os
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from rescue.claude.locate import is_agents_transcript
from rescue.claude.paths import SUBAGENTS
from rescue.claude.sessions import present_session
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


class _Request(NamedTuple):
    at: float
    tokens: float
    work: str  # the run or the subagent that made it; empty for the main session


class Meter:
    """The tokens of a session's requests since a given time. Each reading takes in only the lines that are new."""

    def __init__(self, config: Path, session: str, since: float) -> None:
        self.config = config
        self.session = session
        self.since = since  # so the copy that a revived agent goes on from does not count
        self._offsets: dict[Path, int] = {}
        self._requests: dict[str, _Request] = {}
        self._began: dict[str, float] = {}  # when each run or subagent did
        self._model = ""

    def read(self, until: float = math.inf) -> int:
        """Return the tokens up to `until`, and all those of the runs and subagents that had begun by then."""
        for path in self._transcripts():
            self._take_new_lines(path)
        counted = [it for it in self._requests.values() if self._began.get(it.work, it.at) <= until]
        return round(sum(request.tokens for request in counted))

    def _transcripts(self) -> set[Path]:
        paths = set(self.config.glob(f"projects/*/{self.session}.jsonl"))
        for session in {self.session, present_session(self.config, self.session)}:  # its runs go on after /clear
            paths.update(self.config.glob(f"projects/*/{session}/{SUBAGENTS}/**/agent-*.jsonl"))
        return paths

    def _take_new_lines(self, path: Path) -> None:
        offset, work = self._offsets.get(path, 0), _work_of(path)
        try:
            status = os.stat(path)
            if status.st_size <= offset:
                return
            with path.open("rb") as file:
                file.seek(offset)
                for raw in file:
                    if not raw.endswith(b"\n"):
                        break
                    if work and offset == 0:
                        self._take_first_line(raw, work)
                    offset += len(raw)
                    if b'"usage"' in raw or b'"compactMetadata"' in raw:
                        self._take(raw, work)
        except FileNotFoundError:  # a staged run that has been taken back
            return
        self._offsets[path] = offset

    def _take_first_line(self, raw: bytes, work: str) -> None:
        line = decode_as(raw, _Line)
        if line and (at := moment(line.timestamp)):
            self._began[work] = min(at, self._began.get(work, at))

    def _take(self, raw: bytes, work: str) -> None:
        line = decode_as(raw, _Line)
        at = moment(line.timestamp) if line else None
        if not line or not at or at < self.since:
            return
        if summary := line.compact_metadata:  # which no reply stands for
            tokens = summary.pre_tokens * price_of_a_cache_read(self._model) + summary.post_tokens
            self._requests[line.uuid] = _Request(at, tokens, work)
        elif line.type == "assistant" and line.message and line.message.usage:
            self._model = line.message.model
            tokens = tokens_of(line.message.usage, self._model)
            if earlier := self._requests.get(line.message.id):  # each line of a reply has the running count
                tokens = max(tokens, earlier.tokens)
            self._requests[line.message.id] = _Request(at, tokens, work)


def _work_of(transcript: Path) -> str:
    if not is_agents_transcript(transcript.name):
        return ""
    if transcript.parent.name == SUBAGENTS:
        return transcript.stem
    return transcript.parent.name


def dollars_noted_in(transcript: Path | None) -> float:
    """Return the cost that a session noted when it ended, by which it keeps to --max-budget-usd."""
    if not transcript:
        return 0.0
    for raw in reversed(list(read_lines(transcript, _COST_TAIL_BYTES))):
        line = parse_line(raw) if b'"cost-state"' in raw else None
        if isinstance(line, dict) and isinstance(line.get("totalCostUSD"), int | float):
            return float(line["totalCostUSD"])
    return 0.0
