"""A result that was given after a refusal says so wherever it is shown, and so does what the audit found."""

import time

import pytest

from rescue.journal.finishes import OUTCOME, FinishOutcome
from tests.reports.test_morning import DENIAL, store
from tests.support.simulator import play


@pytest.fixture
def run(world):
    def act(agent):
        agent.claims_to_run("make deploy", DENIAL, error=True).claims_to_run("ls", "a").returns("Deployed")

    run = play(world, "return agent('a')", act)
    store(world, run, OUTCOME, FinishOutcome(time.time(), doubts=("<img src=x> was started afresh",)))
    return run


@pytest.mark.parametrize(("form", "doubt"), [("md", "`<img src=x> was"), ("html", "&lt;img src=x&gt; was")])
def test_the_results_carry_them(world, run, form, doubt):
    text = world.rescue("results", "--format", form).stdout
    assert "after it was refused Bash" in text
    assert doubt in text


def test_so_does_their_json(world, run):
    results = world.json("results")
    assert results["calls"][0]["refused"] == ["Bash"]
    assert results["cautions"] == ["<img src=x> was started afresh"]


def test_files_keep_each_result_as_it_was_given_and_have_the_cautions_beside_it(world, run):
    world.rescue("results", "--out", world.root / "out")
    cautions = (world.root / "out/cautions.md").read_text()
    assert (world.root / "out/001-a.md").read_text() == "Deployed"
    assert "refused Bash" in cautions
    assert "started afresh" in cautions


def test_one_call_in_full_says_so(world, run):
    assert "after it was refused Bash" in world.rescue("show", run.id, "1").stdout
