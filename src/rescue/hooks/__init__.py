"""What the Claude Code plugin calls. A hook never fails a turn, and imports nothing slow until it has work to do."""

import json
import os
import sys
from typing import Any

from rescue.journal.marks import SESSION_VARIABLE


def run_hook(event: str) -> None:
    try:
        answer = _answer(event, _read_input())
        if answer:
            print(json.dumps(answer))
    except Exception as error:
        # Claude Code shows the stderr of a hook that exits 0 only in its debug log.
        print(f"rescue hook {event}: {error!r}", file=sys.stderr)


def _read_input() -> Any:
    if sys.stdin.isatty():
        return {}
    return json.loads(sys.stdin.buffer.read())


def _answer(event: str, given: dict[str, Any]) -> dict[str, Any] | None:
    if event == "Launcher":
        from rescue.finish.launcher_hook import answer

        return answer(given)
    if os.environ.get(SESSION_VARIABLE):  # `rescue` started this session, and holds it to its own orders
        return None
    if event == "SessionStart":
        return _at_session_start(given)
    # Not StopFailure: it fires when a turn dies of a limit, but Claude Code ignores what it says.
    if event in ("Stop", "UserPromptSubmit"):
        return _between_turns(given)
    if event == "PreToolUse" and given.get("tool_name") == "Workflow":
        return _before_workflow(given)
    return None


def _at_session_start(given: dict[str, Any]) -> dict[str, Any] | None:
    from rescue.hooks.session_start import news

    line = news(given["cwd"])
    if not line:
        return None
    for_claude = {"hookEventName": "SessionStart", "additionalContext": line}
    return {"systemMessage": line, "hookSpecificOutput": for_claude}


def _between_turns(given: dict[str, Any]) -> dict[str, Any] | None:
    from rescue.hooks.turn_end import news_of

    line = news_of(given["transcript_path"])
    return {"systemMessage": line} if line else None


def _before_workflow(given: dict[str, Any]) -> dict[str, Any] | None:
    from rescue.hooks.launch import objection

    reason = objection(given["tool_input"], given.get("cwd", "."), given.get("session_id", ""))
    if not reason:
        return None
    denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": denial}
