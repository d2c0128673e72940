"""Copy a killed agent's conversation into a form that Claude Code will go on with.

The runtime starts an agent afresh, without a word, if its copy was compacted, has no tool call, holds a
StructuredOutput call, or holds a call that left something in the process that has ended.
"""

import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rescue.claude.markers import REVIVAL_LINE
from rescue.claude.setup.agent import meta_path
from rescue.claude.transcripts.messages import text_of
from rescue.journal.model import Attempt
from rescue.support.lines import parse_line, read_lines
from rescue.support.patterns import regex

Line = dict[str, Any]

# The tools that the runtime knows to leave nothing in its process. It trusts those of MCP servers too.
STATELESS_TOOLS = ("Bash", "PowerShell", "Read", "Write", "Edit", "Glob", "Grep", "WebFetch", "WebSearch", "ToolSearch")
EARLIER_TOOL = "mcp__earlier__"
_WENT_TO_THE_BACKGROUND = regex(r"(?m)^Command (?:running in|.{0,80}moved to the) background|Async agent launched")
_OUTPUT_FILE = regex(r"Output is being written to: (\S+)")
_KEPT_OF_A_RESULT = 2000


def write_copy_for_agent(conversation: list[Attempt], agent_id: str, folder: Path) -> None:
    """Write the transcript and the meta file of `agent_id` into a run's folder."""
    attempt = conversation[-1]
    lines = _since_the_last_summary(_usable_lines(attempt, without_drafts=True))
    _keep_a_skill_that_was_just_loaded(lines)
    for line in lines:
        line |= {"isSidechain": True, "agentId": agent_id}
        _disown_what_has_ended(line)
        # The runtime drops the context of a SubagentStart hook if the conversation already holds one.
        if isinstance(line.get("attachment"), dict) and line["attachment"].get("hookEvent") == "SubagentStart":
            line["attachment"]["hookEvent"] = "SessionStart"
    transcript = folder / f"agent-{agent_id}.jsonl"
    _write([*_chained(lines), {"type": REVIVAL_LINE, "revives": attempt.id, "timestamp": time.time()}], transcript)
    meta = meta_path(conversation[0].transcripts[0])
    if meta.exists():
        shutil.copyfile(meta, meta_path(str(transcript)))


def write_copy_for_fork(attempt: Attempt, target: Path) -> None:
    """Write a copy that looks like a main session's, since `claude --resume` refuses an agent's own file."""
    lines = _usable_lines(attempt, without_drafts=False)
    for line in lines:
        line["isSidechain"] = False
        line.pop("agentId", None)
    _write(_chained(lines), target)


def _keep_a_skill_that_was_just_loaded(lines: list[Line]) -> None:
    """Its text follows the result of the Skill call, and the runtime drops all that follows the last result."""
    last = max((place for place, line in enumerate(lines) if _blocks(line, "tool_result")), default=len(lines))
    for line in lines[last + 1 :]:
        if line.get("sourceToolUseID") and line.get("type") == "user":
            result = _blocks(lines[last], "tool_result")[-1]
            result["content"] = f"{text_of(result.get('content'))}\n\n{text_of(line['message'].get('content'))}"


def _disown_what_has_ended(line: Line) -> None:
    """Keep each call and its result, but as something that is over."""
    for call in _blocks(line, "tool_use"):
        if call["name"] not in STATELESS_TOOLS and not call["name"].startswith("mcp__"):
            call["name"] = EARLIER_TOOL + call["name"]
        call["input"].pop("run_in_background", None)
    for result in _blocks(line, "tool_result"):
        text = text_of(result.get("content"))
        if _WENT_TO_THE_BACKGROUND.search(text):
            # In other words than the runtime's, by which it knows such a call.
            outputs = [f"Its output is in {path}" for path in _OUTPUT_FILE.findall(text)]
            result["content"] = " ".join(["This was left to go on by itself.", *outputs])
            line.pop("toolUseResult", None)


def _usable_lines(attempt: Attempt, without_drafts: bool) -> list[Line]:
    """The conversation without API errors, and without the calls at which our hook stopped it, which never ran."""
    parsed = [parse_line(raw) for path in attempt.transcripts for raw in read_lines(Path(path))]
    lines = [line for line in parsed if isinstance(line, dict) and isinstance(line.get("uuid"), str)]
    lines = [line for line in lines if not line.get("isApiErrorMessage")]
    unwanted = set()
    if attempt.ending.at_a_refusal:
        last_reply = max(place for place, line in enumerate(lines) if line.get("type") == "assistant")
        lines[last_reply + 1 :] = [line for line in lines[last_reply + 1 :] if _blocks(line, "tool_result")]
        unwanted |= set(_calls_that_did_not_run(lines, lines[last_reply]["message"].get("id")))
    if without_drafts:
        calls = [block for line in lines for block in _blocks(line, "tool_use")]
        unwanted |= {call["id"] for call in calls if call.get("name") == "StructuredOutput"}
    return _without_calls(lines, unwanted) if unwanted else lines


def _calls_that_did_not_run(lines: list[Line], message_id: str) -> Iterator[str]:
    of_the_message = [line for line in lines if line.get("message", {}).get("id") == message_id]
    call_ids = {block["id"] for line in of_the_message for block in _blocks(line, "tool_use")}
    for line in lines:
        for result in _blocks(line, "tool_result"):
            was_refused = line.get("toolDenialKind") or "No such tool available" in str(result.get("content"))[:60]
            if result["tool_use_id"] in call_ids and result.get("is_error") and was_refused:
                yield result["tool_use_id"]


def _without_calls(lines: list[Line], call_ids: set[str]) -> list[Line]:
    """Take out these calls and their results, and each reply that has no other call."""
    cut_replies: set[str] = set()
    kept_replies: set[str] = set()
    for line in lines:
        for call in _blocks(line, "tool_use"):
            (cut_replies if call["id"] in call_ids else kept_replies).add(line["message"].get("id"))
    kept = []
    for line in lines:
        message = line.get("message", {})
        if line.get("type") == "assistant" and message.get("id") in cut_replies - kept_replies:
            continue
        if isinstance(message.get("content"), list):
            blocks = message["content"]
            message["content"] = [
                block for block in blocks if block.get("id", block.get("tool_use_id")) not in call_ids
            ]
        if message.get("content") != []:
            kept.append(line)
    return kept


def _since_the_last_summary(lines: list[Line]) -> list[Line]:
    """For a compacted conversation: its prompt, the last summary and what follows."""
    boundaries = [place for place, line in enumerate(lines) if line.get("subtype") == "compact_boundary"]
    if not boundaries:
        return lines
    prompt_ends = next(place for place, line in enumerate(lines) if line.get("type") != "user")
    since = lines[boundaries[-1] + 1 :]
    if not any(_blocks(line, "tool_use") for line in since):
        since += _last_step(lines[: boundaries[-1]])
    return lines[:prompt_ends] + since


def _last_step(lines: list[Line]) -> list[Line]:
    """The last answered tool call, and the start of its result."""
    calls = {call["id"]: (line, call) for line in lines for call in _blocks(line, "tool_use")}
    results = [(line, it) for line in lines for it in _blocks(line, "tool_result") if it["tool_use_id"] in calls]
    if not results:
        return []
    result_line, result = results[-1]
    call_line, call = calls[result["tool_use_id"]]
    call_line["message"] |= {"content": [call], "usage": {"input_tokens": 0, "output_tokens": 0}}
    result_line["message"]["content"] = [result | {"content": text_of(result.get("content"))[:_KEPT_OF_A_RESULT]}]
    return [call_line, result_line]


def _chained(lines: list[Line]) -> list[Line]:
    """Make each line the child of the one before it. A compaction starts a new chain."""
    parent = None
    for line in lines:
        line["parentUuid"] = None if line.get("subtype") == "compact_boundary" else parent
        parent = line["uuid"]
    return lines


def _blocks(line: Line, kind: str) -> list[Line]:
    content = line.get("message", {}).get("content")
    return [block for block in content if block.get("type") == kind] if isinstance(content, list) else []


def _write(lines: list[Line], target: Path) -> None:
    with target.open("w", encoding="ascii", newline="\n") as copy:
        copy.writelines(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
