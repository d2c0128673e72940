"""A subagent of the type `fork` starts from its parent's conversation, of which its own transcript has only the end."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from rescue.claude.paths import SUBAGENTS
from rescue.support.lines import parse_line, read_lines

Line = dict[str, Any]

_INSTRUCTIONS = "<fork-boilerplate>"
_BEFORE_THE_TASK = "</fork-boilerplate>\n\nYour directive: "
_REFERENCE = "fork-context-ref"


def task_of_an_heir(text: str) -> str | None:
    """Return the task, if this is the text that turns a copy of the parent's conversation into a subagent."""
    if not text.startswith(_INSTRUCTIONS):
        return None
    return text.partition(_BEFORE_THE_TASK)[2] or text


def inherited_lines(transcript: Path) -> list[Line] | None:
    """Return what comes before the transcript: nothing if it is whole, and None if the parent's is gone."""
    with suppress(OSError):
        first = parse_line(next(read_lines(transcript, only_some=True), b""))
        if not isinstance(first, dict) or first.get("type") != _REFERENCE:
            return []
        for parent in _possible_parents(transcript, str(first.get("parentSessionId"))):
            lines = _conversation_up_to(str(first.get("parentLastUuid")), lines_with_ids(parent))
            if lines:
                return lines
    return None


def lines_with_ids(transcript: Path) -> list[Line]:
    """Return the lines that are part of the conversation, parsed. The others are bookkeeping."""
    lines = []
    for raw in read_lines(transcript):
        line = parse_line(raw)
        if isinstance(line, dict) and isinstance(line.get("uuid"), str):
            lines.append(line)
    return lines


def blocks_of(line: Line, kind: str) -> list[Line]:
    content = line.get("message", {}).get("content")
    if not isinstance(content, list):
        return []
    return [block for block in content if block.get("type") == kind]


def _possible_parents(transcript: Path, session_id: str) -> list[Path]:
    """Return the session's main transcript, and then those of its other subagents, which can fork too."""
    if transcript.parent.name != SUBAGENTS:
        return []
    projects = transcript.parent.parent.parent.parent
    main_transcripts = [project / f"{Path(session_id).name}.jsonl" for project in projects.iterdir()]
    return [*filter(Path.is_file, main_transcripts), *transcript.parent.glob("agent-*.jsonl")]


def _conversation_up_to(last_id: str, lines: list[Line]) -> list[Line]:
    """Follow the parents of a line, which leaves out what was rewound or compacted."""
    by_id = {line["uuid"]: line for line in lines}
    ancestors = set()
    line = by_id.get(last_id)
    while line and line["uuid"] not in ancestors:
        ancestors.add(line["uuid"])
        line = by_id.get(line.get("parentUuid"))

    # Calls that were made together branch off from that line of descent, and so do their results.
    replies = {by_id[uuid].get("message", {}).get("id") for uuid in ancestors} - {None}
    calls: set[str] = set()
    kept = []
    for line in by_id.values():
        is_part_of_a_reply = line.get("message", {}).get("id") in replies
        answers_a_call = any(result.get("tool_use_id") in calls for result in blocks_of(line, "tool_result"))
        if line["uuid"] in ancestors or is_part_of_a_reply or answers_a_call:
            calls.update(call["id"] for call in blocks_of(line, "tool_use"))
            kept.append(line)
        if line["uuid"] == last_id:
            break
    return kept
