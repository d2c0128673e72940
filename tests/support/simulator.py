"""Run a Workflow script with agents that a test plays. It shares no code with the replay that it is there to check."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

import quickjs

from tests.support.runs import FakeRun

RUNTIME = """
var requests = [], waiting = [], timers = [], logs = [], end = null, args
var budget = { total: null, spent: () => 0, remaining: () => Infinity }
var phase = () => {}, log = line => logs.push(line)
var setTimeout = callback => timers.push(callback)
var ask = request => new Promise((resolve, reject) => requests.push({ ...request, id: waiting.push({ resolve, reject }) - 1 }))
var agent = (prompt, options = {}) => ask({ prompt, options })
var workflow = async (ref, given) => (await ask({ ref }))(given)
var parallel = thunks => Promise.all(thunks.map(async thunk => { try { return await thunk() } catch { return null } }))
var pipeline = (items, ...stages) => parallel(items.map((item, index) => () =>
  stages.reduce((sofar, stage) => sofar.then(value => value === null ? null : stage(value, item, index)), Promise.resolve(item))))
"""  # noqa: E501


class Throw(str):
    """An outcome: agent() throws."""


class Engine:
    """A script that is under way. `waiting` holds the agent() calls that have not been settled."""

    def __init__(self, script, args=None):
        self.context, self.waiting = quickjs.Context(), []
        self.context.eval(RUNTIME)
        given = "undefined" if args is None else json.dumps(args)
        done = "result => end = { result }, error => end = { error: String(error) }"
        self.context.eval(f"{self._function(script)}({given}).then({done})")

    @staticmethod
    def _function(script):
        return "(args => (async () => { 'use strict';" + re.sub(r"(?m)^export ", "", script, count=1) + "\n})())"

    def value(self, expression):
        return json.loads(self.context.eval(f"JSON.stringify({expression})"))

    def run_until_idle(self):
        """Timers come before agents, which are slow. Returns the calls that are new."""
        new = []
        while True:
            while self.context.execute_pending_job():
                pass
            requests = self.value("requests.splice(0)")
            for request in requests:
                if "ref" in request:
                    child = self._function(Path(request["ref"]["scriptPath"]).read_text())
                    self.context.eval(f"waiting[{request['id']}].resolve({child})")
                else:
                    new.append(request)
            if not requests and not self.context.eval("timers.length ? (timers.shift()(), true) : false"):
                self.waiting += new
                return new

    def settle(self, request, outcome):
        self.waiting.remove(request)
        value = f"JSON.parse({json.dumps(json.dumps(outcome))})"
        how = f"reject(new Error({value}))" if isinstance(outcome, Throw) else f"resolve({value})"
        self.context.eval(f"waiting[{request['id']}].{how}")


@dataclass
class Played:
    run: FakeRun
    prompts: list = field(default_factory=list)  # of the agents that started
    most_at_once: int = 0
    result: object = None
    error: str = ""
    logs: list = field(default_factory=list)

    @property
    def id(self):
        return self.run.id

    @property
    def tasks(self):
        return [prompt.partition("\n")[0] for prompt in self.prompts]

    def prompt_of(self, task):
        return self.prompts[self.tasks.index(task)]


def echo(agent):
    agent.returns(f"<{agent.prompt.partition(chr(10))[0]}>")


def failing(*tasks, how="fails", otherwise=echo):
    """An agent that fails at these tasks, each the first line of a prompt."""
    return lambda agent: getattr(agent, how)() if agent.prompt.partition("\n")[0] in tasks else otherwise(agent)


def play(world, script, act=echo, *, args=None, pick=lambda waiting: waiting[0], kill_after=None, run=None, **options):
    """`script` is a script's body, or a plan to launch. `act(agent)` plays each agent; one that does nothing hangs."""
    if isinstance(script, dict):
        options["script_path"], script = script["launch"]["scriptPath"], ""
    run = run or FakeRun(world, script, args, **options)
    engine, played, agents = Engine(run.script, args), Played(run), {}
    settled = 0
    while True:
        for request in engine.run_until_idle():
            agents[request["id"]] = run.agent(request["prompt"], **request["options"])
            played.prompts.append(request["prompt"])
        played.most_at_once = max(played.most_at_once, len(engine.waiting))
        if (end := engine.value("end")) is not None:
            played.result, played.error, played.logs = end.get("result"), end.get("error", ""), engine.value("logs")
            for request in engine.waiting:
                agents[request["id"]].is_interrupted()
            run.ends(
                "failed" if played.error else "completed",
                logs=played.logs,
                error=played.error or None,
                result=played.result,
            )
            return played
        able = [request for request in engine.waiting if request["id"] in agents and not request.get("hangs")]
        if not able or settled == kill_after:
            return played
        request = pick(able)
        act(agent := agents[request["id"]])
        if agent.row["state"] == "progress":
            request["hangs"] = True
        else:
            engine.settle(request, _outcome(agent))
            settled += 1


def _outcome(agent):
    if agent.row["state"] == "error":
        return None
    return (
        agent.result if "resultPreview" in agent.row else Throw("subagent completed without calling StructuredOutput")
    )
