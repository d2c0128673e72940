"""Conversations that Claude Code would decline as they are go on all the same, and one that cannot is replaced."""

import json
import uuid

from tests.drill.night import after, says, usage_limit
from tests.drill.runtime import also_on_the_real_runtime
from tests.support.runs import append
from tests.support.subagents import FakeSession


def dies_after_two_steps(night):
    """Return the agent's transcript, and its lines."""
    night.dies("return agent('JOB a')", after(2, usage_limit()))
    (transcript,) = night.world.config.glob("projects/*/*/subagents/workflows/*/agent-*.jsonl")
    return transcript, [line for line in lines_of(transcript) if "message" in line and "uuid" in line]


def lines_of(transcript):
    return [json.loads(line) for line in transcript.read_text().splitlines()]


def rewrite(transcript, lines):
    """Write the lines, each with an id as the runtime's have."""
    transcript.unlink()
    for line in lines:
        append(transcript, line | {"uuid": str(uuid.uuid4())})


@also_on_the_real_runtime
def test_a_compacted_conversation_goes_on_from_its_summary(night):
    transcript, (*steps, limit) = dies_after_two_steps(night)
    boundary = {"type": "system", "subtype": "compact_boundary"}
    date = {"type": "attachment", "attachment": {"type": "date", "date": "2026-01-01"}}
    summary = {name: limit[name] for name in ("type", "timestamp", "cwd", "sessionId", "version")}
    summary |= {"type": "user", "isCompactSummary": True, "isVisibleInTranscriptOnly": True}
    summary["message"] = {"role": "user", "content": "In short: SAW-a-1 and SAW-a-2."}
    rewrite(transcript, [*steps, boundary, date, summary, limit])

    assert night.finish()["result"] == "a took 3 steps"
    assert night.repeated == 0


def test_a_command_that_was_left_in_the_background_is_kept_as_one_that_is_over(night):
    transcript, lines = dies_after_two_steps(night)
    lines[1]["message"]["content"][0]["input"]["run_in_background"] = True
    lines[2]["message"]["content"][0]["content"] += "\nOutput is being written to: /logs/first-step"
    rewrite(transcript, lines)

    assert night.finish()["result"] == "a took 3 steps"
    assert night.repeated == 0
    assert "/logs/first-step" in night.turns_of("a")[0].text


def test_an_agent_that_gave_up_at_a_refusal_goes_on_from_before_it(world, night):
    session = FakeSession(world)
    agent = session.subagent("JOB a").claims_to_run("ls", "SAW-a-1")
    agent.claims_to_run("make", "This command requires approval", error=True)
    agent.returns("I could not run the tests, since I lack permission.")
    rewrite(agent.transcript, lines_of(agent.transcript))
    night.dead_run = session.id

    assert night.finish()["result"][0]["result"] == "a took 3 steps"
    assert night.steps_run == {"a2": 1, "a3": 1}
    assert "I lack permission" not in night.turns_of("a")[0].text


def test_a_subagent_that_inherited_its_parents_conversation_goes_on_with_its_task(world, night):
    session = FakeSession(world)
    agent = session.heir("JOB a").claims_to_run("ls", "SAW-a-1").hits_limit()
    rewrite(agent.transcript, lines_of(agent.transcript))
    night.dead_run = session.id

    assert night.finish()["result"][0]["result"] == "a took 3 steps"
    assert night.steps_run == {"a2": 1, "a3": 1}


def test_a_subagent_that_failed_by_itself_is_replaced_by_one_with_a_handoff(world, night):
    session = FakeSession(world)
    session.subagent("JOB a").claims_to_run("ls", "README.md").fails()
    night.dead_run, night.mishap = session.id, lambda turn: says("Done at last.") if turn.job else None

    assert night.finish()["result"][0]["result"] == "Done at last."
    assert "/handoff/" in night.turns_of("a")[0].text
