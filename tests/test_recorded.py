"""Every command, on files that the real runtime wrote."""

import re
import time
from pathlib import Path

import pytest

from rescue import demo
from tests.support.runs import append, iso
from tests.support.simulator import play
from tests.support.world import PROJECT, World, tree

RECORDINGS = [demo.THIRTEEN, *sorted((PROJECT / "fixtures/runs").iterdir())]
# For each story: verdict, attempts that did not complete by cause, calls to run, findings, PRs and issues, files saved.
EXPECTED = {
    "thirteen": ("degraded", {"usage_limit": 7}, 7, {"never-returned"}, 2, 22),
    "killed": ("failed", {"process_killed": 2}, 3, {"never-returned"}, 1, 3),
    "stalled": ("degraded", {"stall": 1}, 0, {"restarted", "watchdog"}, 0, 0),
    "doubtful": (
        "degraded",
        {"api_error": 1, "no_structured_output": 1},
        2,
        {"never-returned", "placeholder", "command-denied", "command-backgrounded"},
        0,
        0,
    ),
    "threw": ("failed", {"script_error": 1}, 1, {"never-returned"}, 0, 0),
    "resumed": ("degraded", {"api_error": 2}, 0, {"never-returned"}, 2, 0),
    "subagents": ("degraded", {"usage_limit": 1}, 1, {"never-returned"}, 1, 1),
}


def staged(tmp_path, recording):
    world = World(tmp_path.resolve() / "w", None, "widgets")
    return world, demo.stage(recording, world.root)


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.name)
def test_list_show_check_stats_and_plan(tmp_path, recording):
    world, run_id = staged(tmp_path, recording)
    verdict, causes, to_run, findings, published, files = EXPECTED[recording.name.partition("-")[0]]

    assert [run["run_id"] for run in world.json("list")["runs"]] == [run_id] * ("stall" not in causes)
    report = world.json("show", run_id)
    assert (report["verdict"], report["incomplete"]) == (verdict, False)
    assert {it["name"] for it in world.json("check", run_id, "--severity", "low")["findings"]} == findings
    assert world.json("stats")["failures"] == causes
    plan = world.plan(run_id)
    assert sum(call["action"] == "run" for call in plan["calls"]) == to_run
    assert sum(effect["kind"] in ("pr", "issue") for effect in plan["effects"]) == published
    assert sum(len(item["files"]) for item in plan["salvage"]) == files
    if plan["launch"] and "script_error" not in causes:
        assert len(play(world, plan, lambda agent: agent.returns({"pr": "x"})).prompts) == to_run


def test_a_script_that_will_throw_again_is_said_to(tmp_path):
    world, run_id = staged(tmp_path, PROJECT / "fixtures/runs/threw-2.1.358")
    output = world.rescue("plan", run_id, "--yes").stdout
    assert "the script will throw again" in output and output.endswith("original.js\n") and "resume" not in output


@pytest.mark.parametrize("version", ["2.1.358", "2.1.211"])
def test_plain_subagents_get_a_brief(tmp_path, version):
    world, session = staged(tmp_path, PROJECT / f"fixtures/runs/subagents-{version}")
    plan = world.plan(session[:8])
    done, to_start = Path(plan["out_dir"], "BRIEF.md").read_text().split("## To start")

    assert (plan["outcome"], plan["launch"]) == ("brief", None) and "`build bar`" in done
    assert "Build pie\n\n[rescue" in to_start and "Build bar" not in to_start
    assert plan["salvage"][0]["restore"] in to_start and "widgets/pull/1" in to_start
    world.follow_steps(plan)
    assert (world.restore(plan["salvage"][0]) / "pie.txt").read_text() == "draft\n"


@pytest.mark.parametrize("same_session", [True, False])
def test_subagents_that_were_started_from_the_brief_are_not_started_again(tmp_path, same_session):
    world, session = staged(tmp_path, PROJECT / "fixtures/runs/subagents-2.1.358")
    prompt = Path(world.plan(session)["out_dir"], "BRIEF.md").read_text().split("```")[1].removeprefix("text\n")
    (project,) = world.config.glob("projects/*")
    transcript = project / (session if same_session else "another") / "subagents/agent-a1.jsonl"
    for role, text in (("user", prompt), ("assistant", "The pie is built.")):
        append(
            transcript,
            {"type": role, "message": {"content": text}, "timestamp": iso(time.time()), "cwd": str(world.repo)},
        )
    transcript.with_suffix(".meta.json").write_text('{"description": "build pie"}')

    assert world.json("status", session)["relaunches"][0]["state"] == "finished"
    assert world.plan(session)["outcome"] == "nothing" and world.json("list")["runs"] == []


def test_recordings_hold_no_path_of_a_machine_and_none_of_the_runtimes_prose():
    for recording in RECORDINGS:
        for name, (_, content) in tree(recording).items():
            assert not re.search(
                rb"(?<!/wreck)/(?:tmp|home|Users|root)/|-tmp-|You are (?:an agent|Claude)|<system-reminder>", content
            ), name


def test_the_demo_prints_what_the_readme_shows(world):
    output = world.rescue("demo").stdout
    shown = re.search(r"(?s)```text\n(.*?)```", (PROJECT / "README.md").read_text())[1]
    for line in shown.splitlines():
        if not re.search(r"/tmp/|\d\d:\d\d", line):
            assert line.strip() in " ".join(output.split())
