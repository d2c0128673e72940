"""The Workflow tool: a run with its journal and its record."""

import hashlib
import json
import os
import queue
import re
import time
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.stand_in.agent import Agent
from tests.support.stand_in.conversation import ToolFailed, append_line, now, read_lines
from tests.support.stand_in.script import Script

_KEYED_OPTIONS = ("agentType", "effort", "isolation", "model", "schema")
_LARGEST_SCRIPT = 524_288


class Run:
    def __init__(self, session, given):
        self.session, self.args = session, given.get("args")
        self.id = given.get("resumeFromRunId") or f"wf_{uuid.uuid4().hex[:8]}-{uuid.uuid4().hex[:3]}"
        self.task_id = f"w{uuid.uuid4().hex[:8]}"
        self.folder = session.folder / "subagents/workflows" / self.id
        self.journal = self.folder / "journal.jsonl"
        if "resumeFromRunId" in given and not self.journal.exists():
            raise ToolFailed(f"This session has no run {self.id} to resume.")
        self.source = self._source_of(given)
        self.name = re.search(r"""name"?: *['"]([^'"]*)""", self.source)[1]
        self.script_path = given.get("scriptPath") or self._keep_a_copy()

        earlier = read_lines(self.journal) if self.journal.exists() else []
        self.results = {line["key"]: line["result"] for line in earlier if line["type"] == "result"}
        self.unfinished = {line["key"]: line["agentId"] for line in earlier if line["type"] == "started"}
        self.rows, self.logs, self.key, self.started = [], [], "", time.time()
        self.status = self.notification = ""
        if not earlier:
            self.note({"type": "launched"})

    def note(self, line):
        append_line(self.journal, line)

    def see_through(self):
        try:
            script = Script(self.source, self.args)
            self._run(script)
            self._record(script.value("end"), script.value("logs"))
        except Exception:  # a fault of the stand-in must not look like a run that hangs
            traceback.print_exc()
            os._exit(70)
        self.session.hear_of(self)

    def _source_of(self, given):
        if "scriptPath" in given:
            path = self.session.cwd / given["scriptPath"]
            if not path.is_file() or not any(map(path.is_relative_to, (self.session.cwd, self.session.folder))):
                raise ToolFailed(f"The script {path} cannot be read from this folder.")
            source = path.read_bytes().decode()
        elif "name" in given:
            source = Path(self.session.cwd, ".claude/workflows", f"{given['name']}.js").read_text()
        else:
            source = given["script"]
        if len(source.encode("utf-8", "replace")) > _LARGEST_SCRIPT:
            raise ToolFailed("The script is too large.")
        return source

    def _keep_a_copy(self):
        path = self.session.folder / "workflows/scripts" / f"{self.name}-{self.id}.js"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.source.encode("utf-8", "replace"))
        return str(path)

    def _run(self, script):
        pool = ThreadPoolExecutor(int(os.environ.get("CLAUDE_CODE_WORKFLOW_MAX_CONCURRENT_AGENTS", 16)))
        ended = queue.Queue()
        while True:
            for call in script.run_until_idle():
                agent = self._agent_for(call)
                pool.submit(agent.run).add_done_callback(lambda future, call=call: ended.put((call, future)))
            if script.value("end") is not None:
                pool.shutdown(wait=False, cancel_futures=True)
                return
            try:
                call, future = ended.get(timeout=script.seconds_to_a_timer)
            except queue.Empty:
                continue
            value, thrown = future.result()
            if thrown:
                script.reject(call, thrown)
            else:
                script.resolve(call, value)

    def _agent_for(self, call):
        prompt, options = call["prompt"], call["options"]
        keyed = {name: options[name] for name in _KEYED_OPTIONS if name in options}
        parts = [self.key, prompt, json.dumps(keyed, sort_keys=True, separators=(",", ":"), ensure_ascii=False)]
        if call["hasFannedOut"]:  # from the first parallel() on, nobody outside the runtime can work a key out
            parts.append("fanned out")
        self.key = "v2:" + hashlib.sha256("\0".join(parts).encode("utf-8", "replace")).hexdigest()
        label = options.get("label") or " ".join(prompt[:60].split())
        row = {"type": "workflow_agent", "index": len(self.rows) + 1, "label": label, "state": "start"}
        self.rows.append(row | {"promptPreview": prompt.strip()[:400]})
        return Agent(self, prompt, options, self.key, self.rows[-1])

    def _record(self, end, logs):
        self.status = "failed" if "error" in end else "completed"
        record = {"runId": self.id, "timestamp": now(), "taskId": self.task_id, "script": self.source, **end}
        record |= {"scriptPath": self.script_path, "logs": self.logs + logs, "workflowName": self.name}
        record |= {"status": self.status, "startTime": int(self.started * 1000), "workflowProgress": self.rows}
        record["defaultModel"] = self.session.main.model
        if self.args is not None:
            record["args"] = self.args
        path = self.session.folder / "workflows" / f"{self.id}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(record))

        told = {"task-id": self.task_id, "status": self.status, "result": json.dumps(end.get("result"))}
        if self.logs:
            told["failures"] = "\n".join(self.logs)
        lines = [f"<{tag}>{text}</{tag}>" for tag, text in told.items()]
        self.notification = "\n".join(["<task-notification>", *lines, "</task-notification>"])
