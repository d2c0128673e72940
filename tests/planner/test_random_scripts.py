"""Kill a random script at a random point, narrow it and finish it: nothing repeats, and the result is possible."""

import itertools
import os
import random
from collections import Counter

import pytest

from tests.support.simulator import Engine, play

# `ask` records what the script was given, in order, so that the run can be checked against the original alone.
HEAD = """const seen = []; let asked = 0, counter = 0, shared = ''
async function ask(prompt, options) {
  const number = asked++, result = await agent(prompt, options)
  seen.push({ number, prompt, result })
  return result
}
"""


class Scripts:
    def __init__(self, rng):
        self.rng, self.names = rng, itertools.count()

    def call(self, given):
        name = f"t{next(self.names)}"
        prompts = [f"'{name}'", f"`{name} ${{{given}}}`", f"`{name} ${{++counter}}`", f"`{name} ${{shared}}`", "'vote'"]
        options = self.rng.choice(["{}", "{}", f"{{ label: '{name}' }}", "{ model: 'haiku' }"])
        return f"ask({self.rng.choice(prompts)}, {options})"

    def step(self, given, depth):
        """An expression for a promise."""

        def inner(name):
            return self.step(name, depth - 1)

        width, r, x = self.rng.randint(2, 3), f"r{depth}", f"x{depth}"
        shapes = [
            lambda: self.call(given),
            lambda: f"{self.call(given)}.then(r => shared = r)",
            lambda: f"(async () => {{ const {r} = await {inner(given)}; return [{r}, await {inner(r)}] }})()",
            lambda: "parallel([" + ", ".join(f"() => {inner(given)}" for _ in range(width)) + "])",
            lambda: f"pipeline({list(range(width))}, {x} => {inner(x)}, ({r}, {x}) => {inner(f'[{x}, {r}]')})",
            lambda: f"(async () => {{ let {r} = 0; for (const _ of Array({width})) {r} = await {inner(r)} }})()",
            lambda: (
                f"(async () => {{ const p = `t{next(self.names)} ${{{given}}}`; "
                "return await ask(p) ?? ask(p + ' again') })()"
            ),
        ]
        return self.rng.choice(shapes[2:] if depth == 3 else shapes if depth else shapes[:2])()

    def script(self):
        return f"{HEAD}const value = await {self.step('0', 3)}\nreturn {{ value, seen }}"


def could_be_uninterrupted(script, result):
    """Whether the original, given these results in this order, makes the same calls and returns the same."""
    engine = Engine(script)
    for it in result["seen"]:
        engine.run_until_idle()
        (request,) = [request for request in engine.waiting if request["id"] == it["number"]]
        assert request["prompt"] == it["prompt"]
        engine.settle(request, it["result"])
    engine.run_until_idle()
    return engine.value("end") == {"result": result}


def answers(played):
    return [(it["prompt"], it["result"]) for it in played.result["seen"]]


class Agents:
    """Each result is unique, so that it can be followed."""

    def __init__(self, rng):
        self.rng, self.failure_rate, self.gave = rng, 0.0, {}

    def __call__(self, agent):
        if self.rng.random() < self.failure_rate:
            agent.hits_limit()
        else:
            self.gave[result := f"r{len(self.gave)}"] = agent.prompt
            agent.returns(result)


SEEDS = range(int(os.environ.get("RESCUE_SEEDS", 80)))


@pytest.mark.parametrize("seed", SEEDS)
def test_killed_at_any_point_and_again_during_its_rescue(world, seed):
    rng = random.Random(seed)
    script, agents = Scripts(rng).script(), Agents(rng)
    first = last = play(world, script, agents, pick=rng.choice, kill_after=rng.randint(0, 8))
    for kill_after in (rng.randint(0, 5), None):
        if last.result is None:
            last = play(world, world.plan(first, "--offline"), agents, pick=rng.choice, kill_after=kill_after)

    # Every result that any agent ever gave is used exactly once, for its own prompt.
    assert sorted(answers(last)) == sorted((prompt, result) for result, prompt in agents.gave.items())
    assert could_be_uninterrupted(first.run.script, last.result)
    assert world.plan(first, "--offline")["launch"] is None


@pytest.mark.parametrize("seed", SEEDS)
def test_with_failures_that_the_script_saw(world, seed):
    rng = random.Random(f"failures {seed}")
    script, agents = Scripts(rng).script(), Agents(rng)
    agents.failure_rate = 0.25
    first = play(world, script, agents, pick=rng.choice, kill_after=rng.choice([None, rng.randint(1, 12)]))
    before, plan = dict(agents.gave), world.plan(first, "--offline")
    if not plan["launch"]:
        assert first.result and not any(call["action"] == "run" for call in plan["calls"])
        return
    agents.failure_rate = 0

    last = play(world, plan, agents, pick=rng.choice)

    used = Counter(result for _, result in answers(last) if result)
    assert max(used.values()) == 1 and all(agents.gave[it] == prompt for prompt, it in answers(last) if it)
    # No agent is started for a prompt that still has a recorded result. Only label and options tell votes apart.
    unused = {prompt for result, prompt in before.items() if result not in used} - {"vote"}
    assert not unused & set(last.tasks)
    # A null is left only where the script's own retry made it good.
    assert all(f"{prompt} again" in before.values() for prompt, result in answers(last) if result is None)
    assert could_be_uninterrupted(first.run.script, last.result)
