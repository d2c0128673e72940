"""What a release's `finish` and guard stored opens whole: histories, consent, notes, staged runs and side runs."""

import json
import time
from contextlib import closing

import pytest

from tests.drill.night import Night
from tests.drill.runtime import STAND_IN
from tests.released.stage import FIXTURES, fields_of, stage_unattended
from tests.support.world import actions, call_named

RELEASES = sorted(path.parent.name for path in FIXTURES.glob("*/unattended"))
NO_CLAUDE = ("--claude", "/bin/false")


@pytest.fixture(params=RELEASES)
def stage(request, tmp_path, monkeypatch):
    """Put a story back, and set the clock to a minute after its end."""

    def stage(story):
        world, facts = stage_unattended(request.param, story, tmp_path.resolve() / "w")
        real_time = time.time
        offset = facts["ended"] + 60 - real_time()
        monkeypatch.setattr(time, "time", lambda: real_time() + offset)
        return world, facts

    return stage


def test_the_result_of_a_staged_run_is_reused(stage):
    world, facts = stage("stopped")

    plan = world.plan(facts["run"], "--dry-run")

    assert actions(plan) == {"JOB a": "reuse", "JOB b": "run", "sum": "run", "announce": "run"}
    assert "a took 3 steps" in world.rescue("results", facts["run"]).stdout


@pytest.mark.parametrize(
    ("story", "label", "cause"),
    [
        pytest.param("stopped", "JOB b", "usage_limit", id="side run that met a limit"),
        pytest.param("under_way", "JOB b", "process_killed", id="side run that was killed"),
        pytest.param("under_way", "JOB a", "process_killed", id="staged run that was killed"),
    ],
)
def test_a_revival_is_an_attempt_of_its_call_and_can_be_revived_again(stage, story, label, cause):
    world, facts = stage(story)

    call = call_named(world.plan(facts["run"], "--dry-run"), label)

    first, revived = call["attempts"]
    assert revived["revives"] == first["id"]
    assert revived["cause"] == cause
    assert revived["tool_calls"] == 1
    assert call["start"] == "revive", call["start_reason"]


@pytest.mark.parametrize("story", ["stopped", "under_way"])
def test_the_chain_is_listed_as_one_run(stage, story):
    world, _ = stage(story)
    assert len(world.json("list")["runs"]) == 1


def test_the_guards_consent_and_its_followed_run_are_still_known(stage):
    world, facts = stage("stopped")

    guard = world.json("guard")

    assert guard["all_armed"] == [str(world.repo)]
    assert [(run["run_id"], run["pid"]) for run in guard["runs"]] == [(facts["run"], None)]
    assert set(facts["fields"]["guard"]) <= fields_of(guard)
    assert "900,000" in world.rescue("guard", status=(0, 1)).stdout


def test_the_guards_consent_can_be_taken_back(stage):
    world, _ = stage("stopped")

    world.rescue("guard", "off")

    assert world.json("guard")["all_armed"] == []


def test_the_flags_in_a_sessions_note_are_offered_again(stage):
    world, facts = stage("stopped")

    shown = world.rescue("finish", facts["run"], "--dry-run", "--as-before", *NO_CLAUDE).output

    assert "--allowedTools Bash" in " ".join(shown.split())


def test_a_finish_that_stopped_at_a_limit_still_waits_for_it(stage):
    world, facts = stage("stopped")

    report = world.json("finish", facts["run"], "--yes", "--until", "10m", *NO_CLAUDE, status=5)

    assert report["stopped"] == "until"
    assert report["missing"] == ["JOB b", "sum", "announce"]
    assert set(facts["fields"]["finish"]) <= fields_of(report)


def test_the_choices_of_a_finish_that_was_killed_still_hold(stage):
    world, facts = stage("under_way")

    report = world.json("finish", facts["run"], "--yes", "--until", "0s", *NO_CLAUDE, status=5)

    with open(f"{report['out_dir']}/plan.json") as file:
        plan = json.load(file)
    assert actions(plan) == {"JOB a": "run", "JOB b": "run", "sum": "run", "announce": "skip"}
    assert call_named(plan, "sum")["told"] == "Count in euros"


@pytest.mark.parametrize(
    ("story", "steps_left", "last_result"),
    [
        pytest.param("stopped", {"b3"}, "announce took 3 steps", id="stopped"),
        pytest.param("under_way", {"a3", "b3"}, None, id="under way, with a call skipped"),
    ],
)
@pytest.mark.parametrize("release", RELEASES)
def test_todays_finish_takes_it_to_its_end_and_repeats_nothing(tmp_path, release, story, steps_left, last_result):
    world, facts = stage_unattended(release, story, tmp_path.resolve() / "w")
    with closing(Night(world, STAND_IN)) as night:
        night.dead_run = facts["run"]
        report = night.finish("--now")

    assert report["result"] == ["a took 3 steps", "b took 3 steps", "sum took 3 steps", last_result]
    assert {step for step in night.steps_run if step[:-1] in ("a", "b")} == steps_left
