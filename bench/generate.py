"""Seeded runs whose lines have the fields, sizes and mix of real ones."""

import json
import math
import os
import random
import re
import time
import uuid
from pathlib import Path

from tests.support.runs import META, iso

SCRIPT = """
const SCHEMA = { type: 'object', properties: { summary: { type: 'string' }, files: { type: 'array' } } }
return await pipeline(Array.from({ length: args.items }, (_, n) => n),
  n => agent(`Fix item ${n}.\\n${args.rules}`, { label: `fix:${n}`, schema: SCHEMA }),
  (done, n) => agent(`Review item ${n}.\\n${args.rules}\\n${done.summary}`, { label: `review:${n}`, schema: SCHEMA }))
"""
WORDS = "the a of to chart axis value series legend render state index error result option layout scale test data é →"
COMMANDS = [
    "git status --short",
    "git diff --stat",
    "git log --oneline -5",
    "pytest -q tests/test_{name}.py 2>&1 | tail -20",
    "ls -la src/{name}",
    "grep -rn '{name}' src | head -40",
    "ruff check src/{name}.py && mypy src/{name}.py",
    "git add -A && git commit -qm 'Fix {name}'",
]
# Each tool's share of the calls, and the median bytes of its input and of its output.
TOOLS = {
    "Read": (35, 0, 5000),
    "Bash": (35, 0, 900),
    "Grep": (13, 0, 700),
    "Edit": (13, 700, 200),
    "Write": (4, 3000, 100),
}
LIMIT = "You've hit your session limit · resets 7:52am (UTC)"


def dump(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


class Generator:
    def __init__(self, config, repo, seed=1):
        self.rng, self.repo = random.Random(seed), repo
        self.written = set()
        self.project = config / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(repo))
        words = WORDS.split()
        pick = self.rng.choices
        self.prose = " ".join(" ".join(pick(words, k=12)).capitalize() + "." for _ in range(8000))
        self.code = "".join(
            f'{n:6}\t    {"_".join(pick(words[:-2], k=2))} = call("{" ".join(pick(words, k=3))}", {n})\n'
            for n in range(9000)
        )

    def some(self, source, median):
        size = min(int(self.rng.lognormvariate(math.log(median), 1.0)), 100_000)
        start = self.rng.randrange(len(source) - size)
        return source[start : start + size]

    def id(self):
        return str(uuid.UUID(int=self.rng.getrandbits(128)))

    def run(self, agents, size, dies=True):
        """A run of about `size` bytes. If it dies, its last tenth meets a usage limit."""
        run_id, self.session = "wf_" + self.id()[:12], self.id()
        home = self.project / self.session
        (folder := home / "subagents/workflows" / run_id).mkdir(parents=True)
        (home / "workflows").mkdir()
        items, self.clock = agents // 2, time.time() - 86_400
        args, started, journal, rows, summaries = {"items": items, "rules": self.prose[:1500]}, self.clock, [], [], {}
        for index, (stage, n) in enumerate(((stage, n) for stage in ("fix", "review") for n in range(items)), 1):
            prompt = f"{stage.capitalize()} item {n}.\n{args['rules']}" + (
                f"\n{summaries[n]}" if n in summaries else ""
            )
            summaries[n] = self.some(self.prose, 700)
            result = None if dies and index > 0.9 * agents else {"summary": summaries[n], "files": [f"src/m{n}.py"]}
            agent = {"key": f"v2:{self.id()}", "agentId": "a" + self.id().replace("-", "")[:16]}
            self.transcript(folder / f"agent-{agent['agentId']}.jsonl", prompt, size // agents, result)
            (folder / f"agent-{agent['agentId']}.meta.json").write_text(dump({"description": f"{stage}:{n}"}))
            journal.append({"type": "started", **agent, "label": f"{stage}:{n}"})
            journal += [{"type": "result", **agent, "result": result}] * bool(result)
            row = {"type": "workflow_agent", "index": index, "label": f"{stage}:{n}", "agentId": agent["agentId"]}
            row |= {"promptPreview": prompt[:400], "startedAt": int(started * 1000), "durationMs": 9000, "tokens": 9000}
            rows.append(
                row
                | (
                    {"state": "done", "resultPreview": dump(result)[:400]}
                    if result
                    else {"state": "error", "error": LIMIT}
                )
            )
        (folder / "journal.jsonl").write_text("".join(dump(line) + "\n" for line in journal))
        record = {"runId": run_id, "script": META + SCRIPT, "args": args, "status": "completed", "workflowName": "ship"}
        record |= {"startTime": int(started * 1000), "timestamp": iso(self.clock), "workflowProgress": rows, "logs": []}
        (home / f"workflows/{run_id}.json").write_text(dump(record))
        return run_id

    def plain_session(self, subagents, size):
        """A session with no Workflow. Its own transcript and each subagent's have about `size` bytes."""
        self.session, self.clock = self.id(), time.time() - 86_400
        (folder := self.project / self.session / "subagents").mkdir(parents=True)
        paths = [folder / f"agent-a{number:016x}.jsonl" for number in range(subagents)]
        for path in (self.project / f"{self.session}.jsonl", *paths):
            with path.open("wb") as file:
                file.write(self.line("user", message={"role": "user", "content": self.some(self.prose, 500)}))
                while file.tell() < size:
                    file.write(self.turn())
                file.write(self.assistant({"type": "text", "text": self.some(self.prose, 700)}))
        return self.session

    def leave_files(self):
        """Without the files that the agents wrote, a plan would reuse none of them."""
        for path in self.written:
            path.parent.mkdir(exist_ok=True)
            path.write_text(path.name)
            os.utime(path, (self.clock, self.clock))

    def line(self, kind, **fields):
        self.clock += 0.05
        before = {"parentUuid": self.id(), "isSidechain": True, "agentId": "a0123456789abcdef"}
        after = {"uuid": self.id(), "timestamp": iso(self.clock), "userType": "external", "entrypoint": "cli"}
        after |= {"cwd": str(self.repo), "sessionId": self.session, "version": "2.1.358", "gitBranch": "main"}
        middle = {"type": kind} | fields if kind == "user" else fields | {"type": kind}
        return (dump(before | middle | after) + "\n").encode()

    def assistant(self, block, **fields):
        usage = {"input_tokens": 9, "cache_creation_input_tokens": 900, "cache_read_input_tokens": 50_000}
        usage |= {
            "output_tokens": 200,
            "service_tier": "standard",
            "cache_creation": {"ephemeral_5m_input_tokens": 900},
        }
        message = {
            "id": f"msg_{self.id()}",
            "type": "message",
            "role": "assistant",
            "model": "claude",
            "content": [block],
        }
        return self.line("assistant", message=message | {"usage": usage, "stop_reason": None}, **fields)

    def tool(self, name, given, output):
        use = f"toolu_{self.id()}"
        answer = {"tool_use_id": use, "type": "tool_result", "content": output, "is_error": False}
        asked = self.assistant({"type": "tool_use", "id": use, "name": name, "input": given})
        return asked + self.line("user", message={"role": "user", "content": [answer]})

    def turn(self):
        rng = self.rng
        (name,) = rng.choices(list(TOOLS), [share for share, _, _ in TOOLS.values()])
        _, input_size, output_size = TOOLS[name]
        module = f"m{rng.randrange(5000)}"
        given = (
            {"command": rng.choice(COMMANDS).format(name=module)}
            if name == "Bash"
            else {"file_path": f"{self.repo}/src/{module}.py"}
        )
        if input_size:
            given["content"] = self.some(self.code, input_size)
            self.written.add(Path(given["file_path"]))
        lines = self.assistant({"type": "text", "text": self.some(self.prose, 200)}) if rng.random() < 0.5 else b""
        lines += (dump({"type": "api-request", "sessionId": self.session, "blobs": [self.id()] * 12}) + "\n").encode()
        return lines + self.tool(name, given, self.some(self.code, output_size))

    def transcript(self, path: Path, prompt, size, result):
        framed = "[Workflow harness — computed task] header\n  " + prompt.replace("\n", "\n  ")
        with path.open("wb") as file:
            file.write(self.line("user", message={"role": "user", "content": framed}))
            for _ in range(4):
                file.write(self.line("attachment", attachment={"type": "context", "text": self.some(self.prose, 3000)}))
            while file.tell() < size - 4000:
                file.write(self.turn())
            if result:
                file.write(self.tool("StructuredOutput", result, "ok"))
            else:
                file.write(self.assistant({"type": "text", "text": LIMIT}, isApiErrorMessage=True, error="rate_limit"))
