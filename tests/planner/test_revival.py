"""Which killed agents the plan revives, and how a revived conversation counts. tests/drill revives real ones."""

import json
import sys
import time
import uuid
from pathlib import Path

import pytest

from rescue.claude.runs.resets import reset_time
from tests.support.runs import FakeRun, append, iso
from tests.support.simulator import echo, play
from tests.support.world import actions, call_named

ISOLATED = "return agent('a', { isolation: 'worktree' })"


def works_then(how="hits_limit", *tasks, command="ls"):
    def act(agent):
        if agent.prompt.split()[0] in (tasks or ("a",)):
            return getattr(agent.bash(command), how)()
        return echo(agent)

    return act


def start_of(world, run, *flags, label="a"):
    call = call_named(world.plan(run, *flags), label)
    return call["start"] if call["start"] == "revive" else call["start_reason"]


def revive(world, agent, result, *tool_calls, cut_off_start=""):
    """Leave what `rescue finish` does when this agent has gone on and returned `result`."""
    attempt = f"r{uuid.uuid4().hex[:16]}"
    folder = world.repo / ".claude/rescue" / agent.run.id / "revived" / attempt
    start = {"session": "s", "config": str(world.config), "at": time.time(), "attempt": attempt, "revives": agent.id}
    append(folder / "start.json", start)
    append(folder / "output.jsonl", {"type": "result", "is_error": False, "result": result})
    (folder / "transcript.jsonl").write_bytes(agent.transcript.read_bytes())
    turns = [("user", f"[rescue: going on as {attempt}]")]
    for number, (command, output) in enumerate(tool_calls):
        turns.append(
            ("assistant", [{"type": "tool_use", "id": f"u{number}", "name": "Bash", "input": {"command": command}}])
        )
        turns.append(("user", [{"type": "tool_result", "tool_use_id": f"u{number}", "content": output}]))
    messages = [(role, {"content": content}) for role, content in turns]
    if cut_off_start:
        messages.append(("assistant", {"content": cut_off_start, "stop_reason": "max_tokens"}))
    for role, message in [*messages, ("assistant", {"content": result})]:
        append(folder / "transcript.jsonl", {"type": role, "message": message, "timestamp": iso(time.time())})


@pytest.mark.parametrize(
    ("death", "expected"),
    [
        (lambda agent: agent.bash("ls").hits_limit(), "revive"),
        (lambda agent: agent.claims_to_run("make", None), "revive"),
        (lambda agent: agent.bash("ls").fails("API Error: 529 Overloaded"), "revive"),
        (lambda agent: agent.bash("ls").fails("Invalid API key · Please run /login"), "revive"),
        (lambda agent: agent.hits_limit(), "it had done no work yet"),
        (lambda agent: agent.bash("ls").fails("Prompt is too long: 215003 tokens"), "its own conversation may be why"),
        (lambda agent: agent.bash("ls").fails(), "its own conversation may be why"),
        (lambda agent: agent.bash("ls").gives_no_output(), "its own conversation may be why"),
        (lambda agent: agent.write(".claude/logs/run.log", "x").hits_limit(), "revive"),
        (lambda agent: agent.write(".mcp.json", "{}").hits_limit(), "revive"),
        (lambda agent: agent.says("Let me think.").hits_limit(), "it had done no work yet"),
    ],
)
@pytest.mark.parametrize("isolated", [False, True])
def test_it_depends_on_how_it_died_and_what_it_did(world, death, expected, isolated):
    run = FakeRun(world, ISOLATED if isolated else "return agent('a')")
    death(run.isolated("a") if isolated else run.agent("a"))
    assert start_of(world, run).startswith(expected)


@pytest.mark.parametrize(
    ("since", "expected"),
    [
        ("echo mine >other.txt", "revive"),
        ("git add -A && git commit -qm kept", "revive"),
        ("git stash -qu", "its edits are no longer as it left them"),
        ("git restore README.md", "its edits are no longer as it left them: README.md"),
        ("rm new.txt", "its edits are no longer as it left them: new.txt"),
        ("git switch -qc elsewhere", "it worked on main|its worktree is now on elsewhere"),
    ],
)
@pytest.mark.parametrize("isolated", [False, True])
def test_it_depends_on_what_became_of_its_folder(world, since, expected, isolated):
    run = FakeRun(world, ISOLATED if isolated else "return agent('a')")
    agent = run.isolated("a") if isolated else run.agent("a")
    agent.edit("README.md", "widgets", "gadgets").bash("echo 1 >new.txt; touch gone; rm gone").hits_limit()
    world.sh(f"sleep .1; {since}", agent.cwd)
    assert start_of(world, run).startswith(tuple(expected.split("|")))


@pytest.mark.parametrize(
    ("since", "expected"),
    [
        ("git stash -q", "its edits are no longer"),
        ("git stash -q && git stash pop -q", "revive"),
        ("git stash -q && echo mine >>README.md", "its edits are no longer"),
        ("echo mine >>README.md", "revive"),
        ("git stash -q && touch -d 2001-01-01 README.md", "its edits are no longer"),
    ],
)
def test_after_a_kill_in_a_command_the_contents_of_its_files_decide(world, since, expected):
    run = FakeRun(world, "return agent('a')")
    run.agent("a").edit("README.md", "widgets", "gadgets").claims_to_run("make slow", None)
    world.sh(f"sleep .1; {since}")
    assert start_of(world, run).startswith(expected)


@pytest.mark.parametrize(
    "command",
    [
        "perl -pi -e s/widgets/x/ *.md",
        "git ls-files | xargs perl -pi -e s/widgets/x/",
        "find . -name README.md -exec perl -pi -e s/widgets/x/ {} +",
        f"""{Path(sys.executable).with_name("python")} -c "open('README.md', 'a').write('x')" """,
    ],
    ids=["glob", "xargs", "find", "python"],
)
@pytest.mark.parametrize(
    ("since", "is_revived"),
    [
        ("git stash -q", False),
        ("git stash -q; git stash apply -q", True),
        ("git stash; git stash apply; sleep 1; git commit -am x", True),  # git's times are whole seconds
    ],
)
def test_a_stash_of_files_that_no_command_named_is_seen(world, command, since, is_revived):
    run = FakeRun(world, "return agent('a')")
    run.agent("a").bash(command).hits_limit()
    world.sh(f"sleep .1; {since}")
    assert (start_of(world, run) == "revive") == is_revived


@pytest.mark.parametrize("tidying", ["find . -name scratch.txt -delete", "git clean -fq"])
def test_a_file_that_it_swept_away_itself_is_not_lost(world, tidying):
    run = FakeRun(world, "return agent('a')")
    run.agent("a").write("scratch.txt", "x").bash(tidying).write("kept.txt", "x").hits_limit()
    assert start_of(world, run) == "revive"
    world.sh("rm kept.txt")
    assert start_of(world, run).endswith("as it left them: kept.txt")


def test_an_edit_by_a_command_that_has_been_undone_is_seen(world):
    run = FakeRun(world, "return agent('a')")
    run.agent("a").bash("echo more >>README.md").claims_to_run("make slow", None)
    world.sh("sleep .1; git checkout README.md")
    assert start_of(world, run).endswith("as it left them: README.md")


STOP_HOOK = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}
GUARD_HOOK = {"hooks": {"PreToolUse": STOP_HOOK["hooks"]["Stop"]}}


@pytest.mark.parametrize(
    ("settings", "options", "expected"),
    [
        ({}, {"isolation": "worktree"}, "revive"),
        (STOP_HOOK, {}, "your Stop hook"),
        (GUARD_HOOK, {}, "revive"),
        (GUARD_HOOK, {"isolation": "worktree"}, "other hooks"),
        ({"permissions": {"deny": ["Read(./.env)"]}}, {}, "revive"),
        (
            {"permissions": {"deny": ["Read(./.env)"]}},
            {"isolation": "worktree"},
            "Read(./.env) would mean its worktree",
        ),
        ({}, {"bashCommandClamp": ["Bash(ls)"]}, "lose its bashCommandClamp"),
    ],
)
def test_an_older_runtime_forks_only_where_nothing_is_lost(world, settings, options, expected):
    (world.repo / ".claude").mkdir(exist_ok=True)
    (world.repo / ".claude/settings.local.json").write_text(json.dumps(settings))
    runs = [FakeRun(world, f"return agent('a', {json.dumps(options)})", version=it) for it in ("2.1.351", "2.1.352")]
    for run in runs:
        run.agent("a", **options).bash("ls").hits_limit()
    assert expected in start_of(world, runs[0]) and start_of(world, runs[1]) == "revive"


def test_the_person_is_told_of_settings_that_an_agent_changed(world):
    run = FakeRun(world, "return agent('a')").agent("a").write(".claude/settings.json", "{}").hits_limit().run
    assert any("settings.json, which a new session will obey" in it for it in world.plan(run)["warnings"])


def test_a_freed_branch_is_no_obstacle_until_somebody_takes_it(world):
    run = FakeRun(world, ISOLATED).isolated("a").bash("git switch -qc feat/a && echo 1 >one").hits_limit().run
    world.follow_steps(world.plan(run), destructive=False)
    assert start_of(world, run) == "revive"
    world.sh("git switch -q feat/a")
    assert start_of(world, run) == "its branch feat/a has been taken up elsewhere"


def test_a_removed_worktree_and_the_persons_choices_mean_a_fresh_start(world):
    run = FakeRun(world, ISOLATED).isolated("a").write("one", "1").hits_limit().run
    assert start_of(world, run, "--rerun", "a") == "you chose to run it again"
    assert start_of(world, run, "--leave", "one") == "you chose to leave some of its files"
    world.follow_steps(world.plan(run))
    assert start_of(world, run) == "its worktree is gone"


def test_a_prompt_that_held_a_gaps_null_does_not_stand(world):
    script = "const a = await agent('a'); await agent(`b ${a}`, { label: 'b' }); await agent('c')"
    run = play(world, script, works_then("hits_limit", "a", "b", "c"))
    assert [start_of(world, run, label=label) for label in "abc"] == [
        "revive",
        "its prompt may be different now",
        "revive",
    ]


def test_a_revived_result_fills_its_gap_and_what_saw_the_null_runs_again(world):
    script = """const a = await agent('a'), s = await agent(`sum ${a}`, { label: 's' })
    return [a, s, await agent('test'), await agent('docs', { isolation: 'worktree' })]"""
    first = play(world, script, works_then(command="echo 1 >one.py"))
    revive(world, first.run.agents[0], "A", ("gh issue create -t x", "https://github.com/acme/widgets/issues/9"))

    plan = world.plan(first, "--offline")
    assert actions(plan) == {"a": "reuse", "s": "run", "test": "run", "docs": "reuse"}
    assert [effect["url"] for effect in plan["effects"]] == ["https://github.com/acme/widgets/issues/9"]
    assert world.json("list")["runs"][0]["status"] == "planned" and world.json("show", first.id, "a")["result"] == "A"

    second = play(world, plan, works_then("hits_limit", "test"))
    last = play(world, world.plan(first, "--offline"))
    assert (second.tasks, last.tasks) == (["sum A", "test"], ["test"])
    assert last.result == ["A", "<sum A>", "<test>", "<docs>"] and world.plan(first)["outcome"] == "nothing"


def test_a_run_whose_every_gap_was_revived_still_needs_its_launch(world):
    first = play(world, "return [await agent('a')]", works_then())
    revive(world, first.run.agents[0], "A")
    assert world.json("list")["runs"][0]["status"] == "interrupted"
    last = play(world, world.plan(first))
    assert (last.tasks, last.result) == ([], ["A"])


def test_a_second_issue_from_the_same_conversation_is_no_duplicate(world):
    url = "https://github.com/acme/widgets/issues/"
    agent = FakeRun(world, "return agent('a')").agent("a").claims_to_run("gh issue create -t one", url + "1")
    revive(world, agent.hits_limit(), "A", ("gh issue create -t two", url + "2"))
    plan = world.plan(agent.run, "--offline")
    assert len(plan["effects"]) == 2 and not plan["duplicates"]


def test_the_estimate_is_never_less_than_a_dead_attempt_had_used(world):
    run = FakeRun(world, "await agent('small'); await parallel(['a', 'b'].map(x => () => agent(x)))")
    run.agent("small").returns("ok")
    agent = run.agent("a")
    for _ in range(72):
        agent.claims_to_run("ls")
    plan = world.plan(agent.hits_limit().run)
    assert plan["tokens_remaining"] >= 73_000 + 1000 and plan["tokens_revival_saves"] == 73_000 - 900


def test_a_rescue_of_a_rescue_keeps_its_width_and_its_stop(world):
    first = play(world, "return agent('a')", works_then())
    play(world, world.plan(first, "--max-parallel", "2", "--stop-after", "0"), works_then())
    plans = [world.plan(first), world.plan(first, "--max-parallel", "3", "--stop-after", "1")]
    assert [(plan["max_parallel"], plan["stop_after"]) for plan in plans] == [(2, 0), (3, 1)]


class TestBeforeItStartsAnything:
    @pytest.fixture
    def run(self, world):
        (world.root / "bin/claude").write_text(
            f'#!/bin/sh\ncase "$*" in *--session-id*) touch {world.root}/started; esac\n'
        )
        (world.root / "bin/claude").chmod(0o755)
        yield play(world, "return agent('a')", works_then())
        assert not (world.root / "started").exists()

    def test_it_needs_consent(self, world, run):
        assert "--yes" in world.rescue("finish", run.id, status=2).stderr

    def test_a_dry_run_says_what_would_start_and_with_what(self, world, run):
        said = world.rescue("finish", "--dry-run", "--", "--allowedTools", "Workflow Bash(git *)").stdout
        for text in ("revive 1 agent", "--allowedTools 'Workflow Bash(git *)'", "It will have", "tokens"):
            assert text in said

    @pytest.mark.parametrize(
        ("flags", "status", "text"),
        [
            (["--claude", "/no/such"], 1, "--claude"),
            (["--until", "soonish"], 2, "07:30"),
            (["--skip", "z"], 2, "No call"),
        ],
    )
    def test_bad_input_names_the_next_step(self, world, run, flags, status, text):
        assert text in world.rescue("finish", run.id, "--yes", *flags, status=status).stderr

    def test_a_script_that_will_throw_stops_it(self, world, run):
        broken = play(world, "await agent('x'); throw new Error('boom')")
        report = world.json("finish", broken.id, "--yes", status=5)
        assert report["stopped"] == "script" and "boom" in report["message"]
        assert Path(report["next"].split()[-1]).is_file()

    def test_a_finished_run_only_gives_its_result(self, world, run):
        finished = FakeRun(world, "return 1").ends(result={"n": 1})
        assert json.loads(world.rescue("finish", finished.id, "--yes", "--json").stdout)["result"] == {"n": 1}


def test_a_reset_that_has_only_just_passed_is_not_tomorrows():
    said_at = 1_800_000_000  # 08:00 UTC
    assert reset_time("resets 7:58am (UTC)", said_at) == said_at - 120
    assert reset_time("resets 7am (UTC)", said_at) == said_at + 23 * 3600


def test_status_points_to_finish_while_an_agent_can_be_revived(world):
    run = play(world, "return agent('a')", works_then())
    world.plan(run)
    assert f"rescue finish {run.id}" in world.json("status", run.id)["next"]


def test_a_dry_run_of_finish_writes_nothing(world):
    run = play(world, "return agent('a')", works_then())
    words = ["finish", run.id, "--dry-run", "--claude", "/bin/false"]
    world.rescue(*words, "--skip", "a")
    assert not (world.repo / ".claude/rescue").exists() and not (world.root / "home/.local").exists()
    assert "after `--`" in world.rescue(*words, "--allowedTools", "Bash", status=2).output


def test_a_revived_agents_reply_that_was_split_is_whole_in_the_results(world):
    run = FakeRun(world, "return agent('a')")
    revive(world, run.agent("a").bash("ls").hits_limit(), "the end", cut_off_start="the start, ")
    assert world.json("results", run.id)["calls"][0]["result"] == "the start, the end"
