"""A model with no memory, for `rescue finish`: an agent knows what its conversation holds, and nothing else.

A prompt has `JOB <name>`. Its agent takes each of that job's steps whose output it has not seen, and then answers.
Each step notes in a file that it ran, so what is repeated is counted outside of `rescue` and of the model.
"""

import json
import re
import shlex
import subprocess
import time
import uuid
from collections import Counter

from tests.drill.runtime import NEWEST, REQUEST, Claude
from tests.support.runs import META
from tests.support.terminal import Terminal
from tests.support.world import PROJECT, RESCUE

TOOLS = "Agent,Bash,Write,Edit,Read"
STEPS = 3


def says(text):
    return [{"type": "text", "text": text}]


def uses(tool, **given):
    return [{"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": tool, "input": given}]


def refusal(http_status, kind, message="refused by the script", **limit):
    headers = {f"anthropic-ratelimit-unified-{name.replace('_', '-')}": value for name, value in limit.items()}
    body = json.dumps({"type": "error", "error": {"type": kind, "message": message}})
    return http_status, headers | {"x-should-retry": "false"}, body


def usage_limit(resets_in=-120, claim="five_hour"):
    reset = int(time.time() + resets_in)
    return refusal(429, "rate_limit_error", status="rejected", representative_claim=claim, reset=reset)


class Turn:
    """One request to the model."""

    def __init__(self, request, betas):
        self.request, self.at = request, time.time()
        self.betas = [beta for beta in betas.split(",") if "context-1m" in beta]
        self.text = json.dumps(request["messages"])
        self.tools = {tool["name"] for tool in request.get("tools", [])}
        contents = [message["content"] for message in request["messages"]]
        self.blocks = [block for it in contents for block in (says(it) if isinstance(it, str) else it)]
        self.used = [block["name"] for block in self.blocks if block["type"] == "tool_use"]
        self.is_lead = "Workflow" in self.tools
        job = re.search(r"JOB (\w+)", self.text)
        self.job = job[1] if job and not self.is_lead else ""
        self.seen = sorted(set(re.findall(rf"SAW-{self.job}-\d", self.text)))
        self.is_revived = "You were stopped from outside" in self.text


class Night(Claude):
    def __init__(self, world, version=NEWEST):
        super().__init__(world, version)
        self.turns, self.rescuing, self.first_call = [], False, None
        self.log = world.root / "steps.log"
        self.log.touch()
        self.mishap = lambda turn: None  # a reply in place of the usual one
        self.work = {}  # (job, step) -> a command to run in that step

    def dies(self, script, mishap, tool="Workflow"):
        """Run a script that meets `mishap`. From then on the model is being asked by the rescue."""
        self.first_call = uses("Workflow", script=META + script) if tool == "Workflow" else uses(tool, **script)
        self.mishap = mishap
        self.converse(None, None)
        self.rescuing, self.first_call, self.mishap = True, None, lambda turn: None
        self.dead_run = self.run_id if tool == "Workflow" else self.session
        self.first_turns, self.turns = self.turns, []

    def in_a_terminal(self, script, *flags, request=REQUEST):
        """Launch as people do. The caller closes the terminal."""
        self.trust_the_folder()
        self.session, self.first_call = str(uuid.uuid4()), uses("Workflow", script=META + script)
        command = [self.program, request, "--session-id", self.session, "--permission-mode", "default", *flags]
        return Terminal([*command, "--allowedTools", "Workflow"], self.world.repo, self.env, columns=120, rows=50)

    def dies_in_a_terminal(self, script, mishap, *flags, request=REQUEST):
        """`mishap` is a usage limit, at which the terminal is closed."""
        self.mishap = mishap
        terminal = self.in_a_terminal(script, *flags, request=request)
        terminal.wait_until(lambda: "paused" in terminal.text)
        terminal.close()
        self.mishap, self.dead_run = lambda turn: None, self.run_id
        self.first_turns, self.turns = self.turns, []

    def install_the_plugin(self):
        (self.world.root / "bin/rescue").symlink_to(RESCUE)
        for words in (["marketplace", "add", str(PROJECT)], ["install", "rescue@workflow-rescue"]):
            subprocess.run([self.program, "plugin", *words], env=self.env, check=True, capture_output=True)

    def rescue(self, *words, status=0):
        done = subprocess.run(
            [RESCUE, *words], cwd=self.world.repo, env=self.env, text=True, capture_output=True, timeout=90
        )
        assert done.returncode == status, done.stderr + done.stdout
        self.said = done.stderr
        return json.loads(done.stdout) if "--json" in words else done.stdout

    def finish_with(self, *words, status=0):
        """With no flag but these, and without waiting."""
        return self.rescue(
            "finish", self.dead_run, "--yes", "--json", "--now", "--claude", self.program, *words, status=status
        )

    def follow(self, hint):
        """Type the command line that a stop gave."""
        return self.rescue(*shlex.split(hint.splitlines()[0])[1:])

    def command(self, *words, tools=TOOLS):
        ours = [RESCUE, "finish", self.dead_run, "--yes", "--json", "--claude", self.program, *words]
        return [*ours, "--", "--permission-mode", "default", "--allowedTools", tools]

    def start_finish(self, *words):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(self.command(*words), cwd=self.world.repo, env=self.env, text=True, **pipes)

    def finish(self, *words, status=0, tools=TOOLS):
        command = self.command(*words, tools=tools)
        done = subprocess.run(command, cwd=self.world.repo, env=self.env, text=True, capture_output=True, timeout=70)
        assert done.returncode == status, done.stderr + done.stdout
        self.said = done.stderr
        return json.loads(done.stdout or "null")

    @property
    def steps_run(self):
        return Counter(self.log.read_text().split())

    @property
    def repeated(self):
        return sum(times - 1 for times in self.steps_run.values())

    def turns_of(self, job):
        return [turn for turn in self.turns if turn.job == job]

    def usual_reply(self, turn):
        if turn.is_lead:
            return self._lead_reply(turn)
        if not turn.job or "StructuredOutput" in turn.used:
            return says("That is all.")
        step = len(turn.seen) + 1
        if step <= STEPS and len(turn.used) < 2 * STEPS:
            work = self.work.get((turn.job, step), "true")
            # The output differs from the command's text, so that only an answered command counts as seen.
            output = f"echo saw-{turn.job}-{step} | sed s/saw/SAW/"
            return uses("Bash", command=f"echo {turn.job}{step} | tee -a {self.log} && {work} && {output}")
        answer = f"{turn.job} took {len(turn.seen)} steps"
        return uses("StructuredOutput", answer=answer) if "StructuredOutput" in turn.tools else says(answer)

    def _lead_reply(self, turn):
        call, self.first_call = self.first_call, None
        if call:
            return call
        prompt = "\n".join(block.get("text", "") for block in turn.blocks)
        orders = re.findall(r"Call (\w+) with (\{.*\})", prompt)
        return next((uses(tool, **json.loads(given)) for tool, given in orders if tool not in turn.used), says("Done."))

    def _respond(self, http):
        if not http.path.startswith("/v1/messages") or "count_tokens" in http.path:
            return 404, {}, "{}"
        turn = Turn(json.loads(http.body), http.headers.get("anthropic-beta", ""))
        turn.authorization = http.headers.get("authorization")
        self.turns.append(turn)
        try:
            reply = self.mishap(turn) or self.usual_reply(turn)
        except Exception as error:  # the runtime would retry a broken connection for minutes
            self.mishaps.append(error)
            reply = refusal(400, "invalid_request_error")
        return reply if isinstance(reply, tuple) else self.streamed(reply, turn.request)


def after(steps, reply, *jobs):
    """A mishap for these jobs, or for all, once they have taken so many steps."""

    def mishap(turn):
        if turn.job and len(turn.seen) == steps and (not jobs or turn.job in jobs):
            return reply
        return None

    return mishap
