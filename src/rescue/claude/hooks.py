"""Claude Code's hook protocol: what a hook is given, and what it may answer. Every hook imports this."""

import json
import os
import sys
from typing import Any, NamedTuple

Json = dict[str, Any]

SESSION_START = "SessionStart"
SESSION_END = "SessionEnd"
PROMPT = "UserPromptSubmit"
BEFORE_TOOL = "PreToolUse"
AFTER_TOOL = "PostToolUse"
AFTER_TOOLS = "PostToolBatch"
PERMISSION = "PermissionRequest"
AGENT_START = "SubagentStart"
TURN_END = "Stop"
TURN_FAILED = "StopFailure"
# `rescue hook Launcher` is the hook of every event, in a session that `rescue` started.
OWN_SESSION = "Launcher"
# `rescue hook Hosted` is the plugin's hook of every tool call, while the conversation hosts a launch of ours.
HOSTED = "Hosted"
LONGEST_CONTEXT = 9000  # the runtime puts a longer one into a file
# `rescue hook Wake` waits in the background. The plugin turns this status of it into a turn of Claude's.
WAKE = "Wake"
WAKE_STATUS = 75

_TAIL_BYTES = 2**15
_SUBAGENT_TOOLS = ("Agent", "Task")
_NEWS_OF_A_TASK = "<task-notification>"
_WHERE_FILES_ARE = ("XDG_STATE_HOME", "CLAUDE_CONFIG_DIR")  # which its settings may have given the hook
_OF_ONE_SESSION = ("CLAUDECODE", "CLAUDE_PID", "CLAUDE_CODE_SESSION_ID", "RESCUE_SESSION")


class WorkflowCall(NamedTuple):
    """What Claude gave the Workflow tool."""

    script: str = ""
    script_path: str = ""
    name: str = ""  # of a saved workflow
    args: Any = None
    resumes: str = ""  # the id of a run

    @property
    def as_input(self) -> Json:
        fields = {"script": self.script, "scriptPath": self.script_path, "resumeFromRunId": self.resumes}
        return {name: value for name, value in fields.items() if value}

    @property
    def as_order(self) -> str:
        return order_to_call("Workflow", self.as_input)


class SubagentCall(NamedTuple):
    """A task that Claude gives a new subagent, or a message to an old one."""

    label: str
    prompt: str
    to: str  # the id of the old one


class HookInput:
    def __init__(self, event: str, fields: Json) -> None:
        self.fields = fields
        self.event = str(fields.get("hook_event_name", event))
        self.session = str(fields.get("session_id", ""))
        self.transcript = str(fields.get("transcript_path", ""))
        self.cwd = str(fields.get("cwd", "."))
        self.mode = str(fields.get("permission_mode", ""))
        self.tool = str(fields.get("tool_name", ""))
        self.agent = str(fields.get("agent_id") or "")  # empty in the main session
        self.prompt = str(fields.get("prompt", ""))
        self.end_reason = str(fields.get("reason", ""))

    @property
    def session_folder(self) -> str:
        return self.transcript.removesuffix(".jsonl")

    @property
    def is_news_of_a_task(self) -> bool:
        """Whether the prompt is the runtime's own, as when a Workflow has ended or a hook wakes the session."""
        return self.prompt.lstrip().startswith(_NEWS_OF_A_TASK)

    @property
    def workflow_call(self) -> WorkflowCall | None:
        if self.tool != "Workflow":
            return None
        texts = [self._input(name) for name in ("script", "scriptPath", "name")]
        script, script_path, name = texts
        return WorkflowCall(
            script, script_path, name, self.fields["tool_input"].get("args"), self._input("resumeFromRunId")
        )

    @property
    def subagent_call(self) -> SubagentCall | None:
        if self.tool not in (*_SUBAGENT_TOOLS, "SendMessage"):
            return None
        return SubagentCall(self._input("description"), self._input("prompt"), self._input("to"))

    @property
    def starts_a_subagent(self) -> bool:
        return self.tool in _SUBAGENT_TOOLS

    @property
    def launched_run(self) -> str:
        """The id of the run that the tool has just launched, or ""."""
        response = self.fields.get("tool_response")
        if self.tool != "Workflow" or not isinstance(response, dict):
            return ""
        return str(response.get("runId", ""))

    def may_have_met_a_limit(self) -> bool:
        """Return whether one of the session's last turns met a limit, at a glance."""
        with open(self.transcript, "rb") as file:
            file.seek(max(os.path.getsize(self.transcript) - _TAIL_BYTES, 0))
            return b'"rate_limit"' in file.read()

    def _input(self, name: str) -> str:
        return str(self.fields["tool_input"].get(name) or "")


def read_input(event: str) -> HookInput:
    if sys.stdin.isatty():
        return HookInput(event, {})
    return HookInput(event, json.loads(sys.stdin.buffer.read()))


def claude_pid() -> int:
    """Return the pid of the Claude Code that runs this hook."""
    return int(os.environ.get("CLAUDE_PID") or 0)


def is_in_a_terminal() -> bool:
    """Return whether this hook's session has a person's terminal, and not `-p`, a pipe, an SDK or an editor."""
    return os.environ.get("CLAUDE_CODE_ENTRYPOINT") == "cli"


def is_inside_claude_code() -> bool:
    return bool(os.environ.get("CLAUDECODE"))


def persons_environment(at_the_start: dict[str, str]) -> dict[str, str]:
    """Return what Claude Code was started with, without what it adds for a hook and without what it keeps from one."""
    names = [name for name in at_the_start or os.environ if name in os.environ and name not in _OF_ONE_SESSION]
    environment = {name: at_the_start.get(name, os.environ[name]) for name in names}
    return environment | {name: os.environ[name] for name in _WHERE_FILES_ARE if name in os.environ}


# Answers


def tell(event: str, person: str = "", claude: str = "") -> Json:
    answer: Json = {}
    if person:
        answer["systemMessage"] = person
    if claude:
        answer |= _specific(event, additionalContext=claude)
    return answer


def order_to_call(tool: str, tool_input: Json) -> str:
    return f"Call {tool} with {json.dumps(tool_input, ensure_ascii=False)}"


def deny(reason: str) -> Json:
    return _specific(BEFORE_TOOL, permissionDecision="deny", permissionDecisionReason=reason)


def allow_instead(tool_input: Json) -> Json:
    """Put this input in place of the model's, and allow the call."""
    return _specific(BEFORE_TOOL, permissionDecision="allow", updatedInput=tool_input)


def offer_instead(tool_input: Json, person: str, claude: str) -> Json:
    """Put this input in place of the model's, and leave it to the person's rules and their dialog."""
    return _specific(BEFORE_TOOL, updatedInput=tool_input, additionalContext=claude) | {"systemMessage": person}


def grant_permission() -> Json:
    return _specific(PERMISSION, decision={"behavior": "allow"})


def stop(reason: str) -> Json:
    """Stop the agent or the turn. The runtime notes the reason in the transcript."""
    return {"continue": False, "stopReason": reason}


def refuse_prompt(reason: str) -> Json:
    return {"decision": "block", "reason": reason}


def _specific(event: str, **fields: Any) -> Json:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


# Settings


def handlers_for(if_it_cannot_run: Json | None = None, only_while: str = "") -> list[Json]:
    """Return the handlers that have this very `rescue` answer an event, in a session that it starts.

    A shell gives the answer `if_it_cannot_run`, for as long as the folder `only_while` is there.
    """
    import shlex

    words = [sys.executable, "-P", "-m", "rescue", "hook", OWN_SESSION]
    if not if_it_cannot_run or os.name != "posix":
        # With `args` no shell is needed, which Windows may lack.
        return [{"hooks": [{"type": "command", "command": words[0], "args": words[1:]}]}]
    instead = f"echo {shlex.quote(json.dumps(if_it_cannot_run))}"
    if only_while:
        instead = f"! test -d {shlex.quote(only_while)} || {instead}"
    return [{"hooks": [{"type": "command", "command": f"{shlex.join(words)} || {instead}"}]}]
