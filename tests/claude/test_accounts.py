"""A run that one account began and another went on with is one chain to both."""

import pytest

from tests.support.simulator import failing, play

SCRIPT = "await agent('a'); await agent('b'); await agent('c')"


def switch_to(world, account):
    world.config = world.root / account
    world.env["CLAUDE_CONFIG_DIR"] = str(world.config)


@pytest.fixture
def run(world):
    return play(world, SCRIPT, failing("b", "c", how="hits_limit")).run


def test_both_know_that_the_second_account_finished_it(world, run):
    switch_to(world, "second")
    play(world, world.plan(run.folder))
    assert world.plan(run)["outcome"] == "nothing"

    switch_to(world, "claude")
    assert world.plan(run)["outcome"] == "nothing"
    assert not world.json("list")["runs"]


def test_the_first_account_knows_what_was_done_with_its_pack(world, run):
    pack = world.root / "run.tar.gz"
    world.rescue("pack", run.id, "--out", pack)
    world.sh("git clone -q origin.git clone", world.root)
    switch_to(world, "second")
    play(world, world.plan(pack, cwd=world.root / "clone"), cwd=world.root / "clone")

    switch_to(world, "claude")

    assert world.plan(run)["outcome"] == "nothing"


def test_the_accounts_can_take_turns(world, run):
    switch_to(world, "second")
    play(world, world.plan(run.folder), failing("c", how="hits_limit"))
    switch_to(world, "claude")

    assert play(world, world.plan(run)).tasks == ["c"]
    switch_to(world, "second")
    assert world.plan(run)["outcome"] == "nothing"


def test_the_other_accounts_own_runs_stay_out_of_the_list(world, run):
    switch_to(world, "second")
    world.plan(run.folder)
    play(world, "await agent('private')", failing("private"))

    switch_to(world, "claude")

    assert [listed["run_id"] for listed in world.json("list", "--all")["runs"]] == [run.id]
