"""The hook of a session that `finish` started. It runs around every tool call, so it imports little.

It lets the main session make its one launch and nothing else, tells each revived agent what has happened, and stops an
agent that was not continued or that lacks what the run had. `sessions` writes its orders.
"""

import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rescue.claude import markers

EVENT = "Launcher"
ORDERS = "orders.json"
STAGED = "staged"  # holds the run folder of the agents to revive, until the launch
_LAUNCHED = "launched"
_STAGED_AT = "staged-at"
_SECONDS_FOR_A_LINE = 3  # the runtime writes its files a moment after it has called the hook
_LONGEST_REFUSAL = 2000
_TAIL_BYTES = 2**20

Json = dict[str, Any]


def answer(given: Json) -> Json | None:
    folder = Path(os.environ[markers.SESSION_VARIABLE])
    orders = json.loads((folder / ORDERS).read_bytes())
    event, agent_id = given["hook_event_name"], given.get("agent_id")
    is_the_launcher = not agent_id and "launch" in orders
    if event == "PreToolUse" and is_the_launcher:
        return _before_the_launchers_call(given, orders, folder)
    if event == "PermissionRequest" and is_the_launcher and given["tool_name"] == "EnterWorktree":
        return _output(event, decision={"behavior": "allow"})
    if event == "SubagentStart" and orders.get("wake_up", {}).get(agent_id):
        return _output(event, additionalContext=orders["wake_up"][agent_id])
    if event == "PreToolUse" and agent_id and _was_to_be_revived(agent_id, orders, folder):
        return _deny(markers.NOT_CONTINUED) | {"continue": False, "stopReason": markers.NOT_CONTINUED}
    if event == "PostToolBatch" and not is_the_launcher and (lack := _what_it_lacks(given, orders)):
        return {"continue": False, "stopReason": markers.LACKED_TOOL + lack}
    return None


def _output(event: str, **fields: Any) -> Json:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def _deny(reason: str) -> Json:
    return _output("PreToolUse", permissionDecision="deny", permissionDecisionReason=reason)


def _before_the_launchers_call(given: Json, orders: Json, folder: Path) -> Json | None:
    tool, worktree = given["tool_name"], orders.get("worktree")
    is_in_place = not worktree or Path(given["cwd"]).resolve().is_relative_to(Path(worktree).resolve())
    if not is_in_place and tool == "ToolSearch":  # which loads EnterWorktree
        return None
    if not is_in_place and tool == "EnterWorktree":
        return _output("PreToolUse", permissionDecision="allow", updatedInput={"path": worktree})
    if not is_in_place or tool != "Workflow":
        return _deny("This session may only make the calls that its prompt lists, in that order.")
    try:
        (folder / _LAUNCHED).mkdir()
        stage(folder, Path(given["transcript_path"].removesuffix(".jsonl")))
    except FileExistsError:
        return _deny("The Workflow has been launched already. Do nothing more.")
    except OSError as error:
        return _deny(f"The conversations to revive could not be written into Claude Code's folder: {error}")
    return _output("PreToolUse", permissionDecision="allow", updatedInput=orders["launch"])


def stage(folder: Path, session_folder: Path) -> None:
    """Move the staged run into Claude Code's folder, where `resumeFromRunId` finds it."""
    import shutil

    for run_folder in (folder / STAGED).glob("*"):
        target = session_folder / "subagents/workflows" / run_folder.name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(run_folder, target)
        (folder / _STAGED_AT).write_text(json.dumps(str(target)))


def _was_to_be_revived(agent_id: str, orders: Json, folder: Path) -> bool:
    """Whether the runtime started this agent afresh in place of a staged one, so that it has no note."""
    checked = folder / f"checked-{agent_id}"
    if not orders.get("wake_up") or agent_id in orders["wake_up"] or checked.exists():
        return False
    journal = Path(json.loads((folder / _STAGED_AT).read_text()), "journal.jsonl")
    started = _line_with(f'"agentId":"{agent_id}"', lambda: [journal])
    if markers.is_label_of_a_revival(started.get("label", "")):
        return True
    checked.touch()
    return False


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
    from rescue.finish.usage import is_not_found, programs_in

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
    from rescue.finish.usage import NEED_NO_RULE, programs_in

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
