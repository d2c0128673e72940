"""Benchmarks of rescues on the real runtime, against a scripted model."""

import json
import re
import statistics
import time
from functools import partial

from bench.measuring import ROUNDS, compare, measure, report
from rescue.planner import estimate
from tests.drill.billing import Billing
from tests.drill.night import Night, after, refusal, says, usage_limit, uses
from tests.drill.runtime import NEWEST, OLDER, Claude
from tests.drill.talk import ALLOWED, GO_ON, LAST_WORDS, Talk
from tests.support.runs import META, FakeRun
from tests.support.world import RESCUE, World

READS = 13
ISOLATED = "{ isolation: 'worktree' }"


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


def many(root):
    """Every agent of one `parallel()` is killed after its first step, in the shared checkout."""
    seconds = {}
    for agents in (30, 300):
        night = Night(World(root / str(agents)))
        script = f"return parallel([...Array({agents}).keys()].map(n => () => agent('JOB a' + n + 'x')))"
        night.dies(script, after(1, refusal(529, "overloaded_error")))
        began = time.monotonic()
        with night.start_finish("--now") as finish:
            outcome = json.loads(finish.communicate()[0])
        seconds[agents] = time.monotonic() - began
        launches = len(outcome["chain"]) - 1
        went_on = len({turn.job for turn in night.turns if turn.is_revived})
        measured = f"{went_on} went on, {night.repeated} steps repeated, {launches} launch"
        is_met = outcome["finished"] and (went_on, night.repeated, launches) == (agents, 0, 1)
        report(f"`finish` of {agents} killed agents", measured, is_met, "all, none, 1")
        night.close()
    compare("the time of 300, against that of 30", seconds[300], seconds[30], 10)


def resume_hook(root):
    """The plugin makes a rescue of the resume of 100 calls, of which 20 were killed."""
    world = World(root)
    run = FakeRun(world, "return parallel([...Array(100).keys()].map(n => () => agent('task ' + n)))")
    for number in range(100):
        agent = run.agent(f"task {number}").bash("ls")
        agent.hits_limit() if number % 5 == 0 else agent.returns("word " * 200)
    call = {"script": run.ends().script, "resumeFromRunId": run.id}
    given = {"cwd": str(world.repo), "session_id": run.session, "transcript_path": str(run.main)}
    given = json.dumps(given | {"tool_name": "Workflow", "tool_input": call})
    assert "continues 20 agents" in world.rescue("hook", "PreToolUse", stdin=given).stdout
    ((seconds, _),) = measure(world, [RESCUE, "hook", "PreToolUse"], stdin=given)
    report("what the hook adds to a resume of 100 calls", f"{seconds:.2f} s", seconds <= 2, "within 2 s")


def conversation(root):
    """One of five agents meets an outage with 100,000 tokens, and the person says "go on" after the cache expired."""
    for where, options in (("in the shared checkout", "{}"), ("in a worktree", ISOLATED)):
        totals = {
            setting: _cost_of_going_on(root / f"{len(options)}-{setting}", options, setting)
            for setting in ("on", "off")
        }
        measured = f"{totals['on']:,.0f} against {totals['off']:,.0f}: {totals['on'] / totals['off']:.3f}"
        work = f'the cost of "go on" {where}, against the built-in resume'
        report(work, measured, totals["on"] <= totals["off"], "at most 1")


def _cost_of_going_on(root, options, setting):
    talk = Talk(World(root))
    talk.world.env["RESCUE_RESUME"] = setting
    talk.install_the_plugin()
    script = f"const all = await parallel([...'abcde'].map(x => () => agent('JOB ' + x, x == 'b' ? {options} : {{}})))"
    talk.launch = uses("Workflow", script=f"{META}{script}\nreturn all[1] && await agent('JOB z')")
    talk.billing, outages = Billing(), [refusal(529, "overloaded_error")]

    def reads(turn):
        if not re.fullmatch("[a-e]", turn.job):
            return None
        if turn.job == "b" and len(turn.used) == READS and outages:
            return outages.pop()
        command = f"touch kept; seq 100000 | head -c 24500 # {turn.job}"
        return uses("Bash", command=command) if len(turn.used) <= READS else says("done")

    talk.mishap = reads
    try:
        terminal = talk.asks(ALLOWED)
        terminal.wait_until(lambda: "task-notification>" in talk.heard_by_claude and talk.status == "idle", 180)
        talk.billing.expire()
        before = talk.billing.total
        talk.types(terminal, GO_ON)
        terminal.wait_until(lambda: LAST_WORDS in terminal.text, 180)
        return talk.billing.total - before
    finally:
        talk.close()
