"""Agents of every kind, and in every place, go on where they stopped on the real runtime."""

import json
import re
import subprocess
import time
import uuid

import pytest

from tests.drill.night import after, says, usage_limit, uses
from tests.support.runs import META

pytestmark = pytest.mark.drill

IN_THE_BACKGROUND = {"description": "look", "prompt": "JOB a", "subagent_type": "general-purpose"}
IN_THE_BACKGROUND["run_in_background"] = True
DIES = after(2, usage_limit())
ISOLATED = "return agent('JOB a', { isolation: 'worktree' })"


def set_up(world, **settings):
    (world.config / "settings.json").write_text(json.dumps(settings))


def test_a_forked_skill_keeps_its_instructions(world, night):
    skill = world.repo / ".claude/skills/audit/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: audit\ndescription: Audit\ncontext: fork\n---\nJOB a, and with care: $ARGUMENTS\n")
    set_up(world, permissions={"allow": ["Skill"]})
    night.dies({"skill": "audit", "args": "the charts"}, after(2, usage_limit()), tool="Skill")

    assert night.finish()["result"] == [{"label": "/audit", "result": "a took 3 steps"}]
    assert night.repeated == 0
    assert night.turns_of("a")[0].text.count("with care: the charts") == 1


def test_a_subagent_of_the_type_fork_goes_on_with_what_it_inherited(world, night):
    world.env["CLAUDE_CODE_FORK_SUBAGENT"] = "1"

    def forks(turn):
        if "fork-boilerplate" in turn.text:  # it has its parent's tools, and so looks like the lead
            turn.is_lead, turn.job = False, "a"
            turn.seen = re.findall(r"SAW-a-\d", turn.text)
            return usage_limit() if len(turn.seen) == 2 else night.usual_reply(turn)
        if not turn.used:
            return uses("Bash", command="echo parent-found-$((6 * 7))") + uses("Bash", command="echo and-$((6 * 8))")
        return None

    night.dies({"description": "look", "prompt": "JOB a", "subagent_type": "fork"}, forks, tool="Agent")

    assert night.finish()["result"] == [{"label": "look", "result": "a took 3 steps"}]
    assert night.repeated == 0
    first = night.turns_of("a")[0].text
    for inherited in ("Please go ahead with the scripted session.", "parent-found-42", "and-48"):
        assert inherited in first


@pytest.mark.parametrize("tool", ["Bash", "Read"])
def test_a_tool_result_that_quotes_the_runtime_is_kept(world, night, tool):
    quotations = [
        "Async agent launched successfully. (first finding)",
        "Command running in background with ID: b1. Output is being written to: /tmp/second-finding",
        "Command did not complete within its 9s timeout and was moved to the background (ID: b2). Third finding.",
        "Command was manually backgrounded by user with ID: b3. Fourth finding.",
    ]
    log = world.repo / "log"
    log.write_text("\n".join(quotations))
    reads_the_log = uses("Bash", command="cat log") if tool == "Bash" else uses("Read", file_path=str(log))
    night.dies("return agent('JOB a')", lambda turn: reads_the_log if turn.job and not turn.used else DIES(turn))

    assert night.finish()["result"] == "a took 3 steps"
    assert night.repeated == 0
    for kept in (quotations[0], "/tmp/second-finding", "Third finding", "Fourth finding"):
        assert kept in night.turns_of("a")[0].text


def test_an_agent_that_left_a_command_in_the_background_goes_on(night):
    def starts_a_server(turn):
        if turn.job and not turn.used:
            return uses("Bash", command="sleep 1", run_in_background=True)
        return DIES(turn)

    night.dies("return agent('JOB a')", starts_a_server)

    assert night.finish()["result"] == "a took 3 steps"
    assert night.repeated == 0


def test_the_watchdog_ends_a_background_subagent(world, night):
    world.env["CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS"] = "2000"
    night.dies(IN_THE_BACKGROUND, lambda turn: time.sleep(5) if turn.seen else None, tool="Agent")

    assert [call["cause"] for call in world.plan(night.dead_run)["calls"]] == ["stall"]


def test_a_subagent_that_was_cancelled_goes_on(world, night):
    def cancels(turn):
        if turn.is_lead and turn.used == ["Agent"]:
            while not any(other.seen for other in night.turns):
                time.sleep(0.1)
            return uses("TaskStop", task_id=re.search(r"agentId: (\w+)", turn.text)[1])
        return time.sleep(5) if turn.seen else None

    night.dies(IN_THE_BACKGROUND, cancels, tool="Agent")

    assert [call["cause"] for call in world.plan(night.dead_run)["calls"]] == ["stopped"]
    assert night.finish()["result"] == [{"label": "look", "result": "a took 3 steps"}]
    assert night.repeated == 0


def test_an_agent_goes_on_from_where_the_permission_channel_closed(world, night):
    def gives_up(turn):
        if turn.job and not turn.used:
            return uses("Bash", command="echo SAW-a-1")  # which needs no permission
        return says("I could not go on without permission.") if turn.job and len(turn.used) == 3 else None

    night.mishap, night.first_call = gives_up, uses("Workflow", script=f"{META}return agent('JOB a')")
    night.session = str(uuid.uuid4())
    flags = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    flags += ["--permission-prompt-tool", "stdio", "--permission-mode", "default", "--allowedTools", "Workflow"]
    request = json.dumps({"type": "user", "message": {"role": "user", "content": "Go."}}) + "\n"
    command = [night.program, "-p", "--session-id", night.session, *flags]
    subprocess.run(command, input=request, text=True, cwd=world.repo, env=night.env, capture_output=True, timeout=60)
    night.dead_run, night.turns, night.mishap = night.run_id, [], lambda turn: None

    assert [run["cause"] for run in world.json("list")["runs"]] == ["refused"]
    assert night.finish()["result"] == "a took 3 steps"
    assert night.steps_run == {"a2": 1, "a3": 1}
    assert "could not go on" not in night.turns_of("a")[0].text


def test_a_gateways_cap_has_its_reset(world, night):
    error = {"type": "billing_error", "message": "spend limit reached (daily; resets 2040-01-01 00:00 UTC) — ask Ann"}
    cap = 429, {"x-should-retry": "false"}, json.dumps({"type": "error", "error": error})
    night.dies("return agent('JOB a')", after(1, cap))

    (attempt,) = world.plan(night.dead_run)["calls"][0]["attempts"]
    assert (attempt["trouble"], attempt["resets_at"]) == ("usage_limit", 2208988800)


@pytest.mark.parametrize("place", [".claude/worktrees/desk", "../desk"])
def test_an_isolated_agent_of_a_session_with_a_worktree_of_its_own_goes_on(world, night, place):
    world.sh(f"git worktree add -q -b desk {place}")
    world.repo = (world.repo / place).resolve()
    night.work["a", 1] = "touch kept"
    night.dies(ISOLATED, after(2, usage_limit()))

    assert night.finish()["result"] == "a took 3 steps"
    assert night.repeated == 0
    assert "going on from" in night.said


@pytest.fixture
def workspace(world):
    """Where a hook puts the agent's worktree, without git."""
    workspace = world.root / "workspaces/one"
    make = f"mkdir -p {workspace}/.jj && git archive HEAD | tar -xC {workspace} && echo {workspace}"
    set_up(world, hooks={"WorktreeCreate": [{"hooks": [{"type": "command", "command": make}]}]})
    return workspace


def test_an_agent_in_a_workspace_gains_no_right_to_write_to_the_main_checkout(world, night, workspace):
    def strays(turn):
        if turn.job and len(turn.seen) == 1 and "Write" not in turn.used:
            return uses("Write", file_path=str(world.repo / "before"), content="x")
        if turn.is_revived and turn.used.count("Write") == 1:
            return uses("Write", file_path=str(world.repo / "after"), content="x")
        return None

    night.dies(ISOLATED, lambda turn: strays(turn) or DIES(turn))
    night.mishap = strays
    night.finish()

    assert night.turns_of("a")[-1].used.count("Write") == 2
    assert not (world.repo / "before").exists()
    assert not (world.repo / "after").exists()


def test_an_agent_goes_on_in_a_workspace_that_git_does_not_know(night, workspace):
    night.work["a", 1] = "echo 1 >one"
    night.work["a", 3] = "cp one three"
    night.dies(ISOLATED, after(2, usage_limit()))

    assert night.finish()["result"] == "a took 3 steps"
    assert night.repeated == 0
    assert (workspace / "three").read_text() == "1\n"


def test_a_second_account_finishes_a_run_once(world, night):
    night.dies("return [await agent('JOB a'), await agent('JOB b')]", after(2, usage_limit(), "b"))
    first_account, run_id = world.env["CLAUDE_CONFIG_DIR"], night.dead_run
    night.dead_run = str(next(world.config.glob(f"projects/*/*/subagents/workflows/{run_id}")))
    world.env["CLAUDE_CONFIG_DIR"] = str(world.root / "second")

    assert night.finish()["result"] == ["a took 3 steps", "b took 3 steps"]
    assert world.plan(run_id)["outcome"] == "nothing"

    world.env["CLAUDE_CONFIG_DIR"], night.dead_run = first_account, run_id
    assert night.finish()["result"] == ["a took 3 steps", "b took 3 steps"]
    assert night.repeated == 0
