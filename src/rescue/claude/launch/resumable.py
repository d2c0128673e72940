"""Copy a killed agent's conversation into a form that Claude Code will go on with.

The runtime starts an agent afresh, without a word, if its copy was compacted, has no tool call, holds a
StructuredOutput call, or holds a call that left something in the process that has ended.
"""

import json
import shutil
import time
import uuid
from pathlib import Path

from rescue.claude.markers import REVIVAL_LINE
from rescue.claude.setup.agent import meta_path
from rescue.claude.transcripts.inherited import Line, blocks_of, inherited_lines, lines_with_ids, task_of_an_heir
from rescue.claude.transcripts.messages import text_of
from rescue.claude.transcripts.tools import SHELLS, STRUCTURED_OUTPUT, is_a_refusal
from rescue.journal.model import Attempt
from rescue.support.patterns import regex

_DELEGATING_TOOLS = ("Agent", "Task")
# The tools that the runtime knows to leave nothing in its process. It trusts those of MCP servers too.
_STATELESS_TOOLS = (*SHELLS, "Read", "Write", "Edit", "Glob", "Grep", "WebFetch", "WebSearch", "ToolSearch")
EARLIER_TOOL = "mcp__earlier__"
# The runtime knows a command that went to the background by these words, in the result of any tool that has them.
_LEFT_A_COMMAND_RUNNING = "Output is being written to: "
_STARTED_A_SUBAGENT = "Async agent launched"
_OUTPUT_FILE = regex(r"output_file: (\S+)")
_BEFORE_THE_INHERITED = "First comes the conversation that I inherited, and then my own work on this task."
_KEPT_OF_A_RESULT = 2000


def is_renamed_in_a_copy(tool: str) -> bool:
    return tool not in _STATELESS_TOOLS and not tool.startswith("mcp__")


def write_copy_for_agent(conversation: list[Attempt], agent_id: str, folder: Path) -> None:
    """Write the transcript and the meta file of `agent_id` into a run's folder."""
    attempt = conversation[-1]
    lines = _usable_lines(attempt)
    drafts = {call["id"] for call in _all_blocks(lines, "tool_use") if call.get("name") == STRUCTURED_OUTPUT}
    lines = _without_calls(lines, drafts)
    if attempt.inherits:
        lines = _with_its_task_first(lines)
    lines = _since_the_last_summary(lines)
    _keep_a_skill_that_was_just_loaded(lines)
    _disown_what_has_ended(lines)
    lines[0].pop("isMeta", None)  # a forked skill's instructions, which are its prompt from now on
    for line in lines:
        line |= {"isSidechain": True, "agentId": agent_id}
        # The runtime drops the context of a SubagentStart hook if the conversation already holds one.
        if isinstance(line.get("attachment"), dict) and line["attachment"].get("hookEvent") == "SubagentStart":
            line["attachment"]["hookEvent"] = "SessionStart"

    transcript = folder / f"agent-{agent_id}.jsonl"
    _write([*_chained(lines), {"type": REVIVAL_LINE, "revives": attempt.id, "timestamp": time.time()}], transcript)
    meta = meta_path(conversation[0].transcripts[0])
    if meta.exists():
        shutil.copy(meta, meta_path(str(transcript)))


def write_copy_for_fork(attempt: Attempt, target: Path) -> None:
    """Write a copy that looks like a main session's, since `claude --resume` refuses an agent's own file."""
    lines = _usable_lines(attempt)
    for line in lines:
        line["isSidechain"] = False
        line.pop("agentId", None)
    _write(_chained(lines), target)


def _usable_lines(attempt: Attempt) -> list[Line]:
    """Return the whole conversation, without API errors and without the refused calls that it goes on from."""
    lines = inherited_lines(Path(attempt.transcripts[0])) or []
    for transcript in attempt.transcripts:
        lines += lines_with_ids(Path(transcript))
    lines = [line for line in lines if not line.get("isApiErrorMessage")]
    if attempt.ending.cause == "refused":
        lines = _before_it_gave_up(lines)
    if attempt.ending.at_a_refusal:
        lines = _without_the_last_refusal(lines)
    return lines


def _before_it_gave_up(lines: list[Line]) -> list[Line]:
    """Cut off every reply after the last one with a call that ran."""
    refused = _refused_calls(lines)
    last_reply = None
    for line in lines:
        for call in blocks_of(line, "tool_use"):
            if call["id"] not in refused and call.get("name") != STRUCTURED_OUTPUT:
                last_reply = _reply_id(line)

    is_past_it = False
    for place, line in enumerate(lines):
        if line.get("type") != "assistant":
            continue
        if _reply_id(line) == last_reply:
            is_past_it = True
        elif is_past_it:
            return lines[:place]
    return lines


def _without_the_last_refusal(lines: list[Line]) -> list[Line]:
    """Take out the calls of the last reply that never ran, and all that follows it but their results."""
    last = max(place for place, line in enumerate(lines) if line.get("type") == "assistant")
    last_reply = [line for line in lines if _reply_id(line) == _reply_id(lines[last])]
    its_calls = {call["id"] for call in _all_blocks(last_reply, "tool_use")}
    results = [line for line in lines[last + 1 :] if blocks_of(line, "tool_result")]
    return _without_calls(lines[: last + 1] + results, its_calls & _refused_calls(lines))


def _refused_calls(lines: list[Line]) -> set[str]:
    refused = set()
    for line in lines:
        for result in blocks_of(line, "tool_result"):
            text = text_of(result.get("content"))
            never_ran = line.get("toolDenialKind") or is_a_refusal(text) or "No such tool available" in text[:60]
            if result.get("is_error") and never_ran:
                refused.add(result["tool_use_id"])
    return refused


def _without_calls(lines: list[Line], call_ids: set[str]) -> list[Line]:
    """Take out these calls and their results, and each reply that has no other call."""
    if not call_ids:
        return lines
    cut_replies = set()
    kept_replies = set()
    for line in lines:
        for call in blocks_of(line, "tool_use"):
            if call["id"] in call_ids:
                cut_replies.add(_reply_id(line))
            else:
                kept_replies.add(_reply_id(line))
    emptied_replies = cut_replies - kept_replies

    kept = []
    for line in lines:
        if line.get("type") == "assistant" and _reply_id(line) in emptied_replies:
            continue
        message = line.get("message", {})
        if isinstance(message.get("content"), list):
            message["content"] = [block for block in message["content"] if _call_id(block) not in call_ids]
        if message.get("content") != []:
            kept.append(line)
    return kept


def _with_its_task_first(lines: list[Line]) -> list[Line]:
    """Give an inherited conversation an opening and a reply to it. The runtime writes anew all that precedes one."""
    for line in reversed(lines):
        for block in blocks_of(line, "text"):
            if task := task_of_an_heir(block["text"]):
                return [
                    _made_up_line("user", task, line),
                    _made_up_line("assistant", _BEFORE_THE_INHERITED, line),
                    *lines,
                ]
    return lines


def _made_up_line(role: str, text: str, like: Line) -> Line:
    message: Line = {"role": role, "content": [{"type": "text", "text": text}]}
    if role == "assistant":
        usage = {"input_tokens": 0, "output_tokens": 0}
        message |= {"id": str(uuid.uuid4()), "model": "<synthetic>", "stop_reason": "end_turn", "usage": usage}
    line: Line = {key: like[key] for key in ("cwd", "sessionId", "timestamp", "version") if key in like}
    return line | {"type": role, "uuid": str(uuid.uuid4()), "message": message}


def _since_the_last_summary(lines: list[Line]) -> list[Line]:
    """Reduce a compacted conversation to its prompt, the last summary and what follows."""
    boundaries = [place for place, line in enumerate(lines) if line.get("subtype") == "compact_boundary"]
    if not boundaries:
        return lines
    prompt_ends = next(place for place, line in enumerate(lines) if line.get("type") != "user")
    since = lines[boundaries[-1] + 1 :]
    if not _all_blocks(since, "tool_use"):
        since += _last_step(lines[: boundaries[-1]])
    return lines[:prompt_ends] + since


def _last_step(lines: list[Line]) -> list[Line]:
    """Return the last answered tool call, and the start of its result."""
    calls = {call["id"]: (line, call) for line in lines for call in blocks_of(line, "tool_use")}
    for result_line in reversed(lines):
        for result in reversed(blocks_of(result_line, "tool_result")):
            if result["tool_use_id"] not in calls:
                continue
            call_line, call = calls[result["tool_use_id"]]
            call_line["message"] |= {"content": [call], "usage": {"input_tokens": 0, "output_tokens": 0}}
            result["content"] = text_of(result.get("content"))[:_KEPT_OF_A_RESULT]
            result_line["message"]["content"] = [result]
            return [call_line, result_line]
    return []


def _keep_a_skill_that_was_just_loaded(lines: list[Line]) -> None:
    """Move a skill's text into the result of the Skill call. The runtime drops all that follows the last result."""
    with_results = [place for place, line in enumerate(lines) if blocks_of(line, "tool_result")]
    if not with_results:
        return
    result = blocks_of(lines[with_results[-1]], "tool_result")[-1]
    for line in lines[with_results[-1] + 1 :]:
        if line.get("sourceToolUseID") and line.get("type") == "user":
            result["content"] = f"{text_of(result.get('content'))}\n\n{text_of(line['message'].get('content'))}"


def _disown_what_has_ended(lines: list[Line]) -> None:
    """Keep each call and its result, but as something that is over."""
    tool_of = {}
    for call in _all_blocks(lines, "tool_use"):
        tool_of[call["id"]] = call["name"]
        if is_renamed_in_a_copy(call["name"]):
            call["name"] = EARLIER_TOOL + call["name"]
        call["input"].pop("run_in_background", None)

    for line in lines:
        for result in blocks_of(line, "tool_result"):
            text = text_of(result.get("content"))
            if tool_of.get(result["tool_use_id"]) in _DELEGATING_TOOLS and text.startswith(_STARTED_A_SUBAGENT):
                outputs = [f"Its output is in {path}" for path in _OUTPUT_FILE.findall(text)]
                result["content"] = " ".join(["This was left to go on by itself.", *outputs])
                line.pop("toolUseResult", None)
            elif _LEFT_A_COMMAND_RUNNING in text:
                _reword(result, _LEFT_A_COMMAND_RUNNING, "Output is written to: ")
                line.pop("toolUseResult", None)


def _reword(result: Line, words: str, other_words: str) -> None:
    if isinstance(result["content"], str):
        result["content"] = result["content"].replace(words, other_words)
        return
    for block in result["content"]:
        if block.get("type") == "text":
            block["text"] = block["text"].replace(words, other_words)


def _chained(lines: list[Line]) -> list[Line]:
    """Make each line the child of the one before it. A compaction starts a new chain."""
    parent = None
    for line in lines:
        if line.get("subtype") == "compact_boundary":
            parent = None
        line["parentUuid"] = parent
        parent = line["uuid"]
    return lines


def _all_blocks(lines: list[Line], kind: str) -> list[Line]:
    return [block for line in lines for block in blocks_of(line, kind)]


def _reply_id(line: Line) -> str:
    """Return the id that the lines of one reply share."""
    return str(line.get("message", {}).get("id"))


def _call_id(block: Line) -> str | None:
    return block.get("id") or block.get("tool_use_id")


def _write(lines: list[Line], target: Path) -> None:
    """Write a transcript that only its owner can read, as the runtime does."""
    target.touch(mode=0o600)
    with target.open("w", encoding="ascii", newline="\n") as copy:
        copy.writelines(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
