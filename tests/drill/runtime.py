"""The real Claude Code, from npm, with an empty environment and a scripted model on loopback."""

import json
import os
import platform
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path

import pytest
from filelock import FileLock

from rescue.claude.tested import NEWEST_TESTED
from tests.support.github import serve
from tests.support.stand_in import StandIn
from tests.support.terminal import Terminal

NEWEST = os.environ.get("RESCUE_RUNTIME") or ".".join(map(str, NEWEST_TESTED))  # see `make drill RUNTIME=…`
OLDER, OLDEST = "2.1.211", "2.1.154"
STAND_IN = "stand-in"
# For a test of `make test`, which `make drill` then repeats. That keeps the stand-in true.
also_on_the_real_runtime = pytest.mark.parametrize(
    "night", [STAND_IN, pytest.param(NEWEST, marks=pytest.mark.drill)], indirect=True
)
_USER = os.getuid() if hasattr(os, "getuid") else ""
CACHE = Path(os.environ.get("RESCUE_RUNTIMES") or Path(tempfile.gettempdir(), f"rescue-runtimes-{_USER}"))
REQUEST = "Please go ahead with the scripted session."
_NPM_ENVIRONMENT = dict(os.environ)  # before a test seals it: npm needs this machine's registry settings


def binary(version):
    folder = CACHE / version
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "ready").exists():
            chip = "arm64" if platform.machine() in ("arm64", "aarch64") else "x64"
            fetch = [
                shutil.which("npm"),
                "pack",
                "--silent",
                f"@anthropic-ai/claude-code-{sys.platform}-{chip}@{version}",
            ]
            archive = subprocess.check_output(fetch, cwd=folder, env=_NPM_ENVIRONMENT, text=True).strip()
            subprocess.check_call(["tar", "xzf", archive], cwd=folder)
            (folder / archive).unlink()
            (folder / "ready").touch()
    return str(folder / "package" / ("claude.exe" if os.name == "nt" else "claude"))


class Actor:
    """One conversation with the model, played by a function in a thread of its own. Each method is one turn."""

    def __init__(self, claude, prompt, play):
        self.claude, self.prompt, self.task = claude, prompt, prompt.strip().partition("\n")[0]
        self.began = time.monotonic()
        self._turns, self._results = queue.Queue(), queue.Queue()
        threading.Thread(target=self._perform, args=(play,), daemon=True).start()

    def _perform(self, play):
        try:
            play(self)
        except Exception as error:
            self.claude.mishaps.append(error)
        self._turns.put({"type": "text", "text": "That is all."})

    def tool(self, name, **given):
        use = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": given}
        self.claude.awaiting[use["id"]] = self
        self._turns.put(use)
        return self._results.get()

    def bash(self, command, **options):
        return self.tool("Bash", command=command, **options).strip()

    def returns(self, result):
        if isinstance(result, str):
            return self._turns.put({"type": "text", "text": result})
        return self.tool("StructuredOutput", **result)

    def hits_limit(self):
        limit = {"status": "rejected", "representative-claim": "five_hour", "reset": int(time.time()) + 3600}
        self._refuse(429, "rate_limit_error", {f"anthropic-ratelimit-unified-{name}": it for name, it in limit.items()})

    def fails(self):
        self._refuse(400, "invalid_request_error", {})

    def _refuse(self, status, kind, headers):
        body = json.dumps({"type": "error", "error": {"type": kind, "message": "refused by the script"}})
        self._turns.put((status, headers | {"x-should-retry": "false"}, body))


class Claude:
    def __init__(self, world, version=NEWEST):
        self.world, self.stand_in = world, None
        if version == STAND_IN:
            self.stand_in = StandIn(world.root / "stand-in").install()
            self.program = str(self.stand_in.program)
        else:
            self.program = binary(version)
        self.awaiting, self.mishaps, self.started, self.heard = {}, [], [], []
        self.billing = None  # without it, every request takes 9,000 tokens and gives 400
        self.server = serve(self._respond)

    def close(self):
        if self.stand_in:
            self.stand_in.end_sessions()
        self.server.shutdown()
        self.server.server_close()
        assert not self.mishaps, self.mishaps

    @property
    def env(self):
        return self.world.env | {
            "ANTHROPIC_BASE_URL": self.server.url,
            "CLAUDE_CODE_OAUTH_TOKEN": "scripted",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_TMPDIR": self.world.env["TMPDIR"],
            "CLAUDE_CODE_WORKFLOW_MAX_CONCURRENT_AGENTS": "8",
        }

    def _command(self, lead, agents, tools, resume, flags):
        self._lead, self._agents, self.started = lead, agents, []
        self.session = self.session if resume else str(uuid.uuid4())
        session = ["--resume" if resume else "--session-id", self.session]
        return [self.program, REQUEST, *session, *flags, "--permission-mode", "default", "--allowedTools", tools]

    def converse(self, lead, agents, *, resume=False, flags=(), meanwhile=None):
        """A headless session, in which `lead` plays Claude and `agents` plays each subagent."""
        command = self._command(lead, agents, "Workflow,Agent,Bash,Write,Edit,Read", resume, flags)
        nowhere = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        with subprocess.Popen([*command, "-p"], cwd=self.world.repo, env=self.env, **nowhere) as self.process:
            try:
                if meanwhile:
                    meanwhile()
                self.process.wait(180)
            finally:
                self.process.kill()

    def launch(self, tool_input, agents, **options):
        """Call the Workflow tool. Returns what it answered."""
        answers = []
        self.converse(lambda lead: answers.append(lead.tool("Workflow", **tool_input)), agents, **options)
        return answers[0]

    def trust_the_folder(self):
        trusted = {"hasCompletedOnboarding": True, "projects": {str(self.world.repo): {"hasTrustDialogAccepted": True}}}
        file = self.world.config / ".claude.json"
        file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | trusted))

    def in_terminal(self, tool_input, agents, tools="Workflow,Bash"):
        self.trust_the_folder()
        command = self._command(lambda lead: lead.tool("Workflow", **tool_input), agents, tools, False, ())
        return Terminal(command, self.world.repo, self.env, columns=120, rows=50)

    @property
    def tasks(self):
        return sorted(actor.task for actor in self.started)

    @property
    def run_id(self):
        return next(self.world.config.glob(f"projects/*/{self.session}/subagents/workflows/wf_*")).name

    @property
    def record(self):
        paths = self.world.config.glob(f"projects/*/{self.session}/workflows/wf_*.json")
        return next((json.loads(text) for path in paths if (text := path.read_text())), None)

    def _actor_for(self, request):
        turns = [it["content"] for it in request["messages"] if it["role"] == "user"]
        blocks = [it for turn in turns for it in ([{"type": "text", "text": turn}] if isinstance(turn, str) else turn)]
        texts = [it["text"] for it in blocks if it["type"] == "text" and not it["text"].startswith("<system-reminder>")]
        for block in (it for it in blocks if it.get("tool_use_id") in self.awaiting):
            actor, content = self.awaiting.pop(block["tool_use_id"]), block.get("content", "")
            actor._results.put(content if isinstance(content, str) else "\n".join(it.get("text", "") for it in content))
            return actor
        if any(tool["name"] == "Workflow" for tool in request.get("tools", [])) and any(REQUEST in it for it in texts):
            self.heard.append(json.dumps(request["messages"]))
            lead, self._lead = self._lead, None
            return lead and Actor(self, REQUEST, lead)
        if request.get("tools") and all(it["role"] != "assistant" for it in request["messages"]):
            prompt = texts[-1]
            if prompt.startswith("[Workflow harness"):
                prompt = prompt.partition("\n  ")[2].replace("\n  ", "\n")
            self.started.append(actor := Actor(self, prompt, self._agents))
            return actor
        return None

    def _respond(self, http):
        if not http.path.startswith("/v1/messages") or "count_tokens" in http.path:
            return 404, {}, "{}"
        request = json.loads(http.body)
        actor = self._actor_for(request)
        turn = actor._turns.get() if actor else {"type": "text", "text": "That is all."}
        return turn if isinstance(turn, tuple) else self.streamed([turn], request)

    def streamed(self, blocks, request):
        return streamed(blocks, request, **self.billing.usage_of(request, blocks) if self.billing else {})


def streamed(blocks, request, input_tokens=9000, output_tokens=400, **cache):
    """An HTTP reply in which the model gives these content blocks."""
    usage = {"input_tokens": input_tokens, "output_tokens": 1} | cache
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "content": [], "usage": usage}
    events = [{"type": "message_start", "message": message | {"model": request["model"]}}]
    for index, block in enumerate(blocks):
        opening, deltas = _in_pieces(block)
        events.append({"type": "content_block_start", "index": index, "content_block": opening})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop_reason = "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn"
    events.append(
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": output_tokens}}
    )
    events.append({"type": "message_stop"})
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return 200, {"Content-Type": "text/event-stream"}, body


def _in_pieces(block):
    if block["type"] == "tool_use":
        return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    if block["type"] == "thinking":
        thought = {"type": "thinking_delta", "thinking": block["thinking"]}
        signature = {"type": "signature_delta", "signature": block["signature"]}
        return block | {"thinking": "", "signature": ""}, [thought, signature]
    return block | {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
