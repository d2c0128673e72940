"""A killed agent goes on in its own conversation, on the real runtime."""

import json

import pytest

from tests.drill.night import after, refusal, says, usage_limit, uses
from tests.drill.runtime import NEWEST, OLDER, OLDEST, streamed

pytestmark = pytest.mark.drill

SCHEMA = "schema: { type: 'object', properties: { answer: { type: 'string' } }, required: ['answer'] }"
READER = "---\nname: reader\ndescription: Use it: for reading\ntools: Bash, Read\n---\nYou are the careful reader.\n"


def on(*versions):
    return pytest.mark.parametrize("night", versions, indirect=True)


@on(NEWEST, OLDER, OLDEST)
def test_two_agents_go_on_and_what_follows_gets_their_results(world, night):
    script = f"""const both = await parallel([() => agent('JOB a'), () => agent('JOB b', {{ {SCHEMA} }})])
    return [...both, await agent('JOB sum of ' + JSON.stringify(both), {{ label: 'sum' }})]"""
    night.dies(script, lambda turn: usage_limit() if len(turn.seen) == 2 or turn.job == "sum" else None)

    report = night.finish("--note", "Never touch prod")

    assert report["result"] == ["a took 3 steps", {"answer": "b took 3 steps"}, "sum took 3 steps"]
    assert night.repeated == 0 and "Never touch prod" in night.turns_of("a")[0].text
    assert "b took 3 steps" in night.turns_of("sum")[0].text
    assert world.json("status", night.dead_run)["done"]
    assert not world.json("check", night.dead_run)["findings"]
    assert {run["status"] for run in world.json("list", "--all")["runs"]} == {"rescued", "clean"}
    requests = len(night.turns)
    assert night.finish("--note", "Never touch prod")["result"] == report["result"] and len(night.turns) == requests


@on(NEWEST, OLDER)
def test_each_keeps_its_type_model_and_schema_and_gains_no_tool(world, night):
    (world.repo / ".claude/agents").mkdir(parents=True)
    (world.repo / ".claude/agents/reader.md").write_text(READER)
    script = f"""return parallel([
      () => agent('JOB custom', {{ agentType: 'reader', model: 'haiku', {SCHEMA} }}),
      () => agent('JOB isolated', {{ agentType: 'reader', isolation: 'worktree' }}),
      () => agent('JOB explorer', {{ agentType: 'Explore' }}),
      () => agent('JOB plain', {{ model: 'opus', effort: 'low' }}),
    ])"""
    night.work["isolated", 1] = "touch kept"  # the runtime removes a worktree in which nothing has changed
    night.dies(script, after(1, usage_limit()))

    assert night.finish()["result"][0] == {"answer": "custom took 3 steps"} and night.repeated == 0
    for job in ("custom", "isolated", "explorer", "plain"):
        then, now = next(turn for turn in night.first_turns if turn.job == job), night.turns_of(job)[0]
        assert now.is_revived and now.tools - {"DeferredToolPlaceholder"} <= then.tools, job
        for setting in ("model", "output_config"):
            assert now.request.get(setting) == then.request.get(setting), job
    assert "the careful reader" in json.dumps(night.turns_of("custom")[0].request["system"])


@on(NEWEST, OLDER)
def test_signed_thinking_goes_back_as_it_came(night):
    def thinks(turn):
        if len(turn.seen) == 2:
            return usage_limit()
        thought = {"type": "thinking", "thinking": f"thought {len(turn.seen)}", "signature": f"sig{len(turn.seen)}"}
        return [thought, *night.usual_reply(turn)] if turn.job else None

    night.dies("return agent('JOB a')", thinks)

    assert night.finish()["result"] == "a took 3 steps" and night.repeated == 0
    thoughts = [block for block in night.turns_of("a")[0].blocks if block["type"] == "thinking"]
    assert [(block["thinking"], block["signature"]) for block in thoughts] == [
        ("thought 0", "sig0"),
        ("thought 1", "sig1"),
    ]


@on(NEWEST, OLDER)
def test_a_compacted_conversation_goes_on_from_its_summary(world, night):
    def fills_its_context(turn):
        if turn.job and "<summary>" in json.dumps(turn.request["messages"][-2:]) and "SUMMED UP" not in turn.text:
            return says(f"<summary>SUMMED UP: JOB a, having seen {' '.join(turn.seen)}</summary>")
        if turn.job and len(turn.seen) == 1 and "SUMMED UP" not in turn.text:
            return streamed(night.usual_reply(turn), turn.request, input_tokens=990_000)
        return usage_limit() if "SUMMED UP" in turn.text else None

    night.work["a", 1] = "echo forgotten-$((6 * 7))"
    night.dies("return agent('JOB a')", fills_its_context)
    assert any(b"compact_boundary" in path.read_bytes() for path in (world.config / "projects").rglob("agent-*.jsonl"))

    assert night.finish()["result"] == "a took 3 steps" and night.repeated == 0
    first = night.turns_of("a")[0]
    assert first.is_revived and "SUMMED UP" in first.text and "forgotten-42" not in first.text


@on(NEWEST, OLDER)
def test_a_builder_whose_branch_was_freed_takes_it_back_and_is_told_of_its_pr(world, night):
    night.work["a", 1] = (
        "git switch -qc feat/a && echo 1 >one && git add . && git commit -qm 1 && git push -qu origin HEAD"
    )
    night.work["a", 2] = "gh pr create --title a --body x && echo 2 >two"
    night.work["a", 3] = "git add . && git commit -qm 2 && git push -q"
    night.dies("return agent('JOB a', { isolation: 'worktree' })", after(2, usage_limit()))
    world.follow_steps(world.plan(night.dead_run), destructive=False)

    report = night.finish()

    assert night.repeated == 0 and world.sh("git show feat/a:two", world.root / "origin.git") == "2"
    assert world.github.url_of("a") in night.turns_of("a")[0].text.rpartition("You were stopped")[2]
    assert [step["kind"] for step in report["steps"]] == ["remove"] and len(
        list(world.repo.glob(".claude/worktrees/*"))
    ) == 1
    assert {effect["ref"] for effect in world.plan(night.dead_run)["effects"]} == {"feat/a"}


@on(NEWEST, OLDER)
def test_a_command_that_was_cut_off_is_named(night):
    night.work["a", 2] = "{ test -f once || { touch once; sleep 1; kill -9 $PPID; }; }"
    night.dies("return agent('JOB a')", lambda turn: None)

    assert night.finish()["result"] == "a took 3 steps"
    told = night.turns_of("a")[0].text.rpartition("You were stopped")[2]
    assert "outcome of this is unknown" in told and "echo a2" in told and night.steps_run["a1"] == 1


def test_a_test_run_waits_for_the_builder_that_it_followed(world, night):
    night.work["build", 1] = "echo 1 >one.py"
    night.work["build", 3] = "echo 3 >three.py"
    night.work["test", 1] = "ls"
    night.log = world.root / "tmp/steps.log"
    night.dies("await agent('JOB build'); return agent('JOB test')", after(2, usage_limit(), "build"))

    night.finish()

    assert night.steps_run["build1"] == 1 and "three.py" in night.turns_of("test")[-1].text


def test_a_conversation_that_the_api_refuses_starts_afresh_with_its_handoff(night):
    night.dies("return agent('JOB a')", after(2, usage_limit()))
    night.mishap = lambda turn: refusal(400, "invalid_request_error") if turn.is_revived else None

    assert night.finish()["result"] == "a took 3 steps"
    assert night.said.count("going on from") == 1 and "/handoff/" in night.turns_of("a")[-1].text


def test_an_agent_type_that_the_session_does_not_know_is_not_started(world, night):
    (world.repo / ".claude/agents").mkdir(parents=True)
    (world.repo / ".claude/agents/reader.md").write_text(READER)
    night.dies("return agent('JOB a', { agentType: 'reader' })", after(1, usage_limit()))
    (world.repo / ".claude/agents/reader.md").unlink()

    (call,) = world.plan(night.dead_run)["calls"]
    assert (call["start"], call["start_reason"]) == ("afresh", "its agent type reader is not defined here")
    assert "needs the agent type reader" in night.finish(status=5)["message"] and not night.turns


@on(NEWEST, OLDER)
def test_a_plain_subagent_is_revived(world, night):
    task = {"description": "look", "prompt": "JOB a", "subagent_type": "general-purpose", "run_in_background": False}
    night.dies(task, after(2, usage_limit()), tool="Agent")

    assert night.finish()["result"] == [{"label": "look", "result": "a took 3 steps"}] and night.repeated == 0
    assert world.plan(night.dead_run)["outcome"] == "nothing" and not world.json("list")["runs"]


def test_a_result_that_does_not_fit_the_schema_is_never_kept(world, night):
    night.dies(f"return agent('JOB a', {{ {SCHEMA} }})", after(2, usage_limit()))
    misfit = uses("StructuredOutput", wrong=1)
    night.mishap = lambda turn: misfit if turn.is_revived and "StructuredOutput" not in turn.used else None

    assert night.finish()["result"] == {"answer": "a took 3 steps"}
    causes = [attempt["cause"] for attempt in world.json("show", night.dead_run, "1")["attempts"]]
    assert causes == ["usage_limit", "no_structured_output", ""]
