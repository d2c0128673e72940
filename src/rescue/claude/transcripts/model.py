"""What is kept of one agent's transcript."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.transcripts.prompts import without_note
from rescue.journal.model import ApiError, Attempt, Spot, ToolCall

# What a transcript ends with.
Last = Literal[
    "nothing",  # at most its prompt
    "waiting",  # something that the model has yet to answer or go on from
    "tool",  # a tool call with no result
    "text",  # a reply
    "output",  # an accepted structured output, which no later line undoes
    "limit",  # a usage limit
    "error",  # another API error
    "interrupted",
]

_KEPT_LAST_WORDS = 4000


class Transcript(Struct):
    paths: list[str] = []
    opening: str | None = None  # its prompt, with any note of ours
    request: str = ""  # the person's, if the runtime relayed it
    revives: str = ""  # the attempt whose conversation it goes on with
    model: str = ""
    cwd: str = ""
    started: float | None = None
    ended: float | None = None
    tools: list[ToolCall] = []
    last: Last = "nothing"
    last_spot: Spot = Spot()
    last_words: str = ""
    error: str = ""
    api_error: ApiError = ApiError()
    resets_at: float | None = None
    stopped_by_hook: str = ""  # the reason that the hook gave
    output: Any = None
    drafts: list[Any] = []  # structured outputs that the schema rejected
    mid_turn: bool = False  # its last text may have been leading up to a tool call
    nudged: bool = False  # the runtime asked it for structured output
    tokens: int = 0
    output_tokens: int = 0
    cache_writes: int = 0
    cache_reads: int = 0
    cut_off_start: str = ""  # what its last reply said before it met the output limit and went on
    said: list[tuple[int, str]] | None = None  # each text with its line; kept only for a session's own turn
    unread: int = 0  # how many lines could not be read
    skill: str = ""  # the name of the forked skill whose instructions are its prompt
    inherited_lines: int = 0  # how many come before its task, if it started from its parent's conversation

    @property
    def prompt(self) -> str | None:
        if self.opening is None:
            return None
        return without_note(self.opening)

    def move_to(self, last: Last) -> None:
        if self.last != "output":
            self.last = last


def with_what_it_did(attempt: Attempt, transcript: Transcript) -> Attempt:
    """Add to an attempt what only its transcript knows."""
    attempt = replace(
        attempt,
        transcripts=tuple(transcript.paths),
        revives=transcript.revives,
        model=transcript.model,
        cache_writes=transcript.cache_writes,
        cache_reads=transcript.cache_reads,
        output_tokens=transcript.output_tokens,
        tools=tuple(transcript.tools),
        drafts=tuple(transcript.drafts),
        first_line=transcript.inherited_lines + 1,
        inherits=bool(transcript.inherited_lines),
    )
    # The record's count for a revived agent includes the conversation that it went on from.
    if transcript.tokens or transcript.revives:
        attempt = replace(attempt, tokens=transcript.tokens)
    if transcript.last_words == attempt.result:
        return replace(attempt, cut_off_start=transcript.cut_off_start)
    return replace(attempt, last_words=transcript.last_words[-_KEPT_LAST_WORDS:])
