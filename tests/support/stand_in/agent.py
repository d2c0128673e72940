"""One agent of a Workflow: started afresh, or continued from the copy that its journal key leads to."""

import json
import os
import threading
import uuid
from pathlib import Path

from tests.support.stand_in.conversation import Conversation, blocks_of, read_lines
from tests.support.stand_in.session import AGENTS_TOOLS, git

_FIRST_TO_CONTINUE = (2, 1, 352)
_STATELESS_TOOLS = ("Bash", "Read", "Write", "Edit", "Glob", "Grep", "WebFetch", "WebSearch", "ToolSearch", "mcp__")
_NO_OUTPUT = "agent({schema}): subagent completed without calling StructuredOutput"
_ONE_GIT_AT_A_TIME = threading.Lock()


def _has_a_call_or_a_result(line):
    return blocks_of([line], "tool_use") or blocks_of([line], "tool_result")


class Agent:
    def __init__(self, workflow, prompt, options, key, row):
        self.workflow, self.session = workflow, workflow.session
        self.prompt, self.options, self.key, self.row = prompt, options, key, row
        self.worktree = None

    def run(self):
        """Return what agent() gives, and the message that it throws instead, if any."""
        if self.key in self.workflow.results:
            self.row |= {"state": "done", "cached": True}
            return self.workflow.results[self.key], ""
        if self.options.get("isolation"):
            self._make_worktree()
        conversation = self._begin()
        end = conversation.take_turn()
        self.row["tokens"] = conversation.tokens
        if self.worktree:
            self._leave_worktree()
        return self._report(end)

    def _begin(self):
        copy = self._copy_to_continue()
        agent_id = self.workflow.unfinished[self.key] if copy else f"a{uuid.uuid4().hex[:16]}"
        tools = self.session.without_denied(AGENTS_TOOLS)
        if "schema" in self.options:
            tools.append("StructuredOutput")
        model = self.options.get("model") or self.session.main.model
        transcript = self.workflow.folder / f"agent-{agent_id}.jsonl"
        conversation = Conversation(self.session, transcript, self.worktree or self.session.cwd, tools, model, agent_id)
        self.row |= {"agentId": agent_id, "state": "progress", "model": model}

        answer = conversation.fire("SubagentStart")
        started = {self.session.switches.label_field: self.row["label"]}
        meta = {"agentType": self.options.get("agentType", "workflow-subagent"), "description": self.row["label"]}
        if self.worktree:
            started["worktree"], meta["worktreePath"] = self.worktree.name, str(self.worktree)
        self._note("started", **started)
        transcript.with_suffix(".meta.json").write_text(json.dumps(meta | {"model": model}))

        if copy:
            self._take_up(copy, conversation)
        else:
            conversation.hear(self._framed_prompt())
        if not any(line.get("attachment", {}).get("hookEvent") == "SubagentStart" for line in copy):
            conversation.hear_context("SubagentStart", answer)
        return conversation

    def _copy_to_continue(self):
        """Return the lines of the conversation to go on with, or none if the agent starts afresh."""
        switches = self.session.switches
        is_too_old = tuple(map(int, switches.version.split("."))) < _FIRST_TO_CONTINUE
        path = self.workflow.folder / f"agent-{self.workflow.unfinished.get(self.key)}.jsonl"
        if switches.declines_copies or is_too_old or self.worktree or not path.exists():
            return []
        lines = [line for line in read_lines(path) if "uuid" in line]
        calls = blocks_of(lines, "tool_use")
        if not calls or any(line.get("subtype") == "compact_boundary" for line in lines):
            return []
        for call in calls:
            if not call["name"].startswith(_STATELESS_TOOLS) or call["input"].get("run_in_background"):
                return []
        return lines

    def _take_up(self, copy, conversation):
        """Replace the user lines that it starts with, drop what follows its last tool call, and answer an open call."""
        start = next(place for place, line in enumerate(copy) if line["type"] != "user")
        end = max(place for place, line in enumerate(copy) if _has_a_call_or_a_result(line))
        opening = {"type": "user", "message": {"content": self._framed_prompt()}}
        conversation.lines = [opening, *copy[start : end + 1]]
        answered = {result["tool_use_id"] for result in blocks_of(copy, "tool_result")}
        for call in blocks_of(copy, "tool_use"):
            if call["id"] not in answered:
                unknown = {"tool_use_id": call["id"], "type": "tool_result", "content": "Its outcome is unknown."}
                conversation.hear([unknown | {"is_error": True}])

    def _framed_prompt(self):
        framed = "\n  ".join(["[Workflow harness — computed task] The task follows:", *self.prompt.split("\n")])
        if self.worktree:
            return f"{framed}\n\n---\nYou are running in an isolated git worktree at `{self.worktree}`."
        return framed

    def _report(self, end):
        if end.refused:
            self.row |= {"state": "error", "error": end.text}
            self.workflow.logs.append(f"[{self.row['label']}] failed: {end.text}")
            if not end.refused.is_a_limit:
                self._note("failed")
            return None, ""
        self.row["state"] = "done"
        if "schema" not in self.options:
            result, preview = end.text, end.text
        elif end.output is not None:
            result, preview = end.output, json.dumps(end.output, separators=(",", ":"))
        else:
            self._note("failed")
            return None, _NO_OUTPUT
        if preview:
            self.row["resultPreview"] = preview[:400]
        self._note("result", result=result)
        return result, ""

    def _note(self, kind, **fields):
        self.workflow.note({"type": kind, "key": self.key, "agentId": self.row["agentId"]} | fields)

    def _make_worktree(self):
        checkout = Path(git(self.session.cwd, "rev-parse", "--path-format=absolute", "--git-common-dir")).parent
        name = f"{self.workflow.id}-{self.row['index']}"
        self.worktree = checkout / ".claude/worktrees" / name
        self.base = git(checkout, "rev-parse", "origin/main")
        lock = ("--lock", "--reason", f"claude agent {name} (pid {os.getpid()})")
        with _ONE_GIT_AT_A_TIME:
            git(checkout, "worktree", "add", *lock, "-b", f"worktree-{name}", self.worktree, self.base)
        (checkout / ".git/worktrees" / name / "CLAUDE_BASE").write_text(self.base)

    def _leave_worktree(self):
        """Remove the worktree if nothing in it has changed."""
        is_changed = git(self.worktree, "status", "--porcelain") or git(self.worktree, "rev-parse", "HEAD") != self.base
        with _ONE_GIT_AT_A_TIME:
            git(self.session.cwd, "worktree", "unlock", self.worktree)
            if not is_changed:
                git(self.session.cwd, "worktree", "remove", "--force", self.worktree)
                git(self.session.cwd, "branch", "-D", f"worktree-{self.worktree.name}")
