"""The morning page and `stats` after a night on the real runtime."""

import pytest

from tests.drill.night import after, refusal, usage_limit
from tests.drill.runtime import NEWEST, OLDER

pytestmark = pytest.mark.drill

FOUR = """return parallel([() => agent('JOB a'), () => agent('JOB b'), () => agent('JOB c'),
  () => agent('JOB d', { isolation: 'worktree' })])"""


@pytest.mark.parametrize("night", [NEWEST, OLDER], indirect=True)
def test_a_rescue_that_revived_two_of_four_agents(world, night):
    night.work["d", 1] = "touch kept"
    night.dies(FOUR, after(2, usage_limit(), "c", "d"))
    report = night.finish()

    (run,) = world.json()["runs"]
    assert (run["verdict"], run["reason"]) == ("rescued", "4 calls completed")
    assert run["details"]["cost"]["tokens"] == report["tokens"]
    stats = world.json("stats")
    assert (stats["interrupted"], stats["rescued"], stats["revived"]["attempts"]) == (1, 1, 2)
    assert (stats["lost_to_retries"]["attempts"], stats["lost_to_kills"]["attempts"]) == (0, 0)
    assert [session["run_id"] for session in world.json("list", "--sessions")["sessions"]] == [night.session]


def test_a_rescue_that_stopped_short(world, night):
    fails = after(1, refusal(400, "invalid_request_error"), "bad")
    night.dies("return [await agent('JOB bad'), await agent('JOB a')]", fails)
    night.mishap = fails
    night.finish(status=5)

    (run,) = world.json()["runs"]
    assert (run["verdict"], run["completed"], run["calls"]) == ("gave_up", 1, 2)


def test_in_a_terminals_run_each_agent_starts_when_it_did(world, night):
    night.work["a", 1] = "sleep 2"
    script = "await agent('JOB a'); await agent('JOB b')"
    night.dies_in_a_terminal(script, after(1, usage_limit(3600), "b"), "--allowedTools", "Bash")

    (first,), (second,) = (call["attempts"] for call in world.json("checklist")["calls"])
    assert second["started"] >= first["ended"]
