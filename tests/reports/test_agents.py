"""What the views say of single agents: restarts, times, and findings as they arrive."""

import json

from tests.support.runs import FakeRun
from tests.support.simulator import failing, play

TWO = "await agent('a'); await agent('b')"


def test_list_shows_a_finished_run_whose_agents_were_restarted(world):
    run = FakeRun(world, TWO, ago=3600)
    run.agent("a").takes(180).claims_to_run("ls").stalls().takes(240).claims_to_run("ls").stalls().returns("ok")
    run.agent("b").returns("ok").run.ends()
    play(world, TWO)

    (listed,) = world.json("list")["runs"]

    assert (listed["run_id"], listed["restarts"], listed["seconds_lost_to_restarts"]) == (run.id, 2, 420)
    assert world.json("show", run.id)["standing"]["seconds_lost_to_restarts"] == 420
    for words in ([], ["list"]):
        assert "2 silent restarts after a stall lost 7 min" in world.rescue(*words).stdout


def test_the_agents_of_every_session_are_listed_newest_first(world):
    killed = FakeRun(world, TWO, ago=3600)
    killed.agent("a").takes(100).returns("ok").run.agent("b").claims_to_run("make", None)
    play(world, "await agent('c')", failing("c"))

    agents = world.json("list", "--agents")["agents"]

    assert [(agent["label"], agent["cause"]) for agent in agents] == [
        ("c", "api_error"),
        ("b", "process_killed"),
        ("a", ""),
    ]
    assert (round(agents[2]["seconds"]), agents[2]["tokens"]) == (100, 1000)
    assert world.json(*agents[2]["next"].split()[1:])["result"] == "ok"


def test_a_long_list_of_agents_is_cut_unless_all_are_asked_for(world):
    play(world, "await parallel(Array.from({ length: 300 }, (_, n) => () => agent('task ' + n)))")
    assert "These are the newest 50." in world.rescue("list", "--agents").stdout
    assert world.rescue("list", "--agents", "--all").stdout.count("completed") == 300


def test_stats_gives_the_total_time_and_the_slowest(world):
    run = FakeRun(world, "", ago=3600)
    for minutes in (1, 7, 3, 2, 6, 5, 4):
        run.agent(f"{minutes} minutes").takes(60 * minutes).returns("ok")

    stats = world.json("stats")

    assert stats["all_agents"] == {"attempts": 7, "seconds": 28 * 60, "tokens": 7000}
    assert [agent["label"] for agent in stats["slowest"]] == [f"{minutes} minutes" for minutes in (7, 6, 5, 4, 3)]
    assert f"7 min  7 minutes  rescue show {run.id} 2" in world.rescue("stats").stdout


def test_watch_tells_of_a_high_finding_right_after_its_result(world):
    run = FakeRun(world, TWO)
    run.agent("a").returns({"summary": ""}).run.agent("b").returns("ok").run.ends()

    events = [json.loads(line) for line in world.rescue("watch", "--json").stdout.splitlines()]

    assert [(event["event"], event["label"]) for event in events[1:-1]] == [
        ("finished", "a"),
        ("finding", "a"),
        ("finished", "b"),
    ]
    assert events[2]["message"].startswith("empty-result: ")


def test_unreadable_lines_of_a_session_are_reported(world):
    session = world.config / "projects/repo/5e55.jsonl"
    session.parent.mkdir(parents=True)
    asked = {"type": "user", "cwd": str(world.repo), "message": {"content": "Hello"}}
    answered = {"type": "assistant", "message": {"content": "Hello", "stop_reason": "end_turn"}}
    session.write_text(f"{json.dumps(asked)}\n" + "{cut\n" * 112 + f"{json.dumps(answered)}\n")

    assert world.json("show", "5e55")["incomplete"]
    for command in ("show", "check"):
        assert "Could not read 112 lines" in world.rescue(command, "5e55").stdout
    assert world.json("stats")["unreadable"] == 1
