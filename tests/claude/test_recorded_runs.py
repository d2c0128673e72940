"""Every command, on files that the real runtime wrote."""

import json
import re
import shutil
import time
from pathlib import Path
from typing import NamedTuple

import pytest

from rescue.claude.transcripts.prompts import journal_key
from rescue.cli.demo import staging
from tests.support.runs import append, iso
from tests.support.simulator import play
from tests.support.world import PROJECT, World, actions, tree

RUNS = PROJECT / "fixtures/runs"
RECORDINGS = [staging.THIRTEEN, *sorted(RUNS.iterdir())]


class Expected(NamedTuple):
    verdict: str
    causes: dict[str, int]  # of the attempts that did not complete
    calls_to_run: int
    findings: set[str]
    prs_and_issues: int = 0
    saved_files: int = 0


EXPECTED_BY_STORY = {
    "thirteen": Expected(
        "degraded", {"usage_limit": 7}, calls_to_run=7, findings={"never-returned"}, prs_and_issues=2, saved_files=22
    ),
    "killed": Expected(
        "failed",
        {"process_killed": 2},
        calls_to_run=3,
        findings={"never-returned", "no-done-criteria"},
        prs_and_issues=1,
        saved_files=3,
    ),
    "stalled": Expected("degraded", {"stall": 1}, calls_to_run=0, findings={"restarted"}),
    "doubtful": Expected(
        "degraded",
        {"api_error": 1, "no_structured_output": 1},
        calls_to_run=2,
        findings={"never-returned", "placeholder", "command-denied", "command-backgrounded"},
    ),
    "threw": Expected("failed", {"script_error": 1}, calls_to_run=1, findings={"never-returned"}),
    "resumed": Expected("degraded", {"api_error": 2}, calls_to_run=0, findings={"never-returned"}, prs_and_issues=2),
    "subagents": Expected(
        "degraded", {"usage_limit": 1}, calls_to_run=1, findings={"never-returned"}, prs_and_issues=1, saved_files=1
    ),
}


def staged(tmp_path, recording):
    world = World(tmp_path.resolve() / "w", None, "widgets")
    return world, staging.stage(recording, world.root)


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.name)
def test_list_show_check_stats_and_plan(tmp_path, recording):
    world, run_id = staged(tmp_path, recording)
    story = recording.name.partition("-")[0]
    expected = EXPECTED_BY_STORY[story]

    listed = [run["run_id"] for run in world.json("list")["runs"]]
    assert listed == [run_id]  # even the stalled one, which finished after a silent restart

    report = world.json("show", run_id)
    assert report["verdict"] == expected.verdict
    assert report["incomplete"] is False
    findings = world.json("check", run_id, "--severity", "low")["findings"]
    assert {finding["name"] for finding in findings} == expected.findings
    assert world.json("stats")["failures"] == expected.causes

    plan = world.plan(run_id)
    assert sum(call["action"] == "run" for call in plan["calls"]) == expected.calls_to_run
    assert sum(effect["kind"] in ("pr", "issue") for effect in plan["effects"]) == expected.prs_and_issues
    assert sum(len(item["files"]) for item in plan["salvage"]) == expected.saved_files
    if plan["launch"] and story != "threw":
        relaunch = play(world, plan, lambda agent: agent.returns({"pr": "x"}))
        assert len(relaunch.prompts) == expected.calls_to_run


def recorded_keys(recording_name):
    (journal,) = (RUNS / recording_name).rglob("journal.jsonl")
    entries = [json.loads(line) for line in journal.read_text().splitlines()]
    return {entry["key"] for entry in entries if entry["type"] == "started"}  # they are not in call order


def chain_of_keys(calls):
    keys = []
    previous = ""
    for prompt, options in calls:
        previous = journal_key(previous, prompt, options)
        keys.append(previous)
    return keys


# The fake runtime makes its keys with journal_key, so only the real one's can show that function to be wrong.
def test_journal_keys_of_isolated_calls_are_those_that_the_runtime_wrote():
    schema = {"type": "object", "properties": {"pr": {"type": "string"}}, "required": ["pr"]}
    calls = [
        ("Think about charts", {}),
        ("Build pie\nKeep it round.", {"label": "pie", "schema": schema, "isolation": "worktree"}),
        ("Build bar\nKeep it round.", {"label": "bar", "schema": schema, "isolation": "worktree"}),
    ]
    keys = chain_of_keys(calls)

    assert set(keys) == recorded_keys("killed-2.1.211")
    # 2.1.358 makes its keys in another way from the first parallel() on.
    assert keys[0] in recorded_keys("killed-2.1.358")


def test_journal_keys_of_a_longer_chain_are_those_that_the_runtime_wrote():
    schema = {"type": "object", "properties": {"summary": {"type": "string"}}, "required": ["summary"]}
    calls = [
        ("fine", {"label": "fine-agent"}),
        ("timeout", {"label": "timeout-agent"}),
        ("denied", {"label": "denied-agent"}),
        ("error", {"label": "error-agent"}),
        ("placeholder", {"label": "placeholder-agent", "schema": schema}),
        ("silent", {"label": "silent-agent", "schema": schema}),
    ]

    assert set(chain_of_keys(calls)) == recorded_keys("doubtful-2.1.211")


def test_a_script_that_will_throw_again_is_said_to(tmp_path):
    world, run_id = staged(tmp_path, RUNS / "threw-2.1.358")
    output = world.rescue("plan", run_id, "--yes").stdout

    assert "the script will throw again" in output
    assert output.endswith("original.js\n")
    assert "resume" not in output


@pytest.mark.parametrize("version", ["2.1.358", "2.1.211"])
def test_plain_subagents_get_a_brief(tmp_path, version):
    world, session = staged(tmp_path, RUNS / f"subagents-{version}")
    plan = world.plan(session[:8])
    done, to_start = Path(plan["out_dir"], "BRIEF.md").read_text().split("## To start")

    assert plan["outcome"] == "brief"
    assert plan["launch"] is None
    assert "`build bar`" in done
    assert "Build pie\n\n[rescue" in to_start
    assert "Build bar" not in to_start
    assert plan["salvage"][0]["restore"] in to_start
    assert "widgets/pull/1" in to_start
    world.follow_steps(plan)
    assert (world.restore(plan["salvage"][0]) / "pie.txt").read_text() == "draft\n"


@pytest.mark.parametrize("same_session", [True, False])
def test_subagents_that_were_started_from_the_brief_are_not_started_again(tmp_path, same_session):
    world, session = staged(tmp_path, RUNS / "subagents-2.1.358")
    brief = Path(world.plan(session)["out_dir"], "BRIEF.md").read_text()
    first_code_block = brief.split("```")[1]
    prompt = first_code_block.removeprefix("text\n")
    (project,) = world.config.glob("projects/*")
    new_session = session if same_session else "another"
    transcript = project / new_session / "subagents/agent-a1.jsonl"
    for role, text in (("user", prompt), ("assistant", "The pie is built.")):
        line = {"type": role, "message": {"content": text}, "timestamp": iso(time.time()), "cwd": str(world.repo)}
        append(transcript, line)
    transcript.with_suffix(".meta.json").write_text('{"description": "build pie"}')

    assert world.json("status", session)["relaunches"][0]["state"] == "finished"
    assert world.plan(session)["outcome"] == "nothing"
    assert world.json("list")["runs"] == []


def test_recordings_hold_no_path_of_a_machine_and_none_of_the_runtimes_prose():
    forbidden = re.compile(
        rb"(?<!/wreck)/(?:tmp|home|Users|root)/"  # /home/me
        rb"|-tmp-"  # the project folder of /tmp/x
        rb"|You are (?:an agent|Claude)"  # a system prompt
        rb"|<system-reminder>"
    )
    for recording in RECORDINGS:
        for name, (_, content) in tree(recording).items():
            assert not forbidden.search(content), name


def test_the_demo_prints_what_the_readme_shows(world):
    output = world.rescue("demo").stdout
    shown = re.search(r"(?s)the demo's plan:\s+```text\n(.*?)```", (PROJECT / "README.md").read_text())[1]
    for line in shown.splitlines():
        has_a_path_or_a_time = re.search(r"/tmp/|\d\d:\d\d", line)
        if not has_a_path_or_a_time:
            assert line.strip() in " ".join(output.split())


def test_a_run_that_was_recorded_on_windows_is_read_and_its_files_are_rebuilt(world):
    shutil.copytree(PROJECT / "fixtures/windows/projects", world.config / "projects")
    (listed,) = world.json("list")["runs"]
    assert (listed["folder"], listed["cause"]) == ("C:\\w\\my widgets", "process_killed")

    world.sh("printf 'one\\ntwo\\n' | tee a1.txt >a2.txt")  # what the first agent wrote in the shared checkout
    plan = world.plan(listed["run_id"], "--repo", world.repo)
    assert actions(plan) == {"first": "reuse", "shared": "run", "isolated": "run"}
    (rebuilt,) = [item for item in plan["salvage"] if item["label"] == "isolated"]
    assert (world.restore(rebuilt) / "c1.txt").read_text() == "one\ntwo\n"
    assert play(world, plan).result[0] == "a wrote żółw"
