"""The agent-<id>.meta.json beside a transcript."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from rescue.journal.lines import read_document
from rescue.journal.model import Attempt


class AgentMeta(Struct, rename="camel"):
    worktree_path: str = ""
    description: str = ""
    workflow_phase: str = ""
    model: str = ""
    parent_agent_id: str = ""
    agent_type: str = ""


def read_meta(transcripts: Iterable[str]) -> AgentMeta | None:
    for path in transcripts:
        if meta := read_document(Path(path.removesuffix(".jsonl") + ".meta.json"), AgentMeta):
            return meta
    return None


def agent_type_of(attempt: Attempt) -> str:
    """The type that the runtime started it as, if it noted one."""
    meta = read_meta(attempt.transcripts)
    return meta.agent_type if meta else ""
