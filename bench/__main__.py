"""Whole processes, each beside its baseline in the same run: `make bench`, or `python -m bench NAME…`."""

import json
import os
import platform
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.generate import Generator
from bench.measuring import compare, measure, missed, report
from bench.rescues import conversation, cost, many, relaunch, repeats, resume_hook
from rescue.cli.demo import staging
from tests.support.runs import FakeRun
from tests.support.world import RESCUE, World

GB = 10**9
FIRST_RELEASE = "3bfa208"
PLAIN_PASS = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob('*.jsonl'):
    for line in path.open('rb'):
        json.loads(line)
"""
IMPORTS = [sys.executable, "-c", "import git, github, rich.table, questionary"]


def first_release(root):
    """The command of the first release, from this repository's history."""
    source = subprocess.check_output(["git", "archive", FIRST_RELEASE, "src"], cwd=Path(__file__).parent.parent)
    subprocess.run(["tar", "-x", "-C", root], input=source, check=True)
    return ["/usr/bin/env", f"PYTHONPATH={root}/src", RESCUE]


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
    first_look = f"rm -rf {world.root}/home/.local; {RESCUE} --all --json"
    ((ours, _),) = measure(world, ["/bin/sh", "-c", first_look])
    report("bare `rescue`, a first look at those runs", f"{ours:.2f} s", ours < 1, "under 1 s")
    given = json.dumps(
        {"cwd": str(world.repo), "tool_name": "Workflow", "tool_input": {"script": "return 1"}}
        | {"transcript_path": "none.jsonl"}
    )
    for _ in range(250):  # until each interrupted run has been announced
        world.rescue("hook", "SessionStart", stdin=given)
    for event in ("SessionStart", "PreToolUse", "UserPromptSubmit", "Stop"):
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


if __name__ == "__main__":
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print("| Work | Measured | Target | |\n| --- | --- | --- | --- |")
    for benchmark in (
        plan,
        large_result,
        check,
        listing,
        sweep,
        startup,
        resume_hook,
        relaunch,
        repeats,
        cost,
        many,
        conversation,
    ):
        if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
            with tempfile.TemporaryDirectory() as folder:
                benchmark(Path(folder).resolve())
    sys.exit(bool(missed))
