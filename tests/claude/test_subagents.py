"""Plain subagents of each kind: their prompts, how they ended, and which are none at all."""

import json

import pytest

from tests.support.subagents import FakeSession
from tests.support.world import actions

STALL = 'Agent "look" failed: Agent stalled: no progress for 600s (stream watchdog did not recover)'
ORPHAN = 'Background agent "look" didn\'t finish before the previous session ended'


def only_call(world, session):
    (call,) = world.plan(session)["calls"]
    return call


def brief_of(world, session):
    return (world.repo / world.plan(session)["out_dir"] / "BRIEF.md").read_text()


class TestPrompts:
    def test_a_forked_skill_has_its_instructions_for_a_prompt(self, world):
        session = FakeSession(world)
        session.forked_skill("code-review", "Review the diff with care.").claims_to_run("git diff").hits_limit()

        assert "Review the diff with care." in brief_of(world, session)

    def test_a_forked_skill_is_named_after_it(self, world):
        session = FakeSession(world)
        session.forked_skill("code-review", "Review the diff.").claims_to_run("git diff").hits_limit()

        assert only_call(world, session)["label"] == "/code-review"

    def test_a_skill_that_was_loaded_first_is_not_taken_for_the_prompt(self, world):
        session = FakeSession(world)
        session.forked_skill("style", "Use tabs.").is_told("Fix the bug.").claims_to_run("ls").hits_limit()

        assert "Use tabs." not in brief_of(world, session)

    def test_a_prompt_that_the_transcript_has_lost_comes_from_the_main_transcript(self, world):
        session = FakeSession(world)
        session.subagent("Count the charts.").transcript.write_text("")

        assert "Count the charts." in brief_of(world, session)

    def test_a_subagent_whose_prompt_is_nowhere_is_never_started(self, world):
        session = FakeSession(world)
        session.subagent("Count the charts.").transcript.write_text("")
        session.main.write_text("")

        call = only_call(world, session)

        assert (call["prompt_is_lost"], call["ready"]) == (True, False)
        assert "Give it this prompt" not in brief_of(world, session)


class TestInheritance:
    def test_its_task_is_its_prompt_and_the_parents_call_is_not_its_step(self, world):
        session = FakeSession(world)
        session.heir("Count the charts.").claims_to_run("ls").hits_limit()

        call = only_call(world, session)

        assert (call["start"], call["attempts"][0]["tool_calls"]) == ("revive", 1)
        assert "\nCount the charts.\n" in brief_of(world, session)

    def test_it_is_revived_even_before_its_first_step(self, world):
        session = FakeSession(world)
        session.heir("Count the charts.").hits_limit()

        assert only_call(world, session)["start"] == "revive"

    def test_it_is_not_revived_without_the_parents_conversation(self, world):
        session = FakeSession(world)
        session.heir("Count the charts.").claims_to_run("ls").hits_limit()
        session.main.unlink()

        assert only_call(world, session)["start_reason"] == "the conversation that it inherited is gone"


class TestEndings:
    @pytest.mark.parametrize(
        ("status", "summary", "cause"),
        [
            pytest.param("failed", STALL, "stall", id="the-watchdog"),
            pytest.param("killed", 'Agent "look" was stopped by Claude', "stopped", id="claude"),
            pytest.param("failed", 'Agent "why Agent stalled" failed: oops', "interrupted", id="only-its-name"),
            pytest.param("stopped", ORPHAN, "interrupted", id="a-resume-finds-it-dead"),
        ],
    )
    def test_the_notice_to_claude_says_what_interrupted_it(self, world, status, summary, cause):
        session = FakeSession(world)
        session.is_notified(session.subagent("Look.").claims_to_run("ls").is_interrupted(), status, summary)

        assert only_call(world, session)["cause"] == cause

    def test_a_notice_is_out_of_date_once_the_agent_is_at_work_again(self, world):
        session = FakeSession(world)
        agent = session.subagent("Look.").is_interrupted()
        session.is_notified(agent, "killed", "It was stopped")
        agent.takes(60).is_told("Go on.").claims_to_run("ls")

        assert only_call(world, session)["cause"] == "process_killed"

    @pytest.mark.parametrize("in_a_tool_call", [False, True])
    def test_one_that_the_person_cancelled_is_not_live_in_its_open_session(self, world, in_a_tool_call):
        session = FakeSession(world).is_open()
        agent = session.subagent("Look.", stoppedByUser=True).claims_to_run("ls")
        if in_a_tool_call:
            agent.claims_to_run("sleep 9", None)
        else:
            agent.is_interrupted()

        plan = world.plan(session)

        assert (plan["live"], plan["stopped"]) == (False, True)
        assert [(call["cause"], call["start"]) for call in plan["calls"]] == [("stopped", "revive")]

    def test_a_session_is_still_live_while_another_subagent_is_at_work(self, world):
        session = FakeSession(world).is_open()
        session.subagent("Look.", stoppedByUser=True).is_interrupted()
        session.subagent("Build.").claims_to_run("make", None)

        world.rescue("plan", session.id, "--yes", status=3)


def test_agents_that_only_warm_the_cache_are_no_calls(world):
    session = FakeSession(world)
    session.warm_up()
    assert not world.json("list", "--all")["runs"]

    session.subagent("Look.").hits_limit()
    assert actions(world.plan(session)) == {"look": "run"}


@pytest.mark.parametrize("place", [0, 2], ids=["before-the-first-turn", "in-a-turn"])
def test_unreadable_lines_of_the_main_transcript_are_damage(world, place):
    session = FakeSession(world)
    session.subagent("Look.").returns("Nine charts.")
    lines = session.main.read_text().splitlines(keepends=True)
    lines[place:place] = ['{"type":"assistant","message":[REDACTED]}\n', '{"type":"progress","da\n']
    session.main.write_text("".join(lines))

    assert f"Could not read 2 lines of {session.main}" in json.dumps(world.json("show", session.id))
