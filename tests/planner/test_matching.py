"""A choice reaches its call at the relaunch, though real results give that another label and prompt."""

import pytest

from tests.support.simulator import echo, failing, play

TOLD = "Never push."
FOUND = {"name": "Pie chart", "count": 12, "size": "large", "files": ["a.py", "b.py", "c.py"]}
SCHEMA = """{ type: 'object', properties: { name: { type: 'string' }, count: { type: 'integer' },
  size: { enum: ['small', 'large'] }, files: { type: 'array', items: { type: 'string' } } } }"""
FIND = f"const found = await agent('find', {{ schema: {SCHEMA} }})\n"


def finds(agent):
    return agent.returns(FOUND) if agent.prompt == "find" else echo(agent)


def relaunch(world, script, *flags):
    dead = play(world, FIND + script, kill_after=0)
    return play(world, world.plan(dead, *flags), finds)


def told(played):
    return [task for task, prompt in zip(played.tasks, played.prompts, strict=True) if TOLD in prompt]


@pytest.mark.parametrize(
    "label",
    [
        pytest.param("`fix:${found.name}`", id="a-text"),
        pytest.param("found.name", id="nothing-else"),
        pytest.param("found.name.toLowerCase().replace(/\\W+/g, '-').slice(0, 8) + ':fix'", id="a-slug"),
        pytest.param("`fix ${found.count} bugs`", id="a-number"),
        pytest.param("`fix:${found.size}`", id="one-of-several"),
        pytest.param("`fix ${found.files.length} files`", id="a-length"),
    ],
)
@pytest.mark.parametrize("prompt", ["'Mend it'", "`Mend ${found.name}`", "`${found.count} to mend`"])
def test_a_call_whose_label_is_built_from_a_result_is_told(world, label, prompt):
    script = f"await agent({prompt}, {{ label: {label} }}); await agent('Ship ' + found.name, {{ label: 'ship' }})"

    played = relaunch(world, script, "--tell", f"2={TOLD}")

    assert told(played) == [played.tasks[1]]


def test_only_the_call_that_was_named_is_told(world):
    script = "for (const step of ['Mend', 'Test', 'Ship']) await agent(`${found.name}: ${step}`, { label: found.name })"

    assert told(relaunch(world, script, "--tell", f"3={TOLD}")) == ["Pie chart: Test"]


def test_calls_that_differ_in_nothing_but_their_order_are_counted(world):
    script = "let text = found.name; for (const _ of 'abc') text = await agent(text, { label: text })"

    assert told(relaunch(world, script, "--tell", f"3={TOLD}")) == ["<Pie chart>"]


def test_a_forecast_that_stands_for_each_item_of_a_result_tells_them_all(world):
    script = "await parallel(found.files.map(file => () => agent('Mend ' + file, { label: file })))"
    script += "; await agent('Ship')"

    assert told(relaunch(world, script, "--tell", f"2={TOLD}")) == ["Mend a.py", "Mend b.py", "Mend c.py"]


def test_its_model_and_its_stall_time_are_changed(world):
    script = "await agent('Mend ' + found.name, { label: 'fix:' + found.name })"

    played = relaunch(world, script, "--model", "2=opus", "--stall", "2=900")

    assert played.run.agents[1].options == {"model": "opus", "stallMs": 900_000}


class TestACallThatRanOnAGap:
    SCRIPT = "const a = await agent('a'); await agent('Mend ' + a, { label: 'fix:' + a })"

    def test_is_told(self, world):
        dead = play(world, self.SCRIPT, failing("a", "Mend null"))

        assert told(play(world, world.plan(dead, "--tell", f"2={TOLD}"))) == ["Mend <a>"]

    def test_is_kept(self, world):
        dead = play(world, self.SCRIPT, failing("a"))

        assert play(world, world.plan(dead, "--keep", "2")).tasks == ["a"]
        assert world.plan(dead)["outcome"] == "nothing"

    def test_is_skipped(self, world):
        dead = play(world, self.SCRIPT, failing("a", "Mend null"))

        assert play(world, world.plan(dead, "--skip", "2")).tasks == ["a"]


def test_one_call_among_300_is_told(world):
    script = "await parallel([...Array(300).keys()].map(n => () => agent(`${found.name} ${n}`, { label: found.name })))"

    assert told(relaunch(world, script, "--tell", f"252={TOLD}")) == ["Pie chart 250"]
