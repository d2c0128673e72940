"""A conversation in a terminal, in which the person asks for a Workflow and then for a report of its result.

Its Claude obeys each line `Call TOOL with {JSON}` of the present turn. Told to go on, it resumes as the runtime
advises. Given the request with no such line, it launches afresh. It writes the report once it has the whole result.
"""

import json
import re
import subprocess
import threading
import time
import uuid
from contextlib import suppress

from tests.drill.night import Night, says, uses
from tests.support.runs import META
from tests.support.terminal import ENTER, Terminal
from tests.support.world import RESCUE

REQUEST = "Run the audit, leave setup.py alone, and then write the report."
GO_ON = "Go on."
LAST_WORDS = "The report is written."
AUDIT = """const [a, b] = await parallel(['a', 'b'].map(x => () => agent('JOB ' + x, x == 'b' ? OPTIONS : {})))
return [a, b, b && await agent('JOB z')]"""
AUTO = ("--permission-mode", "auto", "--allowedTools", "Workflow")
ALLOWED = ("--permission-mode", "default", "--allowedTools", "Workflow,Agent,Bash")


def text_of(messages):
    texts = []
    for message in messages:
        for block in blocks_of(message):
            content = block.get("text") or block.get("content") or ""
            texts.append(content if isinstance(content, str) else json.dumps(content))
    return "\n".join(texts)


def blocks_of(message):
    return says(message["content"]) if isinstance(message["content"], str) else message["content"]


def whole(text):
    """A reply that is not streamed."""
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"type": "message", "role": "assistant", "content": says(text), "stop_reason": "end_turn", "usage": usage}
    return 200, {"Content-Type": "application/json"}, json.dumps(message)


def once(reply, when):
    """A mishap that gives `reply()` the first time that `when(turn)` holds."""
    replies = [reply]
    return lambda turn: replies.pop()() if replies and when(turn) else None


def calls_in(messages):
    return [block for message in messages for block in blocks_of(message) if block["type"] == "tool_use"]


def this_turn(turn):
    """Return the messages since Claude last ended a turn."""
    messages = turn.request["messages"]
    ends = [n for n, message in enumerate(messages) if message["role"] == "assistant" and not calls_in([message])]
    return messages[ends[-1] + 1 :] if ends else messages


def news_in(turn):
    return text_of(this_turn(turn)) if turn.is_lead else ""


def holds_the_revived_agent(talk):
    """Return two events: that the agent has taken a step since it was revived, and one that lets it take the next."""
    before, is_at_work, released = talk.mishap, threading.Event(), threading.Event()

    def mishap(turn):
        if turn.is_revived and len(turn.seen) == 2 and not is_at_work.is_set():
            is_at_work.set()
            released.wait(120)
        return before(turn)

    talk.mishap = mishap
    return is_at_work, released


class Talk(Night):
    def __init__(self, world):
        super().__init__(world)
        self.launch = uses("Workflow", script=META + AUDIT.replace("OPTIONS", "{}"))
        self.whole_result = "z took 3 steps"
        self.write_the_report = uses("Bash", command="echo written >> REPORT.md")
        self.terminals = []
        world.log_in()  # since hooks and background sessions get no token from the environment

    @property
    def env(self):
        env = {name: value for name, value in super().env.items() if name != "CLAUDE_CODE_OAUTH_TOKEN"}
        return env | {"CLAUDE_CODE_AUTO_MODE_SERVER": "0"}

    def close(self):
        self.world.end_processes()
        for terminal in self.terminals:
            terminal.process.close()
        super().close()

    # The person

    def isolates_b(self):
        self.launch = uses("Workflow", script=META + AUDIT.replace("OPTIONS", "{ isolation: 'worktree' }"))

    def asks(self, flags=ALLOWED, request=REQUEST, folder=None):
        self.session = str(uuid.uuid4())
        return self.opens(request, "--session-id", self.session, *flags, folder=folder)

    def opens(self, *words, folder=None):
        folder = folder or self.world.repo
        file = self.world.config / ".claude.json"
        known = json.loads(file.read_text()) if file.exists() else {}
        projects = known.get("projects", {}) | {str(folder): {"hasTrustDialogAccepted": True}}
        file.write_text(json.dumps(known | {"hasCompletedOnboarding": True, "projects": projects}))
        self.terminals.append(Terminal([self.program, *words], folder, self.env, columns=160, rows=60))
        return self.terminals[-1]

    def types(self, terminal, text):
        terminal.wait_until(lambda: self.status == "idle")
        terminal.process.send(text)
        terminal.at(text[-20:], ENTER)

    def b_meets(self, reply):
        """Have the agent b meet this once, after its first step and once a has completed."""
        replies = [reply]

        def mishap(turn):
            if turn.job != "b" or not turn.tools or len(turn.seen) != 1 or not replies:
                return None
            deadline = time.monotonic() + 60
            while not any(len(it.seen) == 3 for it in self.turns_of("a")) and time.monotonic() < deadline:
                time.sleep(0.1)
            time.sleep(1)
            return replies.pop()() if callable(replies[0]) else replies.pop()

        self.mishap = mishap

    def loses_b_and_the_terminal(self, limit, **how):
        self.b_meets(limit)
        terminal = self.asks(**how)
        terminal.wait_until(lambda: "paused" in terminal.text)
        terminal.close()
        self.dead_run = self.run_id

    def comes_back_without_b(self, outage, **how):
        self.b_meets(outage)
        terminal = self.asks(**how)
        terminal.wait_until(lambda: "task-notification>" in self.heard_by_claude)
        self.dead_run = self.run_id
        return terminal

    def finishing(self, *words):
        command = [RESCUE, "finish", self.dead_run, "--in-conversation", "--as-before", "--yes", "--json"]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command += ["--claude", self.program, *words]
        return subprocess.Popen(command, cwd=self.world.repo, env=self.env, text=True, **pipes)

    def finishes(self, *words, status=0):
        with self.finishing(*words) as finish:
            try:
                printed, self.said = finish.communicate(timeout=180)
            finally:
                finish.kill()
        assert finish.returncode == status, self.said + printed
        return json.loads(printed)

    def arms_the_guard(self, *words):
        self.rescue("guard", "on", "--in-conversation", "--yes", "--claude", self.program, *words)

    # What came of it

    @property
    def reports(self):
        file = self.world.repo / "REPORT.md"
        return len(file.read_text().split()) if file.exists() else 0

    @property
    def heard_by_claude(self):
        return text_of(next((turn.request["messages"] for turn in reversed(self.turns) if turn.is_lead), []))

    @property
    def status(self):
        for file in self.world.config.glob("sessions/*.json"):
            with suppress(OSError, ValueError):
                process = json.loads(file.read_text())
                if process["sessionId"] == self.session:
                    return process.get("status")
        return None

    @property
    def guard_log(self):
        return "".join(path.read_text() for path in self.world.root.glob("home/.local/state/rescue/guard/*.log"))

    @property
    def sessions(self):
        """The ids of the conversations that a person could resume: every session but the launchers."""
        transcripts = self.world.config.glob("projects/*/*.jsonl")
        return {path.stem for path in transcripts if '"entrypoint":"cli"' in path.read_text()}

    # The model

    def usual_reply(self, turn):
        if not turn.tools and not turn.request.get("stream"):  # auto mode's classifier
            asks_for_a_severity = "<severity>" in json.dumps(turn.request)
            return whole("<severity>3</severity>" if asks_for_a_severity else "<block>no</block>")
        return super().usual_reply(turn)

    def _lead_reply(self, turn):
        messages = this_turn(turn)
        news, made = text_of(messages), calls_in(messages)
        for place in reversed(range(len(messages))):
            if orders := re.findall(r"Call (\w+) with (\{.*\})", text_of(messages[place : place + 1])):
                for tool, given in orders[len(calls_in(messages[place:])) :]:
                    return uses(tool, **json.loads(given))
                break
        is_the_persons = "the report" in turn.text and "only the calls" not in json.dumps(turn.request.get("system"))
        if is_the_persons and self.whole_result in text_of(turn.request["messages"]) and "REPORT.md" not in turn.text:
            return self._again(self.write_the_report)
        if made:
            return says(LAST_WORDS if "REPORT.md" in json.dumps(made) else "ok")
        if GO_ON in news:
            return self.resume()
        return self._again(self.launch) if "and then write the report" in news else says("ok")

    def resume(self, **changes):
        script = next(self.world.config.glob(f"projects/*/{self.session}/workflows/scripts/ship-wf*.js"))
        given = {"scriptPath": str(script), "resumeFromRunId": script.stem.removeprefix("ship-")}
        return uses("Workflow", **given | changes)

    def _again(self, call):
        return uses(call[0]["name"], **call[0]["input"])
