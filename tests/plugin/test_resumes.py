"""What the plugin makes of Claude's resume of a run, and what it tells Claude of one."""

import json
from pathlib import Path

import pytest

from rescue.plugin import resumes
from tests.support.runs import META, FakeRun, append, iso
from tests.support.simulator import failing, play

TWO = "return [await agent('a'), await agent('b')]"


def hook(world, event, run, **given):
    given |= {"cwd": str(world.repo), "transcript_path": str(run.main), "session_id": run.session}
    return json.loads(world.rescue("hook", event, stdin=json.dumps(given)).stdout or "{}")


def workflow(world, run, **tool_input):
    return hook(world, "PreToolUse", run, tool_name="Workflow", tool_input=tool_input).get("hookSpecificOutput", {})


def resume(world, run, **changes):
    return workflow(world, run, **{"scriptPath": str(run.script_path), "resumeFromRunId": run.id} | changes)


def told(world, run):
    return hook(world, "UserPromptSubmit", run).get("hookSpecificOutput", {}).get("additionalContext", "")


@pytest.fixture
def dead(world):
    run = FakeRun(world, TWO, {"since": "v2"})
    run.agent("a").returns("first")
    run.agent("b").bash("ls").hits_limit()
    return run.ends()


def test_the_call_is_rewritten_and_left_to_the_persons_rules(world, dead):
    answer = resume(world, dead)

    assert "permissionDecision" not in answer
    assert "reuses 1 result, continues 1 agent" in answer["additionalContext"]
    script = Path(answer["updatedInput"]["scriptPath"]).read_text()
    assert '"since": "v2"' in script.replace('":"', '": "')
    assert (dead.folder.with_name(answer["updatedInput"]["resumeFromRunId"]) / "journal.jsonl").exists()


def test_an_offer_that_is_never_launched_leaves_no_run_and_no_try(world, dead):
    before = world.json("list")["runs"]
    staged = dead.folder.with_name(resume(world, dead)["updatedInput"]["resumeFromRunId"])
    assert [run["chain"] for run in world.json("list")["runs"]] == [before[0]["chain"]]

    told(world, dead)

    assert not staged.exists()
    assert [call["start"] for call in world.plan(dead)["calls"]] == ["", "revive"]
    for _ in range(4):
        assert "updatedInput" in resume(world, dead)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        pytest.param({"args": '{"since": "v2"}'}, "reuses 1 result", id="the same args as text"),
        pytest.param({"scriptPath": "", "script": META + TWO.replace("'a'", "'c'")}, "reuses 0", id="an edited prompt"),
        pytest.param({"scriptPath": "", "script": META + TWO + " // tidy"}, "reuses 1 result", id="a harmless edit"),
    ],
)
def test_other_input_is_an_edit(world, dead, changes, expected):
    assert expected in resume(world, dead, **changes)["additionalContext"]


def test_a_plan_that_needs_the_person_is_a_denial_that_says_why(world, dead):
    answer = resume(world, dead, scriptPath="", script=META + "await agent('a'); nowhere()")
    assert answer["permissionDecision"] == "deny"
    assert "The script throws" in answer["permissionDecisionReason"]


def test_a_plan_that_is_too_slow_or_fails_is_a_denial(world, dead, monkeypatch):
    monkeypatch.setattr("rescue.finish.asked.rescue_a_resume", lambda _: 1 / 0)
    assert "division by zero" in resume(world, dead)["permissionDecisionReason"]
    monkeypatch.setattr("rescue.finish.asked.rescue_a_resume", lambda _: __import__("time").sleep(1) or 1 / 0)
    monkeypatch.setattr(resumes, "_SECONDS_TO_PLAN", 0)
    assert "could not be planned" in resume(world, dead)["permissionDecisionReason"]


def test_allow_and_the_setting_leave_the_resume_to_claude_code(world, dead):
    world.rescue("allow", dead.id)
    assert resume(world, dead) == {}
    world.env["RESCUE_RESUME"] = "off"
    assert resume(world, dead, args={"since": "v2"}) == {}
    assert workflow(world, dead, script=dead.script, args={"since": "v2"}) == {}
    assert not told(world, dead)


def test_a_fresh_launch_of_the_same_work_is_denied_once_with_the_resume(world, dead):
    assert workflow(world, dead, script=dead.script, args={"since": "v3"}) == {}

    reason = workflow(world, dead, script=dead.script, args={"since": "v2"})["permissionDecisionReason"]

    order = {"scriptPath": str(dead.script_path), "resumeFromRunId": dead.id}
    assert reason.splitlines()[-1] == f"Call Workflow with {json.dumps(order)}"
    assert workflow(world, dead, script=dead.script, args={"since": "v2"}) == {}


def test_no_order_is_given_while_there_is_a_wait_unless_the_person_has_written_since(world):
    run = FakeRun(world, TWO)
    run.agent("a").bash("ls").hits_limit(resets_in=3600)
    run.ends()

    reason = workflow(world, run, script=run.script)["permissionDecisionReason"]

    assert "has to wait until" in reason
    assert "Call Workflow" not in reason
    append(run.main, {"type": "user", "message": {"content": "Go on."}, "timestamp": iso(run.now() + 1)})
    assert "updatedInput" in resume(world, run)


def test_claude_is_told_of_a_partial_result_until_it_has_had_a_turn_with_that(world, dead):
    context = told(world, dead)
    assert all(words in context for words in ("is partial", "by hand", "is safe", "the user's to say"))
    assert "Call Workflow" not in context
    assert told(world, dead) == context

    append(dead.main, {"type": "attachment", "attachment": {"type": "hook_additional_context", "content": [context]}})
    append(dead.main, {"type": "assistant", "message": {"content": [{"type": "text", "text": "Shall I go on?"}]}})

    assert not told(world, dead)


def test_a_result_comes_with_its_doubts_and_the_request_to_correct_what_was_made(world):
    first = play(world, "return agent('a')", failing("a", how="hits_limit"))
    play(world, world.plan(first), lambda agent: agent.returns("Shall I go ahead and delete it?"))

    context = told(world, first.run)

    assert "only announces or asks" in context
    assert "from a partial result, correct that" in context


def test_a_run_that_needed_no_rescue_is_told_of_only_for_a_high_finding(world):
    assert not told(world, play(world, TWO).run)
    key = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQ\n" * 4
    run = FakeRun(world, "return agent('a')")
    run.agent("a").claims_to_run("cat ~/.ssh/id_ed25519", f"{key}-----END OPENSSH PRIVATE KEY-----").returns("Done.")

    answer = hook(world, "UserPromptSubmit", run.ends())

    assert f"rescue check {run.id}" in answer["systemMessage"]
    assert "b3BlbnNz" not in json.dumps(answer)
