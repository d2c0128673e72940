"""`rescue finish` in the corners of a night, on the real runtime."""

import json
import os
import signal
import subprocess
import time

import pytest

from rescue.claude.spending import price_of_a_cache_read
from tests.drill.night import after, refusal, says, usage_limit, uses
from tests.drill.runtime import NEWEST, OLDER, streamed

pytestmark = pytest.mark.drill

ONE = "return agent('JOB a')"
on_both = pytest.mark.parametrize("night", [NEWEST, OLDER], indirect=True)


def test_its_own_log_in_the_checkout_is_not_a_person_at_work(world, night):
    night.dies(ONE, lambda turn: usage_limit(resets_in=4) if len(turn.seen) == 1 else None)

    with open(world.repo / "nohup.out", "w") as log:
        done = subprocess.run(night.command(), cwd=world.repo, env=night.env, stdout=subprocess.PIPE, stderr=log)

    assert "Waiting until" in (world.repo / "nohup.out").read_text()
    assert json.loads(done.stdout)["result"] == "a took 3 steps"


@pytest.mark.parametrize("tool", ["Bash", "Monitor"])
def test_what_a_revived_agent_leaves_in_the_background_changes_nothing(night, tool):
    how = {"timeout_ms": 60_000, "persistent": True} if tool == "Monitor" else {"run_in_background": True}
    given = {"command": "sleep 0.5; echo news; sleep 99", "description": "serve", **how}

    def leaves_something_running(turn):
        return uses(tool, **given) if turn.job and not turn.used else None

    def in_the_night(turn):
        if turn.job and len(turn.used) == 3:
            return uses(tool, **given)
        return says("I see the notice.") if turn.job and "a took 3 steps" in turn.text else None

    night.dies(ONE, lambda turn: leaves_something_running(turn) or after(2, usage_limit())(turn))
    night.mishap = in_the_night

    assert night.finish("--until", "20s")["result"] == "a took 3 steps" and night.repeated == 0


@on_both
def test_a_revived_agent_in_a_worktree_is_bound_by_settings_that_were_never_committed(world, night):
    (world.repo / ".claude").mkdir(exist_ok=True)
    rules = {"permissions": {"deny": ["Bash(touch forbidden:*)"]}}
    (world.repo / ".claude/settings.json").write_text(json.dumps(rules))
    night.work["a", 1] = "touch kept"
    night.dies("return agent('JOB a', { isolation: 'worktree' })", after(2, usage_limit()))
    forbidden = uses("Bash", command="touch forbidden")
    night.mishap = lambda turn: forbidden if turn.job and "touch forbidden" not in turn.text else None

    assert night.finish()["denials"] == [{"label": "JOB a", "tools": ["Bash"]}] and night.repeated == 0
    assert not list(world.repo.rglob("forbidden"))


def test_a_call_that_keeps_failing_is_missing_even_when_all_the_rest_is_done(world, night):
    fails = after(1, refusal(400, "invalid_request_error"), "bad")
    night.dies("return [await agent('JOB bad'), await agent('JOB a')]", fails)
    night.mishap = fails

    report = night.finish(status=5)

    assert (report["stopped"], report["missing"], night.steps_run["bad1"]) == ("keeps_failing", ["JOB bad"], 3)
    assert world.json("status", night.dead_run)["next"].endswith(f"{report['out_dir']}/narrowed.js")
    assert os.path.exists(f"{report['out_dir']}/narrowed.js")


@pytest.mark.parametrize("night", [OLDER], indirect=True)
def test_a_hook_that_its_worktree_lacks_makes_a_call_start_afresh(world, night):
    (world.repo / ".claude").mkdir(exist_ok=True)
    hooks = {"hooks": {"PreToolUse": [{"matcher": "Write", "hooks": [{"type": "command", "command": "exit 2"}]}]}}
    (world.repo / ".claude/settings.json").write_text(json.dumps(hooks))
    night.work["a", 1] = "touch kept"
    night.dies("return agent('JOB a', { isolation: 'worktree' })", after(2, usage_limit()))

    assert night.finish()["finished"] and "other hooks" in night.said
    assert not any(turn.is_revived for turn in night.turns)


def test_started_from_within_claude_code_it_revives_and_keeps_the_persons_denials(world, night):
    night.dies(ONE, after(2, usage_limit()))
    env = night.env | {"CLAUDECODE": "1", "CLAUDE_CODE_CHILD_SESSION": "1", "CLAUDE_CODE_ENTRYPOINT": "cli"}
    command = [*night.command(), "--disallowedTools", "WebFetch"]

    done = subprocess.run(command, cwd=world.repo, env=env, capture_output=True)

    assert done.returncode == 0 and night.repeated == 0
    assert "WebFetch" not in night.turns_of("a")[0].tools


def test_a_revived_agent_that_is_killed_before_its_first_step_is_revived_again(world, night):
    def kills_the_first_revival(turn):
        if turn.is_revived and len(night.turns_of("a")) == 1:
            time.sleep(0.5)  # for the runtime to write out the transcript
            (session,) = world.config.glob("sessions/*.json")
            os.kill(int(session.stem), signal.SIGKILL)

    night.dies(ONE, after(2, usage_limit()))
    night.mishap = kills_the_first_revival

    assert night.finish()["result"] == "a took 3 steps" and night.repeated == 0


def test_a_command_that_kills_claude_code_every_time_does_not_go_round_for_ever(night):
    night.dies(ONE, after(1, usage_limit()))
    night.mishap = lambda turn: uses("Bash", command="sleep 0.3; kill -9 $PPID") if turn.job else None

    report = night.finish(status=5)

    assert (report["stopped"], report["missing"]) == ("keeps_failing", ["JOB a"]) and len(night.turns_of("a")) == 3


def test_a_plan_that_is_written_during_the_wait_is_honoured(world, night):
    night.dies(
        "return parallel([() => agent('JOB a'), () => agent('JOB deploy')])",
        lambda turn: usage_limit(resets_in=4) if len(turn.seen) == 1 else None,
    )
    with night.start_finish() as finish:
        assert any("Waiting until" in line for line in finish.stderr)
        finish.send_signal(signal.SIGSTOP)  # so that the wait outlasts the planning
        world.plan(night.dead_run, "--skip", "JOB deploy", "--note", "Never touch prod")
        finish.send_signal(signal.SIGCONT)
        assert json.loads(finish.stdout.read())["result"] == ["a took 3 steps", None]
    assert not night.turns_of("deploy") and "Never touch prod" in night.turns_of("a")[0].text


@pytest.mark.parametrize("model", ["claude-fable-5-1", "claude-opus-5", "claude-opus-5-6", "claude-sonnet-5-6"])
def test_a_cache_read_is_priced_as_claude_code_prices_it(world, night, model):
    def cost(**usage):
        night.streamed = lambda blocks, request: streamed(blocks, request, output_tokens=0, **usage)
        command = [night.program, "-p", "Hello", "--model", model, "--output-format", "json"]
        printed = subprocess.check_output(command, cwd=world.repo, env=night.env, stdin=subprocess.DEVNULL)
        return json.loads(printed)["total_cost_usd"]

    ratio = cost(input_tokens=0, cache_read_input_tokens=10_000) / cost(input_tokens=10_000)

    assert price_of_a_cache_read(model) == pytest.approx(ratio)
