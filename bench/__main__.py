"""Whole processes, each beside its baseline in the same run: `make bench`, or `python -m bench NAME…`."""

import json
import os
import platform
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from bench.generate import Generator
from rescue.cli.demo import staging
from rescue.planner import estimate
from tests.drill.billing import Billing
from tests.drill.night import Night, after, refusal, says, usage_limit, uses
from tests.drill.runtime import NEWEST, OLDER, Claude
from tests.support.runs import META, FakeRun
from tests.support.world import RESCUE, World

ROUNDS = 5
GB = 10**9
READS = 13
ISOLATED = "{ isolation: 'worktree' }"
FIRST_RELEASE = "3bfa208"
PLAIN_PASS = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob('*.jsonl'):
    for line in path.open('rb'):
        json.loads(line)
"""
IMPORTS = [sys.executable, "-c", "import git, github, rich.table, questionary"]
# A child's peak memory counts its parent's, so a small process stands between.
MEASURE = """
import os, sys, time
began = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(pid, 0)
print(time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == 'darwin' else 1024) / 1e6)
sys.exit(os.waitstatus_to_exitcode(status))
"""
missed = []


def measure(world, *commands, stdin="", times=ROUNDS):
    """The median seconds and the peak megabytes of each command. They take turns, after a warm-up round."""

    def once(command):
        line = [sys.executable, "-S", "-c", MEASURE, *map(str, command)]
        seconds, megabytes = subprocess.check_output(line, cwd=world.repo, env=world.env, input=stdin.encode()).split()
        return float(seconds), float(megabytes)

    rounds = [[once(command) for command in commands] for _ in range(times + 1)][1:]
    figures = []
    for runs in zip(*rounds, strict=True):
        seconds, megabytes = zip(*runs, strict=True)
        figures.append((statistics.median(seconds), max(megabytes)))
    return figures


def first_release(root):
    """The command of the first release, from this repository's history."""
    source = subprocess.check_output(["git", "archive", FIRST_RELEASE, "src"], cwd=Path(__file__).parent.parent)
    subprocess.run(["tar", "-x", "-C", root], input=source, check=True)
    return ["/usr/bin/env", f"PYTHONPATH={root}/src", RESCUE]


def report(work, measured, met, target):
    print(f"| {work} | {measured} | {target} | {'met' if met else 'MISSED'} |", flush=True)
    if not met:
        missed.append(work)


def compare(work, ours, baseline, most):
    report(
        work,
        f"{ours:.2f} s against {baseline:.2f} s: {ours / baseline:.2f}",
        ours <= most * baseline,
        f"at most {most}",
    )


def plan(root):
    seconds = {}
    for agents in (1000, 100):
        world = World(root / str(agents))
        generator = Generator(world.config, world.repo)
        words = ["plan", generator.run(agents, agents * GB // 1000), "--offline", "--dry-run"]
        generator.leave_files()
        world.sh("git add -A && git commit -qm 'The work of the run'")
        assert f"reuse {agents * 9 // 10}," in world.sh(shlex.join([str(RESCUE), *words]))
        (seconds[agents], memory), (plain, _), (released, _) = measure(
            world, [RESCUE, *words], [sys.executable, "-c", PLAIN_PASS, world.config], [*first_release(root), *words]
        )
        if agents == 1000:
            compare("`plan`, 1,000 agents, 1 GB, against the plain pass", seconds[agents], plain, 0.3)
            compare("the same, against the first release", seconds[agents], released, 1)
            report("its peak memory", f"{memory:.0f} MB", memory < 200, "under 200 MB")
    compare("the same, against a tenth of the size", seconds[1000], seconds[100], 10)


def check(root):
    world = World(root)
    words = ["check", Generator(world.config, world.repo).plain_session(subagents=5, size=500_000), "--offline"]
    (ours, _), (released, _) = measure(world, [RESCUE, *words], [*first_release(root), *words], times=25)
    compare("`check` of a session with five subagents, 3 MB, against the first release", ours, released, 0.75)


def listing(root):
    world = World(root)
    generator = Generator(world.config, world.repo)
    for number in range(1000):
        generator.run(10, 2 * GB // 1000, dies=number % 5 == 0)
    (ours, _), (plain, _) = measure(world, [RESCUE, "list"], [sys.executable, "-c", PLAIN_PASS, world.config])
    compare("`list`, 1,000 runs, 2 GB, against the plain pass", ours, plain, 0.1)
    given = json.dumps(
        {"cwd": str(world.repo), "tool_name": "Workflow", "tool_input": {"script": "return 1"}}
        | {"transcript_path": "none.jsonl"}
    )
    for _ in range(250):  # until each interrupted run has been announced
        world.rescue("hook", "SessionStart", stdin=given)
    for event in ("SessionStart", "PreToolUse", "Stop"):
        ((ours, _),) = measure(world, [RESCUE, "hook", event], stdin=given)
        report(
            f"`hook {event}` with nothing to say, among those runs",
            f"{ours * 1000:.0f} ms",
            ours < 0.15,
            "under 150 ms",
        )


def large_result(root):
    world = World(root)
    run = FakeRun(world, "await agent('big'); return agent('last')")
    run.agent("big").returns("word " * 10_000_000)
    ((_, memory),) = measure(world, [RESCUE, "plan", run.id, "--offline", "--yes"])
    report("`plan` with a result of 50 MB, peak memory", f"{memory:.0f} MB", memory < 200, "under 200 MB")


def sweep(root):
    seconds = {}
    for runs in (200, 2000):
        world = World(root / str(runs))
        generator = Generator(world.config, world.repo)
        for number in range(runs):
            generator.run(3, 30_000, dies=number % 5 == 0)
        anew = f"rm -rf {world.root}/home/.local; {RESCUE} retro --sweep --since 999d"
        ((seconds[runs], _),) = measure(world, ["/bin/sh", "-c", anew])
    compare("a sweep of 2,000 runs, against one of 200", seconds[2000], seconds[200], 10)


def startup(root):
    world = World(root, None, "widgets")
    run_id = staging.stage(staging.THIRTEEN, root)
    for name in ("bar", "line"):
        world.github.open(name, f"feat/{name}", at=time.time() - 3 * 3600)
    (planning, _), (helping, _), (imports, _) = measure(
        world, [RESCUE, "plan", run_id, "--yes"], [RESCUE, "--help"], IMPORTS
    )
    assert world.github.requests
    compare("`plan`, 13 agents, GitHub on loopback, against the imports", planning, imports, 2.5)
    compare("`--help`, against the imports", helping, imports, 0.3)


def relaunch(root):
    world, waits = World(root), []
    run = FakeRun(
        world,
        "await parallel(Array.from({ length: 1000 }, (_, n) => () => agent(n + args)))\nawait agent('last')",
        "word " * 300,
    )
    for number in range(1000):
        run.agent(f"{number}{run.args}").returns("word " * 200)
    launch, claude = world.plan(run, "--offline")["launch"], Claude(world)

    def lead(main):
        waits.append(-time.monotonic())
        main.tool("Workflow", **launch)

    for _ in range(ROUNDS):
        claude.converse(lead, lambda agent: agent.returns("ok"))
        (only,) = claude.started
        waits[-1] += only.began
    wait = statistics.median(waits)
    report("first live agent after 1,000 reused results, on the real runtime", f"{wait:.2f} s", wait <= 3, "within 3 s")


def repeats(root):
    """Six agents of three steps each. A limit stops three of them after two steps, and the first may fail at once."""
    script = "await agent('JOB f'); return parallel(['a', 'b', 'c', 'd', 'e'].map(x => () => agent('JOB ' + x)))"
    fails, limit = after(0, refusal(400, "invalid_request_error"), "f"), after(2, usage_limit(), "c", "d", "e")
    for version, first_fails in ((NEWEST, False), (NEWEST, True), (OLDER, False)):
        repeated = {}
        for method in ("finish", "resume", "rerun"):
            night = Night(World(root / f"{version}-{first_fails}-{method}"), version)
            night.dies(script, (lambda turn: fails(turn) or limit(turn)) if first_fails else limit)
            if method == "finish":
                night.finish()
            else:
                again = {"resumeFromRunId": night.dead_run} if method == "resume" else {}
                night.first_call = uses("Workflow", script=META + script, **again)
                night.converse(None, None, resume=method == "resume")
            assert len(night.steps_run) == 18
            repeated[method] = night.repeated
            night.close()
        deaths = "an API error and a limit" if first_fails else "a limit"
        measured = f"{repeated['finish']}; the built-in resume {repeated['resume']}, a rerun {repeated['rerun']}"
        report(f"tool calls that `finish` repeats after {deaths}, on {version}", measured, not repeated["finish"], "0")


def cost(root):
    """Each agent reads until it holds 100,000 tokens, meets a limit, and has one step left. The cache has expired."""

    def reads(turn, limit_after=None):
        if not turn.job:
            return None
        if len(turn.used) == limit_after:
            contexts[turn.job] = len(json.dumps(turn.request)) // 4
            return usage_limit()
        command = "touch kept; seq 100000 | head -c 24500" if len(turn.used) < READS else "true"
        return uses("Bash", command=f"{command} # {turn.job}") if len(turn.used) <= READS else says("done")

    for agents, options in ((1, "{}"), (5, "{}"), (1, ISOLATED), (5, ISOLATED)):
        script = f"return parallel([...Array({agents}).keys()].map(n => () => agent('JOB a' + n, {options})))"
        totals, contexts = {}, {}
        for method in ("left alone", "finish", "resume", "rerun"):
            night = Night(World(root / f"{agents}-{len(options)}-{method}"))
            night.billing = Billing()
            night.dies(script, partial(reads, limit_after=None if method == "left alone" else READS))
            night.billing.expire()
            night.mishap = reads
            if method == "finish":
                night.finish()
            elif method != "left alone":
                again = {"resumeFromRunId": night.dead_run} if method == "resume" else {}
                night.first_call = uses("Workflow", script=META + script, **again)
                night.converse(None, None, resume=method == "resume")
            totals[method] = night.billing.total
            night.close()
        floor = sum(contexts.values()) * estimate.CACHE_WRITE
        ours, resume, rerun = ((totals[it] - totals["left alone"]) / floor for it in ("finish", "resume", "rerun"))
        where = "in worktrees" if options == ISOLATED else "in the shared checkout"
        work = f"extra cost against the floor, {agents} x {sum(contexts.values()) // agents:,} tokens {where}"
        report(work, f"{ours:.2f}; the built-in resume {resume:.2f}, a rerun {rerun:.2f}", ours <= 1.2, "at most 1.2")


if __name__ == "__main__":
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print("| Work | Measured | Target | |\n| --- | --- | --- | --- |")
    for benchmark in (plan, large_result, check, listing, sweep, startup, relaunch, repeats, cost):
        if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
            with tempfile.TemporaryDirectory() as folder:
                benchmark(Path(folder).resolve())
    sys.exit(bool(missed))
