"""A conversation with the model, of the main session or of an agent: its transcript, its turns and its tool calls."""

import json
import subprocess
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from tests.support.stand_in import model

_REFUSALS = {  # the text, the kind of denial, and the code of its reason
    "deny": ("Permission to use {tool} has been denied.", "permission-rule", "rule:cliArg"),
    "ask": ("This command requires approval", "user-rejected", "bashMiss:no-rule-match"),
}


class ToolFailed(Exception):
    def __init__(self, text, denial_kind="", reason_code=""):
        super().__init__(text)
        self.fields = {"toolUseResult": f"Error: {text}"}
        if denial_kind:
            self.fields["toolDenialKind"] = denial_kind
            self.fields["permissionDecision"] = {"decision": "reject", "reasonCode": reason_code}


class TurnEnd(NamedTuple):
    text: str = ""
    output: dict | None = None  # structured
    refused: model.Refused | None = None
    was_stopped: bool = False  # by a hook


def now():
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def append_line(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(line, separators=(",", ":"), ensure_ascii=False)
    with path.open("ab", buffering=0) as file:
        file.write(text.encode("utf-8", "backslashreplace") + b"\n")


def read_lines(path):
    return [json.loads(raw) for raw in path.read_bytes().splitlines()]


def blocks_of(lines, kind):
    contents = [line["message"]["content"] for line in lines if "message" in line]
    return [block for content in contents if isinstance(content, list) for block in content if block["type"] == kind]


class Conversation:
    def __init__(self, session, transcript, cwd, tools, model_name, agent_id=None):
        self.session, self.transcript, self.cwd = session, transcript, cwd
        self.tools, self.model, self.agent_id = tools, model_name, agent_id
        self.lines = []  # as the model hears them
        self.tokens = 0
        self._stop = None  # the reason of a hook that ends the turn

    def write(self, kind, **fields):
        parent = self.lines[-1].get("uuid") if self.lines else None
        line = {"parentUuid": parent, "isSidechain": bool(self.agent_id)}
        if self.agent_id:
            line["agentId"] = self.agent_id
        line |= {"type": kind, **fields, "uuid": str(uuid.uuid4()), "timestamp": now(), "cwd": str(self.cwd)}
        line |= self.session.stamp
        self.lines.append(line)
        if self.transcript:
            append_line(self.transcript, line)
        if not self.agent_id and "message" in line:
            self.session.emit(type=kind, message=line["message"], tool_use_result=line.get("toolUseResult"))

    def hear(self, content, **fields):
        self.write("user", message={"role": "user", "content": content}, **fields)

    def hear_context(self, event, answer):
        if answer.context:
            attachment = {"type": "hook_additional_context", "content": answer.context, "hookEvent": event}
            self.write("attachment", attachment=attachment)

    def fire(self, event, **given):
        if self.agent_id:
            given |= {"agent_id": self.agent_id, "agent_type": "workflow-subagent"}
        answer = self.session.fire(event, self.cwd, **given)
        if answer.stop is not None:
            self._stop = {"type": "hook_stopped_continuation", "message": answer.stop, "hookEvent": event}
        return answer

    def take_turn(self):
        """Ask the model and run its tool calls, until it answers or something ends the turn."""
        self._stop = None
        while True:
            try:
                message = model.ask(self.model, self._messages(), self.tools)
            except model.Refused as refused:
                said = {"id": uuid.uuid4().hex, "model": "<synthetic>", "role": "assistant", "stop_reason": "stop"}
                content = [{"type": "text", "text": str(refused)}]
                self.write("assistant", message=said | {"content": content}, **refused.fields)
                return TurnEnd(str(refused), refused=refused)
            self.write("assistant", message=message, requestedModel=self.model, effort=self.session.effort)
            self.tokens = sum(message["usage"].values())
            self.session.pay_for(message["usage"])

            calls = blocks_of(self.lines[-1:], "tool_use")
            if not calls:
                return TurnEnd("\n".join(block["text"] for block in blocks_of(self.lines[-1:], "text")))
            done = [self._call(call) for call in calls]
            if not self._stop:
                self.fire("PostToolBatch", tool_calls=done)
            if self._stop:
                self.write("attachment", attachment=self._stop)
                return TurnEnd(was_stopped=True)
            if calls[-1]["name"] == "StructuredOutput":
                return TurnEnd(output=calls[-1]["input"])
            if self.agent_id:
                self.session.crash_if("after a step")

    def _messages(self):
        messages = []
        for line in self.lines:
            if "message" in line and not line.get("isApiErrorMessage"):
                messages.append({"role": line["type"], "content": line["message"]["content"]})
            elif line.get("attachment", {}).get("type") == "hook_additional_context":
                messages.append({"role": "user", "content": "\n".join(line["attachment"]["content"])})
        return messages

    def _call(self, call):
        about = {"tool_name": call["name"], "tool_input": call["input"], "tool_use_id": call["id"]}
        result = {"tool_use_id": call["id"], "type": "tool_result"}
        try:
            about["tool_input"] = self._permitted_input(about)
            text, outcome = self._run(call["name"], about["tool_input"])
        except ToolFailed as failure:
            self.hear([result | {"content": str(failure), "is_error": True}], **failure.fields)
            return about | {"tool_response": str(failure)}
        self.hear([result | {"content": text, "is_error": False}], toolUseResult=outcome)
        self.hear_context("PostToolUse", self.fire("PostToolUse", **about, tool_response=outcome))
        return about | {"tool_response": text}

    def _permitted_input(self, about):
        tool = about["tool_name"]
        if tool not in self.tools:
            raise ToolFailed(f"<tool_use_error>Error: No such tool available: {tool}</tool_use_error>")
        answer = self.fire("PreToolUse", **about)
        if answer.decision == "deny":
            raise ToolFailed(f"PreToolUse:{tool} hook error: {answer.reason}", "permission-rule", "hook:PreToolUse")
        given = answer.new_input or about["tool_input"]
        decision = self.session.settings.decide(tool, given)
        if decision == "ask":
            decision = answer.decision or self.fire("PermissionRequest", **about).decision or "ask"
        if decision in _REFUSALS:
            text, denial_kind, reason_code = _REFUSALS[decision]
            raise ToolFailed(text.format(tool=tool), denial_kind, reason_code)
        return given

    def _run(self, tool, given):
        """Return the text that the model gets, and the outcome that the transcript has beside it."""
        match tool:
            case "Bash":
                return self._bash(given["command"]), {}
            case "Read":
                return Path(given["file_path"]).read_text(), {}
            case "Write":
                Path(given["file_path"]).write_text(given["content"])
                return "Written.", {}
            case "StructuredOutput":
                return "Taken.", {}
        return self.session.run_tool(tool, given)

    def _bash(self, command):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(["sh", "-c", command], cwd=self.cwd, env=self.session.shell_env, text=True, **pipes)
        if done.returncode:
            raise ToolFailed(f"Exit code {done.returncode}\n{done.stdout.strip()}")
        return done.stdout.strip()
