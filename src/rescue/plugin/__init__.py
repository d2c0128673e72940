"""What the Claude Code plugin calls. A hook never fails a turn, and imports nothing slow until it has work to do."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from rescue.claude.hooks import HookInput, tell
from rescue.claude.markers import HOOK_RAN, PROBE, SESSION_VARIABLE


def run_hook(event: str) -> None:
    try:
        answer = _answer(event, {} if sys.stdin.isatty() else json.loads(sys.stdin.buffer.read()))
        if answer:
            print(json.dumps(answer))
    except Exception as error:
        # Claude Code shows the stderr of a hook that exits 0 only in its debug log.
        print(f"rescue hook {event}: {error!r}", file=sys.stderr)


def _answer(event: str, given: dict[str, Any]) -> dict[str, Any] | None:
    if event == "Launcher":
        from rescue.claude.launch.hook import answer

        if os.environ[SESSION_VARIABLE] == PROBE:
            return tell(event, person=HOOK_RAN)
        return answer(HookInput(event, given), Path(os.environ[SESSION_VARIABLE]))
    if os.environ.get(SESSION_VARIABLE):  # `rescue` started this session, and holds it to its own orders
        return None
    if event == "SessionEnd":
        from rescue.finish.armed import note_session_end

        note_session_end(int(os.environ.get("CLAUDE_PID") or 0), given["reason"])
    elif event == "PostToolUse" and given.get("tool_name") == "Workflow":
        from rescue.plugin.after_launch import after_workflow

        after_workflow(given)
    elif event == "PreToolUse":
        return _before_a_tool(given)
    # Not StopFailure: it fires when a turn dies of a limit, but Claude Code ignores what it says.
    elif event in ("SessionStart", "UserPromptSubmit", "Stop"):
        return _news(event, given)
    return None


def _news(event: str, given: dict[str, Any]) -> dict[str, Any] | None:
    from rescue.plugin import result_notice, session_start, turn_end

    news = []
    if event != "Stop" and "transcript_path" in given:  # what Stop says does not reach Claude
        news = result_notice.news_of_rescues(given["transcript_path"], given.get("cwd", "."))
    if event == "SessionStart" and (line := session_start.news(given["cwd"])):
        news.append(result_notice.News(line, line))
    elif event != "SessionStart" and (line := turn_end.news_of(given["transcript_path"])):
        news.append(result_notice.News(line, ""))
    if not news:
        return None
    answer: dict[str, Any] = {"systemMessage": "\n".join(it.for_person for it in news)}
    if context := "\n\n".join(it.for_claude for it in news if it.for_claude):
        answer["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": context}
    return answer


def _before_a_tool(given: dict[str, Any]) -> dict[str, Any] | None:
    from rescue.plugin import launch

    tool, session = given.get("tool_name"), given.get("session_id", "")
    reason = ""
    if tool == "Workflow":
        reason = launch.objection(given["tool_input"], given.get("cwd", "."), session)
    elif tool in ("Agent", "Task", "SendMessage"):
        reason = launch.objection_to_subagent(given["tool_input"], session)
    if tool in ("Agent", "Task") and not reason and not given.get("agent_id"):
        from rescue.plugin.after_launch import note_how_it_was_started

        note_how_it_was_started(session, given)
    if not reason:
        return None
    denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": denial}
