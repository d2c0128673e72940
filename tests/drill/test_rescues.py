"""A run that the real runtime lost is finished by the script that rescue wrote."""

import json
import signal
import subprocess
import threading

import pytest

from rescue.planner.replay.sandbox import Replayer
from tests.drill import stories
from tests.drill.runtime import NEWEST, OLDER, OLDEST
from tests.support.runs import META, FakeRun
from tests.support.terminal import ENTER
from tests.support.world import RECIPES, RESCUE, tree

pytestmark = pytest.mark.drill


def on(*versions):
    return pytest.mark.parametrize("claude", versions, indirect=True)


def echo(agent):
    agent.returns(f"<{agent.task}>")


def pushed(world, branch, path):
    return world.sh(f"git show {branch}:{path}", world.root / "origin.git")


@on(NEWEST, OLDER, OLDEST)
def test_thirteen_agents_and_a_usage_limit(world, claude):
    stories.thirteen(claude)
    plan = world.plan(claude.run_id)
    world.follow_steps(plan)

    claude.launch(plan["launch"], stories.build)

    assert claude.tasks == [f"Build {name}" for name in stories.CHARTS if name not in ("bar", "line")]
    assert claude.record["result"]["prs"] == [{"pr": world.github.url_of(name)} for name in stories.CHARTS]
    assert len(world.github.items) == 9
    assert {path: pushed(world, "feat/heatmap", path) + "\n" for path in stories.HEATMAP_FILES} == stories.HEATMAP_FILES
    assert world.json("status", plan["run_id"])["done"] and world.plan(plan["run_id"])["launch"] is None


@on(NEWEST, OLDER, OLDEST)
def test_sigkill(world, claude):
    stories.killed(claude)
    plan = world.plan(claude.run_id)
    world.follow_steps(plan)

    claude.launch(plan["launch"], lambda agent: echo(agent) if agent.task == "Report" else stories.build(agent))

    assert claude.tasks == ["Build bar", "Build pie", "Report"] and len(world.github.items) == 2
    assert (pushed(world, "feat/pie", "pie.txt"), pushed(world, "feat/pie", "README.md")) == ("1", "# widgets\nhalf")


@pytest.mark.parametrize(
    "recipe", ["half-done-merge", "detached-commits", "ignored-files", "binaries-links-and-modes", "odd-names"]
)
def test_an_isolated_agent_is_allowed_to_run_the_restore_commands(world, claude, recipe):
    dead = FakeRun(world, "return agent('job', { isolation: 'worktree' })").isolated("job")
    world.sh((RECIPES / f"worktrees/{recipe}.sh").read_text().replace("src/app.py", "README.md"), dead.worktree)
    files, plan, restored = tree(dead.worktree), world.plan(dead.run), []
    world.follow_steps(plan)

    def successor(agent):
        stories.follow_note(agent)
        restored.append(tree(agent.bash("pwd"), skip=(".git", ".claude")))

    claude.launch(plan["launch"], successor)
    assert restored == [files]


def test_a_rescue_that_meets_the_limit_stops_starting_agents_and_is_rescued_in_turn(world, claude):
    script = META + "return parallel(Array.from({ length: 20 }, (_, n) => () => agent('t' + n)))"
    claude.launch({"script": script}, lambda agent: echo(agent) if agent.task == "t0" else agent.hits_limit())
    first = claude.run_id

    claude.launch(world.plan(first, "--max-parallel", "2", "--stop-after", "3")["launch"], lambda it: it.hits_limit())
    assert claude.tasks == ["t1", "t2", "t3", "t4"] and claude.record["status"] == "completed"
    assert any(line.startswith("rescue: 15 not started") for line in claude.record["logs"])

    claude.launch(world.plan(first)["launch"], echo)
    assert len(claude.tasks) == 19 and claude.record["result"] == [f"<t{n}>" for n in range(20)]


def test_a_paused_run_is_refused_until_its_terminal_is_closed(world, claude):
    terminal = claude.in_terminal({"script": META + "return agent('job')"}, lambda agent: agent.hits_limit())
    try:
        terminal.wait_until(
            lambda: any(b"rate_limit" in it.read_bytes() for it in (world.config / "projects").rglob("agent-*.jsonl"))
        )
        assert "has it paused until" in world.rescue("plan", claude.run_id, "--yes", status=3).stderr
    finally:
        terminal.process.kill(signal.SIGHUP)
        terminal.finish()
    assert world.plan(claude.run_id)["launch"]


def test_a_large_script_is_approved_through_the_dialog_and_then_the_run_is_not_live(world, claude):
    run = FakeRun(
        world,
        "const all = await parallel(Array.from({ length: 300 }, (_, n) => () => agent('t' + n)))\n"
        "return [all.join('').length, await agent('last')]",
    )
    for number in range(300):
        run.agent(f"t{number}").returns("é word " * 500)
    plan = world.plan(run)
    assert len(tree(plan["out_dir"])["narrowed.js"][1]) > 180_000

    terminal = claude.in_terminal(plan["launch"], echo, tools="Bash")
    try:
        terminal.at("1. Yes")
        assert claude.started == [] and "briefed" not in terminal.text and "original" not in terminal.text
        terminal.wait_until(lambda: terminal.process.send(ENTER) and claude.started)
        terminal.wait_until(lambda: list(world.config.glob(f"projects/*/{claude.session}/workflows/wf_*.json")))
        assert claude.record["result"] == [300 * 3500, "<last>"]
        assert world.plan(run)["outcome"] == "nothing"
    finally:
        terminal.process.kill(signal.SIGHUP)
        terminal.finish()


SEMANTICS = """
const outcome = work => (async () => work())().then(value => value ?? String(value), error => 'threw')
const child = { scriptPath: args }
const fail = () => { throw new Error('no') }
return [
  await outcome(() => parallel([() => 1, async () => 2, fail, async () => fail(), () => null])),
  await outcome(() => parallel([])),
  await outcome(() => parallel([Promise.resolve(1)])),
  await outcome(() => parallel('no')),
  await outcome(() => parallel(Array(4097).fill(() => 1))),
  await outcome(() => pipeline(['a', 'b'], (...given) => given, (...given) => given)),
  await outcome(() => pipeline([1, 2, 3, 4, null],
    n => n === 4 ? fail() : [null, undefined, 0][n - 1], it => `then ${it}`)),
  await outcome(() => pipeline([1, 2])),
  await outcome(() => parallel([() => new Map([[1, 2]]), () => new Set([1]), () => new Date(0), () => ({ a: [1] })])
    .then(all => all.map(it => [it instanceof Map, it instanceof Set, it instanceof Date, JSON.stringify(it)]))),
  await outcome(() => [globalThis.args === args, typeof globalThis.agent, 'budget' in globalThis]),
  await outcome(() => { globalThis.mine = 1; return mine }),
  await outcome(() => workflow(child, { give: [1, { a: null }] })),
  await outcome(() => workflow(child, { nest: args })),
  await outcome(() => workflow(child, { fail: true })),
  ...await Promise.all([[Date, 'now'], [Math, 'random']].map(([owner, name]) => outcome(() => owner[name]()))),
  await outcome(() => Reflect.construct(Date, [])),
  await outcome(() => new Date(0).toISOString()),
  await outcome(() => [budget.total, String(budget.remaining()), typeof queueMicrotask, typeof structuredClone]),
  await outcome(() => { undeclared = 1; return 'sloppy' }),
  await outcome(async () => {
    const order = []
    await pipeline([30, 10], ms => new Promise(done => setTimeout(() => done(ms), ms * 10)), ms => order.push(ms))
    return order
  }),
]"""
CHILD = "if (args.fail) throw new Error('no')\nreturn args.nest ? workflow({ scriptPath: args.nest }, {}) : args.give"


@on(NEWEST, OLDER)
def test_the_replays_model_of_parallel_pipeline_and_workflow_is_the_runtimes(world, claude):
    (child := world.repo / "child.js").write_text(META + CHILD)
    answer = claude.launch({"script": META + SEMANTICS, "args": str(child)}, echo)
    assert claude.record, answer
    replayed = Replayer(META + SEMANTICS, json.dumps(str(child)), lambda *_: META + CHILD).play()
    assert json.loads(replayed.result) == claude.record["result"]


@on(NEWEST, OLDER)
def test_watch_follows_a_real_run(world, claude):
    watching, events = threading.Event(), []
    first_time = threading.Lock()

    def agents(agent):
        if agent.task == "stalls" and first_time.acquire(blocking=False):
            threading.Event().wait(20)
        watching.wait(60)
        agent.hits_limit() if agent.task == "limit" else echo(agent)

    def watch():
        while not claude.started:
            watching.wait(0.1)
        with subprocess.Popen([RESCUE, "watch", "--json"], cwd=world.repo, env=world.env, stdout=subprocess.PIPE) as it:
            for line in it.stdout:
                events.append(json.loads(line))
                watching.set()

    script = "await agent('fine'); await agent('stalls', { stallMs: 2000 }); await agent('limit')"
    claude.launch({"script": META + script}, agents, meanwhile=watch)

    assert [(it["event"], it["label"] or it["next"]) for it in events] == [
        ("watching", ""),
        ("finished", "fine"),
        ("restarted", "stalls"),
        ("finished", "stalls"),
        ("killed", "limit"),
        ("ended", f"rescue finish {claude.run_id}"),
    ]
