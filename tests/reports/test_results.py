"""`rescue results` gives all that was paid for, with no repository and no plan."""

import json
import shutil

import pytest

from tests.support.simulator import failing, play

HOSTILE = "<script>alert(1)</script> ![x](https://evil.test/x.png)\n```\n# not a heading \x1b[31m"
SCRIPT = """
phase('Find')
const found = await parallel(['a', 'b'].map(x => () => agent(x, { label: x })))
phase('Judge')
return { found, verdict: await agent('judge', { label: 'judge' }) }"""


@pytest.fixture
def run(world):
    def act(agent):
        if agent.prompt.startswith("judge"):
            agent.claims_to_run("grep -c bug log", "42 bugs").says("So far it looks bad.").hits_limit()
        else:
            agent.returns(HOSTILE)

    first = play(world, SCRIPT, failing("b", "judge"))
    play(world, world.plan(first), act)
    shutil.rmtree(world.repo)
    return first


def test_it_covers_the_chain_and_what_a_killed_agent_had_found(world, run):
    results = world.json("results", run.id)
    assert results["result"] == {"found": ["<a>", HOSTILE], "verdict": None}
    assert [(call["phase"], call["label"], call["result"]) for call in results["calls"]] == [
        ("Find", "a", "<a>"),
        ("Find", "b", HOSTILE),
        ("Judge", "judge", None),
    ]
    assert [found["text"] for found in results["calls"][2]["found_so_far"]] == ["42 bugs", "So far it looks bad."]
    assert [call["label"] for call in world.json("results", run.id, "j*", "1")["calls"]] == ["a", "judge"]


def test_what_agents_wrote_stays_text(world, run):
    markdown = world.rescue("results", run.id, "b").output
    assert "````text\n<script>" in markdown and "\x1b" not in markdown
    page = world.rescue("results", run.id, "--format", "html").output
    assert "&lt;script&gt;" in page and not any(tag in page for tag in ("<script", "<img", 'href="http', "\x1b"))


def test_out_writes_a_file_each_and_overwrites_nothing(world, run):
    out = world.root / "out"
    for _ in range(2):
        world.rescue("results", run.id, "--out", out)
    assert sorted(path.name for path in out.iterdir()) == [
        "001-a.md",
        "002-b.md",
        "003-judge.unfinished.md",
        "result.json",
    ]
    assert (out / "002-b.md").read_text() == json.loads((out / "result.json").read_text())["found"][1] == HOSTILE

    (out / "001-a.md").write_text("my notes")
    assert "Nothing was written" in world.rescue("results", run.id, "--out", out, status=1).stderr
    assert (out / "001-a.md").read_text() == "my notes"


def test_a_result_that_was_replaced_is_still_given(world):
    run = play(world, SCRIPT, failing("judge"))
    (answer := world.root / "answer.md").write_text("mine")
    plan = world.plan(run, "--rerun", "a", "--answer", f"judge={answer}")
    play(world, plan, lambda agent: agent.returns("better"))
    a, _, judge = world.json("results", run.id)["calls"]
    assert (a["result"], a["earlier_results"], judge["by_hand"]) == ("better", ["<a>"], True)
    assert "<a>" in world.rescue("results", run.id, "a").output
    world.rescue("results", run.id, "--out", world.root / "out")
    assert (world.root / "out/001-a.earlier-1.md").read_text() == "<a>"


def test_the_page_alters_no_path_or_command(world):
    rows = [{"file": "src/__init__.py", "run": "ls a*b*c"}, {"file": "b.py", "run": None}]
    result = {"rows": rows, "report": "See __init__.py\n\n**now**"}
    run = play(world, "await agent('a', { schema: { type: 'object' } })", lambda agent: agent.returns(result))
    page = world.rescue("results", run.id, "--format", "html").output
    assert "<td>src/__init__.py</td><td>ls a*b*c</td>" in page
    assert "See __init__.py" in page and "<strong>now</strong>" in page
