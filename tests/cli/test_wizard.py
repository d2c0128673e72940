"""The wizard, in a real pseudo-terminal of 80 columns."""

import json
import re
from pathlib import Path

import pytest

from rescue.cli.demo import staging
from tests.support.runs import FakeRun
from tests.support.simulator import echo, play
from tests.support.terminal import CTRL_C, DOWN, ENTER, Terminal
from tests.support.world import RESCUE, World, actions, tree

SCRIPT = """const found = await parallel(['a', 'b', 'c'].map(x => () => agent('find ' + x, { label: 'find:' + x })))
await agent('sum up ' + found, { label: 'summary' })
await agent('build', { label: 'build', isolation: 'worktree' })"""


@pytest.fixture
def run(world):
    """A doubtful result, a failure that will recur, a call after a gap, and files to choose from."""

    def act(agent):
        if agent.prompt == "find a":
            agent.returns("I was unable to complete the search of the attic.")
        elif agent.prompt == "find b":
            agent.fails()
        elif agent.prompt == "build":
            agent.write(".env", "KEY=1\n").write("app/[id].tsx", "x\n").edit("src/app.py", "two", "2").hits_limit()
        else:
            echo(agent)

    return play(world, SCRIPT, act)


def start(world, *words, env=(), **size):
    return Terminal([RESCUE, "plan", *words], world.repo, world.env | dict(env), **size)


def written(world):
    return tree(world.repo / ".claude/rescue")


def test_enter_all_the_way_gives_the_plan_of_yes(world, run):
    play(world, "await agent('newer, but clean')")
    terminal = start(world).at("Which run?")
    assert re.search(rf"» ship, \d+ s ago, 3/5 done, failed on an API error \({run.id[:11]}\)", terminal.text)
    terminal.process.send(ENTER)
    for question in ("? find:a:", "? find:b:", "? summary:", "Anything else", "? Files:", "Correction", "? The plan:"):
        terminal.at(question, ENTER)

    assert terminal.finish() == 0
    by_wizard = written(world)
    world.rescue("plan", "--yes")
    assert by_wizard == written(world)
    assert f"rescue plan {run.id} --yes After" in terminal.text or f"rescue plan {run.id} --yes First" in terminal.text
    assert terminal.text.replace(" ", "").endswith("narrowed.js")


def test_every_choice_has_a_flag_and_the_printed_line_repeats_it(world, run):
    terminal = start(world, run.id)
    terminal.at("? find:a:", DOWN, DOWN, ENTER).at(
        "Read it in full first I was unable to complete the search of the attic."
    )
    terminal.at("attic. ? find:a:", DOWN, ENTER).at("? find:b:", DOWN, ENTER).at("? summary:", DOWN, ENTER)
    terminal.at("Anything else", ENTER).at("? Files:", DOWN, DOWN, ENTER).at("-two +2 three ? Files:", DOWN, ENTER)
    terminal.at("app/[id].tsx (2 B, untracked)", " ", DOWN, " ", ENTER).at("done (2 selections) ? Files:", ENTER)
    terminal.at("Correction", "Don't use $HOME", ENTER).at("? The plan:", ENTER)
    assert terminal.finish() == 0 and "KEY=1" not in terminal.text

    by_wizard = written(world)
    plan = json.loads(by_wizard[f"{run.id}/plan.json"][1])
    assert actions(plan) == {"find:a": "run", "find:b": "skip", "find:c": "reuse", "summary": "reuse", "build": "run"}
    assert [file["path"] for file in plan["salvage"][0]["files"] if file["carried"]] == [".env", "src/app.py"]
    command = re.search(rb"rescue (plan wf_[^\r\x1b]*)", terminal.raw)[1].decode()
    world.sh(f"rm -r .claude/rescue && {RESCUE} {command}")
    assert written(world) == by_wizard


@pytest.mark.parametrize("enters", [0, 3, 5, 6])
def test_ctrl_c_leaves_nothing_behind(world, run, enters):
    before = tree(world.root, skip=())
    questions = ["? find:a:", "? find:b:", "? summary:", "Anything else", "? Files:", "Correction", "? The plan:"]
    terminal = start(world, run.id)
    for question in questions[:enters]:
        terminal.at(question, ENTER)
    terminal.at(questions[enters], CTRL_C)
    assert terminal.finish() == 130 and "Traceback" not in terminal.text
    assert tree(world.root, skip=()) == before


def test_three_hundred_agents_fold_into_a_screen_without_colour(world):
    run = FakeRun(
        world, "await parallel(Array.from({ length: 300 }, (_, n) => () => agent('t' + n, { label: 'verify:' + n })))"
    )
    for number in range(300):
        agent = run.agent(f"t{number}", f"verify:{number}", phase="Verify")
        agent.returns(f"verdict {number}") if number < 229 else agent.fails() if number < 259 else agent.hits_limit()

    terminal = start(world, run.ends().id, env={"NO_COLOR": "1"}).at("? 30 calls")
    assert "Verify: 41 verify agents stopped by a usage limit before doing anything" in terminal.text
    assert len(terminal.rows) <= 30
    terminal.process.send(DOWN + ENTER)
    terminal.at("Anything else", DOWN, ENTER).at("Which call?", "verify:123", ENTER).at(
        "verdict 123 ? Anything else", ENTER
    )
    terminal.at("Correction", ENTER).at("reuse 229, run 41, skip 30", ENTER)

    assert terminal.finish() == 0
    assert not re.search(rb"\x1b\[(?:\d+;)*(?:3[0-8]|9[0-7])[;m]", terminal.raw)
    assert "--skip" in terminal.text


def test_the_thirteen_agent_summary_fits_one_screen(tmp_path):
    world = World(tmp_path.resolve(), None, "widgets")
    terminal = start(world, staging.stage(staging.THIRTEEN, world.root), "--yes", "--offline", rows=30)
    assert terminal.finish() == 0
    assert len(terminal.rows) <= 30 and Path(world.repo, ".claude/rescue").is_dir()


def test_a_piped_newline_answers_nothing(world, run):
    outcome = world.try_sh(f"yes '' | {RESCUE} plan")
    assert outcome.returncode == 2 and "--yes" in outcome.stdout and not written(world)


def test_retro_asks_too(world, run):
    terminal = Terminal([RESCUE, "retro"], world.repo, world.env).at("None of these", ENTER)
    assert terminal.finish() == 0 and "Nothing was applied" in terminal.text


def stored_plan(world, run):
    return json.loads(written(world)[f"{run.id}/plan.json"][1])


@pytest.fixture
def with_a_rejected_draft(world):
    def act(agent):
        agent.tool("StructuredOutput", {"n": "seven"}, "Output does not match required schema", error=True)
        agent.gives_no_output()

    schema = "{ type: 'object', properties: { n: { type: 'number' } }, required: ['n'] }"
    return play(world, f"return agent('count', {{ label: 'count', schema: {schema} }})", act)


def test_a_result_is_supplied_from_a_rejected_draft(world, with_a_rejected_draft):
    terminal = start(world, env={"EDITOR": "sed -i.bak 's/\"seven\"/7/'"})
    terminal.at("Supply its result", *[DOWN] * 6, ENTER).at("must be JSON that fits")
    terminal.at("Anything else", ENTER).at("? The plan:", ENTER).finish()
    assert play(world, stored_plan(world, with_a_rejected_draft)).result == {"n": 7}


def test_an_editor_that_fails_does_not_end_the_wizard(world, with_a_rejected_draft):
    terminal = start(world, env={"EDITOR": "false"}).at("Supply its result", *[DOWN] * 6, ENTER)
    terminal.at("Set EDITOR").at("What now?", DOWN, ENTER).at("Anything else", CTRL_C).finish()


def test_every_remaining_call_moves_to_another_model_on_top_of_the_last_plan(world):
    run = play(world, "return parallel([...'abc'].map(x => () => agent(x, { label: x })))", kill_after=0)
    world.plan(run, "--skip", "c")
    terminal = start(world).at("Start from that?", ENTER).at("for all 2 calls", DOWN, DOWN, DOWN, ENTER)
    terminal.at("Model, such as", "haiku", ENTER).at("haiku ? Anything else", ENTER).at("Correction", ENTER)
    terminal.at("Changed: a, b (runs on haiku)").at("? The plan:", ENTER).finish()
    assert actions(stored_plan(world, run)) == {"a": "run", "b": "run", "c": "skip"}
