"""When Claude Code, a hook or the model does not do as expected, that costs a stop or another try, never a repeat."""

import json
import signal
import time
from unittest import mock

import pytest

from tests.drill.night import after, says, usage_limit, uses
from tests.drill.runtime import also_on_the_real_runtime
from tests.support.runs import META

ONE = "return agent('JOB a')"
ISOLATED = "return agent('JOB a', { isolation: 'worktree' })"
DONE = "a took 3 steps"
LONGEST_POLL = 0.3  # seconds
on_both_kinds_of_agent = pytest.mark.parametrize(
    "script", [pytest.param(ONE, id="shared checkout"), pytest.param(ISOLATED, id="worktree")]
)


def dies_after_two_steps(night, script=ONE):
    night.work["a", 1] = "touch kept"
    night.dies(script, after(2, usage_limit()))


def finish_or_stop(night):
    """Run `finish` in this process, with a clock that jumps over each wait."""
    real_time, real_sleep, jumped = time.time, time.sleep, []

    def sleep(seconds):
        if seconds > LONGEST_POLL:
            jumped.append(seconds)
        else:
            real_sleep(seconds)

    night.world.env = night.env
    with mock.patch("time.time", lambda: real_time() + sum(jumped)), mock.patch("time.sleep", sleep):
        done = night.world.rescue(*night.command("--until", "10m")[1:], status=(0, 5))
    return json.loads(done.stdout)


def uninformed_steps(night):
    """Return how many steps were taken again by an agent that knew nothing of the one before it."""
    second_steps = [turn for turn in night.turns_of("a") if len(turn.seen) == 1]
    return sum("/handoff/" not in turn.text for turn in second_steps)


@on_both_kinds_of_agent
@pytest.mark.parametrize(
    "switches",
    [
        pytest.param({"declines_copies": True}, id="declines the copy"),
        pytest.param({"declines_copies": True, "label_field": "title"}, id="declines it and renames the label"),
        pytest.param({"version": "2.1.351", "from_start": 2}, id="is rolled back after the first check"),
        pytest.param({"version": "2.1.351", "in_probes": False}, id="is older than it says"),
        pytest.param({"declines_copies": True, "loses_hook_program": "for agents"}, id="declines it and loses Python"),
        pytest.param({"declines_copies": True, "skips_hooks": True, "in_probes": False}, id="declines it with no hook"),
    ],
)
def test_an_agent_that_is_not_continued_takes_no_step_without_knowing_what_was_done(night, script, switches):
    dies_after_two_steps(night, script)
    night.stand_in.misbehave(**switches)

    report = finish_or_stop(night)

    assert uninformed_steps(night) == 0
    assert report["result"] == DONE or report["stopped"]


def test_an_agent_whose_copy_is_declined_is_replaced_by_one_with_a_handoff(night):
    dies_after_two_steps(night)
    night.stand_in.misbehave(declines_copies=True)

    assert night.finish()["result"] == DONE

    assert "/handoff/" in night.turns_of("a")[-1].text
    assert night.steps_run["a1"] == 2


@on_both_kinds_of_agent
def test_a_renamed_label_alone_repeats_nothing(night, script):
    dies_after_two_steps(night, script)
    night.stand_in.misbehave(label_field="title")

    assert night.finish()["result"] == DONE
    assert night.repeated == 0


@on_both_kinds_of_agent
@pytest.mark.parametrize(
    "switches",
    [
        pytest.param({"loses_hook_program": "always", "from_start": 2}, id="Python goes after the first check"),
        pytest.param({"loses_hook_program": "always", "in_probes": False}, id="Python goes after every check"),
        pytest.param({"loses_hook_program": "for agents"}, id="Python goes after the launch"),
        pytest.param({"skips_hooks": True, "in_probes": False}, id="hooks are skipped"),
    ],
)
def test_without_its_hook_it_stops_and_the_agent_can_still_be_revived(night, script, switches):
    dies_after_two_steps(night, script)
    night.stand_in.misbehave(**switches)

    report = finish_or_stop(night)

    assert report["stopped"]
    assert night.steps_run["a3"] == 0
    night.stand_in.behave()
    assert night.finish()["result"] == DONE
    assert night.repeated == 0


@also_on_the_real_runtime
def test_a_launcher_that_ends_once_it_has_entered_the_worktree_is_tried_again(night):
    dies_after_two_steps(night, ISOLATED)
    replies = [says("Entered the worktree.")]
    night.mishap = lambda turn: replies.pop() if turn.used == ["EnterWorktree"] and replies else None

    assert finish_or_stop(night)["result"] == DONE
    assert night.repeated == 0


@on_both_kinds_of_agent
def test_a_launcher_that_never_launches_is_a_stop_that_quotes_it(night, script):
    dies_after_two_steps(night, script)
    night.mishap = lambda turn: says("I would rather not use that worktree.")

    report = finish_or_stop(night)

    assert report["stopped"] == "launch_failed"
    assert "I would rather not" in report["message"]
    night.mishap = lambda turn: None
    assert night.finish()["result"] == DONE
    assert night.repeated == 0


@also_on_the_real_runtime
def test_a_launcher_can_launch_nothing_but_our_script_and_that_only_once(night):
    dies_after_two_steps(night)
    its_own = {"script": META + "return agent('JOB rogue')"}
    night.mishap = lambda turn: uses("Workflow", **its_own) if turn.is_lead and len(turn.used) < 2 else None

    assert night.finish()["result"] == DONE

    assert night.repeated == 0
    assert not night.turns_of("rogue")


@pytest.mark.parametrize("moment", ["at the start", "before the launch", "after a step"])
def test_after_a_crash_of_claude_code_it_goes_on(night, moment):
    dies_after_two_steps(night)
    night.stand_in.misbehave(crashes=moment, in_probes=False, times=1)

    assert finish_or_stop(night)["result"] == DONE
    assert night.repeated == 0


def test_a_repository_that_is_moved_during_the_wait_is_a_stop_and_is_not_made_again(world, night):
    night.dies(ONE, lambda turn: usage_limit(resets_in=2) if len(turn.seen) == 2 else None)

    with night.start_finish() as finish:
        assert any("Waiting until" in line for line in finish.stderr)
        finish.send_signal(signal.SIGSTOP)
        world.repo.rename(world.root / "moved")
        finish.send_signal(signal.SIGCONT)
        output, _ = finish.communicate()

    assert finish.returncode == 5
    assert str(world.repo) in json.loads(output)["message"]
    assert not world.repo.exists()
    assert night.turns == []


@also_on_the_real_runtime
def test_a_run_that_the_person_has_launched_anew_and_finished_is_left_alone_until_forced(night):
    dies_after_two_steps(night)
    night.first_call = uses("Workflow", script=META + ONE)
    night.converse(None, None)
    twin = night.run_id
    night.turns.clear()

    report = night.finish(status=5)

    assert twin in report["message"]
    assert night.turns == []
    assert night.finish("--force")["result"] == DONE


def test_a_repeat_that_no_hook_could_prevent_is_told_with_the_result(world, night):
    dies_after_two_steps(night)
    (world.config / "settings.json").write_text(json.dumps({"disableAllHooks": True}))
    night.stand_in.misbehave(declines_copies=True)

    report = night.finish(tools="Bash,Workflow")

    assert "JOB a was to go on where it stopped, but started afresh" in json.dumps(report)


def test_a_launcher_can_use_no_other_tool(world, night):
    dies_after_two_steps(night)
    reads = uses("Read", file_path=str(world.repo / "README.md"))
    night.mishap = lambda turn: reads if turn.is_lead and not turn.used else None

    assert night.finish()["result"] == DONE
    assert not any("# widgets" in turn.text for turn in night.turns)
