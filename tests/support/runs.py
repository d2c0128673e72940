"""Write a run's files as Claude Code does, while its agents really act on the repository.

tests/claude/test_recorded_runs.py holds the same readers to files that the real runtime wrote.
"""

import json
import re
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

from rescue.claude.transcripts.prompts import journal_key

META = "export const meta = { name: 'ship', description: 'Ship it' }\n"
LIMIT = "You've hit your session limit · resets 7:52am (UTC)"


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def append(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        text = json.dumps(line, separators=(",", ":"), ensure_ascii=False)
        file.write(text.encode("utf-8", "backslashreplace") + b"\n")


class FakeRun:
    def __init__(
        self, world, body="", args=None, *, script_path=None, cwd=None, session=None, ago=0.0, version="2.1.358"
    ):
        self.version = version
        self.world, self.cwd, self.args, self.ago = world, cwd or world.repo, args, ago
        self.id = f"wf_{uuid.uuid4().hex[:8]}-{uuid.uuid4().hex[:3]}"
        self.session = session or str(uuid.uuid4())
        self.home = world.config / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(self.cwd))[:200] / self.session
        self.folder = self.home / "subagents/workflows" / self.id
        self.journal, self.record = self.folder / "journal.jsonl", self.home / f"workflows/{self.id}.json"
        self.main = self.home.with_suffix(".jsonl")
        self.script_path = Path(script_path or self.home / f"workflows/scripts/ship-{self.id}.js")
        self.script = self.script_path.read_bytes().decode() if script_path else META * ("export" not in body) + body
        if not script_path:
            self.script_path.parent.mkdir(parents=True, exist_ok=True)
            self.script_path.write_text(self.script)
        self._given = {"scriptPath": str(script_path)} if script_path else {"script": self.script}
        self._clock = 0.0
        self.branch = world.try_sh(
            "git branch --show-current 2>/dev/null", world.repo if world.repo.is_dir() else "/"
        ).stdout.strip()
        self.launch()

    def now(self):
        self._clock = max(self._clock + 0.002, time.time() - self.ago)
        return self._clock

    def launch(self):
        """Calling it again is a resume."""
        self.agents, self.key, self.started = [], "", self.now()
        use = {"type": "tool_use", "id": uuid.uuid4().hex, "name": "Workflow", "input": dict(self._given)}
        use["input"] |= {} if self.args is None else {"args": self.args}
        common = {"cwd": str(self.cwd), "timestamp": iso(self.started), "version": self.version}
        append(self.main, {"type": "assistant", "message": {"role": "assistant", "content": [use]}} | common)
        outcome = {"status": "async_launched", "taskId": "task1", "runId": self.id, "scriptPath": str(self.script_path)}
        content = [{"type": "tool_result", "tool_use_id": use["id"], "content": "launched"}]
        append(self.main, {"type": "user", "message": {"content": content}, "toolUseResult": outcome} | common)
        append(self.journal, {"type": "launched"})

    def agent(self, prompt, label=None, **options):
        self.key = journal_key(self.key, prompt, options)
        self.agents.append(agent := FakeAgent(self, prompt, label, options, len(self.agents) + 1, self.key))
        return agent

    def isolated(self, prompt, label=None):
        return self.agent(prompt, label, isolation="worktree")

    def ends(self, status="completed", **fields):
        """Without this, the process was killed."""
        record = {"runId": self.id, "script": self.script, "scriptPath": str(self.script_path), "status": status}
        record |= {"startTime": int(self.started * 1000), "timestamp": iso(self.now()), "logs": []}
        record |= {"workflowProgress": [agent.row for agent in self.agents]} | fields
        self.record.parent.mkdir(parents=True, exist_ok=True)
        self.record.write_text(json.dumps(record | ({} if self.args is None else {"args": self.args})))
        return self


class FakeAgent:
    def __init__(self, run, prompt, label, options, number, key):
        self.run, self.prompt, self.key, self.cwd, self.worktree = run, prompt, key, run.cwd, None
        self.options = options
        self.label = label or " ".join(prompt[:60].split())
        self.row = {
            "type": "workflow_agent",
            "index": number,
            "label": self.label,
            "promptPreview": prompt.strip()[:400],
        }
        self.row |= {"phaseTitle": options["phase"]} if "phase" in options else {}
        if options.get("isolation"):
            self.worktree = run.world.repo / ".claude/worktrees" / f"{run.id}-{number}"
            self.git_dir = run.world.repo / ".git/worktrees" / self.worktree.name
            if not self.worktree.exists():
                run.world.fresh_worktree(self.worktree.name)
                (self.git_dir / "CLAUDE_BASE").write_text(run.world.sh("git rev-parse origin/main"))
            self.cwd = self.worktree / run.cwd.relative_to(run.world.repo)
        self._start()

    def _start(self):
        self.id = "a" + uuid.uuid4().hex[:16]
        self.transcript = self.run.folder / f"agent-{self.id}.jsonl"
        self.row |= {"agentId": self.id, "state": "progress"}
        self._journal("started", label=self.label, **({"worktree": self.worktree.name} if self.worktree else {}))
        framed = "[Workflow harness — computed task] header\n  " + re.sub("\r\n|[\r\n\u2028]", "\n  ", self.prompt)
        self._say("user", framed + "\n\n---\nYou are running in an isolated git worktree at x" * bool(self.worktree))

    def _journal(self, kind, **fields):
        append(self.run.journal, {"type": kind, "key": self.key, "agentId": self.id} | fields)

    def _say(self, role, content, **fields):
        message = {"role": role, "content": content}
        if role == "assistant":
            message |= {
                "id": uuid.uuid4().hex,
                "model": "claude-test",
                "usage": {"input_tokens": 900, "output_tokens": 100},
            }
        line = {"agentId": self.id, "type": role, "message": message, "timestamp": iso(self.run.now())}
        line["uuid"] = str(uuid.uuid4())
        append(
            self.transcript,
            line | {"cwd": str(self.cwd), "version": self.run.version, "gitBranch": self.run.branch} | fields,
        )

    def tool(self, name, given, output="", error=False):
        """With None as its output, the agent died during the call."""
        use = self._asks_for(name, given)
        return self if output is None else self._gets(use, output, error)

    def _asks_for(self, name, given):
        use = uuid.uuid4().hex
        self._say("assistant", [{"type": "tool_use", "id": use, "name": name, "input": given}])
        return use

    def _gets(self, use, output, error):
        self._say("user", [{"tool_use_id": use, "type": "tool_result", "content": output, "is_error": error}])
        return self

    def claims_to_run(self, command, output="", error=False):
        return self.tool("Bash", {"command": command}, output, error)

    def bash(self, command):
        use = self._asks_for("Bash", {"command": command})
        done = self.run.world.try_sh(command, self.cwd)
        self.output = done.stdout.strip()
        prefix = f"Exit code {done.returncode}\n" * bool(done.returncode)
        return self._gets(use, prefix + self.output, bool(done.returncode))

    def dies_running(self, command):
        self.run.world.sh(command, self.cwd)
        return self.claims_to_run(command, None)

    def write(self, path, content):
        (self.cwd / path).parent.mkdir(parents=True, exist_ok=True)
        (self.cwd / path).write_text(content)
        return self.tool("Write", {"file_path": str(self.cwd / path), "content": content}, "ok")

    def edit(self, path, old, new):
        (self.cwd / path).write_text((self.cwd / path).read_text().replace(old, new, 1))
        return self.tool("Edit", {"file_path": str(self.cwd / path), "old_string": old, "new_string": new}, "ok")

    def pushes(self, branch):
        name = branch.replace("/", "-")
        return self.bash(
            f"git switch -qc {branch} && echo x >{name} && git add . && git commit -qm x && git push -q origin {branch}"
        )

    def opens_pr(self, title):
        self.run.world.github  # noqa: B018 (starts the server that gh talks to)
        self.url = self.pushes(f"feat/{title}").bash(f"gh pr create --title {title} --body x").output
        return self

    def takes(self, seconds):
        self.run._clock += seconds
        return self

    def says(self, text):
        self._say("assistant", [{"type": "text", "text": text}])
        return self

    def is_cut_off_saying(self, text):
        message = {"content": [{"type": "text", "text": text}], "stop_reason": "max_tokens"}
        append(self.run.folder / f"agent-{self.id}.jsonl", {"type": "assistant", "message": message})
        return self

    def returns(self, result, journalled=True):
        self.result = result
        self.says(result) if isinstance(result, str) else self.tool("StructuredOutput", result, "ok")
        if journalled:
            self._journal("result", result=result)
            preview = result if isinstance(result, str) else json.dumps(result, separators=(",", ":"))
            self.row |= {"state": "done", "resultPreview": preview[:400]}
        return self

    def hits_limit(self, resets_in=-60):
        quota = {"quotaLimits": {"resetsAt": int(time.time() + resets_in)}}
        return self._errs(LIMIT, error="rate_limit", **quota)

    def fails(self, message="API Error: 400 Output blocked by content filtering policy"):
        return self._errs(message, error="unknown")

    def _errs(self, message, **fields):
        self._say("assistant", [{"type": "text", "text": message}], isApiErrorMessage=True, **fields)
        self.row |= {"state": "error", "error": message}
        return self

    def gives_no_output(self):
        self.says("I am done.")._journal("failed")
        self.row["state"] = "done"
        return self

    def is_interrupted(self):
        self._say("user", [{"type": "text", "text": "[Request interrupted by user]"}])
        return self

    def stalls(self):
        """The watchdog interrupts it, and starts it again under the same key."""
        self.is_interrupted()._start()
        return self
