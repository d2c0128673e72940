"""One agent's transcript: its prompt, its tool calls and how it ends. Only a small part of each line is kept.

A run can hold a gigabyte of these. `_Reader` has long methods because a function call for each line costs time.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from sys import intern
from typing import Any, Literal, Self

from msgspec.structs import astuple, replace

from rescue.claude.markers import REVIVAL_LINE
from rescue.claude.transcripts import messages
from rescue.claude.transcripts.inherited import task_of_an_heir
from rescue.claude.transcripts.messages import Block, Line, Message, Usage
from rescue.claude.transcripts.model import Transcript
from rescue.claude.transcripts.prompts import relayed_request, unframe
from rescue.claude.transcripts.tools import (
    READING_TOOLS,
    STRUCTURED_OUTPUT,
    WRITING_TOOLS,
    excerpt_of,
    fate_of,
    target_of,
    wanted_approval,
)
from rescue.journal.model import ApiError, Fate, Spot, ToolCall
from rescue.support.lines import moment, parse_line, read_lines

_QUIET_TOOLS = READING_TOOLS | WRITING_TOOLS  # their output is kept only if it is an error
_BOOKKEEPING = b'{"type":"api-request'  # a third of the lines that newer runtimes write
_START_OF_LINE = 400
_LONGER_THAN_AN_ERROR = 1500  # of a tool that reads; one that edits may quote all that it was given
_IS_ERROR = b'"is_error":true'  # inside a text, its quotes would be escaped
_STOPPED_BY_A_HOOK = b'"type":"hook_stopped_continuation"'
_TAIL_SIZES = (2**15, 2**20)  # in bytes; the second is for a last line that is longer than the first


def read_transcript(files: Iterable[str | Path]) -> Transcript:
    """Read an agent's transcript, which `/clear` may have split between sessions."""
    paths = list(map(Path, files))
    if len(paths) > 1:
        paths.sort(key=lambda path: read_start(path).started or 0)
    reader = _Reader()
    for path in paths:
        reader.read(path, read_lines(path))
    return reader.finish()


def read_continuation(path: Path, mark: bytes) -> Transcript:
    """Read a conversation from the message that holds `mark`. What comes before is a copy of another transcript."""
    return _Reader().read(path, lines_from(path, mark)).finish()


def read_turn(path: Path, first_line: int, lines: list[bytes]) -> Transcript:
    """Read a part of a main transcript that begins with what the person said."""
    return _Reader(said=[]).read(path, iter(lines), first_line).finish()


def lines_from(path: Path, mark: bytes) -> Iterator[bytes]:
    """Yield the file's lines, with those before the marked message left blank so that the rest keep their numbers."""
    lines = read_lines(path)
    for raw in lines:
        line = messages.decode(raw) if mark in raw else None
        if line and line.type == "user":
            yield raw
            yield from lines
            return
        yield b"\n"


def read_start(path: Path) -> Transcript:
    """Read only the prompt, the folder and the time at which an agent started."""
    return _Reader().read(path, islice(read_lines(path, only_some=True), 3)).finish()


def read_end(paths: list[Path]) -> Transcript:
    """Read only how a transcript ends, for views that cover many runs."""
    if len(paths) > 1:
        return read_transcript(paths)
    for tail_bytes in _TAIL_SIZES:
        # With an opening, no message in the tail is taken for the prompt.
        transcript = _Reader(opening="").read(paths[0], read_lines(paths[0], tail_bytes)).finish()
        if transcript.last != "nothing" or transcript.revives:
            # The tail alone would give these wrongly.
            return replace(transcript, opening=None, started=None, tools=[], tokens=0)
    return read_transcript(paths)


class _Reader:
    def __init__(self, **known: Any) -> None:
        self.transcript = Transcript(**known)
        self.open_calls: dict[str, int] = {}  # each one's place in transcript.tools, by tool use id
        self.awaited_answer = b""  # how the answer to the last call starts, if that is of a quiet tool
        self.offered_outputs: dict[str, Any] = {}  # by tool use id
        self.usage_by_message: dict[str, Usage] = {}
        self.prompt_goes_on = False
        self.hidden_opening: list[str] = []  # a forked skill has only these, and no prompt of its own
        self.file = ""
        # These are of the latest message.
        self.line_number = 0
        self.timestamp: str | float | None = None
        self.undecoded = b""

    def read(self, path: Path, lines: Iterator[bytes], first_line: int = 1) -> Self:
        self.file = str(path)
        self.transcript.paths.append(self.file)
        try:
            for number, raw in enumerate(lines, first_line):
                is_awaited = self.awaited_answer and raw.find(self.awaited_answer, 0, _START_OF_LINE) >= 0
                if (is_awaited and self._take_success_undecoded(raw, number)) or raw.startswith(_BOOKKEEPING):
                    continue
                line = messages.decode(raw)
                if line is None:
                    # A last line that was cut short is what any kill leaves, and is no damage.
                    if raw.endswith(b"\n") and not raw.isspace():
                        self.transcript.unread += 1
                elif line.message and line.type in ("assistant", "user"):
                    self.line_number = number
                    self.undecoded = b""
                    self.timestamp = line.timestamp or self.timestamp
                    if line.type == "assistant":
                        self._take_assistant(line, line.message)
                    else:
                        self._take_user(line, line.message)
                elif line.type == REVIVAL_LINE:
                    self._start_anew(line, number)
                elif line.type == "attachment" and raw.find(_STOPPED_BY_A_HOOK, 0, _START_OF_LINE) >= 0:
                    self.transcript.stopped_by_hook = str(parse_line(raw)["attachment"].get("message"))
        except OSError:
            self.transcript.unread += 1
        return self

    def _start_anew(self, line: Line, number: int) -> None:
        """Forget the copy of another conversation that this transcript starts with, but for its prompt and folder."""
        copy = self.transcript
        self.transcript = Transcript(copy.paths, copy.opening, copy.request, line.revives, cwd=copy.cwd, said=copy.said)
        self.transcript.started = moment(line.timestamp)
        self.open_calls.clear()
        self.usage_by_message.clear()
        self.awaited_answer = self.undecoded = b""
        self.line_number, self.timestamp = number, line.timestamp

    def finish(self) -> Transcript:
        transcript = self.transcript
        if self.undecoded and (line := messages.decode(self.undecoded)):
            self.timestamp = line.timestamp or self.timestamp
        transcript.ended = moment(self.timestamp)
        if transcript.opening is None and self.hidden_opening:
            transcript.opening = "\n\n".join(self.hidden_opening)
        columns = zip(*map(astuple, self.usage_by_message.values()), strict=True)
        total = Usage(*(sum(filter(None, column)) for column in columns))
        transcript.tokens = total.tokens
        transcript.output_tokens = total.output_tokens or 0
        transcript.cache_writes = total.cache_creation_input_tokens or 0
        transcript.cache_reads = total.cache_read_input_tokens or 0
        transcript.last_spot = Spot(self.file, self.line_number)
        return transcript

    def _take_success_undecoded(self, raw: bytes, number: int) -> bool:
        """Note that a quiet tool worked, without decoding its result.

        Most of the bytes in a transcript are files that were read. All that we need of them is that it worked.

        Return False if the line must be decoded after all.
        """
        transcript = self.transcript
        knows_its_folder = transcript.started is not None  # at the end of a transcript, only such a line may tell it
        if len(self.open_calls) != 1 or not raw.endswith(b"}\n") or not knows_its_folder:
            return False
        call = transcript.tools[-1]
        if (len(raw) < _LONGER_THAN_AN_ERROR or call.name in WRITING_TOOLS) and raw.rfind(_IS_ERROR) >= 0:
            return False
        self.open_calls.clear()
        transcript.tools[-1] = ToolCall(call.name, call.target, call.file, call.line, "ok", "", number)
        self.line_number = number
        self.undecoded = raw
        self.awaited_answer = b""
        transcript.move_to("waiting")
        return True

    def _take_user(self, line: Line, message: Message) -> None:
        transcript = self.transcript
        if transcript.started is None:
            transcript.started = moment(line.timestamp)
            transcript.cwd = line.cwd

        has_tool_result = False
        for block in message.blocks:
            if block.type == "tool_result":
                self._take_tool_result(block, line)
                has_tool_result = True
            elif block.type == "text" and (task := task_of_an_heir(block.text)):
                self._take_task_of_an_heir(task, line)
                return
        if has_tool_result:
            return

        text = message.text
        is_a_reminder = text.startswith("<system-reminder>") and text.endswith("</system-reminder>")
        if text.startswith("[Request interrupted by user"):
            transcript.move_to("interrupted")
        elif line.is_meta or is_a_reminder:
            if STRUCTURED_OUTPUT in text and transcript.last == "text":
                transcript.nudged = True
            if transcript.last == "nothing" and transcript.opening is None and text and not is_a_reminder:
                self.hidden_opening.append(text)
        elif (transcript.opening is None or self.prompt_goes_on) and transcript.last == "nothing":
            self._take_prompt(text, line)
        elif transcript.last != "output":
            if STRUCTURED_OUTPUT in text:
                transcript.nudged = True
            transcript.last = "waiting"

    def _take_prompt(self, text: str, line: Line) -> None:
        transcript = self.transcript
        part = unframe(text)
        if part is None:
            transcript.request = transcript.request or relayed_request(text)
            return
        if transcript.opening is None:  # a relayed request before it has the time at which the person wrote that
            transcript.started = moment(line.timestamp) or transcript.started
        transcript.opening = (transcript.opening or "") + part
        self.prompt_goes_on = bool(line.shared_head_blocks)

    def _take_task_of_an_heir(self, task: str, line: Line) -> None:
        self._start_anew(line, self.line_number)
        self.transcript.opening = task
        self.transcript.cwd = line.cwd
        self.transcript.inherited_lines = max(self.line_number - 1, 1)

    def _take_assistant(self, line: Line, message: Message) -> None:
        transcript = self.transcript
        if usage := message.usage:
            earlier = self.usage_by_message.get(message.id)
            if not earlier or (usage != earlier and usage.tokens > earlier.tokens):  # each line has the running count
                self.usage_by_message[message.id] = usage
        if line.is_api_error_message:
            self._take_api_error(line, message)
            return

        transcript.model = line.requested_model or transcript.model or message.model
        if self.hidden_opening and transcript.opening is None:
            transcript.skill = transcript.skill or line.attribution_skill
        text, calls_a_tool = "", False
        if isinstance(message.content, str):
            text = message.content
        else:
            for block in message.content:
                if block.type == "tool_use":
                    self._take_tool_use(block)
                    calls_a_tool = True
                elif block.type == "text":
                    text = f"{text}\n{block.text}" if text else block.text
        if not text:
            return

        transcript.last_words = text
        if transcript.said is not None:
            transcript.said.append((self.line_number, text))
        if calls_a_tool or transcript.last == "output":
            return
        if message.stop_reason == "max_tokens":
            transcript.cut_off_start += text
        transcript.last = "text"
        if message.stop_reason in ("tool_use", "max_tokens"):
            transcript.last = "waiting"
        transcript.mid_turn = message.stop_reason is None

    def _take_api_error(self, line: Line, message: Message) -> None:
        transcript = self.transcript
        if transcript.last == "output":
            return
        transcript.last = "limit" if line.error == "rate_limit" else "error"
        transcript.error = message.text
        quota = line.quota_limits or messages.Quota()
        transcript.api_error = ApiError(
            str(line.error or ""), line.api_error_status, quota.rate_limit_type, line.api_error
        )
        transcript.resets_at = moment(quota.resets_at)

    def _take_tool_use(self, block: Block) -> None:
        transcript = self.transcript
        transcript.cut_off_start = ""
        self.open_calls[block.id] = len(transcript.tools)
        self.awaited_answer = b'"tool_use_id":"%b"' % block.id.encode() if block.name in _QUIET_TOOLS else b""
        if block.name == STRUCTURED_OUTPUT:
            self.offered_outputs[block.id] = messages.value_of(block.input)
        transcript.tools.append(ToolCall(intern(block.name), target_of(block), self.file, self.line_number))
        transcript.move_to("tool")

    def _take_tool_result(self, block: Block, line: Line) -> None:
        transcript = self.transcript
        transcript.move_to("waiting")
        self.awaited_answer = b""
        index = self.open_calls.pop(block.tool_use_id, None)
        if index is None:
            return

        call = transcript.tools[index]
        outcome: Literal["ok", "error"] = "error" if block.is_error else "ok"
        excerpt = ""
        fate: Fate = ""
        if block.is_error or call.name not in _QUIET_TOOLS:
            output = messages.text_of(block.content)
            excerpt = excerpt_of(call, output)
            fate = fate_of(call, output, outcome)
            if not fate and block.is_error and line.tool_denial_kind:
                fate = "denied"
        unapproved = fate == "denied" and wanted_approval(excerpt, line.tool_denial_kind)
        transcript.tools[index] = ToolCall(
            call.name, call.target, call.file, call.line, outcome, excerpt, self.line_number, fate, unapproved
        )

        if call.name == STRUCTURED_OUTPUT:
            offered = self.offered_outputs.pop(block.tool_use_id, None)
            if block.is_error:
                transcript.drafts.append(offered)
            else:
                transcript.last = "output"
                transcript.output = offered
