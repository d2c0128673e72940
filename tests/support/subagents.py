"""Write a session with plain subagents as Claude Code does."""

import json
import os
import re
import time
import uuid

from tests.support.runs import FakeAgent, append, iso


class FakeSession:
    version, branch = "2.1.358", "main"

    def __init__(self, world):
        self.world, self.cwd, self.id = world, world.repo, str(uuid.uuid4())
        self.main = world.config / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(self.cwd)) / f"{self.id}.jsonl"
        self.folder = self.main.with_suffix("") / "subagents"
        self._clock, self._last_line = 0.0, None
        self._say("user", "Look into it.")

    def now(self):
        self._clock = max(self._clock + 0.002, time.time())
        return self._clock

    def _say(self, role, content):
        line = {"uuid": str(uuid.uuid4()), "parentUuid": self._last_line, "type": role, "cwd": str(self.cwd)}
        append(self.main, line | {"message": {"role": role, "content": content}, "timestamp": iso(self.now())})
        self._last_line = line["uuid"]

    def _delegates(self, prompt):
        call = {"type": "tool_use", "id": uuid.uuid4().hex, "name": "Agent", "input": {"prompt": prompt}}
        self._say("assistant", [call])
        return call

    def is_open(self):
        file = {"pid": os.getpid(), "sessionId": self.id, "startedAt": int(time.time() * 1000)}
        append(self.world.config / f"sessions/{os.getpid()}.json", file)
        return self

    def subagent(self, prompt, **meta):
        call = self._delegates(prompt)
        return FakeSubagent(self, description="look", toolUseId=call["id"], **meta).is_told(prompt)

    def forked_skill(self, name, instructions):
        return FakeSubagent(self, skill=name).is_told(instructions, isMeta=True)

    def heir(self, task):
        """A subagent of the type `fork`."""
        agent = FakeSubagent(self, description="look", agentType="fork")
        reference = {"type": "fork-context-ref", "parentSessionId": self.id, "parentLastUuid": self._last_line}
        append(agent.transcript, reference)
        call = self._delegates(task)
        agent._say("assistant", [call])
        started = {"type": "tool_result", "tool_use_id": call["id"], "content": "Fork started"}
        directive = f"<fork-boilerplate>\nYou are a fork.\n</fork-boilerplate>\n\nYour directive: {task}"
        return agent.is_told([started, {"type": "text", "text": directive}])

    def warm_up(self):
        agent = FakeSubagent(self).is_told("Warmup")
        agent.transcript.with_suffix(".meta.json").unlink()

    def is_notified(self, agent, status, summary):
        notice = f"<task-id>{agent.id}</task-id>\n<status>{status}</status>\n<summary>{summary}</summary>"
        content = f"<task-notification>\n{notice}\n</task-notification>"
        append(self.main, {"type": "queue-operation", "timestamp": iso(self.now()), "content": content})


class FakeSubagent(FakeAgent):
    def __init__(self, session, skill="", **meta):
        self.run, self.cwd, self.row, self.skill = session, session.cwd, {}, skill
        self.id = "a" + uuid.uuid4().hex[:16]
        self.transcript = session.folder / f"agent-{self.id}.jsonl"
        session.folder.mkdir(parents=True, exist_ok=True)
        self.transcript.with_suffix(".meta.json").write_text(json.dumps({"agentType": "general-purpose"} | meta))

    def _say(self, role, content, **fields):
        if self.skill and role == "assistant":
            fields["attributionSkill"] = self.skill
        super()._say(role, content, **fields)

    def _journal(self, kind, **fields):
        """Plain subagents have none."""

    def is_told(self, content, **fields):
        self._say("user", content, **fields)
        return self
