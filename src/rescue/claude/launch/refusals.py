"""Which refusals stop an agent of a rescue. The hook asks after each batch of tool calls, so this imports little."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rescue.claude import markers

_SECONDS_FOR_A_LINE = 3  # the runtime writes its files a moment after it has called the hook
_LONGEST_REFUSAL = 2000
_TAIL_BYTES = 2**20

Json = dict[str, Any]


def reason_to_stop(given: Json, rules: Json) -> str:
    """Return the marker to stop the agent with, or "". `given` is the input of a PostToolBatch hook."""
    if lack := _what_it_lacks(given, rules):
        return markers.LACKED_TOOL + lack
    return ""


def _what_it_lacks(given: Json, orders: Json) -> str:
    for call in given["tool_calls"]:
        response = call.get("tool_response")
        if not isinstance(response, str) or not (call["tool_name"] in orders["tools"] or orders["had_every_right"]):
            continue
        if "No such tool available" in response[:60] and call["tool_name"] in orders["tools"]:
            return f"the tool {call['tool_name']}"
        may_be_missing = "not found" in response or "o such file" in response
        if may_be_missing and (program := _missing_program(call, response, orders)):
            return f"the program {program}"
        if len(response) < _LONGEST_REFUSAL and _wanted_approval(call, given) and _had_run_the_like(call, orders):
            return f"permission to use {call['tool_name']}"
    return ""


def _missing_program(call: Json, response: str, orders: Json) -> str:
    from rescue.claude.permissions import is_not_found, programs_in

    ran_before = programs_in(call["tool_input"].get("command", "")) & set(orders["programs"])
    return next((program for program in sorted(ran_before) if is_not_found(program, response)), "")


def _wanted_approval(call: Json, given: Json) -> bool:
    """Only the transcript tells that from a denial by a rule or a hook."""
    session = Path(given["transcript_path"])
    pattern = f"{session.stem}/subagents/workflows/*/agent-{given.get('agent_id')}.jsonl"

    def transcripts() -> list[Path]:
        return list(session.parent.glob(pattern)) if given.get("agent_id") else [session]

    line = _line_with(f'"tool_use_id":"{call["tool_use_id"]}"', transcripts)
    reason = line.get("permissionDecision", {}).get("reasonCode", "")
    return reason == "mode:dontAsk" or (line.get("toolDenialKind") == "user-rejected" and not reason.startswith("rule"))


def _had_run_the_like(call: Json, orders: Json) -> bool:
    """A command counts if the run had run all its programs, or one that needs a rule."""
    if call["tool_name"] != "Bash" or orders["had_every_right"]:
        return True
    from rescue.claude.permissions import NEED_NO_RULE, programs_in

    programs, known = programs_in(call["tool_input"].get("command", "")), set(orders["programs"])
    needing_a_rule = programs - NEED_NO_RULE
    return bool((needing_a_rule or programs) & known)


def _line_with(text: str, paths: Callable[[], list[Path]]) -> Json:
    """The last whole line of these files that holds `text`, or nothing if none comes."""
    deadline = time.monotonic() + _SECONDS_FOR_A_LINE
    while time.monotonic() < deadline:
        for path in filter(Path.exists, paths()):
            with path.open("rb") as file:
                file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
                lines = [line for line in file if text.encode() in line and line.endswith(b"\n")]
            for line in reversed(lines):
                if line.startswith(b"{") and not line.startswith(b'{"type":"api-request'):
                    return dict(json.loads(line))
        time.sleep(0.02)
    return {}
