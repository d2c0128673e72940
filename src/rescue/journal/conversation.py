"""An attempt's conversation in full: to hand its contents on, or to go on with it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import Struct

from rescue.journal import messages
from rescue.journal.headless import REVIVAL_MARK
from rescue.journal.lines import parse, read_document, read_lines
from rescue.journal.model import Attempt
from rescue.journal.shapes import fit
from rescue.journal.tools import target_of
from rescue.journal.transcript import lines_from

_TAIL_SIZES = (2**16, 2**22)  # in bytes; the second is for last lines that are longer than the first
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
        if attempt.revives:
            yield from lines_from(path, REVIVAL_MARK.format(attempt=attempt.id).encode())
        else:
            yield from read_lines(path)


def still_reads_the_same(output_of_read: str, text_now: str) -> bool:
    """Whether a file has the lines that the Read tool once showed of it."""
    lines_now = text_now.split("\n")
    shown = _NUMBERED_LINE.findall(output_of_read.replace("\r\n", "\n"))
    if not shown:
        return output_of_read.strip() == text_now.strip()
    return all(lines_now[int(number) - 1 : int(number)] == [text] for number, text in shown)


class _Usage(Struct):
    input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0


class _Reply(Struct):
    model: str = ""
    usage: _Usage | None = None


class _ToolLimits(Struct, rename="camel"):
    disallowed_tools: list[str] = []


class _Line(Struct, rename="camel"):
    type: str = ""
    version: str = ""
    git_branch: str = ""
    effort: str = ""
    is_api_error_message: bool = False
    tool_limits: _ToolLimits | None = None
    message: _Reply | None = None


class _Meta(Struct, rename="camel"):
    agent_type: str = ""


@dataclass
class Setting:
    """How an agent was set up, as the last lines of its conversation show. Older runtimes record less."""

    model: str = ""
    effort: str = ""
    branch: str = ""  # of the session's checkout, even for an agent with a worktree
    version: tuple[int, ...] = ()
    context_tokens: int = 0  # the length of the conversation
    withheld_tools: list[str] = field(default_factory=list)


def setting_of(attempt: Attempt) -> Setting:
    setting = Setting()
    if not attempt.transcripts:
        return setting
    for tail_bytes in _TAIL_SIZES:
        for line in _last_messages(Path(attempt.transcripts[-1]), tail_bytes):
            _take(line, setting)
            if setting.model:
                return setting
    return setting


def _last_messages(path: Path, tail_bytes: int) -> Iterator[_Line]:
    """Newest first."""
    try:
        tail = list(read_lines(path, tail_bytes))
    except OSError:
        return
    for raw in reversed(tail):
        line = fit(_parsed(raw), _Line)
        if line and line.type in ("assistant", "user"):
            yield line


def _take(line: _Line, setting: Setting) -> None:
    setting.branch = setting.branch or line.git_branch
    setting.version = setting.version or tuple(map(int, re.findall(r"\d{1,9}", line.version)))
    if line.tool_limits:
        setting.withheld_tools = line.tool_limits.disallowed_tools
    reply = line.message
    # The runtime writes some replies itself, under the model "<synthetic>".
    if line.type != "assistant" or not reply or line.is_api_error_message or reply.model.startswith("<"):
        return
    setting.model = reply.model
    setting.effort = line.effort
    if usage := reply.usage:
        setting.context_tokens = usage.input_tokens + usage.cache_creation_input_tokens + usage.cache_read_input_tokens


def agent_type_of(attempt: Attempt) -> str:
    """The type that the runtime started it as, if it noted one."""
    for path in attempt.transcripts:
        meta = read_document(Path(path.removesuffix(".jsonl") + ".meta.json"), _Meta)
        if meta:
            return meta.agent_type
    return ""


def write_resumable_copy(attempt: Attempt, target: Path) -> None:
    """`claude --resume` refuses an agent's own file, and takes this copy for the conversation of a main session."""
    stand_ins: dict[str, Any] = {}  # for each line that is left out, the line before it
    with target.open("w", encoding="ascii") as copy:
        for path in attempt.transcripts:
            for line in map(_parsed, read_lines(Path(path))):
                if not isinstance(line, dict) or not isinstance(line.get("uuid"), str):
                    continue  # bookkeeping, or the line that the kill cut short
                parent = line.get("parentUuid")
                line["parentUuid"] = stand_ins.get(str(parent), parent)
                if line.get("isApiErrorMessage"):
                    stand_ins[line["uuid"]] = line["parentUuid"]
                    continue
                line["isSidechain"] = False
                line.pop("agentId", None)
                copy.write(json.dumps(line, separators=(",", ":")) + "\n")


def _parsed(raw: bytes) -> Any:
    try:
        return parse(raw.decode("utf-8", "replace"))
    except ValueError:
        return None
