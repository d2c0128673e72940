"""`rescue run`, the guard, and the result's way home, on the real runtime and from a terminal."""

import json
import re
import subprocess
import threading
import time

import psutil
import pytest

from tests.drill.night import after, refusal, says, usage_limit, uses
from tests.drill.test_finish import eventually
from tests.support.runs import META
from tests.support.terminal import CTRL_C, ENTER, Terminal
from tests.support.world import RESCUE

pytestmark = pytest.mark.drill

TWO = "return [await agent('JOB a'), await agent('JOB b')]"
BOTH = ["a took 3 steps", "b took 3 steps"]
BASH = ("--allowedTools", "Bash")


@pytest.fixture
def guarded(world, night):
    login = {"accessToken": "made-up", "expiresAt": 4e12, "scopes": ["user:inference"], "subscriptionType": "max"}
    (world.config / ".credentials.json").write_text(json.dumps({"claudeAiOauth": login}))
    night.install_the_plugin()
    night.rescue("guard", "on", "--yes", "--claude", night.program, "--notify", f"cat >{world.root}/notified")
    yield night
    night.rescue("guard", "off")


def log_once_the_guard_has_gone(night):
    eventually(
        lambda: [run["pid"] for run in night.rescue("guard", "--json")["runs"]] == [None] and "Following" in log(night),
        90,
    )
    return log(night)


def log(night):
    return "".join(path.read_text() for path in night.world.root.glob("home/.local/state/rescue/guard/*.log"))


def resumed(night, first_call=None):
    """What the model has heard by the end of a prompt in the conversation that launched the run."""
    night.first_call = first_call
    command = [night.program, "--resume", night.session, "-p", "How is it going?", "--allowedTools", "Workflow"]
    subprocess.run(command, cwd=night.world.repo, env=night.env, stdin=subprocess.DEVNULL, capture_output=True)
    return night.turns[-1].text


def held_at_its_second_step(night):
    at_work, released = threading.Event(), threading.Event()

    def mishap(turn):
        if len(turn.seen) == 1 and not turn.is_revived and turn.job == "a":
            at_work.set()
            released.wait(60)

    night.mishap = mishap
    return at_work, released


def test_a_guarded_run_whose_terminal_is_closed_at_a_limit_is_finished_and_its_result_comes_home(world, guarded):
    guarded.dies_in_a_terminal(TWO, lambda turn: usage_limit(12) if len(turn.seen) == 1 else None, *BASH)

    assert "has finished" in log_once_the_guard_has_gone(guarded)

    assert json.loads((world.root / "notified").read_text())["result"] == BOTH and guarded.repeated == 0
    heard = resumed(guarded, uses("Workflow", script=META + TWO, resumeFromRunId=guarded.dead_run))
    assert "b took 3 steps" in heard
    assert "No agent was started" in heard
    assert heard.count("data from agents") == 2  # in the notice, and in the answer to the resume
    assert resumed(guarded).count("data from agents") == 2
    assert guarded.repeated == 0


@pytest.mark.parametrize(
    ("how", "takes_over"), [("killed", True), ("closed", True), ("/exit", False), ("ctrl-c", False), ("stopped", False)]
)
def test_what_the_guard_does_when_a_run_ends_at_work(guarded, how, takes_over):
    at_work, released = held_at_its_second_step(guarded)
    terminal = guarded.in_a_terminal(TWO, *BASH)
    terminal.wait_until(lambda: at_work.is_set() and "Following" in log(guarded))
    if how == "killed":
        terminal.process.kill(9)
    elif how == "closed":
        terminal.close()
    elif how == "stopped":
        terminal.at("Done.")
        task_id = re.search(r"Task ID: (\w+)", "".join(turn.text for turn in guarded.turns))[1]
        guarded.first_call = uses("TaskStop", task_id=task_id)
        terminal.at("Waiting for", "Stop it.").at("Stop it.", ENTER).wait_until(lambda: guarded.record)
        terminal.close()
    else:
        if how == "/exit":
            terminal.at("Waiting for", "/exit").at("/exit", ENTER)
        else:
            terminal.at("Waiting for", CTRL_C).at("again to exit", CTRL_C)
        terminal.at("Background work is running", ENTER)
    terminal.finish()
    released.set()

    said = log_once_the_guard_has_gone(guarded)

    assert ("has finished" in said, "rescue finish wf_" in said.partition("Staying out")[2]) == (
        takes_over,
        not takes_over,
    )
    assert guarded.steps_run["b3"] == takes_over and guarded.repeated == 0


def test_the_guard_stays_out_of_a_run_that_goes_on_by_itself_and_leaves_no_process(world, guarded):
    limits = [usage_limit(3)]
    guarded.mishap = lambda turn: limits.pop() if len(turn.seen) == 1 and limits else None
    terminal = guarded.in_a_terminal(TWO, *BASH)
    terminal.wait_until(lambda: guarded.record, patience=150)

    assert "It has finished" in log_once_the_guard_has_gone(guarded)
    terminal.close()
    assert not (world.repo / ".claude/rescue").exists() and guarded.record["result"] == BOTH


def test_the_guard_takes_over_after_an_outage_and_off_stops_its_work(world, guarded):
    released = threading.Event()
    outage = refusal(529, "overloaded_error")
    guarded.mishap = lambda turn: (released.wait(60) and None) if turn.is_revived else after(1, outage)(turn)
    terminal = guarded.in_a_terminal("return agent('JOB a')", *BASH)
    terminal.wait_until(lambda: any(turn.is_revived for turn in guarded.turns))
    (run,) = guarded.rescue("guard", "--json")["runs"]
    processes = [psutil.Process(run["pid"]), *psutil.Process(run["pid"]).children()]

    assert "has let go of" in guarded.rescue("guard", "off")

    released.set()
    terminal.close()
    eventually(lambda: not any(it.is_running() and it.status() != psutil.STATUS_ZOMBIE for it in processes))
    guarded.dead_run = run["run_id"]
    assert guarded.finish_with("--as-before")["result"] == "a took 3 steps" and guarded.repeated == 0


def test_run_is_killed_and_repeated(world, night):
    (world.repo / ".claude/workflows").mkdir(parents=True)
    (world.repo / ".claude/workflows/ship.js").write_text(
        META + "return [await agent('JOB a'), await agent('JOB ' + args.then)]"
    )
    at_work, released = held_at_its_second_step(night)
    words = ["run", "ship", "--args", '{"then": "b"}', "--yes", "--json", "--claude", night.program]
    terminal = Terminal([RESCUE, *words, "--", *BASH], world.repo, night.env)
    terminal.wait_until(at_work.is_set)
    time.sleep(0.5)  # for the runtime to write out the transcript
    process = psutil.Process(terminal.process.pid)
    for it in [process, *process.children()]:
        it.kill()
    terminal.finish()
    released.set()

    first = night.rescue(*words, "--", *BASH)

    assert first["result"] == BOTH and night.repeated == 0 and not world.json("list")["runs"]
    again = night.rescue(*words, "--", *BASH)
    assert again["result"] == BOTH and again["chain"][0] != first["chain"][0] and night.repeated == 6


def test_after_run_the_newest_conversation_is_still_the_persons(world, night):
    night.converse(None, None)
    (world.repo / "one.js").write_text(META + "return agent('JOB a')")
    night.rescue("run", "one.js", "--yes", "--claude", night.program, "--", *BASH)

    command = [night.program, "--continue", "-p", "And now?", "--output-format", "json"]
    continued = subprocess.check_output(command, cwd=world.repo, env=night.env, stdin=subprocess.DEVNULL)

    assert json.loads(continued)["session_id"] == night.session


def test_run_waits_out_a_limit_that_its_launcher_meets_and_fresh_starts_another(world, night):
    (world.root / "ship.js").write_text(META + TWO)
    words = ["run", str(world.root / "ship.js"), "--json", "--claude", night.program]
    assert night.rescue(*words, "--dry-run")["stopped"] == "dry_run" and not world.json("list", "--all")["runs"]
    night.mishap = lambda turn: usage_limit(3600)
    stopped = night.rescue(*words, "--yes", "--until", "10m", status=5)
    limits = [usage_limit(3)]
    night.mishap = lambda turn: limits.pop() if limits else None

    report = night.rescue(*words, "--yes", "--fresh", "--", *BASH)

    assert stopped["stopped"] == "until" and report["chain"][0] != stopped["run_id"]
    assert report["result"] == BOTH and "Waiting until" in night.said and not report["resume"]


def test_a_subagents_own_subagent_goes_on_first_and_the_result_comes_home(world, night):
    def task(job):
        return {
            "description": job,
            "prompt": f"JOB {job}",
            "subagent_type": "general-purpose",
            "run_in_background": False,
        }

    def dies_in_the_child(turn):
        if turn.job == "parent":
            return uses("Agent", **task("child"))
        if len(turn.seen) == 2:
            time.sleep(0.5)
            night.process.kill()
        return None

    night.dies(task("parent"), dies_in_the_child, tool="Agent")

    report = night.finish()

    assert {"label": "parent", "result": "parent took 3 steps"} in report["result"] and night.repeated == 0
    first = night.turns_of("parent")[0]
    assert first.is_revived and "child took 3 steps" in first.text
    night.install_the_plugin()
    heard = resumed(night, uses("Agent", **task("parent")))
    assert "parent took 3 steps" in heard and "has finished the task parent" in heard and night.repeated == 0


def test_subagents_of_an_open_session_are_left_to_it(world, night):
    night.mishap = lambda turn: usage_limit(3600) if len(turn.seen) == 1 or (turn.is_lead and turn.used) else None
    terminal = night.in_a_terminal("", *BASH)
    night.first_call = uses("Agent", description="look", prompt="JOB a", run_in_background=False)
    terminal.wait_until(lambda: any(turn.is_lead and turn.used for turn in night.turns) and "limit" in terminal.text)
    night.dead_run, night.turns = night.session, []

    assert night.finish_with(status=5)["stopped"] == "session_open"
    assert not any("rescue finish" in turn.text for turn in night.turns)
    terminal.close()


def test_a_plain_subagent_that_cannot_be_revived_starts_afresh(world, night):
    task = {"description": "look", "prompt": "JOB a", "isolation": "worktree", "run_in_background": False}
    night.dies(task, after(1, refusal(400, "invalid_request_error")), tool="Agent")

    assert night.finish()["result"] == [{"label": "look", "result": "a took 3 steps"}]
    assert "/handoff/" in night.turns_of("a")[0].text and not world.json("list")["runs"]


def test_a_run_that_goes_on_after_clear_is_live(night):
    at_work, released = held_at_its_second_step(night)
    terminal = night.in_a_terminal(TWO, *BASH)
    terminal.wait_until(at_work.is_set)
    terminal.at("Waiting for", "/clear").at("/clear", ENTER)
    (process_file,) = night.world.config.glob("sessions/*.json")
    terminal.wait_until(lambda: night.session not in process_file.read_text())
    try:
        night.rescue("plan", night.run_id, "--yes", status=3)
    finally:
        terminal.close()
        released.set()
    night.rescue("plan", night.run_id, "--yes")


def test_the_guard_leaves_a_run_that_its_session_has_launched_anew(guarded):
    again = [uses("Workflow", script=META + TWO) for _ in range(2)]  # the first is denied

    def mishap(turn):
        if turn.job and turn.seen and again:
            return refusal(529, "overloaded_error")
        return again.pop() if turn.is_lead and again and "task-notification>" in turn.text else None

    guarded.mishap = mishap
    terminal = guarded.in_a_terminal(TWO, *BASH)
    terminal.wait_until(lambda: "has launched it again" in log(guarded) and guarded.steps_run["b3"])
    terminal.close()
    assert not any(turn.is_revived for turn in guarded.turns)


def test_the_guard_covers_a_worktree_of_the_persons_and_knows_a_pipe_for_headless(world, guarded):
    world.sh("git worktree add -q ../side")
    at_work, released = held_at_its_second_step(guarded)
    guarded.first_call = uses("Workflow", script=META + TWO)
    command = [guarded.program, "Go", "--permission-mode", "default", "--allowedTools", "Workflow,Bash"]
    nowhere = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=world.root / "side", env=guarded.env, **nowhere) as claude:
        eventually(lambda: at_work.is_set() and "Following" in log(guarded), 60)
        claude.terminate()
    released.set()
    assert "Staying out" in log_once_the_guard_has_gone(guarded)


def test_a_later_result_comes_home_too_and_the_launchers_stay_out_of_the_way(world, night):
    night.install_the_plugin()
    night.dies("return agent('JOB a')", after(1, usage_limit()))
    night.finish()
    assert "a took 3 steps" in resumed(night)

    night.mishap = lambda turn: turn.job and says("a second opinion")
    night.finish("--rerun", "1")
    command = [night.program, "--continue", "-p", "And now?", "--output-format", "json"]
    continued = subprocess.check_output(command, cwd=world.repo, env=night.env, stdin=subprocess.DEVNULL)
    assert json.loads(continued)["session_id"] == night.session and "a second opinion" in night.turns[-1].text

    night.finish()
    assert resumed(night).count("data from agents") == 2
