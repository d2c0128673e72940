"""The person's conversation, as its main transcript tells it: what they asked for, and how far Claude has got."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from rescue.claude import markers
from rescue.claude.launch.orders import PROMPT, reopened_folder
from rescue.claude.locate import config_folder
from rescue.claude.requests import as_typed
from rescue.claude.sessions import typed_prompts
from rescue.claude.transcripts.messages import Line, decode_as, text_of
from rescue.claude.versions import version_numbers
from rescue.support.lines import moment, read_lines, text_or_empty
from rescue.support.patterns import regex

# What the runtime writes in the person's name.
_NOT_THEIR_WORDS = regex(r"\s*(?:<(?:task-notification|local-command|bash-|system-reminder)|This session is being)")
_INTERRUPTION = "[Request interrupted by user"
_OUTPUT_OF_A_LOCAL_COMMAND = "<local-command-std"
_BOOKKEEPING = (b'{"type":"api-request', b'{"type":"queue-operation', b'{"type":"file-history', b'{"type":"last-prompt')

LastTurn = Literal[
    "answered",
    "unfinished",  # it is under way, or was cut off
    "failed",  # on a limit or an API error
    "interrupted",  # by Esc, or by a dialog that the person declined
]


class Words(NamedTuple):
    """Something that the person wrote."""

    at: float
    text: str  # as they typed it

    @property
    def is_a_command(self) -> bool:
        return self.text.lstrip().startswith(("/", "!"))


class Task(NamedTuple):
    """A Workflow or a subagent in the background."""

    at: float
    work: str  # the id of the run or the agent


class Conversation(Struct):
    session: str
    transcript: Path
    version: tuple[int, ...] = ()  # of the Claude Code that last had it
    mode: str = ""  # its latest permission mode
    is_from_a_terminal: bool = False
    words: list[Words] = []  # oldest first, without the prompts that `rescue` sent
    launches: list[float] = []  # when it launched the work in question
    last_turn: LastTurn = "answered"
    last_turn_at: float = 0.0
    last_words: str = ""  # Claude's
    last_reply_at: float = 0.0
    awaited: dict[str, Task] = {}  # by task id, until the notice of its end
    heard: set[str] = set()  # those of the texts asked about that Claude has had a turn with

    @property
    def request(self) -> list[Words]:
        """The message that led to the first launch, and all that the person has written after it."""
        first_launch = min(self.launches, default=float("inf"))
        before = [words for words in self.words if words.at <= first_launch]
        return before[-1:] + self.words[len(before) :]

    @property
    def written_since_the_launch(self) -> list[Words]:
        last_launch = max(self.launches, default=float("inf"))
        return [words for words in self.words if words.at > last_launch]

    @property
    def last_written_at(self) -> float:
        return max((words.at for words in self.words), default=0.0)


class _Origin(Struct):
    kind: str = "human"


class _Attachment(Struct, rename="camel"):
    type: str = ""
    prompt: Any = None  # of a message that was typed while Claude was at work
    origin: _Origin | None = None


class _Line(Line, rename="camel"):
    version: str = ""
    entrypoint: str = ""
    permission_mode: str = ""
    is_sidechain: bool = False
    is_compact_summary: bool = False
    origin: _Origin | None = None
    attachment: _Attachment | None = None
    tool_use_result: Any = None


def transcript_of(session: str, config: Path) -> Path | None:
    return max(config.glob(f"projects/*/{session}.jsonl"), key=lambda path: path.stat().st_mtime, default=None)


def read_conversation(transcript: Path, run_ids: Collection[str] = (), texts: Collection[str] = ()) -> Conversation:
    """Read a conversation. Its launches are those of `run_ids`, and of plain subagents if its own id is among them."""
    reader = _Reader(Conversation(transcript.stem, transcript), run_ids, texts)
    for raw in read_lines(transcript):
        if not raw.startswith(_BOOKKEEPING) and (line := decode_as(raw, _Line)) and not line.is_sidechain:
            reader.take(line, raw)
    reader.conversation.words += _words_it_lacks(transcript, since=reader.last_prompt_at)
    return reader.conversation


def _words_it_lacks(transcript: Path, since: float) -> list[Words]:
    """Return what the person typed too late for the transcript, as just before they closed the terminal."""
    ours = text_or_empty(reopened_folder(transcript.stem) / PROMPT).split()
    lacking = []
    for typed in typed_prompts(config_folder(), holding=transcript.stem):
        if typed.session_id == transcript.stem and typed.display.split() != ours:
            lacking.append(Words(moment(typed.timestamp) or 0, typed.display))
    return [words for words in lacking if words.at > since and not words.is_a_command and not _is_a_way_out(words)]


def _is_a_way_out(words: Words) -> bool:
    return words.text.strip() in ("exit", "quit", ":q", ":q!", ":wq", ":wq!")


def news_of_the_task(task_id: str) -> str:
    """Return the text by which the notice of a Workflow's end is known."""
    return f"<task-id>{task_id}</task-id>"


class _Reader:
    def __init__(self, conversation: Conversation, run_ids: Collection[str], texts: Collection[str]) -> None:
        self.conversation = conversation
        self.run_ids = run_ids
        self.texts = texts
        self.unanswered: set[str] = set()  # of `texts`
        self.last_prompt_at = 0.0  # theirs or ours
        self.prompt_is_new = False  # nothing has answered the last of `words` yet

    def take(self, line: _Line, raw: bytes) -> None:
        conversation = self.conversation
        conversation.mode = line.permission_mode or conversation.mode
        if line.version:
            conversation.version = version_numbers(line.version)
        if line.entrypoint and not conversation.launches:
            conversation.is_from_a_terminal = line.entrypoint == "cli"
        if line.type == "assistant":
            self._take_reply(line)
        elif line.type in ("user", "attachment"):
            self.unanswered.update(text for text in self.texts if text.encode() in raw)
            self._take_notices(line, raw)
            self._take_input(line, raw)

    def _take_notices(self, line: _Line, raw: bytes) -> None:
        for task_id in list(self.conversation.awaited):
            if line.tool_use_result is None and news_of_the_task(task_id).encode() in raw:
                del self.conversation.awaited[task_id]
                if self.conversation.last_turn == "answered":  # Claude has yet to take this in
                    self._move_to("unfinished", line)

    def _take_input(self, line: _Line, raw: bytes) -> None:
        if line.attachment:
            if line.attachment.type == "queued_command":
                self._take_words(text_of(line.attachment.prompt), line.attachment.origin, line)
            elif line.attachment.type == "hook_additional_context" and markers.OUR_PROMPT.encode() in raw:
                self._forget_the_prompt()
            return
        if not line.message or line.is_meta or line.is_compact_summary:
            return
        text = line.message.text
        if text.startswith(_OUTPUT_OF_A_LOCAL_COMMAND):  # such as /workflows or /exit, which ask nothing of Claude
            if self.prompt_is_new and self.conversation.words[-1].is_a_command:
                self._forget_the_prompt()
        elif text.startswith(_INTERRUPTION):
            self._move_to("interrupted", line)
        elif any(block.type == "tool_result" for block in line.message.blocks):
            self._take_tool_result(line)
        else:
            self._take_words(text, line.origin, line)

    def _take_words(self, text: str, origin: _Origin | None, line: _Line) -> None:
        if not text or _NOT_THEIR_WORDS.match(text) or (origin and origin.kind != "human"):
            return
        words = Words(moment(line.timestamp) or 0, as_typed(text))
        self.conversation.words.append(words)
        self.prompt_is_new = True
        self.last_prompt_at = words.at
        if not words.is_a_command:
            self._move_to("unfinished", line)

    def _forget_the_prompt(self) -> None:
        if self.prompt_is_new:
            self.conversation.words.pop()
        self.prompt_is_new = False

    def _take_tool_result(self, line: _Line) -> None:
        self._move_to("unfinished", line)
        outcome = line.tool_use_result
        if not isinstance(outcome, dict):
            return
        task_id = outcome.get("taskId") or outcome.get("agentId")
        if outcome.get("runId") in self.run_ids:
            self._note_a_launch(line)
        elif outcome.get("status") == "async_launched" and isinstance(task_id, str):
            self.conversation.awaited[task_id] = Task(moment(line.timestamp) or 0, str(outcome.get("runId") or task_id))
        elif str(outcome.get("message")).startswith("Successfully stopped task"):  # which no notice follows
            self.conversation.awaited.pop(str(outcome.get("task_id")), None)

    def _take_reply(self, line: _Line) -> None:
        message = line.message
        if line.is_api_error_message:
            self._move_to("failed", line)
        # The runtime writes some replies itself, under the model "<synthetic>".
        if not message or line.is_api_error_message or message.model.startswith("<"):
            return
        self.prompt_is_new = False
        self.conversation.last_reply_at = moment(line.timestamp) or 0
        self.conversation.heard |= self.unanswered
        self.conversation.last_words = message.text or self.conversation.last_words
        tools = {block.name for block in message.blocks if block.type == "tool_use"}
        if self.conversation.session in self.run_ids and tools & {"Agent", "Task"}:
            self._note_a_launch(line)
        if message.text and not tools and message.stop_reason != "tool_use":
            self._move_to("answered", line)
        else:
            self._move_to("unfinished", line)

    def _note_a_launch(self, line: _Line) -> None:
        self.conversation.launches.append(moment(line.timestamp) or 0)

    def _move_to(self, last_turn: LastTurn, line: _Line) -> None:
        self.conversation.last_turn = last_turn
        self.conversation.last_turn_at = moment(line.timestamp) or self.conversation.last_turn_at
