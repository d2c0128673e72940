"""What the plugin's hooks answer, and `rescue watch`."""

import json
import os
import subprocess
import sys
import time

import pytest

from tests.support.runs import META, FakeRun
from tests.support.simulator import echo, failing, play
from tests.support.world import RESCUE

TWO = "await agent('a'); await agent('b')"
ISSUE = "https://github.com/acme/widgets/issues/1"


def hook(world, event, **given):
    output = world.rescue("hook", event, stdin=json.dumps({"cwd": str(world.repo)} | given)).stdout
    return json.loads(output) if output else None


def denial(world, session="", **tool_input):
    answer = hook(world, "PreToolUse", tool_name="Workflow", tool_input=tool_input, session_id=session)
    assert not answer or answer["hookSpecificOutput"]["permissionDecision"] == "deny"
    return answer and answer["hookSpecificOutput"]["permissionDecisionReason"]


def files_issue(agent):
    echo(agent.claims_to_run("gh issue create", ISSUE))


def test_each_interrupted_run_is_announced_once(world):
    runs = [play(world, TWO, failing("b")) for _ in range(2)]
    for run in reversed(runs):
        answer = hook(world, "SessionStart", cwd=str(world.repo / "src"))
        assert answer["systemMessage"].endswith(f"rescue finish {run.id}") and "\n" not in answer["systemMessage"]
        assert answer["hookSpecificOutput"]["additionalContext"] == answer["systemMessage"]
    assert hook(world, "SessionStart") is None


def test_silence_about_clean_rescued_and_other_repositories_runs(world):
    (other := world.root / "repo-two").mkdir()
    play(world, TWO, failing("b"), cwd=other)
    play(world, TWO)
    play(world, world.plan(play(world, TWO, failing("b"))))
    assert hook(world, "SessionStart") is None


@pytest.mark.parametrize("event", ["SessionStart", "PreToolUse", "Unknown"])
@pytest.mark.parametrize("given", [b"", b"\xff", b"[]", b'{"cwd": 1, "tool_name": "Workflow", "tool_input": 2}'])
def test_a_hook_never_fails(world, event, given):
    done = subprocess.run([RESCUE, "hook", event], input=given, env=world.env, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")


@pytest.mark.parametrize("event", ["SessionStart", "PreToolUse"])
def test_with_nothing_to_say_it_imports_no_library(world, event):
    play(world, TWO)
    hook(world, "SessionStart")
    given = json.dumps({"cwd": str(world.repo), "tool_name": "Workflow", "tool_input": {"script": TWO}})
    command = [sys.executable, "-X", "importtime", "-m", "rescue", "hook", event]
    imports = subprocess.run(command, input=given, env=world.env, capture_output=True, text=True).stderr.split()
    assert "rescue.support.state" in imports and not {"click", "msgspec", "rich", "psutil", "git"} & set(imports)


def test_a_resume_that_could_repeat_an_effect_is_denied_until_allowed_once(world):
    run = play(world, TWO, failing("a", otherwise=files_issue)).run
    resume = {"script": run.script, "resumeFromRunId": run.id}
    reason = denial(world, run.session, **resume)
    assert all(text in reason for text in (ISSUE, f"rescue plan {run.id}", f"rescue allow {run.id}"))

    world.rescue("allow", run.id[:8])
    assert denial(world, run.session, **resume) is None
    assert denial(world, run.session, **resume)


def test_a_resume_is_fine_while_the_effect_stays_cached(world):
    run = play(world, TWO, failing("b", otherwise=files_issue)).run
    assert denial(world, run.session, script=run.script, resumeFromRunId=run.id) is None
    assert denial(world, "another session", script=run.script, resumeFromRunId=run.id)
    assert denial(world, run.session, script=run.script + "// edited", resumeFromRunId=run.id)
    assert denial(world, run.session, script=run.script, args=[2], resumeFromRunId=run.id)
    assert denial(world, run.session, script=run.script, resumeFromRunId="wf_unknown") is None


def test_a_script_file_that_was_edited_since_a_kill_counts_as_changed(world):
    (path := world.repo / "flow.js").write_text(META + TWO)
    run = play(world, "", files_issue, script_path=path, kill_after=1).run
    assert denial(world, run.session, scriptPath=str(path), resumeFromRunId=run.id) is None
    os.utime(path, (time.time() + 60,) * 2)
    assert denial(world, run.session, scriptPath=str(path), resumeFromRunId=run.id)


def test_a_narrowed_script_launches_once(world):
    first = play(world, TWO, failing("b"))
    plan = world.plan(first)
    assert denial(world, **plan["launch"]) is None

    second = play(world, plan, lambda agent: agent.claims_to_run("gh issue create", ISSUE).hits_limit())

    assert f"already launched, as {second.id}" in denial(world, **plan["launch"]) and ISSUE in denial(
        world, **plan["launch"]
    )
    assert denial(world, **world.plan(first)["launch"]) is None


def test_watch_follows_a_run_until_its_process_dies(world):
    with subprocess.Popen(["sleep", "600"]) as claude:
        run = FakeRun(world, TWO)
        (world.config / "sessions").mkdir()
        session = {"pid": claude.pid, "sessionId": run.session, "startedAt": time.time() * 1000}
        (world.config / f"sessions/{claude.pid}.json").write_text(json.dumps(session))
        first, second = run.agent("a"), run.agent("b")
        watch = subprocess.Popen([RESCUE, "watch", "--json"], cwd=world.repo, env=world.env, stdout=subprocess.PIPE)

        def then():
            event = json.loads(watch.stdout.readline())
            return event["event"], event["label"] or event["next"]

        try:
            assert then() == ("watching", "")
            first.stalls()
            assert then() == ("restarted", "a")
            first.returns("ok")
            assert then() == ("finished", "a")
            second.hits_limit(3600)
            assert [then(), then()] == [("killed", "b"), ("paused", "")]
        finally:
            claude.kill()
        assert then() == ("ended", f"rescue finish {run.id}")
        assert watch.communicate()[0] == b"" and watch.returncode == 0


@pytest.mark.parametrize(("version", "denied"), [("2.1.358", False), ("2.1.211", True)])
def test_a_resume_after_a_limit_is_denied_only_where_it_would_repeat_something(world, version, denied):
    run = FakeRun(world, "await agent('a'); await agent('b')", version=version)
    run.agent("a").hits_limit()
    run.agent("b").claims_to_run("gh issue create -t x", "https://github.com/acme/widgets/issues/1").returns("ok")
    given = {"script": run.ends().script, "resumeFromRunId": run.id}
    event = {"cwd": str(world.repo), "session_id": run.session, "tool_name": "Workflow", "tool_input": given}
    assert ("deny" in world.rescue("hook", "PreToolUse", stdin=json.dumps(event)).stdout) == denied
