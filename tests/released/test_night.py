"""A release's revivals, packs and trash open whole."""

import tarfile

import pytest

from tests.released.stage import FIXTURES, fields_of, new_world, put_back, stage_night
from tests.support.simulator import play
from tests.support.world import actions, call_named


@pytest.fixture(params=sorted(path.parent.name for path in FIXTURES.glob("*/night")))
def release(request):
    return request.param


def test_its_revivals_are_attempts_of_their_calls(release, tmp_path):
    world, facts = stage_night(release, tmp_path.resolve() / "w")

    plan = world.plan(facts["run"])

    assert actions(plan) == {"JOB a": "reuse", "JOB b": "run", "sum": "run"}
    first, revived = call_named(plan, "JOB b")["attempts"]
    assert (revived["revives"], revived["cause"], revived["tool_calls"]) == (first["id"], "usage_limit", 1)
    assert play(world, plan).result[:2] == ["a took 3 steps", "<JOB b>"]


def test_its_trash_is_listed_and_its_undo_brings_the_worktree_back(release, tmp_path):
    world, facts = stage_night(release, tmp_path.resolve() / "w")
    worktree = world.repo / f".claude/worktrees/{facts['run']}-2"
    assert {"trash", "pins"} <= {item["kind"] for item in world.json("prune")["items"]}

    world.sh(f"sh .claude/rescue/{facts['run']}/undo-clean-up.sh")

    assert world.sh("git log -1 --format=%s; git status --short", worktree) == "one\n?? two.txt"


def test_its_pack_is_planned_in_another_clone(release, tmp_path):
    _, facts = stage_night(release, tmp_path.resolve() / "w")
    world, members, pack = new_world(tmp_path.resolve() / "other"), tmp_path / "members", tmp_path / "run.pack"
    put_back(FIXTURES / release / "night/pack", members, tmp_path / "elsewhere")
    with tarfile.open(pack, "w:gz") as tar:
        for name in facts["members"]:
            tar.add(members / name, name)

    plan = world.plan(pack)

    assert actions(plan) == {"JOB a": "reuse", "JOB b": "run", "sum": "run"}
    restored = world.restore(next(item for item in plan["salvage"] if item["restore"]))
    assert world.sh("git log -1 --format=%s; cat two.txt", restored) == "one\n2"


def test_its_json_fields_are_still_there(release, tmp_path):
    world, facts = stage_night(release, tmp_path.resolve() / "w")
    world.sh(f"sh .claude/rescue/{facts['run']}/undo-clean-up.sh")
    documents = {
        "finish": world.json("finish", facts["run"], "--yes", "--claude", "/bin/false", "--until", "0s", status=5),
        "pack": world.json("pack", facts["run"], "--out", tmp_path / "again.pack"),
        "results": world.json("results", facts["run"]),
        "prune": world.json("prune"),
    }
    for name, fields in facts["fields"].items():
        assert set(fields) <= fields_of(documents[name]), name
