"""`rescue plan` as a command: finding the run, refusing, and what it prints and writes."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from rescue import recover
from rescue.claude.runs.resets import reset_time
from rescue.support.system import start_ticks
from tests.support.runs import LIMIT, FakeRun, append
from tests.support.simulator import echo, failing, play
from tests.support.world import RESCUE, actions, call_named, tree

THREE = "return parallel([...'abc'].map(x => () => agent(x)))"


@pytest.fixture
def run(world):
    return play(world, THREE, failing("b", how="hits_limit")).run


def refusal(world, *words, status=1):
    result = world.rescue("plan", *words, status=status)
    assert result.stdout == "" and len(result.stderr.strip().split("\n")) == 2, "a fact, then the next step"
    assert not (world.repo / ".claude/rescue").exists()
    return result.stderr


class TestFindingTheRun:
    def test_by_prefix_or_path(self, world, run):
        for reference in (run.id[:7], run.id[3:9], run.folder, run.journal, run.record):
            assert world.plan(reference, cwd=world.root)["run_id"] == run.id

    def test_by_a_path_in_another_claude_folder(self, world, run):
        world.env["CLAUDE_CONFIG_DIR"] = str(world.root / "empty")
        assert actions(world.plan(run.folder)) == {"a": "reuse", "b": "run", "c": "reuse"}

    def test_without_a_name_the_newest_interrupted_run_of_this_repository(self, world, run):
        play(world, THREE, args="other work")
        (other := world.root / "other").mkdir()
        play(world, THREE, failing("a"), cwd=other)
        assert world.json("plan", "--yes", cwd=world.repo / "src")["run_id"] == run.id

    def test_bad_input(self, world):
        assert "There are no runs" in refusal(world, "--yes")
        runs = [play(world, THREE, failing("b")) for _ in range(2)]
        assert "No run under" in refusal(world, "wf_nope", "--yes")
        assert "fits 2 runs" in refusal(world, "wf_", "--yes")
        assert "does not exist" in refusal(world, "./no/such", "--yes")
        assert "holds no journal" in refusal(world, world.repo / "src", "--yes")
        assert "Pass --yes" in refusal(world, runs[0].id, status=2)
        assert "No call of this run is nope" in refusal(world, runs[0].id, "-y", "--rerun", "nope", status=2)
        assert "no recorded result" in refusal(world, runs[0].id, "-y", "--keep", "b", status=2)
        assert "no gap to skip" in refusal(world, runs[0].id, "-y", "--skip", "a", status=2)
        assert "both --rerun and --keep" in refusal(world, runs[0].id, "-y", "--keep", "a", "--rerun", "1", status=2)
        assert "not a Workflow script" in refusal(world, runs[0].id, "-y", "--script", "README.md")
        assert "something that is not a plan" in refusal(world, runs[0].id, "-y", "--out", "src")
        assert "not JSON" in world.rescue("plan", "-y", "--args", "{x}", status=2).stderr

    def test_no_git(self, world, run):
        done = subprocess.run(
            [RESCUE, "plan", run.id, "-y"], env=world.env | {"PATH": "/nowhere"}, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr.split(",")[0]) == (1, "git is not on PATH")

    def test_a_repository_that_has_moved(self, world):
        agent = FakeRun(world, "return agent('a', { isolation: 'worktree' })").isolated("a").write("draft", "x")
        moved = world.repo.rename(world.root / "moved")
        assert "--repo" in refusal(world, agent.run.id, "--yes")
        plan = world.plan(agent.run, "--repo", moved)
        assert plan["out_dir"].startswith(str(moved)) and plan["salvage"][0]["files"][0]["path"] == "draft"
        assert "git worktree repair" in plan["kept"][0]["reason"]

    def test_an_unreadable_journal(self, world):
        run = FakeRun(world, THREE)
        run.journal.write_bytes(bytes(range(14, 256)))
        assert "Nothing usable is left" in refusal(world, run.id, "--yes")
        run.journal.unlink()
        run.journal.mkdir()
        assert "cannot be read" in refusal(world, run.id, "--yes")


@pytest.mark.parametrize(
    ("ending", "state", "cause"),
    [
        (lambda it: it.returns({"bugs": []}), "completed", ""),
        (lambda it: it.returns("0"), "completed", ""),
        (
            lambda it: it.returns(
                "API Error: 500 comes back whenever the upload is empty, because the handler reads a null"
            ),
            "completed",
            "",
        ),
        (lambda it: it.returns("The log says: " + LIMIT), "completed", ""),
        (lambda it: it.returns("text", journalled=False), "completed", ""),
        (lambda it: it.returns({"a": 1}, journalled=False), "completed", ""),
        (lambda it: it.returns(" \n"), "failed", "empty_result"),
        (lambda it: it.returns(LIMIT), "killed", "usage_limit"),
        (lambda it: it.returns('API Error: 529 {"type":"overloaded_error"}'), "failed", "api_error"),
        (lambda it: it.hits_limit(), "killed", "usage_limit"),
        (lambda it: it.fails(), "failed", "api_error"),
        (lambda it: it.gives_no_output(), "failed", "no_structured_output"),
        (lambda it: it.is_interrupted(), "killed", "interrupted"),
        (lambda it: it.is_interrupted().run.ends("killed"), "killed", "stopped"),
        (lambda it: it.is_interrupted().run.ends("failed", error="TypeError"), "killed", "script_error"),
        (lambda it: it.claims_to_run("make", None), "killed", "process_killed"),
        (lambda it: it.stalls().returns("ok"), "completed", ""),
    ],
)
def test_how_a_call_ended(world, ending, state, cause):
    run = FakeRun(world, THREE)
    ending(run.agent("a"))
    call = call_named(world.plan(run), "a")
    assert (call["state"], call["cause"]) == (state, cause)


def test_text_from_the_middle_of_a_turn_is_no_result(world):
    agent = FakeRun(world, THREE).agent("a")
    append(agent.transcript, {"type": "assistant", "message": {"content": "The tests pass.", "stop_reason": None}})
    assert call_named(world.plan(agent.run), "a")["cause"] == "process_killed"


def test_last_words_are_no_result_for_a_call_with_a_schema(world):
    run = FakeRun(world, "return agent('a', { schema: { type: 'object' } })")
    run.agent("a").says("Now I will report.")
    assert actions(world.plan(run)) == {"a": "run"}


def test_calls_that_were_queued_at_a_stop_never_started(world):
    run = FakeRun(world, THREE)
    run.agent("a").returns("ok")
    queued = run.agent("b")
    queued.transcript.unlink()
    queued.row = {"type": "workflow_agent", "index": 2, "label": "b", "promptPreview": "b", "state": "start"}
    assert [call["state"] for call in world.plan(run.ends("killed"))["calls"]] == [
        "completed",
        "not_started",
        "not_started",
    ]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("session limit · resets 7:52am (UTC)", "2026-09-21 07:52"),
        ("5-hour limit · resets 11pm (UTC)", "2026-09-20 23:00"),
        ("weekly limit · resets Sep 23, 1 pm (Asia/Tokyo)", "2026-09-23 04:00"),
        ("weekly limit · resets Jan 2 at 12am (UTC)", "2027-01-02 00:00"),
        ("monthly spend limit", None),
        ("resets 7am (No/Where)", None),
    ],
)
def test_reset_times(message, expected):
    found = reset_time(message, datetime(2026, 9, 20, 12, tzinfo=UTC).timestamp())
    assert (found and f"{datetime.fromtimestamp(found, UTC):%Y-%m-%d %H:%M}") == expected


def test_the_reset_time_is_local(world, run):
    output = subprocess.check_output([RESCUE, "plan", run.id, "-y"], env=world.env | {"TZ": "JST-9"}, text=True)
    assert f"{datetime.fromtimestamp(world.plan(run)['resets_at'] + 9 * 3600, UTC):%H:%M} JST" in output


class TestLiveRuns:
    @pytest.fixture
    def process(self):
        with subprocess.Popen(["sleep", "600"]) as process:
            yield process
            process.kill()

    def register(self, world, run, process, **fields):
        (world.config / "sessions").mkdir(exist_ok=True)
        session = {"pid": process.pid, "sessionId": run.session, "startedAt": time.time() * 1000}
        (world.config / f"sessions/{process.pid}.json").write_text(json.dumps(session | fields))

    def test_a_paused_run_is_refused_until_its_process_dies(self, world, process):
        run = FakeRun(world, THREE)
        run.agent("a").hits_limit(3600)
        self.register(world, run, process)
        assert f"(pid {process.pid}) has it paused until" in refusal(world, run.id, "--yes", status=3)
        assert [it["status"] for it in world.json("list")["runs"]] == ["live"]
        world.rescue("checklist", status=3)
        assert world.plan(run, "--force")["launch"]
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # a zombie is dead too
        assert world.plan(run)["launch"]

    def test_a_run_that_ended_in_an_open_claude_code_is_not_live(self, world, run, process):
        self.register(world, run, process)
        assert world.plan(run)["launch"]

    def test_an_old_record_does_not_hide_a_live_resume(self, world, run, process):
        self.register(world, run, process)
        run.launch()
        run.agent("b")
        refusal(world, run.id, "--yes", status=3)

    def test_a_session_that_was_reopened_after_the_kill_is_not_live(self, world, process):
        run = FakeRun(world, THREE, ago=600)
        run.agent("a")
        os.utime(run.journal, (time.time() - 600,) * 2)
        self.register(world, run, process)
        assert world.plan(run)["launch"]

    def test_a_reused_pid_is_not_live(self, world, process):
        run = FakeRun(world, THREE)
        self.register(world, run, process, startedAt=(time.time() - 86_400) * 1000, procStart="1")
        assert world.plan(run.agent("a").run)["launch"]

    @pytest.mark.skipif(sys.platform != "linux", reason="only Linux has ticks")
    def test_matching_ticks_outweigh_a_boot_time_that_moved(self, world, process):
        run = FakeRun(world, THREE).agent("a").run
        self.register(world, run, process, startedAt=(time.time() - 7200) * 1000, procStart=start_ticks(process.pid))
        refusal(world, run.id, "--yes", status=3)

    @pytest.mark.parametrize("domain", ["win32:laptop", "linux:3d1219c7:pid:[1]"])
    def test_a_run_in_another_pid_space_cannot_be_told_dead(self, world, process, domain):
        run = FakeRun(world, THREE).agent("a").run
        self.register(world, run, process, pid=2**22 + 7, pidDomain=domain)
        assert "cannot tell" in refusal(world, run.id, "--yes", status=3)
        assert world.plan(run, "--force")["launch"]

    def test_a_lock_shows_a_live_run_where_no_session_file_does(self, world, process):
        agent = FakeRun(world, THREE).isolated("a")
        (agent.git_dir / "locked").write_text(f"claude agent {agent.worktree.name} (pid {process.pid})")
        refusal(world, agent.run.id, "--yes", status=3)


def test_a_clean_run_has_nothing_to_rescue_and_nothing_is_written(world):
    run = play(world, THREE)
    assert world.rescue("plan", "--yes").stdout == f"Nothing to rescue in ship ({run.id}): no call is missing.\n"
    assert world.plan(run)["launch"] is None and not (world.repo / ".claude").exists()


def test_a_run_killed_after_its_last_agent_still_gets_its_result(world):
    run = FakeRun(world, "return (await agent('a')) + '!'")
    second = play(world, world.plan(run.agent("a").returns("A").run))
    assert (second.prompts, second.result) == ([], "A!")


def test_the_folder_and_the_json(world):
    run = play(
        world, THREE, lambda it: it.bash("ls").says("Next, the tests.").hits_limit() if it.prompt == "b" else echo(it)
    )
    printed = world.rescue("plan", run.id, "--yes", "--json").stdout
    folder = world.repo / ".claude/rescue" / run.id

    assert sorted(tree(folder)) == [
        ".gitignore",
        "CHECKLIST.md",
        "facts/001-a.md",
        "facts/003-c.md",
        "handoff/002-b.md",
        "narrowed.js",
        "plan.json",
    ]
    assert printed == (folder / "plan.json").read_text() and (folder / "facts/001-a.md").read_text() == "<a>"
    assert (
        json.loads(printed).items()
        >= {"schema": 1, "out_dir": str(folder), "launch": {"scriptPath": f"{folder}/narrowed.js"}}.items()
    )
    assert all(text in (folder / "handoff/002-b.md").read_text() for text in ("Ran `ls`", "Next, the tests."))
    note = play(world, json.loads(printed)).prompts[0]
    assert f"{folder}/handoff/002-b.md" in note and f"{folder}/facts/" in note


def test_a_program_can_call_it(world, run):
    plan = recover.recover(run.id, options=recover.Options(config=world.config, offline=True))
    assert [call.label for call in plan.having("run")] == ["b"] and Path(plan.launch["scriptPath"]).is_file()


class TestTheBuiltInResume:
    def test_it_is_mentioned_with_its_exact_call_when_safe(self, world):
        run = play(world, THREE, failing("c"), args={"n": 1}).run
        call = {"scriptPath": str(run.script_path), "resumeFromRunId": run.id, "args": {"n": 1}}
        output = world.rescue("plan", run.id, "--yes").stdout
        assert f"claude --resume {run.session}" in output and f"Workflow({json.dumps(call)})" in output

    @pytest.mark.parametrize(
        ("version", "how", "offered"),
        [("2.1.358", "hits_limit", True), ("2.1.358", "fails", False), ("2.1.211", "hits_limit", False)],
    )
    def test_only_if_it_would_repeat_no_completed_call(self, world, version, how, offered):
        run = play(world, THREE, failing("a", how=how), version=version)
        assert bool(world.plan(run)["resume"]) == offered

    def test_not_after_the_script_has_changed(self, world):
        run = play(world, THREE, failing("c")).run
        run.script_path.write_text(run.script + "\n// edited")
        assert world.plan(run)["resume"] is None

    @pytest.mark.parametrize(
        "act", [lambda it: it.write("x", "x"), lambda it: it.claims_to_run("gh issue create", None)]
    )
    def test_not_after_an_effect(self, world, act):
        assert world.plan(act(FakeRun(world, THREE).agent("a")).run)["resume"] is None


def test_the_summary_stays_short_for_300_agents(world):
    run = FakeRun(world, "return parallel(Array.from({ length: 300 }, (_, n) => () => agent('t' + n)))")
    for number in range(300):
        agent = run.agent(f"t{number}", **({"isolation": "worktree"} if number % 30 == 0 else {}))
        if number % 30 == 0:
            agent.bash(f"git switch -qc feat/{number} && echo x >x")
        if number % 3:
            agent.claims_to_run("gh issue create", f"https://github.com/a/b/issues/{number}").returns("ok")
        else:
            agent.hits_limit()
    lines = world.rescue("plan", run.ends().id, "--yes").stdout.splitlines()
    assert len(lines) <= 36 and "Plan: reuse 200, run 100" in lines and lines[-1].endswith("narrowed.js")


class TestWritingTheFolder:
    @pytest.fixture
    def wreck(self, world):
        agent = FakeRun(world, "return agent('a', { isolation: 'worktree' })").isolated("a")
        return agent.bash("head -c 300000 /dev/urandom >big.bin").run

    def start(self, world, run, *words, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([RESCUE, "plan", run.id, "-y", *words], env=world.env, **pipes, **options)

    def out_of_room(self, world, run):
        limited = self.start(
            world, run, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        )
        assert "Could not write" in limited.communicate()[1] and limited.returncode == 1

    def test_running_out_of_room_leaves_nothing_or_the_earlier_plan(self, world, wreck):
        self.out_of_room(world, wreck)
        assert not (world.repo / ".claude/rescue").exists()
        world.plan(wreck)
        before = tree(world.repo / ".claude/rescue")
        self.out_of_room(world, wreck)
        assert tree(world.repo / ".claude/rescue") == before

    def test_a_kill_while_writing_leaves_the_earlier_plan(self, world, wreck):
        folder = Path(world.plan(wreck)["out_dir"])
        before = tree(folder)
        # git is asked to make a patch only once the draft is half written.
        (world.root / "bin/git").write_text(
            f'#!/bin/sh\ncase "$*" in *read-tree*) kill -9 $PPID;; esac\nexec {shutil.which("git")} "$@"'
        )
        (world.root / "bin/git").chmod(0o755)
        killed = self.start(world, wreck, "--note", "new")
        killed.communicate()
        (world.root / "bin/git").unlink()

        assert killed.returncode == -signal.SIGKILL and tree(folder) == before
        assert "rescue" not in world.sh("git status --short -uall")
        world.plan(wreck)
        assert os.listdir(folder.parent) == [folder.name]

    def test_a_kill_between_the_two_renames_loses_nothing(self, world, wreck):
        plan = world.plan(wreck)
        world.follow_steps(plan)
        folder = Path(plan["out_dir"])
        folder.rename(folder.with_name(f".{folder.name}.previous"))
        assert (world.restore(world.plan(wreck)["salvage"][0]) / "big.bin").stat().st_size == 300_000

    def test_plans_at_once_leave_one_whole_folder(self, world, wreck):
        processes = [self.start(world, wreck, "--note", f"note {number}") for number in range(4)]
        assert [(it.communicate()[1], it.returncode) for it in processes] == [("", 0)] * 4
        (folder,) = (world.repo / ".claude/rescue").iterdir()
        plan = json.loads((folder / "plan.json").read_text())
        assert plan["choices"]["note"] in (folder / "narrowed.js").read_text()
        world.follow_steps(plan)
        assert (world.restore(plan["salvage"][0]) / "big.bin").exists()
