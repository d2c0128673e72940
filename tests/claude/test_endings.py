"""Each ending is called what it is, and has its own remedy."""

import json
import os
import re
import shutil
from pathlib import Path

import psutil
import pytest

from tests.support.runs import FakeRun, append, iso
from tests.support.simulator import echo, failing, play
from tests.support.world import World, actions, call_named

TWO = "const a = await agent('a', { label: 'a' }); return [a, await agent('b', { label: 'b' })]"


def said(plan):
    return "\n".join(plan["warnings"])


def test_four_limits_in_one_run_are_four_things(world):
    messages = {
        "throttling": "API Error: Server is temporarily limiting requests (not your usage limit)",
        "5-hour": "You've hit your session limit · resets 7:52am (UTC)",
        "weekly": "You've hit your weekly limit · resets Sep 23, 1 pm (Asia/Tokyo)",
        "spend": "You've hit your monthly spend limit",
    }
    run = FakeRun(world, f"return parallel({list(messages)}.map(x => () => agent(x, {{ label: x }})))")
    for name, message in messages.items():
        run.agent(name, name)._errs(message, error="rate_limit")
    plan = world.plan(run.ends())
    assert [call["limit"] for call in plan["calls"]] == list(messages)
    assert "does not pass by waiting" in said(plan) and "not your usage limit" in said(plan)
    assert len(re.findall(r"(?m)^  1 (?:stopped|throttled)", world.rescue("plan", run.id, "--yes").output)) == 4


def test_a_death_that_will_recur_gets_a_warning_until_the_call_is_changed(world):
    run = FakeRun(world, TWO)
    run.agent("a", "a").fails("Prompt is too long")
    assert "--model 1=MODEL" in said(world.plan(run))
    assert "same way" not in said(world.plan(run, "--model", "a=opus"))


def test_an_agent_that_the_person_stopped_is_skipped_unless_they_say_otherwise(world):
    run = FakeRun(world, TWO)
    run.agent("a", "a").is_interrupted().row.update(state="error", skipped=True)
    run.agent("b", "b").hits_limit()
    assert actions(world.plan(run.ends(), "--rerun", "a", "--dry-run")) == {"a": "run", "b": "run"}
    assert play(world, world.plan(run)).result == [None, "<b>"]
    assert world.plan(run)["outcome"] == "nothing" and world.json("status", run.id)["done"]


def test_a_reply_that_was_split_is_flagged_and_kept_whole(world):
    run = FakeRun(world, TWO)
    run.agent("a", "a").is_cut_off_saying("The first half, ").returns("and the second.")
    plan = world.plan(run)
    assert [finding["name"] for finding in plan["findings"]] == ["cut-result"]
    assert Path(plan["out_dir"], call_named(plan, "a")["fact"]).read_text() == "The first half, and the second."


def test_a_done_row_with_no_journal_is_a_lost_result(world):
    run = FakeRun(world, TWO)
    run.agent("a", "a").returns("long " * 200)
    shutil.rmtree(run.ends("killed").folder)
    assert call_named(world.plan(run), "a")["reason"] == "completed, result lost"


def test_lost_args_are_asked_for(world):
    run = FakeRun(world, "return parallel(args.items.map(x => () => agent(x)))", {"items": ["a", "b"]})
    run.agent("a").returns("A")
    run.main.unlink()
    plan = world.plan(run)
    assert (plan["outcome"], plan["launch"], plan["will_throw"]) == ("needs_args", None, False)
    assert "--args JSON" in (Path(plan["out_dir"]) / "CHECKLIST.md").read_text()
    assert "--args JSON" in world.rescue("plan", run.id, "--yes").output
    assert play(world, world.plan(run, "--args", '{"items": ["a", "b"]}')).result == ["A", "<b>"]


def test_a_launch_in_another_project_folder_is_found(world):
    run = FakeRun(world, "return parallel(args.map(x => () => agent(x)))", ["a", "b"])
    run.agent("a").returns("A")
    (elsewhere := world.config / "projects/-elsewhere").mkdir()
    run.main.rename(elsewhere / "cleared.jsonl")
    assert play(world, world.plan(run)).result == ["A", "<b>"]


def test_a_worktree_that_a_hook_put_elsewhere_is_saved(world):
    run = FakeRun(world, "return agent('a', { label: 'a', isolation: 'worktree' })")
    world.sh("git worktree add -q -b mine ../trees/one && echo draft >../trees/one/draft.txt")
    run.cwd = world.root / "trees/one"
    agent = run.agent("a", "a").hits_limit()
    (run.folder / f"agent-{agent.id}.meta.json").write_text(json.dumps({"worktreePath": str(run.cwd)}))
    agent.row["isolation"] = "worktree"
    run.ends()
    assert [summary["folder"] for summary in world.json("list")["runs"]] == [str(world.repo)]
    assert [file["path"] for file in world.plan(run)["salvage"][0]["files"]] == ["draft.txt"]


def test_a_session_starts_with_word_of_a_run_whose_path_holds_an_emoji(tmp_path):
    world = World(tmp_path.resolve() / "a🚀b")
    run = FakeRun(world, TWO)
    run.agent("a", "a").hits_limit()
    project = run.ends().home.parent
    project.rename(project.with_name(project.name.replace("-a-b-", "-a--b-")))
    event = {"hook_event_name": "SessionStart", "cwd": str(world.repo), "session_id": "s", "source": "startup"}
    assert run.id in world.rescue("hook", "SessionStart", stdin=json.dumps(event)).output


def test_a_framing_that_matches_nothing_is_refused(world):
    run = FakeRun(world, TWO, version="3.0.1")
    run.agent("<task>a</task>", "a").returns("A")
    refusal = world.rescue("plan", run.id, "--yes", status=1).stderr
    assert "3.0.1" in refusal and "facts" in refusal
    assert [path.read_text() for path in world.repo.glob(".claude/rescue/*/facts/*")] == ["A"]
    assert not list(world.repo.glob(".claude/rescue/*/narrowed.js"))


def test_the_calls_of_a_built_in_child_are_listed_as_running(world):
    run = FakeRun(world, "await agent('a', { label: 'a' }); return workflow('deep-research')")
    run.agent("a", "a").returns("A")
    run.agent("search the web", "search").returns("found")
    assert actions(world.plan(run)) == {"a": "reuse", "search": "run"}


@pytest.mark.parametrize("number", ["new Intl.NumberFormat().format(1234)", "(1234).toLocaleString()"])
def test_what_our_engine_lacks_is_not_the_scripts_fault(world, number):
    run = FakeRun(world, f"await agent('a ' + {number}, {{ label: 'a' }}); return agent('b', {{ label: 'b' }})")
    run.agent("a 1,234", "a").returns("A")
    run.agent("b", "b").hits_limit()
    plan = world.plan(run)
    assert actions(plan) == {"a": "reuse", "b": "run"} and not plan["will_throw"]
    assert "no fault of the script" in said(plan)


@pytest.mark.parametrize(("read", "warned"), [("budget.spent()", False), ("budget.remaining()", True)])
def test_a_budget_is_warned_of_only_where_it_can_matter(world, read, warned):
    run = play(world, f"log({read}); await agent('a'); return agent('b')", failing("b", otherwise=echo))
    assert ("budget" in said(world.plan(run))) == warned


def subagent(folder, name, prompt, last, **meta):
    line = {"cwd": str(folder.parents[4] / "repo"), "timestamp": "2026-01-01T00:00:00Z"}
    append(folder / f"agent-{name}.jsonl", line | {"type": "user", "message": {"content": prompt}})
    append(folder / f"agent-{name}.jsonl", line | {"type": "assistant", "message": {"content": [last]}})
    (folder / f"agent-{name}.meta.json").write_text(json.dumps({"description": name, **meta}))


def test_a_subagents_own_subagent_runs_once_and_a_summary_is_no_agent(world):
    folder = world.config / "projects/-repo/session/subagents"
    working = {"type": "tool_use", "id": "t", "name": "Agent", "input": {}}
    subagent(folder, "parent", "the whole", working, model="haiku", agentType="Explore")
    subagent(folder, "child", "a part", working, parentAgentId="parent", spawnDepth=2)
    subagent(folder, "acompact-1", "summarise", {"type": "text", "text": "a summary"})
    plan = world.plan("session")
    assert actions(plan) == {"parent": "run", "child": "skip"}
    brief = Path(plan["out_dir"], "BRIEF.md").read_text()
    assert 'model: "haiku"' in brief and 'subagent_type: "Explore"' in brief and "a part" not in brief


def test_a_brief_names_only_what_the_agent_tool_takes(world):
    folder = world.config / "projects/-repo/session/subagents"
    working = {"type": "tool_use", "id": "t", "name": "Bash", "input": {}}
    subagent(folder, "a", "go", working, model="claude-sonnet-5-6", agentType="ada", spawnedAgentType="Plan")
    brief = Path(world.plan("session")["out_dir"], "BRIEF.md").read_text()
    assert 'model: "sonnet"' in brief and 'subagent_type: "Plan"' in brief


def test_a_run_with_only_its_record_gets_one_finding(world):
    run = FakeRun(world, "return parallel(['a', 'b', 'c'].map(x => () => agent(x)))")
    for name in "abc":
        run.agent(name).returns("x" * 1000)
    shutil.rmtree(run.ends().folder)
    (finding,) = world.json("check", run.id, "--offline")["findings"]
    assert finding["name"] == "never-returned" and finding["message"].startswith("3 calls")


@pytest.mark.parametrize("form", ["md", "json", "html"])
def test_a_token_in_a_label_is_masked_in_every_checklist(world, form):
    token = "ghp_" + "a1B2" * 9
    run = FakeRun(world, "return agent('a', { label: args })", token)
    run.agent("a", token).says("hm").hits_limit()
    world.plan(run)
    assert token[4:] not in world.rescue("checklist", "--format", form).output


@pytest.mark.parametrize(("resets_in", "words"), [(3600, "paused until"), (None, "silent for 3 h")])
def test_a_live_run_at_a_standstill_says_so_in_list_and_plan(world, resets_in, words):
    run = FakeRun(world, TWO, ago=3 * 3600)
    agent = run.agent("a", "a").claims_to_run("make", None)
    if resets_in:
        agent.hits_limit(resets_in)
    (world.config / "sessions").mkdir()
    process = {"pid": os.getpid(), "sessionId": run.session, "startedAt": psutil.Process().create_time() * 1000}
    (world.config / f"sessions/{os.getpid()}.json").write_text(json.dumps(process))
    assert words in world.rescue("list").output
    assert words in world.rescue("plan", run.id, "--yes", status=3).stderr


@pytest.mark.parametrize(
    ("error", "is_a_stall"), [("agent stalled on all 6 attempts", True), ("npm install: 1", False)]
)
def test_only_the_word_itself_names_a_stall(world, error, is_a_stall):
    run = FakeRun(world, "return agent('a')")
    run.agent("a").row |= {"state": "error", "error": error}
    assert (world.plan(run.ends())["calls"][0]["cause"] == "stall") == is_a_stall


def test_a_run_that_a_resumed_session_calls_stopped_was_stopped_by_nobody(world):
    run = FakeRun(world, "return agent('a')")
    run.agent("a").claims_to_run("ls")
    summary = "Background workflow didn't finish before the previous session ended"
    notice = f"<task-notification><task-id>task1</task-id><status>stopped</status><summary>{summary}</summary>"
    append(run.main, {"type": "user", "message": {"content": notice}})

    assert not world.plan(run)["stopped"]


def test_an_agent_starts_with_its_task_and_not_with_the_relayed_request(world):
    run = FakeRun(world, "return agent('a')")
    agent = run.agent("a").hits_limit()
    request = {"type": "user", "message": {"content": "[Workflow harness — user request] x\n  Go."}}
    request |= {"timestamp": iso(run.started - 600), "cwd": str(run.cwd)}
    agent.transcript.write_text(json.dumps(request) + "\n" + agent.transcript.read_text())

    assert world.plan(run)["calls"][0]["attempts"][0]["started"] > run.started - 1


REVIEW = "SECURITY WARNING: This subagent may violate policy. Review its actions before acting on its output.\n\n"


@pytest.mark.parametrize(
    ("result", "cause"),
    [pytest.param(REVIEW, "empty_result", id="alone"), pytest.param(f"{REVIEW}Done.", "", id="before-a-result")],
)
def test_the_classifiers_review_is_no_result(world, result, cause):
    run = FakeRun(world, "return agent('a')")
    run.agent("a").returns(result)

    assert world.plan(run)["calls"][0]["cause"] == cause


def test_a_run_that_ends_before_its_launch_is_written_down_keeps_the_script_that_ran(world):
    run = FakeRun(world, "return 'what Claude gave'")
    what_ran = run.script.replace("'what Claude gave'", "await agent('a', { label: 'a' })")
    run.ends("killed", script=what_ran, timestamp=iso(run.started - 0.009))
    assert actions(world.json("plan", run.id, "--dry-run")) == {"a": "run"}
