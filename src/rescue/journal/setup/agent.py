"""How an agent was set up, as the end of its transcript shows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from rescue.journal.lenient_json import fit
from rescue.journal.lines import parse_line, read_lines
from rescue.journal.model import Attempt
from rescue.journal.resume import version_numbers

_TAIL_SIZES = (2**16, 2**22)  # in bytes; the second is for last lines that are longer than the first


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
    requested_model: str = ""
    is_api_error_message: bool = False
    tool_limits: _ToolLimits | None = None
    message: _Reply | None = None


@dataclass
class AgentSetup:
    """Older runtimes record less."""

    model: str = ""
    effort: str = ""
    branch: str = ""  # of the session's checkout, even for an agent with a worktree
    version: tuple[int, ...] = ()
    context_tokens: int = 0  # the length of the conversation
    withheld_tools: list[str] = field(default_factory=list)


def agent_setup_of(attempt: Attempt) -> AgentSetup:
    setup = AgentSetup()
    if not attempt.transcripts:
        return setup
    for tail_bytes in _TAIL_SIZES:
        for line in _last_messages(Path(attempt.transcripts[-1]), tail_bytes):
            _take(line, setup)
            if setup.model:
                return setup
    return setup


def _last_messages(path: Path, tail_bytes: int) -> Iterator[_Line]:
    """Newest first."""
    try:
        tail = list(read_lines(path, tail_bytes))
    except OSError:
        return
    for raw in reversed(tail):
        line = fit(parse_line(raw), _Line)
        if line and line.type in ("assistant", "user"):
            yield line


def _take(line: _Line, setup: AgentSetup) -> None:
    setup.branch = setup.branch or line.git_branch
    setup.version = setup.version or version_numbers(line.version)
    if line.tool_limits:
        setup.withheld_tools = line.tool_limits.disallowed_tools
    reply = line.message
    # The runtime writes some replies itself, under the model "<synthetic>".
    if line.type != "assistant" or not reply or line.is_api_error_message or reply.model.startswith("<"):
        return
    setup.model = line.requested_model or reply.model
    setup.effort = line.effort
    if usage := reply.usage:
        setup.context_tokens = usage.input_tokens + usage.cache_creation_input_tokens + usage.cache_read_input_tokens
