"""`rescue finish` waits, ends and can be interrupted, on the real runtime."""

import json
import os
import random
import signal
import subprocess
import threading
import time

import psutil
import pytest

from tests.drill.night import after, refusal, usage_limit, uses
from tests.drill.runtime import NEWEST, OLDER
from tests.support.runs import META
from tests.support.terminal import DOWN, ENTER, Terminal
from tests.support.world import RESCUE

pytestmark = pytest.mark.drill

ONE = "return agent('JOB a')"
THREE = "return [...await parallel(['a', 'b'].map(name => () => agent('JOB ' + name))), await agent('JOB c')]"
ALL_THREE = ["a took 3 steps", "b took 3 steps", "c took 3 steps"]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def read_until(process, text):
    assert any(text in line for line in process.stderr)


def test_it_makes_no_request_before_the_reset_and_goes_round_again_after_each_limit(night):
    night.dies(ONE, lambda turn: usage_limit(resets_in=6) if len(turn.seen) == 1 else None)
    resets = [int(night.first_turns[-1].at) + 4]

    def one_more_limit(turn):
        if len(turn.seen) == 2 and len(resets) == 1:
            resets.append(int(time.time()) + 6)
            return usage_limit(resets_in=6)
        return None

    night.mishap = one_more_limit

    assert night.finish()["result"] == "a took 3 steps" and night.repeated == 0
    _, stopped, *rest = night.turns_of("a")
    launches = [turn for turn in night.turns if turn.is_lead and not turn.used]
    assert resets[0] <= night.turns[0].at and stopped.at < resets[1] <= min(turn.at for turn in [*rest, launches[1]])
    assert night.said.count("Waiting until") == 2


@pytest.mark.parametrize("night", [NEWEST, OLDER], indirect=True)
def test_an_outage_at_the_launch_gets_a_backoff(night):
    night.dies(ONE, after(0, usage_limit()))
    night.mishap = lambda turn: refusal(529, "overloaded_error", "Overloaded")

    with night.start_finish() as finish:
        read_until(finish, "before trying again")
        night.mishap = lambda turn: None
        assert json.loads(finish.stdout.read())["result"] == "a took 3 steps"


@pytest.mark.parametrize(
    ("reply", "stopped"),
    [
        (refusal(401, "authentication_error", "OAuth token has expired"), "login"),
        (refusal(400, "invalid_request_error", "Your credit balance is too low to access the API"), "spend_limit"),
    ],
)
def test_what_waiting_cannot_mend_stops_it_and_a_later_finish_goes_on(night, reply, stopped):
    night.dies(ONE, after(2, usage_limit()))
    night.mishap = lambda turn: reply
    report = night.finish(status=5)
    assert (report["stopped"], report["missing"]) == (stopped, ["JOB a"])

    night.mishap = lambda turn: None
    assert night.finish()["result"] == "a took 3 steps" and night.repeated == 0


def test_a_call_that_keeps_failing_gets_two_more_tries_while_the_others_get_done(world, night):
    script = "return [await agent('JOB bad'), await agent('JOB a'), await agent('JOB b'), await agent('JOB c')]"
    fails = after(1, refusal(400, "invalid_request_error"), "bad")
    night.dies(script, lambda turn: fails(turn) or (usage_limit() if turn.job in ("a", "b", "c") else None))
    launches = lambda: sum(turn.is_lead and not turn.used for turn in night.turns)  # noqa: E731
    # One more call gets through in each round, so that the rounds go on for longer than bad may.
    blocked = lambda turn: turn.job in ("a", "b", "c")[launches() :]  # noqa: E731
    night.mishap = lambda turn: fails(turn) or (usage_limit(resets_in=1) if blocked(turn) else None)
    notified = world.root / "notified"

    report = night.finish("--notify", f"cat >{notified}", status=5)

    assert (report["stopped"], report["missing"], night.steps_run["bad1"]) == ("keeps_failing", ["JOB bad"], 3)
    assert report["result"] == [None, *ALL_THREE] and json.loads(notified.read_text()) == report
    assert [call["action"] for call in world.plan(night.dead_run)["calls"]] == ["run", "reuse", "reuse", "reuse"]


def test_the_launch_needs_no_flag_and_a_result_after_a_denial_is_flagged(night):
    night.dies(ONE, after(0, usage_limit()))

    report = night.finish(tools="Read")

    assert report["denials"] == [{"label": "JOB a", "tools": ["Bash"]}] and not night.steps_run


def test_a_flag_that_claude_code_refuses_costs_no_conversation(world, night):
    night.dies(ONE, after(2, usage_limit()))
    done = subprocess.run([*night.command(), "--no-such-flag"], cwd=world.repo, env=night.env, capture_output=True)
    assert done.returncode == 5 and "--no-such-flag" in json.loads(done.stdout)["message"]

    assert night.finish()["finished"] and night.repeated == 0


@pytest.mark.parametrize(("flags", "stopped"), [(["--until", "8s"], "until"), (["--max-tokens", "5000"], "max_tokens")])
def test_its_limits_stop_an_agent_at_work_whose_work_is_kept(night, flags, stopped):
    night.dies(ONE, after(1, usage_limit()))
    released = threading.Event()
    night.mishap = lambda turn: released.wait(60) and None if len(turn.seen) == 2 else None

    assert night.finish(*flags, status=5)["stopped"] == stopped
    released.set()
    assert night.finish()["finished"] and night.repeated == 0


def test_a_reset_after_until_stops_it_at_once(night):
    night.dies(ONE, after(1, usage_limit(resets_in=3600)))
    assert night.finish("--until", "10m", status=5)["stopped"] == "until" and not night.turns


@pytest.fixture(params=[signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def signal_number(request):
    """Under `nohup` or `&` the suite ignores some of these, and `finish` would inherit that and keep to it."""
    before = signal.signal(request.param, signal.default_int_handler)
    yield request.param
    signal.signal(request.param, before)


def test_a_signal_stops_its_children_and_nothing_else_may_start_meanwhile(world, night, signal_number):
    night.dies(ONE, after(1, usage_limit()))
    released = threading.Event()
    night.mishap = lambda turn: turn.job and released.wait(60) and None

    with night.start_finish() as finish:
        eventually(lambda: night.turns_of("a"))
        night.finish(status=3)
        assert "Another `rescue finish`" in night.said
        world.rescue("plan", night.dead_run, "--yes", status=3)
        children = psutil.Process(finish.pid).children()
        assert int((world.root / "kept-awake").read_text()) in [child.pid for child in children] and len(children) == 2
        finish.send_signal(signal_number)
        assert finish.wait(30) == 130 and not any(child.is_running() for child in children)
    released.set()


@pytest.mark.parametrize("seed", range(int(os.environ.get("RESCUE_NIGHTS", 4))))
def test_killed_outright_at_random_points_it_repeats_nothing(night, seed):
    rng = random.Random(seed)
    night.dies(THREE, lambda turn: usage_limit() if len(turn.seen) == 1 or turn.job == "c" else None)
    night.mishap = lambda turn: time.sleep(rng.uniform(0, 0.4))
    for _ in range(4):
        with night.start_finish() as finish:
            time.sleep(rng.uniform(0.5, 3))
            finish.kill()

    assert night.finish()["result"] == ALL_THREE
    assert night.repeated == 0 and len(night.steps_run) == 9
    assert sum(len(turn.seen) == 3 for turn in night.turns) == 3


@pytest.mark.parametrize(
    ("meanwhile", "stopped"),
    [
        ("echo mine >>README.md", "checkout_in_use"),
        ("git switch -qc mine", "checkout_in_use"),
        ("relaunch", "relaunched_by_person"),
        ("echo mine >TODO.md && git add TODO.md && git commit -qm mine && touch README.md", ""),
    ],
)
def test_after_the_wait_it_gives_way_to_the_person(world, night, meanwhile, stopped):
    night.work["a", 1] = "echo its-own >>README.md"
    night.dies(ONE, lambda turn: usage_limit(resets_in=6) if len(turn.seen) == 1 else None)
    with night.start_finish() as finish:
        read_until(finish, "Waiting until")
        finish.send_signal(signal.SIGSTOP)  # as a laptop that sleeps
        if meanwhile == "relaunch":
            night.first_call = uses("Workflow", **world.plan(night.dead_run)["launch"])
            night.mishap = after(0, usage_limit())
            night.converse(None, None)
        else:
            world.sh(meanwhile)
        finish.send_signal(signal.SIGCONT)
        assert json.loads(finish.stdout.read())["stopped"] == stopped
    assert any(turn.is_revived for turn in night.turns) == (not stopped)


@pytest.mark.parametrize("ending", ["killed", "stopped", "finished"])
def test_it_follows_a_live_run_and_takes_over_only_if_it_dies(night, ending):
    at_work, released, reports = threading.Event(), threading.Event(), []

    def mishap(turn):
        if turn.is_lead and turn.used == ["Workflow"] and ending == "stopped" and released.wait(60):
            return uses("TaskStop", task_id=turn.text.partition("Task ID: ")[2].partition("\\n")[0])
        if len(turn.seen) == 2 and not turn.is_revived:
            at_work.set()
            released.wait(60)
            time.sleep(20 if ending != "finished" else 0)
        return None

    def meanwhile():
        assert at_work.wait(60)
        night.dead_run = night.run_id
        time.sleep(0.5)  # for the runtime to write out the transcript
        with night.start_finish() as finish:
            read_until(finish, "Following it")
            if ending == "killed":
                night.process.kill()
                night.process.wait()
            released.set()
            reports.append(json.loads(finish.stdout.read()))

    night.first_call, night.mishap = uses("Workflow", script=META + ONE), mishap
    night.converse(None, None, meanwhile=meanwhile)

    (report,) = reports
    assert (report["finished"], report["stopped"]) == (
        (False, "stopped_by_person") if ending == "stopped" else (True, "")
    )
    assert any(turn.is_revived for turn in night.turns) == (ending == "killed") and night.repeated == 0


def test_it_honours_a_plan_that_is_already_written_and_uses_a_rerun_once(world, night):
    night.dies(THREE, after(1, usage_limit(), "b", "c"))
    mended = world.root / "mended.js"
    mended.write_text(META + THREE.replace("return [", "return ['mended', "))
    world.plan(night.dead_run, "--skip", "JOB b", "--note", "Never touch prod", "--script", mended)

    for _ in range(2):
        assert night.finish("--rerun", "JOB a")["result"] == ["mended", "a took 3 steps", None, "c took 3 steps"]

    assert (night.steps_run["a1"], night.steps_run["b2"], night.steps_run["c1"]) == (2, 0, 1)
    assert "Never touch prod" in night.turns_of("c")[0].text


def test_the_wizard_offers_it_and_it_asks_once(world, night):
    night.dies(ONE, after(2, usage_limit(resets_in=12)))
    (world.root / "bin/claude").symlink_to(night.program)
    terminal = Terminal([RESCUE, "plan"], world.repo, night.env, columns=110, rows=60)
    for question in ("Anything else about the calls?", "Correction", "The plan:"):
        terminal.at(question, ENTER)
    terminal.at("Let rescue finish", DOWN + ENTER)
    terminal.at("Start?")
    assert "Bash(tee:*)" in terminal.text and not night.turns
    terminal.process.send(DOWN + ENTER)
    assert terminal.finish() == 0 and "a took 3 steps" in terminal.text and night.repeated == 0
