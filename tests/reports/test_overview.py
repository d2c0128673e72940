"""`rescue list`, `show` and `stats`."""

import os
import time

from rescue.claude.transcripts.reader import read_end, read_transcript
from rescue.cli.main import COMMANDS, cli
from tests.support.runs import FakeRun
from tests.support.simulator import failing, play
from tests.support.world import RESCUE

FOUR = "return parallel([...'abcd'].map(x => () => agent(x)))"


def listed(world, *words):
    return [(run["run_id"], run["status"]) for run in world.json("list", *words)["runs"]]


def test_runs_that_need_attention_come_worst_first(world):
    at_risk = FakeRun(world, FOUR)
    at_risk.agent("a").returns("ok").run.isolated("b").write("draft", "x")
    bad, mild, rescued = (play(world, FOUR, failing(*tasks), args=tasks) for tasks in ("abc", "a", "b"))
    clean, rescue = play(world, FOUR, args="other work"), play(world, world.plan(rescued))

    assert listed(world) == [(run.id, "interrupted") for run in (at_risk, bad, mild)]
    assert listed(world, "--all")[3:] == [(rescued.id, "rescued"), (rescue.id, "clean"), (clean.id, "clean")]
    assert f"3 of 4 calls failed on an API error\n    rescue finish {bad.id}\n" in world.rescue("list").stdout


def test_a_planned_run_and_one_whose_rescue_died(world):
    first = play(world, FOUR, failing("a"))
    plan = world.plan(first)
    assert listed(world) == [(first.id, "planned")]
    second = play(world, plan, failing("a"))
    assert listed(world, "--all") == [(second.id, "interrupted"), (first.id, "continued")]


def test_here_and_since(world):
    (elsewhere := world.root / "repo-two").mkdir()
    old, here, there = (play(world, FOUR, failing("a"), cwd=cwd) for cwd in (world.repo, world.repo / "src", elsewhere))
    for path in (old.run.journal, old.run.record):
        os.utime(path, (time.time() - 8 * 86_400,) * 2)
    assert {it for it, _ in listed(world, "--here")} == {old.id, here.id}
    assert {it for it, _ in listed(world, "--since", "7d")} == {here.id, there.id}
    assert "such as 90m" in world.rescue("list", "--since", "week", status=2).stderr


def test_an_unreadable_file_is_counted(world):
    runs = [play(world, FOUR, failing("a")).run for _ in range(3)]
    runs[0].record.write_text("{cut")
    runs[1].journal.unlink()
    runs[1].journal.mkdir()
    found = world.json("list")
    assert (len(found["runs"]), found["unreadable"]) == (2, 2)
    assert "2 files could not be read" in world.rescue("list").stdout


def test_with_no_runs(world):
    assert world.json("list")["runs"] == [] and world.json("stats")["runs"] == 0
    assert "There are no runs" in world.rescue("list").stdout


def test_verdicts(world):
    runs = [
        play(world, FOUR),
        play(world, FOUR, failing("a")),
        play(world, FOUR, kill_after=1),
        play(world, FOUR, failing(*"abcd")),
    ]
    reports = [world.json("show", run.id) for run in runs]
    assert [report["verdict"] for report in reports] == ["clean", "degraded", "failed", "failed"]
    assert reports[0]["next_steps"] == [f"rescue results {runs[0].id}"]
    assert reports[1]["next_steps"][0] == f"rescue finish {runs[1].id}"

    runs[0].run.agents[0].transcript.unlink()
    assert "clean; the evidence is incomplete" in world.rescue("show", runs[0].id).stdout


def test_work_at_risk_and_one_call_in_full(world):
    run = FakeRun(world, "await agent('Fix it\\nwell', { label: 'fix' })")
    run.isolated("Fix it\nwell", "fix").write("draft", "x").stalls().hits_limit()
    assert [(it["label"], it["saved"]) for it in world.json("show")["at_risk"]] == [("fix", False)]
    world.plan(run)
    assert world.json("show")["at_risk"][0]["saved"]

    call = world.json("show", run.id, "f*")
    assert (call["prompt"], [it["cause"] for it in call["attempts"]]) == ("Fix it\nwell", ["stall", "usage_limit"])
    assert {it["name"] for it in call["findings"]} == {"restarted", "never-returned"}
    world.rescue("show", run.id, "1", "--share", status=2)


def test_stats(world):
    play(world, FOUR, failing("a", "b", how="hits_limit"), ago=14 * 86_400)
    run = FakeRun(world, FOUR)
    run.agent("a").takes(100).claims_to_run("ls").stalls().returns("ok").run.ends()

    stats = world.json("stats")

    assert (stats["runs"], stats["interrupted"], stats["agents"], stats["failures"]) == (
        2,
        1,
        6,
        {"usage_limit": 2, "stall": 1},
    )
    assert stats["lost_to_retries"] == {"attempts": 1, "seconds": 100, "tokens": 1000}
    assert stats["lost_to_kills"]["tokens"] == 2000
    assert [(week["agents"], week["lost_agents"]) for week in stats["weeks"]] == [(4, 2), (2, 1)]
    assert "Lost to retries: 1 attempt, 2 min, 1,000 tokens" in world.rescue("stats").stdout


def test_the_end_of_a_long_transcript_tells_its_folder_even_if_it_only_wrote_files(world):
    agent = FakeRun(world, "return agent('a')").agent("a")
    for number in range(20):
        agent.write(f"{number}.txt", "x" * 4000)
    assert read_end([agent.hits_limit().transcript]).cwd == str(world.repo)


def test_an_edit_that_failed_is_known_as_such_however_long_its_error(world):
    agent = FakeRun(world, "return agent('a')").agent("a").write("a.txt", "a")
    agent.tool("Edit", {"file_path": "a.txt"}, "String not found: " + "x" * 5000, error=True)
    assert [tool.outcome for tool in read_transcript([agent.transcript]).tools] == ["ok", "error"]


def test_help_leads_with_the_main_commands(world):
    commands = world.rescue("--help").stdout.partition("Commands:")[2]
    leading = [line.split()[0] for line in commands.partition("More")[0].strip().splitlines()]
    assert sorted(leading) == ["finish", "guard", "list", "plan", "results", "run", "setup"]
    assert [name for name in COMMANDS if name not in commands] == ["hook"]


def test_help_leaves_out_no_flag_that_is_for_people(world):
    left_out = []
    for name in COMMANDS:
        text = world.rescue(name, "--help").stdout
        for option in cli.get_command(None, name).params:
            left_out += [f"{name} {flag}" for flag in option.opts if flag[0] == "-" and flag not in text]
    # By these `finish --all` gives its children their shared caps, and the time of the consent.
    assert left_out == ["finish --pool", "finish --asked-at"]


def test_a_shell_in_a_removed_folder_is_told_so(world):
    done = world.try_sh(f"mkdir gone && cd gone && rmdir ../gone && {RESCUE} list")
    assert done.returncode == 1 and "The current folder has been removed" in done.stdout
