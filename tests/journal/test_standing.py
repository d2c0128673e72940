"""Every command gives the same account of a chain: whether anything is left, how many calls, and what to do next."""

import json
import os
import random

import pytest

from tests.planner.test_random_scripts import Agents, Scripts
from tests.support.runs import FakeRun
from tests.support.simulator import echo, failing, play


def who_says_finished(world, run_ids):
    """`run_ids` is a whole chain, and any of them may be asked about."""
    first, newest = run_ids[0], run_ids[-1]
    listed = world.json("list", "--all")["runs"]
    ended = json.loads(world.rescue("watch", first, "--json").stdout.splitlines()[-1])
    shown = world.json("show", newest, "--offline")
    answers = {
        "plan": world.plan(first, "--offline", "--dry-run")["outcome"] == "nothing",
        "list": all(run["status"] in ("clean", "rescued") for run in listed),
        "show": shown["next_steps"][0].startswith("rescue results"),
        "watch": ended["next"].startswith("rescue results"),
        "hook": not world.rescue("hook", "SessionStart", stdin=json.dumps({"cwd": str(world.repo)})).stdout,
    }
    if run_ids[1:]:
        answers["status"] = world.json("status", first, "--offline")["done"]
    return answers


def accounts_of(world, run_ids):
    """Return the verdict, the numbers and the next command that each view gives."""
    first = run_ids[0]
    standings = {
        "list": next(run for run in world.json("list", "--all")["runs"] if run["run_id"] == run_ids[-1]),
        "show": world.json("show", first, "--offline")["standing"],
        "rescue": world.json()["runs"][0],
        "results": world.json("results", first)["standing"],
    }
    if run_ids[1:]:
        standings["status"] = world.json("status", first, "--offline")["standing"]
    fields = ("verdict", "reason", "calls", "completed", "next_step")
    return {view: json.dumps([standing[field] for field in fields]) for view, standing in standings.items()}


@pytest.mark.parametrize("seed", range(int(os.environ.get("RESCUE_SEEDS", 25))))
def test_all_commands_agree_on_every_run_of_a_random_chain(world, seed):
    rng = random.Random(f"standing {seed}")
    script, agents, run_ids = Scripts(rng).script(), Agents(rng), []
    if rng.random() < 0.2:
        script = script.replace("\nreturn { value", "\nif (seen.every(it => it.result)) throw 'no'\nreturn { value")
    for _ in range(3):
        agents.failure_rate = rng.choice([0, 0.1, 0.3])
        run_ids.append(play(world, script, agents, pick=rng.choice, kill_after=rng.choice([None, None, 3])).id)
        answers = who_says_finished(world, run_ids)
        assert len(set(answers.values())) == 1, answers
        accounts = accounts_of(world, run_ids)
        assert len(set(accounts.values())) == 1, accounts
        results = world.json("results", run_ids[0])  # whose calls a replay has joined
        assert results["standing"]["completed"] == sum(call["state"] == "completed" for call in results["calls"])
        script = world.plan(run_ids[0], "--offline")
        if not script["launch"]:
            break


FOUR = "return parallel([...'abcd'].map(x => () => agent(x)))"


def standing(world):
    return world.json()["runs"][0]


def test_a_rescue_counts_the_calls_of_the_whole_chain(world):
    first = play(world, FOUR, failing("a", "b"))
    second = play(world, world.plan(first), failing("a"))
    assert standing(world)["reason"] == "1 of 4 calls failed on an API error"

    play(world, world.plan(second))
    assert (standing(world)["verdict"], standing(world)["reason"]) == ("rescued", "4 calls completed")
    assert world.rescue("list", "--all").stdout.count("4 calls completed") == 1


def test_every_view_names_the_same_command(world):
    run = play(world, FOUR, failing("a"))
    views = [[], ["list"], ["show"], ["status"], ["checklist"], ["watch"]]
    for _ in ("before it has a plan", "and after"):
        silent = [view for view in views if f"rescue finish {run.id}" not in world.rescue(*view, status=(0, 1)).output]
        assert silent == []
        world.plan(run)


@pytest.mark.parametrize("needs_a_rescue", [False, True], ids=["at once", "after a rescue"])
def test_a_run_that_was_launched_anew_and_finished_there_needs_nobody(world, needs_a_rescue):
    first = play(world, FOUR, failing("a"), ago=60)
    anew = play(world, FOUR, failing("b") if needs_a_rescue else echo)
    anew.run.ends(workflowName="ship")
    if needs_a_rescue:
        assert len(world.json("list")["runs"]) == 2
        play(world, world.plan(anew))

    assert world.json("list")["runs"] == []
    on_the_page = next(run for run in world.json()["runs"] if run["run_id"] == first.id)
    for account in (on_the_page, world.json("show", first.id)["standing"]):
        assert (account["verdict"], account["next_step"]["command"]) == ("redone", f"rescue results {anew.id}")
    assert "rescue finish" not in world.rescue().stdout


def test_a_launch_with_other_args_or_from_before_has_not_done_the_work(world):
    play(world, FOUR, args=1, ago=120)
    dead = play(world, FOUR, failing("a"), args=1, ago=60)
    play(world, FOUR, args=2)
    assert [run["run_id"] for run in world.json("list")["runs"]] == [dead.id]


def test_the_same_script_in_another_package_has_not_done_the_work(world):
    for name in "ab":
        (world.repo / name).mkdir()
    dead = play(world, FOUR, failing("a"), cwd=world.repo / "a", ago=60)
    play(world, FOUR, cwd=world.repo / "b")
    assert [run["run_id"] for run in world.json("list")["runs"]] == [dead.id]


def test_a_script_that_threw_by_itself_is_sent_to_plan(world):
    run = play(world, "await agent('a'); throw new Error('no')")
    assert standing(world)["next_step"] == {"action": "plan", "command": f"rescue plan {run.id}"}


def test_a_script_that_threw_on_what_a_limit_gave_it_is_told_as_the_limit(world):
    run = play(world, "return (await agent('a')).length", failing("a", how="hits_limit"))
    assert standing(world)["reason"] == "1 of 1 call stopped by a usage limit (5-hour)"
    assert standing(world)["next_step"]["command"] == f"rescue finish {run.id}"


@pytest.mark.parametrize(
    ("ending", "ended_by", "may_have_been_stopped"),
    [
        pytest.param(lambda agent: agent.hits_limit().run.ends(), "limit", False, id="a limit"),
        pytest.param(lambda agent: agent.fails("API Error: 529 Overloaded").run.ends(), "outage", False, id="outage"),
        pytest.param(lambda agent: agent.says("Looking:").claims_to_run("ls", None), "crash", False, id="a crash"),
        pytest.param(lambda agent: agent.fails().run.ends(), "", False, id="its own fault"),
        pytest.param(lambda agent: agent.is_interrupted().run.ends("killed"), "", True, id="stopped"),
        pytest.param(lambda agent: agent.is_interrupted(), "crash", True, id="interrupted, with no record"),
    ],
)
def test_what_ended_a_run(world, ending, ended_by, may_have_been_stopped):
    ending(FakeRun(world, "return agent('a')").agent("a"))
    assert (standing(world)["ended_by"], standing(world)["may_have_been_stopped"]) == (ended_by, may_have_been_stopped)


def fails_once(task):
    failures = [failing(task)]
    return lambda agent: (failures.pop() if failures and agent.prompt.startswith(task) else echo)(agent)


@pytest.mark.parametrize(
    "script",
    [
        "return await agent('a') ?? await agent('a')",
        "await agent('first'); return await agent('a') ?? await agent('x'.repeat(600) + ' Again: a')",
        "for (let n = 0; n < 3; n++) if (await agent('a')) break; return agent('last')",
    ],
)
def test_a_failure_that_the_script_made_good_leaves_nothing_to_do(world, script):
    run = play(world, script, fails_once("a"))
    assert all(who_says_finished(world, [run.id]).values())
    assert world.json("stats")["interrupted"] == 0


def test_the_next_item_of_a_loop_makes_nothing_good(world):
    run = play(world, "for (const task of ['a', 'a too']) await agent(task)", fails_once("a"))
    assert not any(who_says_finished(world, [run.id]).values())


def test_of_two_launches_of_one_script_the_later_stands_for_both(world):
    first = play(world, "await agent('a')", failing("a"))
    plan = world.plan(first)
    died, finished = play(world, plan, failing("a")), play(world, plan)
    assert all(who_says_finished(world, [first.id, died.id, finished.id]).values())


def test_a_relaunch_that_throws_on_its_last_line_is_not_done(world):
    first = play(world, "if (await agent('a')) throw new Error('the last line')", failing("a"))
    relaunch = play(world, world.plan(first))

    assert not any(who_says_finished(world, [first.id, relaunch.id]).values())
    for command in ("status", "show"):
        assert "the last line" in world.json(command, first.id)["error"]
        assert "The script threw: Error: the last line" in world.rescue(command, first.id).stdout


def test_a_relaunch_that_is_killed_after_its_last_agent_is_not_done(world):
    first = play(world, "await agent('a')", failing("a"))
    relaunch = FakeRun(world, script_path=world.plan(first)["launch"]["scriptPath"]).agent("a").returns("A").run
    assert not any(who_says_finished(world, [first.id, relaunch.id]).values())


@pytest.mark.parametrize(
    ("result", "is_lost"),
    [
        ("You're out of extra usage", True),
        ("You've hit your weekly limit · resets Sep 23, 1 pm (Asia/Tokyo)", True),
        (" 5-hour limit reached ∙ resets 3pm\n", True),
        ("API Error: 529 Overloaded", True),
        ("Prompt is too long", True),
        ("You've hit your stride, and the limit is far off", False),
        ("API Error: is what the client prints when the server is down, and I have now mended it", False),
    ],
)
def test_the_script_and_the_plan_agree_on_what_is_no_answer(world, result, is_lost):
    first = FakeRun(world, "for (let n = 0; n < 8; n++) await agent('t' + n)").agent("t0").run
    relaunch = play(world, world.plan(first, "--stop-after", "2"), lambda agent: agent.returns(result))

    assert len(relaunch.tasks) == (2 if is_lost else 8)
    assert ("rescue: no call is missing." in relaunch.logs) != is_lost
    assert (world.plan(first)["outcome"] == "relaunch") == is_lost
