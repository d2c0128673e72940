"""How an agent was set up, as the end of its transcript and the agent-<id>.meta.json beside it show."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from rescue.claude.transcripts.messages import Line, decode_as
from rescue.claude.versions import version_numbers
from rescue.journal.model import Attempt
from rescue.support.lines import read_document, read_lines

_TAIL_SIZES = (2**16, 2**22)  # in bytes; the second is for last lines that are longer than the first
SETTINGS_ONLY_OF_AN_AGENT = ("permissionMode", "hooks")  # of its type, which a main session of that type ignores
_INHERITING_TYPE = "fork"  # only the Agent tool knows it, and the conversation is all that it stands for


class _ToolLimits(Struct, rename="camel"):
    disallowed_tools: list[str] = []


class _Line(Line, rename="camel"):
    version: str = ""
    git_branch: str = ""
    effort: str = ""
    tool_limits: _ToolLimits | None = None


class AgentSetup(Struct):
    """Older runtimes record less."""

    model: str = ""
    effort: str = ""
    branch: str = ""  # of the session's checkout, even for an agent with a worktree
    version: tuple[int, ...] = ()
    context_tokens: int = 0  # the length of the conversation
    withheld_tools: list[str] = []


def agent_setup_of(attempt: Attempt) -> AgentSetup:
    setup = AgentSetup()
    if not attempt.transcripts:
        return setup
    for tail_bytes in _TAIL_SIZES:
        with suppress(OSError):
            for raw in reversed(list(read_lines(Path(attempt.transcripts[-1]), tail_bytes))):
                line = decode_as(raw, _Line)
                if line and line.type in ("assistant", "user"):
                    _take(line, setup)
                if setup.model:
                    return setup
    return setup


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
        setup.context_tokens = usage.tokens - (usage.output_tokens or 0) + (usage.cache_read_input_tokens or 0)


class AgentMeta(Struct, rename="camel"):
    worktree_path: str = ""
    spawned_with_worktree: bool = False
    description: str = ""
    workflow_phase: str = ""
    model: str = ""
    parent_agent_id: str = ""
    agent_type: str = ""
    spawned_agent_type: str = ""  # a teammate's, whose `agent_type` is its name
    tool_use_id: str = ""  # of the call that started a plain subagent
    stopped_by_user: bool = False


def meta_path(transcript: str) -> Path:
    return Path(transcript.removesuffix(".jsonl") + ".meta.json")


def read_meta(transcripts: Iterable[str]) -> AgentMeta | None:
    for path in transcripts:
        if meta := read_document(meta_path(path), AgentMeta):
            return meta
    return None


def agent_type_of(attempt: Attempt) -> str:
    """Return the type to start the agent as again, if the runtime noted one."""
    meta = read_meta(attempt.transcripts)
    if not meta or meta.agent_type == _INHERITING_TYPE:
        return ""
    return meta.spawned_agent_type or meta.agent_type
