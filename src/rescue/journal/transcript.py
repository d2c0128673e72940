"""One agent's transcript: its prompt, its tool calls and how it ends. Only a small part of each line is kept."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rescue.journal import messages
from rescue.journal.lines import moment, read_lines
from rescue.journal.messages import Block, Line, Message
from rescue.journal.model import Fate, Spot, ToolCall
from rescue.journal.prompts import unframe

Last = Literal["nothing", "waiting", "tool", "text", "output", "limit", "error", "interrupted"]

READING_TOOLS = frozenset({"Read", "Grep", "Glob", "LS", "NotebookRead", "TodoWrite", "ToolSearch"})
WRITING_TOOLS = frozenset({"Write", "Edit", "MultiEdit", "NotebookEdit"})
_QUIET_TOOLS = READING_TOOLS | WRITING_TOOLS
_BOOKKEEPING = b'{"type":"api-request'  # a third of the lines that newer runtimes write
_START_OF_LINE = 400
_LONGER_THAN_AN_ERROR = 1500
_KEPT_OUTPUT = 200  # at each end
_KEPT_TARGET = 20_000
_TAIL_BYTES = 2**15
# What the middle of a long output is searched for, since an effect or a warning can be anywhere in it.
_TELLING_COMMAND = re.compile(r"\b(?:git (?:-\S+ \S+ )*(?:push|commit|add)|gh \w+ (?:create|comment))\b")
_TELLING_LINE = re.compile(r"(?m)^(?:https?://\S+|\[\S.* [0-9a-f]{7,}\].*|warning: .*| ?[*+! ] .* -> .*)$")
_DENIED = re.compile(
    r"Claude requested permissions|Permission (?:to use|for this)[^\n]*denied|PreToolUse:\w+ hook error"
    r"|This (?:Bash )?command (?:requires approval|contains multiple operations)"
)
_TIMED_OUT = re.compile(r"(?m)^Command timed out")
_INTERRUPTED = re.compile(r"\AExit code (?:130|137|143)\b|\[Request interrupted|\AThe user doesn't want to proceed")
_BACKGROUNDED = re.compile(r"(?m)^Command (?:running in background|did not complete .{0,60}moved to the background)")
_URL = re.compile(r"https?://[^\s\"'<>\\]+")


class _Input(Struct, gc=False):
    command: str = ""
    file_path: str = ""
    notebook_path: str = ""
    url: str = ""
    pattern: str = ""


_decode_input = msgspec.json.Decoder(_Input).decode


@dataclass(slots=True)
class Transcript:
    paths: list[str] = field(default_factory=list)
    prompt: str | None = None
    cwd: str = ""
    started: float | None = None
    ended: float | None = None
    tools: list[ToolCall] = field(default_factory=list)
    last: Last = "nothing"
    last_spot: Spot = field(default_factory=Spot)
    last_words: str = ""
    error: str = ""
    resets_at: float | None = None
    output: Any = None
    drafts: list[Any] = field(default_factory=list)
    mid_turn: bool = False  # its last text may have been leading up to a tool call
    nudged: bool = False  # the runtime asked it for structured output
    tokens: int = 0
    unread: int = 0


class _Reader:
    def __init__(self) -> None:
        self.seen = Transcript()
        self.open_calls: dict[str, int] = {}
        self.awaited_read = b""  # how the answer to the last call starts, if that call only reads
        self.offered: dict[str, Any] = {}
        self.usage: dict[str, int] = {}
        self.stamp: str | float | None = None
        self.file = ""
        self.number = 0

    def read(self, path: Path, lines: Iterator[bytes]) -> None:
        self.file = str(path)
        self.seen.paths.append(self.file)
        try:
            for number, raw in enumerate(lines, 1):
                if raw.startswith(_BOOKKEEPING):
                    continue
                if self.awaited_read and self.awaited_read in raw[:_START_OF_LINE] and self.passes_over(raw, number):
                    continue
                line = messages.decode(raw)
                if line is None:
                    self.seen.unread += raw.endswith(b"\n") and not raw.isspace()
                elif line.message and line.type == "assistant":
                    self.number, self.stamp = number, line.timestamp or self.stamp
                    self.assistant(line, line.message)
                elif line.message and line.type == "user":
                    self.number, self.stamp = number, line.timestamp or self.stamp
                    self.user(line, line.message)
        except OSError:
            self.seen.unread += 1

    def passes_over(self, raw: bytes, number: int) -> bool:
        """Most of the bytes in a transcript are files that were read. Their start says all that we need of them."""
        if len(raw) < _LONGER_THAN_AN_ERROR or len(self.open_calls) != 1 or not raw.endswith(b"}\n"):
            return False
        tools, index = self.seen.tools, self.open_calls.popitem()[1]
        tools[index] = replace(tools[index], outcome="ok", output_line=number)
        self.number, self.awaited_read = number, b""
        if self.seen.last != "output":
            self.seen.last = "waiting"
        return True

    def finish(self) -> Transcript:
        seen = self.seen
        seen.ended, seen.tokens = moment(self.stamp), sum(self.usage.values())
        seen.last_spot = Spot(self.file, self.number)
        return seen

    def user(self, line: Line, message: Message) -> None:
        seen = self.seen
        if seen.started is None:
            seen.started, seen.cwd = moment(line.timestamp), line.cwd
        answered = False
        for block in message.blocks:
            if block.type == "tool_result":
                self.tool_result(block)
                answered = True
        if answered:
            return
        text = message.text
        if text.startswith("[Request interrupted by user"):
            seen.last = seen.last if seen.last == "output" else "interrupted"
        elif line.is_meta or (text.startswith("<system-reminder>") and text.endswith("</system-reminder>")):
            seen.nudged |= "StructuredOutput" in text and seen.last == "text"
        elif seen.prompt is None and seen.last == "nothing":
            seen.prompt = unframe(text)
        elif seen.last != "output":
            seen.nudged |= "StructuredOutput" in text
            seen.last = "waiting"

    def assistant(self, line: Line, message: Message) -> None:
        seen = self.seen
        if usage := message.usage:
            spent = (usage.input_tokens or 0) + (usage.cache_creation_input_tokens or 0) + (usage.output_tokens or 0)
            if spent > self.usage.get(message.id, 0):  # each line of one message has the running count
                self.usage[message.id] = spent
        if line.is_api_error_message:
            if seen.last != "output":
                seen.last, seen.error = "limit" if line.error == "rate_limit" else "error", message.text
                seen.resets_at = moment(line.quota_limits.resets_at) if line.quota_limits else None
            return
        content, using = message.content, False
        text, blocks = (content, []) if isinstance(content, str) else ("", content)
        for block in blocks:
            if block.type == "tool_use":
                self.tool_use(block)
                using = True
            elif block.type == "text":
                text = f"{text}\n{block.text}" if text else block.text
        if text:
            seen.last_words = text
            if not using and seen.last != "output":
                seen.last = "waiting" if message.stop_reason in ("tool_use", "max_tokens") else "text"
                seen.mid_turn = message.stop_reason is None

    def tool_use(self, block: Block) -> None:
        seen, name = self.seen, block.name
        self.open_calls[block.id] = len(seen.tools)
        self.awaited_read = b'"tool_use_id":"%b"' % block.id.encode() if name in READING_TOOLS else b""
        if name == "StructuredOutput":
            self.offered[block.id] = messages.value_of(block.input)
        seen.tools.append(ToolCall(name, _target(block), self.file, self.number))
        if seen.last != "output":
            seen.last = "tool"

    def tool_result(self, block: Block) -> None:
        seen = self.seen
        if seen.last != "output":
            seen.last = "waiting"
        if (index := self.open_calls.pop(block.tool_use_id, None)) is None:
            return
        call = seen.tools[index]
        outcome: Literal["ok", "error"] = "error" if block.is_error else "ok"
        output: str = ""
        fate: Fate = ""
        if block.is_error or call.name not in _QUIET_TOOLS:
            text = messages.text_of(block.content)
            output, fate = _excerpt(call, text), _fate(call, text, outcome)
        seen.tools[index] = ToolCall(call.name, call.target, call.file, call.line, outcome, output, self.number, fate)
        if call.name == "StructuredOutput":
            offered = self.offered.pop(block.tool_use_id, None)
            if block.is_error:
                seen.drafts.append(offered)
            else:
                seen.last, seen.output = "output", offered


def _target(block: Block) -> str:
    if block.name == "StructuredOutput":
        return ""
    if not block.name.startswith("mcp__"):
        try:
            given = _decode_input(block.input)
            if target := given.command or given.file_path or given.notebook_path or given.url or given.pattern:
                return target
        except (ValueError, msgspec.DecodeError):
            pass
    value = messages.value_of(block.input)
    if isinstance(value, dict):
        value = {name: item for name, item in value.items() if len(str(item)) < _KEPT_TARGET}
    return msgspec.json.encode(value).decode()


def _fate(call: ToolCall, text: str, outcome: str) -> Fate:
    """From the runtime's own words, at the start of a line, so that output which only quotes them does not count."""
    if outcome == "error" and _DENIED.match(text):
        return "denied"
    if outcome == "error" and _TIMED_OUT.search(text):
        return "timed_out"
    if outcome == "error" and _INTERRUPTED.search(text, 0, 200):
        return "interrupted"
    return "backgrounded" if call.name == "Bash" and "background" in text and _BACKGROUNDED.search(text) else ""


def _excerpt(call: ToolCall, text: str) -> str:
    if len(text) <= 2 * _KEPT_OUTPUT:
        return text
    if call.name.startswith(("mcp__", "Web")):
        middle = list(dict.fromkeys(_URL.findall(text)))[:100]
    else:
        may_tell = "://" in text or " -> " in text or "warning: " in text or "] " in text
        middle = _TELLING_LINE.findall(text)[:40] if may_tell and _TELLING_COMMAND.search(call.target) else []
    # Cutting at white space keeps half a URL from passing for a whole one.
    head, tail = text[:_KEPT_OUTPUT], text[-_KEPT_OUTPUT:]
    head = head[: max(head.rfind(" "), head.rfind("\n"), 0)]
    return "\n".join([head, "...", *middle, "..." + tail])


def read_transcript(paths: list[Path]) -> Transcript:
    """Read an agent's transcript, which `/clear` may have split between sessions."""
    reader = _Reader()
    for path in sorted(paths, key=lambda path: read_start(path).started or 0) if paths[1:] else paths:
        reader.read(path, read_lines(path))
    return reader.finish()


def read_start(path: Path) -> Transcript:
    """Only the prompt, the folder and the time at which it started."""
    reader = _Reader()
    reader.read(path, islice(read_lines(path, only_some=True), 2))
    return reader.finish()


def read_end(paths: list[Path]) -> Transcript:
    """Only how it ends, for views that cover many runs."""
    for tail in (_TAIL_BYTES, _TAIL_BYTES * 32):
        reader = _Reader()
        reader.seen.prompt = ""
        reader.read(paths[-1], read_lines(paths[-1], tail))
        if reader.seen.last != "nothing" and not paths[1:]:
            seen = reader.finish()
            seen.prompt, seen.started, seen.tools, seen.tokens = None, None, [], 0
            return seen
    return read_transcript(paths)


def full_inputs(calls: list[ToolCall]) -> Iterator[tuple[ToolCall, dict[str, Any]]]:
    """Go back to the transcript for the whole input of these calls, such as what a Write wrote."""
    for file in dict.fromkeys(call.file for call in calls):
        wanted: dict[int, list[ToolCall]] = {}
        for call in calls:
            if call.file == file:
                wanted.setdefault(call.line, []).append(call)
        for number, raw in enumerate(read_lines(Path(file)), 1):
            line = messages.decode(raw) if number in wanted else None
            for block in line.message.blocks if line and line.message else ():
                given, same = messages.value_of(block.input), (block.name, _target(block))
                if (found := next((it for it in wanted[number] if (it.name, it.target) == same), None)) and given:
                    wanted[number].remove(found)
                    yield found, given if isinstance(given, dict) else {}
