"""Edit the script, change one call, and lose no choice in silence."""

import json
import os
import random
import shlex

import pytest

from rescue.planner.narrowing.schemas import misfit
from tests.claude.test_endings import subagent
from tests.support.runs import META, FakeRun
from tests.support.simulator import echo, failing, play
from tests.support.terminal import DOWN, ENTER, Terminal
from tests.support.world import RESCUE, actions, call_named

CHAIN = """
const a = await agent('Do teh a', { label: 'a' })
const b = await agent('Do teh b', { label: 'b' })
return [a, b, await agent('c', { label: 'c' })]"""
COUNT = "{ type: 'object', properties: { n: { type: 'number' } }, required: ['n'] }"
COUNTING = f"const got = await agent('count', {{ label: 'count', schema: {COUNT} }})\nreturn agent('use ' + got.n)"


def saved(world, body, name="edited.js"):
    (world.root / name).write_text(META + body)
    return world.root / name


def said(plan):
    return "\n".join(plan["warnings"])


def counts(agent):
    agent.returns({"n": 3}) if agent.prompt == "count" else agent.fails()


def test_results_of_the_whole_chain_can_be_kept(world):
    first = play(world, CHAIN, failing("Do teh b", "c"))
    play(world, world.plan(first), failing("c"))
    plan = world.plan(first, "--script", saved(world, CHAIN.replace("teh", "the")), "--keep", "a", "--keep", "b")
    assert [call["edit"] for call in plan["calls"]] == ["changed", "changed", "kept"]
    last = play(world, plan)
    assert (last.tasks, last.result) == (["c"], ["<Do teh a>", "<Do teh b>", "<c>"])


@pytest.mark.parametrize("required", [", required: ['n']", ""])
def test_a_result_is_reused_only_if_it_fits_the_new_schema(world, required):
    script = COUNTING.replace(", required: ['n']", required)
    run = play(world, script, counts)
    edited = script.replace("n:", "total:").replace("'n'", "'total'").replace("got.n", "got.total")
    call = call_named(world.plan(run, "--script", saved(world, edited)), "count")
    assert (call["action"], call["changed_options"]) == ("run", ["schema"]) and "total" in call["reason"]


def test_another_changed_option_is_shown_and_the_result_is_reused(world):
    run = play(world, COUNTING, counts)
    plan = world.plan(
        run, "--script", saved(world, COUNTING.replace("label: 'count'", "label: 'count', model: 'haiku'"))
    )
    assert actions(plan)["count"] == "reuse" and "changes the model of count" in said(plan)


def test_the_work_of_a_reworded_call_reaches_it_and_that_of_a_dropped_one_is_named(world):
    run = FakeRun(world, "return agent('build the parser', { isolation: 'worktree' })")
    run.isolated("build the parser").write("parser.py", "half").hits_limit()
    plan = world.plan(run, "--script", saved(world, "\n\nreturn agent('Implement parsing', { isolation: 'worktree' })"))
    assert "no agent gets its work" in said(world.plan(run, "--dry-run", "--script", saved(world, "return 1", "x.js")))
    world.follow_steps(plan, destructive=False)
    assert "git apply" in play(world, plan).prompt_of("Implement parsing")


def test_an_edit_to_the_launched_file_is_offered(world):
    file = saved(world, CHAIN)
    run = play(world, "", failing("c"), script_path=file)
    assert not said(world.plan(run)).count("--script")
    file.write_text(file.read_text().replace("teh", "the"))
    assert f"--script {file}" in said(world.plan(run))


def random_script(tasks):
    steps = []
    for name, (wording, uses, labelled) in tasks.items():
        prompt = f"'{name} {wording}'" + (f" + got.{uses}" if uses in tasks else "")
        steps.append(f"got.{name} = await agent({prompt}{f', {{ label: {name!r} }}' if labelled else ''})")
    return "const got = {}\n" + "\n".join(steps) + "\nreturn got"


def edit_at_random(rng, tasks, fresh):
    name = rng.choice(list(tasks))
    move = rng.choice(["reword", "drop", "add", "label"])
    if move == "drop" and len(tasks) > 1:
        return {other: task for other, task in tasks.items() if other != name}
    if move == "add":
        items = list(tasks.items())
        items.insert(rng.randint(0, len(items)), (f"t{fresh}", ("new", None, rng.random() < 0.5)))
        return dict(items)
    wording, uses, labelled = tasks[name]
    return tasks | {name: (wording, uses, not labelled) if move == "label" else (f"v{fresh}", uses, labelled)}


@pytest.mark.parametrize("seed", range(int(os.environ.get("RESCUE_SEEDS", 25))))
def test_any_deaths_and_edits_give_what_the_edited_script_would(world, seed):
    rng = random.Random(seed)
    tasks = {f"t{n}": ("v0", rng.choice([None, *(f"t{m}" for m in range(n))]), rng.random() < 0.5) for n in range(5)}
    completed = []

    def act(agent):
        completed.append(agent.prompt.partition("\n")[0])
        echo(agent)

    first = play(world, random_script(tasks), act, kill_after=rng.randint(0, 4))
    for life in range(rng.randint(1, 3), 0, -1):
        for change in range(rng.randint(0, 2)):
            tasks = edit_at_random(rng, tasks, 10 * life + change)
        plan = world.plan(first, "--script", saved(world, random_script(tasks)))
        if plan["launch"]:
            last = play(world, plan, act, kill_after=rng.randint(0, 2) if life > 1 else None)

    assert len(completed) == len(set(completed))
    assert last.result == play(world, random_script(tasks)).result


def test_one_call_is_told_and_changed_and_that_outlasts_another_death(world):
    first = play(world, CHAIN, failing("Do teh b", "c"))
    options = {}

    def act(agent):
        options[agent.prompt[0]] = agent.options
        agent.fails()

    plan = world.plan(first, "--tell", "b=Use x=1", "--model", "b=haiku", "--stall", "3=900", "--model", "a=opus")
    assert "a=opus has no effect" in said(plan)
    play(world, plan, act)
    again = play(world, world.plan(first), act)
    assert "Use x=1" in again.prompt_of("Do teh b") and "Use x=1" not in again.prompt_of("c")
    assert (options["D"].get("model"), options["c"].get("stallMs"), options["c"].get("model")) == (
        "haiku",
        900_000,
        None,
    )


def test_a_call_that_never_started_can_be_steered(world):
    run = play(world, "const a = await agent('a'); return agent('after ' + a, { label: 'next' })", kill_after=0)
    assert "be brief" in play(world, world.plan(run, "--tell", "next=be brief")).prompts[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_answer_by_hand_is_used_now_and_after_another_death(world, encoding):
    first = play(world, COUNTING, failing("count"))
    (file := world.root / "answer.json").write_text('{"n": 7}\r\n', encoding=encoding)
    assert play(world, world.plan(first, "--answer", f"count={file}"), failing("use 7")).tasks == ["use 7"]
    file.unlink()
    assert play(world, world.plan(first)).tasks == ["use 7"]


@pytest.mark.parametrize(
    ("text", "fault"), [('{"n": "x"}', "n: 'x' is not of type"), ("7,", "not JSON"), ("", "empty")]
)
def test_an_answer_that_does_not_fit_is_refused(world, text, fault):
    run = play(world, COUNTING, failing("count"))
    (file := world.root / "answer.json").write_text(text)
    assert fault in world.rescue("plan", run.id, "--yes", "--answer", f"count={file}", status=2).stderr


def test_max_calls_caps_a_relaunch_and_the_next_plan_has_the_rest(world):
    run = play(world, "return parallel([...'abcde'].map(x => () => agent(x)))", kill_after=1)
    assert play(world, world.plan(run, "--max-calls", "2")).tasks == ["b", "c"]
    assert play(world, world.plan(run)).tasks == ["d", "e"]


def test_a_plan_that_drops_choices_gives_the_line_that_keeps_them(world):
    run = play(world, CHAIN, failing("Do teh b", "c"))
    chosen = world.plan(run, "--note", "Never touch prod", "--skip", "b")["choices"]
    line = said(world.plan(run)).partition("To keep that: rescue ")[2].partition("\n")[0]
    kept = world.json(*shlex.split(line))
    assert kept["choices"] == chosen and "drops" not in said(kept)


def test_a_skip_that_will_make_the_script_throw_says_so(world):
    script = "const [a, b] = await parallel([...'ab'].map(x => () => agent(x))); return a.length + b.length"
    run = play(world, script, kill_after=0)
    assert "With --skip, the script will throw" in said(world.plan(run, "--skip", "a"))


def test_status_strict_exits_4_until_the_rescue_is_done(world):
    run = play(world, CHAIN, failing("c"))
    plan = world.plan(run)
    world.rescue("status", "--strict", status=4)
    play(world, plan)
    assert "is done" in world.rescue("status", "--strict").output


def test_edit_names_a_line_of_the_copy_and_goes_on_from_that_edit(world):
    run = play(world, CHAIN, failing("c"))
    line = (META + CHAIN).split("\n").index("const b = await agent('Do teh b', { label: 'b' })") + 1
    world.env["EDITOR"] = "sed -i.bak -e 's/const b =/const b = =/' -e 's/teh a/the a/'"
    error = world.rescue("edit", run.id, status=1).stderr
    assert "edited.js" in error and f"line {line})" in error

    world.env["EDITOR"] = "sed -i.bak 's/= =/=/'"
    assert actions(world.json("edit", run.id)) == {"a": "run", "b": "reuse", "c": "run"}
    assert "edited.js" in said(world.plan(run)).partition("To keep that")[2]


def test_edit_asks_about_the_changed_calls(world):
    run = play(world, CHAIN, failing("c"))
    terminal = Terminal([RESCUE, "edit"], world.repo, world.env | {"EDITOR": "sed -i.bak 's/teh a/the a/'"})
    terminal.at("1 changed: a").at("Keep the recorded result", DOWN, ENTER).finish()
    assert play(world, json.loads(next(world.repo.glob(".claude/rescue/*/plan.json")).read_text())).tasks == ["c"]
    assert run.result[0] == "<Do teh a>"


def told(plan):
    return {call["label"]: call["told"] for call in plan["calls"] if call["told"]}


def edit(world, run, change, *words):
    world.env["EDITOR"] = f'sed -i.bak "{change}"'
    return world.json("edit", run.id, *words)


def test_a_choice_by_number_never_passes_to_another_call_after_a_relaunch(world):
    script = "return parallel([...'ab'].map(x => async () => agent('two ' + x + await agent('one ' + x))))"
    run = play(world, script, kill_after=0)
    plan = world.plan(run, "--tell", "3=only for a")
    play(world, plan, pick=lambda waiting: [ask for ask in waiting if "one" in ask["prompt"][:3]][-1], kill_after=2)
    again = world.plan(run)
    assert not told(again) and "No longer in force" in said(again) and "only for a" in said(again)


def test_a_choice_by_number_follows_its_call_through_an_edit(world):
    run = play(world, "await agent('a'); await agent('b'); await agent('c'); await agent('d')", kill_after=1)
    world.plan(run, "--tell", "3=only for c", "--skip", "4")
    plan = edit(world, run, "s/await agent('c')/await agent('new'); &/")
    assert told(plan) == {"c": "only for c"} and (actions(plan)["c"], actions(plan)["d"]) == ("run", "skip")

    plan = edit(world, run, "s/await agent('c');//")
    assert "No longer in force" in said(plan) and "only for c" in said(plan)


def test_edit_keeps_the_args_of_the_last_plan(world):
    run = play(world, "await agent('a' + args.x); await agent('c')", failing("c"), args={"x": 1})
    world.plan(run, "--args", '{"x": 2}')
    assert play(world, edit(world, run, "s/'c'/'d'/")).tasks == ["a2", "d"]


def test_a_keep_outlasts_another_edit_unless_that_changes_its_prompt(world):
    run = play(world, CHAIN, failing("c"))
    edit(world, run, "s/teh a/the a/", "--keep", "a")
    assert actions(edit(world, run, "s/teh b/the b/")) == {"a": "reuse", "b": "run", "c": "run"}
    assert actions(edit(world, run, "s/the a/another thing/"))["a"] == "run"


def test_a_keep_outlasts_a_relaunch_but_not_a_new_prompt(world):
    run = play(world, CHAIN, failing("c"))
    play(world, edit(world, run, "s/teh/the/", "--keep", "a", "--keep", "b"), failing("c"))
    assert actions(edit(world, run, "s/'c',/'cc',/")) == {"a": "reuse", "b": "reuse", "c": "run"}
    assert play(world, edit(world, run, "s/Do the b/Another thing/")).tasks == ["Another thing", "cc"]


def test_edit_starts_from_the_script_of_the_last_plan_if_that_is_newer(world):
    run = play(world, CHAIN, failing("c"))
    edit(world, run, "s/teh a/the a/")
    world.plan(run, "--script", saved(world, CHAIN.replace("'c',", "'other',")))
    assert play(world, edit(world, run, "s/other/other still/")).tasks == ["other still"]


def test_an_edit_that_throws_only_after_a_live_result_is_warned_of(world):
    run = play(world, "await agent('a'); await agent('b' + args.charts.length)", kill_after=0, args={"charts": []})
    assert "the edited script threw" in said(edit(world, run, "s/charts/graphs/"))


def test_a_spare_vote_is_not_taken_for_the_call_that_now_has_its_place(world):
    script = "const votes = await parallel([1, 2, 3].map(() => () => agent('vote'))); return agent('sum')"
    plan = edit(world, play(world, script, kill_after=2), "s/1, 2, 3/1/")
    assert [call["edit"] for call in plan["calls"]] == ["kept", "dropped", "dropped", "new"]


def test_a_call_cannot_be_both_answered_and_skipped(world):
    run = play(world, CHAIN, failing("c"))
    words = ("--answer", f"c={saved(world, '')}", "--skip", "c")
    assert "both --skip and --answer" in world.rescue("plan", run.id, "--yes", *words, status=2).stderr


def test_the_line_that_keeps_dropped_choices_can_be_copied_whole(world):
    run = play(world, CHAIN, failing("c"))
    world.plan(run, "--note", "Never touch prod, whatever the ticket says about it")
    terminal = Terminal([RESCUE, "plan", "--yes"], world.repo, world.env, columns=120)
    terminal.finish()
    assert f"  rescue plan {run.id} --yes --note 'Never touch prod, whatever the ticket says about it'" in terminal.rows


def test_a_new_schema_is_seen_behind_a_call_that_an_earlier_plan_kept(world):
    def act(agent):
        echo(agent) if agent.prompt.endswith("start") else counts(agent)

    script = "await agent('teh start', { label: 'start' })\n" + COUNTING.replace(", required: ['n']", "")
    run = play(world, script, act, kill_after=1)
    play(world, edit(world, run, "s/teh/the/", "--keep", "start"), act)
    plan = edit(world, run, "s/{ n:/{ total:/; s/got.n/got.total/")
    assert (actions(plan)["start"], call_named(plan, "start")["edit"]) == ("reuse", "kept")
    assert (actions(plan)["count"], call_named(plan, "count")["changed_options"]) == ("run", ["schema"])


def test_a_call_kept_after_a_gap_stays_kept_through_an_edit_of_another(world):
    script = "const a = await agent('a'); await agent('b' + a, { label: 'b' }); return agent('c', { label: 'c' })"
    run = play(world, script, failing("a", "c"))
    play(world, world.plan(run, "--keep", "b"), kill_after=0)
    assert play(world, edit(world, run, "s/'c',/'cc',/")).tasks == ["a", "cc"]


def test_flags_that_a_brief_cannot_heed_are_named(world):
    folder = world.config / "projects/-repo/session/subagents"
    subagent(folder, "one", "a task", {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "ls"}})
    assert "heeds neither" in said(world.plan(str(folder.parent), "--repo", world.repo, "--max-calls", "1"))


def test_calls_whose_labels_hold_an_equals_sign_each_keep_what_they_were_told(world):
    script = "return parallel([1, 2].map(n => () => agent('do ' + n, { label: 'n=' + n })))"
    run = play(world, script, failing("do 1", "do 2"))
    play(world, world.plan(run, "--tell", "n=1=first"), lambda agent: agent.fails())
    plan = world.plan(run, "--tell", "n=2=second")
    assert {call["label"]: call["told"] for call in plan["calls"]} == {"n=1": "first", "n=2": "second"}


@pytest.mark.parametrize(
    ("schema", "fits", "does_not"),
    [
        ({"type": "string", "pattern": r"^\p{L}+$"}, "Żółw", "42"),
        ({"type": "string", "pattern": r"^(?<year>\d{4})-\k<year>$"}, "2026-2026", "2026-2027"),
        ({"type": "integer", "nullable": True}, None, "7"),
        (
            {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": r"\p{L}", "items": {"$ref": "#"}},
            ["é"],
            ["1"],
        ),
        ({"patternProperties": {r"^\p{Lu}": {"type": "integer"}}, "additionalProperties": False}, {"É": 1}, {"é": 1}),
    ],
)
def test_a_schema_is_read_as_the_runtime_reads_it(schema, fits, does_not):
    assert misfit(fits, schema) == ""
    assert misfit(does_not, schema) not in ("", "the schema cannot be checked")
