"""Nothing is done twice: which calls a narrowed script starts, and what it tells them."""

import itertools
import json
import shutil
from pathlib import Path

import pytest

from rescue.claude.transcripts.prompts import fingerprint
from rescue.planner.replay.sandbox import Replayer
from rescue.planner.replay.source import prelude
from tests.support.runs import META, FakeRun
from tests.support.simulator import echo, failing, play
from tests.support.world import actions, call_named

SUMMARY = """
const found = await parallel(['a', 'b', 'c'].map(x => () => agent('find ' + x)))
const checked = await parallel(found.filter(Boolean).map(it => () => agent('check ' + it)))
return agent('sum up\\n' + checked.join()%s)"""
LABELLED = SUMMARY % ", { label: 'summary' }"


def rescue(world, first, *flags, **options):
    return play(world, world.plan(first, *flags), **options)


def files_an_issue(agent):
    if agent.prompt.startswith("sum up"):
        agent.run.world.github  # noqa: B018
        agent.bash("gh issue create --title Findings")
    echo(agent)


def test_only_the_gaps_run_and_the_result_is_whole(world):
    script = "phase('One'); return pipeline(args.items, x => agent('do ' + x), r => agent('check ' + r))"
    first = play(world, script, failing("do 2", how="hits_limit"), args={"items": [1, 2, 3]})

    plan = world.plan(first)
    second = play(world, plan)

    assert second.prompts == ["do 2", "check <do 2>"]
    assert second.result == ["<check <do 1>>", "<check <do 2>>", "<check <do 3>>"]
    assert second.logs == ["rescue: no call is missing."]
    assert call_named(plan, "check <a result>")["foreseen"] and plan["tokens_saved"] == 4000
    assert world.plan(first)["launch"] is None


def test_the_original_is_embedded_unchanged_and_the_same_input_gives_the_same_bytes(world):
    body = "\n/* é */ const args = 1, agent2 = agent\r\nreturn agent2(`a\n${args}`) // the end"
    first = play(
        world,
        "// A comment\nexport const meta =\n{ name: 'n', description: 'd', phases: [{ title: 'P' }] }" + body,
        failing("a"),
    )
    path = Path(world.plan(first)["launch"]["scriptPath"])
    written = path.read_bytes()

    assert body.encode() in written and written.replace("é".encode(), b"").isascii()
    assert Replayer(written.decode()).meta() == {
        "name": "n-rescue",
        "description": "0 calls reused, 1 to run",
        "phases": [{"title": "P"}],
    }
    assert rescue(world, first, kill_after=0).prompts == ["a\n1"] and path.read_bytes() == written


class TestAfterAGap:
    @pytest.mark.parametrize("script", [LABELLED, SUMMARY % ""], ids=["labelled", "unlabelled"])
    def test_a_changed_prompt_runs_again_and_is_told_what_it_published(self, world, script):
        second = rescue(world, play(world, script, failing("find b", otherwise=files_an_issue)))
        assert second.tasks == ["find b", "check <find b>", "sum up"]
        own, other = second.prompt_of("sum up"), second.prompt_of("check <find b>")
        assert own.startswith("sum up\n<check <find a>>,<check <find b>>,<check <find c>>\n\n[rescue")
        assert "Continue it; do not create another.\n- issue https://github.com/acme/widgets/issues/1" in own
        assert "Continue it" not in other and "issues/1" in other

    def test_an_unchanged_prompt_is_reused_and_flagged(self, world):
        plan = world.plan(play(world, LABELLED, failing("find b")))
        assert [call["label"] for call in plan["calls"] if call["after_gap"] and call["action"] == "reuse"] == [
            "check <find a>",
            "check <find c>",
        ]

    @pytest.mark.parametrize("script", [LABELLED, SUMMARY % ""], ids=["labelled", "unlabelled"])
    def test_keep_trusts_a_result_although_its_prompt_changes(self, world, script):
        second = rescue(world, play(world, script + ".then(agent)", failing("find b")), "--keep", "sum*")
        assert second.tasks == ["find b", "check <find b>"]

    def test_skip_leaves_the_gap_so_that_nothing_after_it_changes(self, world):
        second = rescue(world, play(world, LABELLED, failing("find b")), "--skip", "2")
        assert (second.tasks, second.result) == ([], "<sum up>")

    def test_a_call_that_never_started_can_be_skipped(self, world):
        first = play(world, "return [await agent('a'), await agent('b'), await agent('c')]", kill_after=0)
        second = rescue(world, first, "--skip", "b", act=failing("c"))
        assert second.tasks == ["a", "c"]
        assert rescue(world, second).result == ["<a>", None, "<c>"]

    def test_rerun_runs_a_completed_call_and_only_what_it_changes(self, world):
        first = play(world, LABELLED)
        assert rescue(world, first, "--rerun", "find a").tasks == ["find a"]

    @pytest.mark.parametrize(("edits", "expected"), [(True, ["fix b", "review"]), (False, ["fix b"])])
    def test_a_review_runs_again_only_if_the_gaps_like_edited_the_checkout(self, world, edits, expected):
        def act(agent):
            if agent.prompt in ("fix a", "changelog") and edits:
                agent.write(f"{agent.prompt}.txt", "x")
            echo(agent)

        script = "for (const x of 'abc') await agent('fix ' + x); await agent('review'); await agent('changelog')"
        script = script if edits else script.replace("; await agent('changelog')", "")
        assert rescue(world, play(world, script, failing("fix b", otherwise=act))).tasks == expected

    def test_a_call_that_published_through_a_script_is_no_review(self, world):
        world.env["GH_REPO"] = "acme/widgets"

        def act(agent):
            if agent.prompt == "edit":
                agent.write("a.py", "x").fails()
            else:
                echo(agent.claims_to_run("./file-bug", "https://github.com/acme/widgets/issues/1"))

        assert rescue(world, play(world, "await agent('edit'); await agent('report')", act)).tasks == ["edit"]

    @pytest.mark.parametrize(
        "wanted", ["Boolean", "it => it?.startsWith('<find')"], ids=["seen", "hidden by the stand-in"]
    )
    def test_a_label_that_counts_places_leads_neither_a_note_nor_a_kept_result_astray(self, world, wanted):
        script = f"""const found = await parallel(['a', 'b', 'c'].map(x => () => agent('find ' + x)))
        return parallel(found.filter({wanted}).map((it, n) => () => agent('fix ' + it, {{ label: 'fix-' + n }})))"""

        def act(agent):
            agent.bash("true").hits_limit() if agent.prompt in ("find a", "fix <find c>") else echo(agent)

        second = rescue(world, play(world, script, act), "--keep", "fix-0")
        assert second.result == ["<fix <find a>>", "<fix <find b>>", "<fix <find c>>"]
        assert "handoff/" in second.prompt_of("fix <find c>") and second.prompt_of("fix <find a>") == "fix <find a>"


class TestRetries:
    @pytest.mark.parametrize(
        ("retry", "failures", "how"),
        [
            ("await agent('job') ?? await agent('job\\nagain')", 1, "fails"),
            ("await agent('job') ?? await agent('job')", 1, "fails"),
            ("await agent('job').catch(() => agent('Retry:\\njob'))", 1, "gives_no_output"),
            (
                "await (async () => { for (let n = 0;; n++) { "
                "const r = await agent('job' + (n ? `\\ntry ${n}` : '')); if (r) return r } })()",
                2,
                "fails",
            ),
        ],
    )
    def test_a_retry_that_worked_is_the_work_done(self, world, retry, failures, how):
        turns = itertools.count(1)

        def act(agent):
            turn = next(turns)
            getattr(
                agent, how
            )() if turn <= failures else agent.hits_limit() if "report" in agent.prompt else agent.returns("PR")

        second = rescue(world, play(world, f"return agent('report ' + ({retry}))", act))
        assert second.tasks == ["report PR"]

    def test_a_run_whose_only_failure_was_retried_needs_nothing(self, world):
        first = play(world, "return await agent('job') ?? agent('again job')", failing("job"))
        assert world.plan(first)["outcome"] == "nothing"

    @pytest.mark.parametrize(
        "loop",
        [
            "for (const p of ['job', 'job two']) await agent(p)",
            "for (const p of ['job', 'job two']) JSON.parse(await agent(p) && '1')",
            "let p = 'job'; for (const _ of [1, 2]) p += ' ' + await agent(p)",
        ],
    )
    def test_the_next_item_of_a_loop_is_no_retry(self, world, loop):
        assert rescue(world, play(world, loop, failing("job"))).tasks[0] == "job"

    def test_what_a_failed_retry_published_goes_to_the_first_try(self, world):
        def act(agent):
            agent.fails() if agent.prompt == "job" else agent.opens_pr("x").hits_limit()

        plan = world.plan(play(world, "return await agent('job') ?? agent('job\\nagain')", act))
        assert actions(plan) == {"job": "run"}
        assert "Continue it" in play(world, plan).prompts[0]


class TestEqualPrompts:
    def numbered(self, fail):
        turns = itertools.count(1)
        return lambda agent: agent.fails() if (turn := next(turns)) in fail else agent.returns(f"v{turn}")

    def test_recorded_results_are_handed_out_first_and_once(self, world):
        act = self.numbered({2})
        first = play(world, "return parallel([0, 1, 2].map(() => () => agent('vote')))", act)
        assert rescue(world, first, act=act).result == ["v1", "v3", "v4"]

    def test_unless_later_prompts_say_which_was_which(self, world):
        first = play(
            world, "return pipeline([0, 1, 2], () => agent('vote'), (v, i) => agent(`${i} ${v}`))", self.numbered({2})
        )
        assert rescue(world, first).tasks == ["vote", "1 <vote>"]

    @pytest.mark.parametrize("option", ["label", "model", "effort"])
    def test_labels_and_options_tell_them_apart(self, world, option):
        act = self.numbered({1})
        first = play(world, f"return parallel(['x', 'y'].map(it => () => agent('vote', {{ {option}: it }})))", act)
        assert rescue(world, first, act=act).result == ["v3", "v2"]

    def test_a_label_that_shifts_does_not_cost_a_result(self, world):
        script = """const found = await parallel(['a', 'b'].map(x => () => agent(x)))
        await parallel(found.filter(Boolean).map((it, n) => () => agent('check ' + it, { label: 'check:' + n })))"""
        second = rescue(world, play(world, script, failing("a")), act=failing("check <a>"))
        assert second.tasks == ["a", "check <a>"]
        assert rescue(world, second).tasks == ["check <a>"]


def test_results_are_released_in_the_order_in_which_they_arrived(world):
    script = (
        "let n = 0; await pipeline([...'abc'], x => agent(x), (_, x) => agent(`${x} came ${++n}`)); return agent('end')"
    )
    first = play(world, script, failing("end"), pick=lambda waiting: waiting[-1])
    assert "c came 1" in first.tasks and rescue(world, first).tasks == ["end"]


class TestChildren:
    @pytest.fixture
    def first(self, world):
        (world.repo / "child.js").write_text(META + "return parallel([1, 2].map(n => () => agent(args + n)))")
        script = f"const ref = {{ scriptPath: '{world.repo}/child' + '.js' }}\n"
        script += "return [await workflow(ref, 'x'), await workflow(ref, 'y')]"
        return play(world, script, failing("y1"))

    def test_they_are_narrowed_and_embedded(self, world, first):
        plan = world.plan(first)
        (world.repo / "child.js").unlink()
        second = play(world, plan, failing("y1"))
        assert second.tasks == ["y1"]
        assert rescue(world, second).result == [["<x1>", "<x2>"], ["<y1>", "<y2>"]]

    def test_a_missing_one_is_named(self, world, first):
        (world.repo / "child.js").unlink()
        assert "child.js was not found, so it is not narrowed" in world.plan(first)["warnings"][0]

    def test_one_is_found_by_name(self, world):
        (world.config / "workflows").mkdir()
        (world.config / "workflows/file.js").write_text(META + "return [await agent('a'), await agent('b')]")
        run = FakeRun(world, "return workflow('ship')")
        run.agent("a").returns("A")
        assert rescue(world, run).result == ["A", "<b>"]


class TestAChainOfRescues:
    SCRIPT = "return parallel([...'abcd'].map(x => () => agent(x, { label: x, isolation: 'worktree' })))"

    def test_the_newest_run_is_planned_as_one_flat_script(self, world):
        first = play(world, self.SCRIPT, failing("b", "c", "d"))
        second = rescue(world, first, act=failing("c", "d"))
        third = rescue(world, first, act=failing("d"))
        plan = world.plan(second)

        assert plan["chain"] == [first.id, second.id, third.id] and plan["run_id"] == third.id
        assert [(call["number"], call["label"]) for call in plan["calls"]] == list(enumerate("abcd", 1))
        assert Path(plan["launch"]["scriptPath"]).read_text().count("function narrow(") == 1
        last = play(world, plan)
        assert (last.tasks, last.result) == (["d"], ["<a>", "<b>", "<c>", "<d>"])
        assert "its rescue" in world.rescue("plan", first.id, "--yes").stdout

    def test_results_outlive_the_files_of_the_first_run(self, world):
        first = play(world, self.SCRIPT, failing("c", "d"))
        second = rescue(world, first, act=failing("d"))
        shutil.rmtree(first.run.home)
        last = rescue(world, second)
        assert (last.tasks, last.result) == (["d"], ["<a>", "<b>", "<c>", "<d>"])

    def test_a_killed_rescue_is_followed_even_when_its_folder_is_gone(self, world):
        first = play(world, self.SCRIPT, failing("c", "d"))
        rescue(world, first, kill_after=1)
        shutil.rmtree(world.repo / ".claude/rescue")
        assert rescue(world, first).tasks == ["d"]

    def test_choices_are_kept(self, world):
        first = play(world, self.SCRIPT, failing("c", "d"))
        second = rescue(world, first, "--rerun", "a", "--skip", "c", "--note", "Use v2.", act=failing("a", "d"))
        last = rescue(world, second)
        assert last.tasks == ["a", "d"] and "Use v2." in last.prompts[0]

    @pytest.mark.parametrize("restored", [False, True])
    def test_salvage_goes_on_until_somebody_has_used_it(self, world, restored):
        first = play(
            world,
            self.SCRIPT,
            failing("a", "b", "c", otherwise=lambda it: it.bash("git switch -qc d && echo 1 >one").hits_limit()),
        )
        plan = world.plan(first, "--skip", "[abc]")
        world.follow_steps(plan)

        def act(agent):
            for line in [*plan["salvage"][0]["restore"].split("\n"), "echo 2 >two"] * restored:
                agent.bash(line)
            agent.hits_limit()

        play(world, plan, act)
        again = world.plan(first)
        world.follow_steps(again)
        shutil.rmtree(plan["out_dir"])
        (carried,) = [item for item in again["salvage"] if item["restore"]]
        assert world.sh("git status --short", world.restore(carried)).split()[1::2] == ["one", "two"][: 1 + restored]


def test_of_several_results_the_set_with_most_reuse_is_taken(world):
    script = (
        "const url = await agent('file'); await agent('link ' + url); await agent('tell ' + url); await agent('end')"
    )
    run = FakeRun(world, script)
    for url, prompts in (("one", ["link one", "tell one"]), ("two", ["link two"])):
        run.agent("file").returns(url)
        for prompt in prompts:
            run.agent(prompt).returns("ok")
        run.launch()
    plan = world.plan(run)
    assert len(call_named(plan, "file")["attempts"]) == 2 and actions(plan)["link two"] == "skip"
    assert play(world, plan).tasks == ["end"]


class TestNotDyingAgain:
    MANY = "return parallel(Array.from({ length: 30 }, (_, n) => () => agent('t' + n)))"

    def first(self, world):
        run = FakeRun(world, self.MANY)
        run.agent("t0").returns("ok")
        return run

    def test_calls_are_handed_over_a_few_at_a_time(self, world):
        assert rescue(world, self.first(world)).most_at_once == 16
        assert rescue(world, self.first(world), "--max-parallel", "3").most_at_once == 3

    def test_the_default_rises_to_the_first_runs_peak(self, world):
        assert world.plan(play(world, self.MANY, failing("t29")))["max_parallel"] == 30

    def test_after_nulls_in_a_row_the_rest_wait_for_the_next_plan(self, world):
        first = self.first(world)
        second = rescue(world, first, "--max-parallel", "1", "--stop-after", "3", act=lambda agent: agent.hits_limit())
        assert (second.tasks, second.result, second.error) == (["t1", "t2", "t3"], ["ok"] + [None] * 29, "")
        assert second.logs[1] == "rescue: 3 still missing: t1, t2, t3" and second.logs[2].startswith(
            "rescue: 26 not started: t4,"
        )
        assert len(rescue(world, first).tasks) == 29

    def test_a_success_resets_the_count(self, world):
        act = failing(*(f"t{n}" for n in range(1, 30, 2)))
        assert len(rescue(world, self.first(world), "--max-parallel", "1", "--stop-after", "2", act=act).tasks) == 29

    def test_a_script_that_retries_for_ever_ends_without_a_throw(self, world):
        first = play(world, "let r; while (!r) r = await agent('job')", kill_after=0)
        second = rescue(world, first, act=lambda agent: agent.hits_limit())
        assert (len(second.tasks), second.error) == (5, "")

    def test_a_limit_that_has_not_reset_is_warned_of_with_an_estimate(self, world):
        first = play(world, LABELLED, lambda it: it.hits_limit(7200) if it.prompt == "find b" else echo(it))
        output = world.rescue("plan", first.id, "--yes").stdout
        assert "The limit has not reset yet" in output and "The rest will take about 3,000." in output


def test_a_note_that_finds_nobody_is_logged(world):
    script = "if (await agent('a') !== 'skip it') await agent('b')"
    first = play(world, script, lambda it: it.fails() if it.prompt == "a" else it.bash("true").hits_limit())
    assert "rescue: notes that found nobody: b" in rescue(world, first, act=lambda it: it.returns("skip it")).logs


def test_agents_in_flight_finish_even_if_the_script_throws(world):
    first = play(world, "await Promise.all([agent('a').then(JSON.parse), agent('b')])", kill_after=0)
    second = rescue(world, first)
    assert "SyntaxError" in second.error
    plan = world.plan(second)
    assert (plan["outcome"], actions(plan)) == ("script_error", {"a": "reuse", "b": "reuse"})

    mended = Path(plan["out_dir"], "original.js")
    mended.write_text(mended.read_text().replace(".then(JSON.parse)", "").replace("await", "return"))
    assert rescue(world, second, "--script", mended).result == ["<a>", "<b>"]
    assert "JSON.parse" not in mended.read_text()


HOSTILE = (
    "`${x}` */ </script> \\u0041 \\\n '\" \x1b[31m \u2028 \u202e é 😀 \ud83d \0 Date.now() new Date() Math.random()"
)


@pytest.mark.parametrize("repeats", [1, 100, 20_000])
def test_output_stays_data_and_the_script_stays_approvable(world, repeats):
    outputs = [{"text": HOSTILE * repeats, HOSTILE * 30: [1.5, None]}, json.loads('{"__proto__": {"a": 1}}'), HOSTILE]
    run = FakeRun(
        world,
        "return [args, await agent('a'), await agent('b'), await agent('c'), await agent('d')]",
        [HOSTILE * repeats],
    )
    for prompt, output in zip("abc", outputs, strict=True):
        run.agent(prompt, label=HOSTILE).returns(output)

    plan = world.plan(run)

    script = Path(plan["launch"]["scriptPath"]).read_text()
    assert len(script) <= 190_000 and max(map(len, script.split("\n"))) <= 2000
    for path in Path(plan["out_dir"]).rglob("*.js"):
        text = path.read_text()
        assert len(text) < 524_288 and text.isascii() and text.replace("\n", "").isprintable()
        assert not any(refused in text for refused in ("Date.now", "new Date", "Math.random"))
    second = play(world, plan, failing("d"))
    assert second.result == [[HOSTILE * repeats], *outputs, None]
    shutil.rmtree(run.home)
    assert rescue(world, second).result == [[HOSTILE * repeats], *outputs, "<d>"]


def test_an_original_that_is_too_long_to_approve_is_pointed_out(world):
    first = play(world, f"return agent('a') // {'x' * 3000}", failing("a"))
    assert "a terminal cannot approve it" in world.plan(first)["warnings"][-1]


@pytest.mark.parametrize(
    "text", ["", "plain", HOSTILE, "a\r\nb\rc\x0b\x0c\x1c\x85\u2029", "\0\0", "\udc00x" + "é" * 5000]
)
def test_python_and_the_prelude_agree_on_fingerprints(text):
    assert (
        Replayer(f"{prelude()}\nreturn fingerprint(args)", json.dumps(text)).play().result == f'"{fingerprint(text)}"'
    )


def test_the_dry_run_refuses_a_script_that_goes_round_the_prelude(world):
    first = play(world, "return [await Function('return agent')()('a'), await agent('b')]", failing("b"))
    assert "would start a again" in world.rescue("plan", first.id, "--yes", status=1).stderr
    assert not (world.repo / ".claude").exists()


@pytest.mark.parametrize("prompt", ["'n ' + (1234.5).toLocaleString()", "new Intl.NumberFormat().format(1)"])
def test_transcripts_outrank_a_replay_that_differs_from_the_runtime(world, prompt):
    run = FakeRun(world, f"await agent({prompt}, {{ label: 'count' }}); await agent('last')")
    run.agent("n 1,234.5", "count").returns("ok")
    run.agent("last").hits_limit()
    plan = world.plan(run.ends())
    assert actions(plan) == {"count": "reuse", "last": "run"} and call_named(plan, "count")["unproven"]
    assert fingerprint("n 1,234.5") in Path(plan["launch"]["scriptPath"]).read_text()


def test_a_finished_rescue_needs_nothing_even_if_its_script_cannot_be_replayed(world):
    run = FakeRun(world, "new Intl.NumberFormat(); await agent('a')")
    run.agent("a").claims_to_run("git push origin x").hits_limit()
    second = FakeRun(world, script_path=world.plan(run.ends())["launch"]["scriptPath"])
    second.agent("a").returns("done").run.ends()
    assert world.plan(run)["outcome"] == "nothing"


def test_a_blank_result_is_logged_as_missing(world):
    second = rescue(world, play(world, "await agent('a')", failing("a")), act=lambda agent: agent.returns(" "))
    assert second.logs[0] == "rescue: 1 still missing: a"


def test_a_script_that_reads_its_budget_gets_a_warning(world):
    first = play(world, "if (budget.remaining() > 5) await agent('a')", failing("a"))
    assert "same budget" in world.plan(first)["warnings"][0]


@pytest.mark.parametrize("seen", ['{"n": 1}', {"n": 1}])
def test_args_keep_the_type_that_the_script_saw(world, seen):
    run = FakeRun(world, "await agent(typeof args); return agent('last').then(() => args)", '{"n": 1}')
    run.agent("string" if isinstance(seen, str) else "object").returns("ok")
    second = rescue(world, run)
    assert (second.tasks, second.result) == (["last"], seen)
