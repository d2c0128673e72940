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
    spawned_agent_type: str = ""  # a teammate's, whose `agent_type` is its name


def meta_path(transcript: str) -> Path:
    return Path(transcript.removesuffix(".jsonl") + ".meta.json")


def read_meta(transcripts: Iterable[str]) -> AgentMeta | None:
    for path in transcripts:
        if meta := read_document(meta_path(path), AgentMeta):
            return meta
    return None


def agent_type_of(attempt: Attempt) -> str:
    """The type that the runtime started it as, if it noted one."""
    meta = read_meta(attempt.transcripts)
    return meta.spawned_agent_type or meta.agent_type if meta else ""
