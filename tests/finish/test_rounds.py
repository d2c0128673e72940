"""`rescue finish` from the command line to its result, with a Claude Code that behaves."""

import json
import threading
import time

import pytest

from tests.drill.night import after, refusal, says, usage_limit
from tests.drill.runtime import also_on_the_real_runtime
from tests.support.runs import META

ONE = "return agent('JOB a')"
ISOLATED = "return agent('JOB a', { isolation: 'worktree' })"
WITH_SCHEMA = "return agent('JOB a', { schema: { type: 'object', properties: { answer: { type: 'string' } } } })"


def fan_out(number):
    return f"return parallel([...Array({number}).keys()].map(n => () => agent('JOB n' + n)))"


def launches(night):
    return [turn for turn in night.turns if turn.is_lead and not turn.used]


@also_on_the_real_runtime
def test_a_killed_agent_goes_on_a_finished_one_is_reused_and_a_later_one_starts(night):
    script = "return [await agent('JOB a'), await agent('JOB b'), await agent('JOB c')]"
    night.dies(script, lambda turn: after(2, usage_limit(), "b")(turn) or after(0, usage_limit(), "c")(turn))

    report = night.finish()

    assert report["result"] == ["a took 3 steps", "b took 3 steps", "c took 3 steps"]
    assert night.repeated == 0
    assert not night.turns_of("a")
    assert night.turns_of("b")[0].is_revived
    assert report["warnings"] == []


@also_on_the_real_runtime
def test_an_agent_with_a_worktree_goes_on_in_it(world, night):
    night.work = {("a", 1): "echo 1 >one.txt", ("a", 3): "cp one.txt three.txt"}
    night.dies(ISOLATED, after(2, usage_limit()))

    assert night.finish()["result"] == "a took 3 steps"

    assert night.repeated == 0
    assert (world.repo / f".claude/worktrees/{night.dead_run}-1/three.txt").exists()


@also_on_the_real_runtime
def test_a_revived_agent_gives_its_structured_output(night):
    night.dies(WITH_SCHEMA, after(3, usage_limit()))

    assert night.finish()["result"] == {"answer": "a took 3 steps"}
    assert night.repeated == 0


@also_on_the_real_runtime
def test_a_second_finish_starts_nothing(night):
    night.dies(ONE, after(3, usage_limit()))
    first = night.finish()
    night.turns.clear()

    assert night.finish()["result"] == first["result"]
    assert night.turns == []


@also_on_the_real_runtime
def test_a_revived_agent_hears_the_persons_note(night):
    night.dies(ONE, after(3, usage_limit()))

    night.finish("--note", "Never touch prod")

    assert "Never touch prod" in night.turns_of("a")[0].text


@also_on_the_real_runtime
def test_a_limit_that_a_revived_agent_meets_stops_it_and_the_next_finish_goes_on_from_there(night):
    night.dies(ONE, after(1, usage_limit()))
    night.mishap = after(2, usage_limit(3600))
    assert night.finish("--until", "10m", status=5)["stopped"] == "until"

    night.mishap = lambda turn: None

    assert night.finish("--now")["result"] == "a took 3 steps"
    assert night.repeated == 0


@also_on_the_real_runtime
@pytest.mark.parametrize(
    ("reply", "stopped"),
    [
        pytest.param(lambda: usage_limit(3600), "until", id="limit"),
        pytest.param(lambda: refusal(401, "authentication_error", "OAuth token has expired"), "login", id="login"),
    ],
)
def test_what_the_launcher_itself_meets_costs_no_conversation(night, reply, stopped):
    night.dies(ONE, after(3, usage_limit()))
    night.mishap = lambda turn: reply()
    assert night.finish("--until", "10m", status=5)["stopped"] == stopped

    night.mishap = lambda turn: None

    assert night.finish("--now")["result"] == "a took 3 steps"
    assert night.repeated == 0


@also_on_the_real_runtime
def test_an_agent_that_lacks_a_right_which_the_run_had_is_stopped_and_goes_on_once_it_has_it(night):
    night.dies(ONE, after(2, usage_limit()))

    assert night.finish(tools="Read", status=5)["stopped"] == "denied"

    assert night.finish()["result"] == "a took 3 steps"
    assert night.repeated == 0


@also_on_the_real_runtime
@pytest.mark.parametrize("number", [17, 30, pytest.param(300, marks=pytest.mark.drill)])
def test_all_the_killed_agents_of_a_parallel_go_on_in_one_launch(night, number):
    night.dies(fan_out(number), after(1, usage_limit()))
    night.mishap = lambda turn: says(turn.job) if turn.seen else None

    report = night.finish()

    assert report["result"] == [f"n{n}" for n in range(number)]
    assert night.repeated == 0
    assert len(launches(night)) == 1


@also_on_the_real_runtime
def test_killed_agents_go_on_within_max_parallel(night):
    night.dies(fan_out(4), after(1, usage_limit()))
    at_work, counts, counting = set(), [], threading.Lock()

    def counts_the_agents(turn):
        if not turn.seen:
            return None
        with counting:
            at_work.add(turn.job)
            counts.append(len(at_work))
        time.sleep(0.5)  # long enough for any other that was started to arrive
        at_work.remove(turn.job)
        return says(turn.job)

    night.mishap = counts_the_agents

    assert night.finish("--max-parallel", "2")["result"] == ["n0", "n1", "n2", "n3"]
    assert night.repeated == 0
    assert max(counts) <= 2


@also_on_the_real_runtime
def test_run_sees_a_new_run_through_a_limit(world, night):
    (world.root / "ship.js").write_text(META + ONE)
    limits = [1]
    night.mishap = lambda turn: usage_limit(limits.pop()) if len(turn.seen) == 2 and limits else None

    words = ["run", str(world.root / "ship.js"), "--yes", "--json", "--claude", night.program]
    report = night.rescue(*words, "--", "--allowedTools", "Bash")

    assert report["result"] == "a took 3 steps"
    assert night.repeated == 0


@pytest.mark.parametrize(
    ("script", "result"),
    [
        pytest.param(ONE, "a took 3 steps", id="text"),
        pytest.param(WITH_SCHEMA, {"answer": "a took 3 steps"}, id="schema"),
        pytest.param(ISOLATED, "a took 3 steps", id="worktree"),
    ],
)
def test_an_older_claude_code_revives_an_agent_as_a_main_session(night, script, result):
    night.stand_in.misbehave(version="2.1.211")
    night.work["a", 1] = "touch kept"
    night.dies(script, after(2, usage_limit()))

    assert night.finish()["result"] == result

    assert night.repeated == 0
    assert any("--fork-session" in start["words"] for start in night.stand_in.launchers)


@also_on_the_real_runtime
def test_with_hooks_turned_off_an_agent_still_goes_on_and_that_is_said(world, night):
    night.dies(ONE, after(2, usage_limit()))
    (world.config / "settings.json").write_text(json.dumps({"disableAllHooks": True}))

    report = night.finish(tools="Bash,Workflow")

    assert report["result"] == "a took 3 steps"
    assert night.repeated == 0
    assert "Hooks are turned off" in " ".join(report["warnings"])


@also_on_the_real_runtime
def test_tell_and_model_reach_their_call(night):
    script = "return [await agent('JOB a'), await agent('JOB b')]"
    night.dies(script, lambda turn: after(3, usage_limit(), "a")(turn) or after(0, usage_limit(), "b")(turn))

    report = night.finish("--tell", "2=Count in euros", "--model", "2=haiku")

    assert "Count in euros" in night.turns_of("b")[0].text
    assert "haiku" in night.turns_of("b")[0].request["model"]
    assert report["warnings"] == []


@also_on_the_real_runtime
def test_max_budget_usd_stops_it_and_the_agent_can_go_on_later(night):
    night.dies(ONE, after(1, usage_limit()))

    words = [*night.command()[1:], "--max-budget-usd", "0.03"]
    assert night.rescue(*words, status=5)["stopped"] == "max_budget"

    assert night.finish()["result"] == "a took 3 steps"
    assert night.repeated == 0


def test_an_agent_whose_program_has_gone_is_stopped_before_it_can_answer(world, night):
    program = world.add_program("deploy", "#!/bin/sh")
    night.work = {("a", 1): "deploy", ("a", 3): "deploy"}
    night.dies(ONE, after(2, usage_limit()))
    program.unlink()

    report = night.finish(status=5)

    assert report["stopped"] == "denied"
    assert "deploy" in report["message"]


def test_more_worktrees_than_may_be_at_work_at_once_all_go_on(night):
    night.work = {(f"n{n}", 1): "touch kept" for n in range(2)}
    script = "return parallel([0, 1].map(n => () => agent('JOB n' + n, { isolation: 'worktree' })))"
    night.dies(script, after(3, usage_limit()))

    assert night.finish("--max-parallel", "1")["result"] == ["n0 took 3 steps", "n1 took 3 steps"]
    assert night.repeated == 0
