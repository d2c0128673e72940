"""An agent that gave up because its tools were refused has no result, whatever the runtime recorded."""

import pytest

from tests.support.runs import FakeRun
from tests.support.simulator import echo, play
from tests.support.subagents import FakeSession
from tests.support.world import actions

UNAPPROVED = "This command requires approval"
CLOSED = "Tool permission request failed: AbortError: Stream closed"
BY_A_RULE = "Permission to use Bash with command git push has been denied."
EXCUSE = "I could not run the tests, since I lack permission."
WORKS = None


def act(agent, outputs, result):
    for output in outputs:
        agent.claims_to_run("make", output or "ok", error=bool(output))
    agent.returns(result)


@pytest.mark.parametrize(
    ("outputs", "result", "gave_up"),
    [
        pytest.param([WORKS, CLOSED], {"bugs": []}, True, id="the-channel-closed"),
        pytest.param([WORKS, UNAPPROVED], EXCUSE, True, id="nobody-approved"),
        pytest.param([BY_A_RULE], EXCUSE, True, id="its-only-call"),
        pytest.param([UNAPPROVED, UNAPPROVED], {"bugs": []}, True, id="every-call-and-a-hollow-result"),
        pytest.param([WORKS, BY_A_RULE, BY_A_RULE], EXCUSE, True, id="refused-again-and-again"),
        pytest.param([WORKS, BY_A_RULE], "Committed. The push was denied.", False, id="one-step-is-forbidden"),
        pytest.param([UNAPPROVED, WORKS], EXCUSE, False, id="it-found-another-way"),
        pytest.param([WORKS, UNAPPROVED], "There are nine charts.", False, id="it-answered-all-the-same"),
        pytest.param([WORKS, UNAPPROVED], "A finding. " * 300 + EXCUSE, False, id="a-long-report"),
        pytest.param([WORKS, "Exit code 1\nPermission denied"], EXCUSE, False, id="a-command-that-failed"),
    ],
)
def test_the_list_and_the_plan_agree_on_who_gave_up(world, outputs, result, gave_up):
    run = FakeRun(world, "return agent('a')")
    act(run.agent("a"), outputs, result)
    run.ends()

    assert [listed["cause"] for listed in world.json("list")["runs"]] == ["refused"] * gave_up
    assert (world.plan(run)["calls"][0]["cause"] == "refused") == gave_up


def test_a_plain_subagent_that_gave_up_is_listed(world):
    act(FakeSession(world).subagent("Test it."), [WORKS, CLOSED], EXCUSE)

    assert [listed["cause"] for listed in world.json("list")["runs"]] == ["refused"]


class TestGoingOn:
    @pytest.fixture
    def run(self, world):
        def gives_up(agent):
            return act(agent, [WORKS, UNAPPROVED], EXCUSE) if agent.prompt == "a" else echo(agent)

        return play(world, "return agent('sum up ' + await agent('a'), { label: 'sum' })", gives_up)

    def test_it_is_revived_and_what_was_built_on_its_excuse_runs_again(self, world, run):
        calls = world.plan(run)["calls"]

        assert [(call["action"], call["start"]) for call in calls] == [("run", "revive"), ("run", "afresh")]

    def test_its_answer_can_be_kept(self, world, run):
        assert actions(world.plan(run, "--keep", "a")) == {"a": "reuse", "sum": "reuse"}

    def test_a_refusal_in_the_rescue_is_the_agents_own_business(self, world, run):
        play(world, world.plan(run), lambda agent: act(agent, [WORKS, UNAPPROVED], EXCUSE))

        assert world.plan(run)["outcome"] == "nothing"
