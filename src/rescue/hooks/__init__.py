"""What the Claude Code plugin calls. A hook never fails a turn, and imports nothing slow until it has work to do."""

import json
import sys
from typing import Any


def run_hook(event: str) -> None:
    try:
        given = json.loads(sys.stdin.buffer.read()) if not sys.stdin.isatty() else {}
        if answer := _answer(event, given):
            print(json.dumps(answer))
    except Exception as error:
        # Claude Code shows the stderr of a hook that exits 0 only in its debug log.
        print(f"rescue hook {event}: {error!r}", file=sys.stderr)


def _answer(event: str, given: dict[str, Any]) -> dict[str, Any] | None:
    if event == "SessionStart":
        from rescue.hooks.session_start import news

        if line := news(given["cwd"]):
            return {"systemMessage": line, "hookSpecificOutput": {"hookEventName": event, "additionalContext": line}}
    elif event == "PreToolUse" and given.get("tool_name") == "Workflow":
        from rescue.hooks.launch import objection

        if reason := objection(given["tool_input"], given.get("cwd", "."), given.get("session_id", "")):
            denial = {"hookEventName": event, "permissionDecision": "deny", "permissionDecisionReason": reason}
            return {"hookSpecificOutput": denial}
    return None
