"""What `finish` starts, and what it does not, on the real runtime."""

import json
import os
import shutil
import signal
import threading
import time
from pathlib import Path

import psutil
import pytest

from tests.drill.night import after, refusal, says, usage_limit, uses
from tests.drill.runtime import NEWEST, OLDER
from tests.drill.test_finish import read_until

pytestmark = pytest.mark.drill

ONE = "return agent('JOB a')"
FAN_OUT = """const names = (await agent('JOB list'))?.split(' ').slice(0, 3) ?? []
const done = await parallel(names.map(name => () => agent(`JOB w${name.replace(/\\W/g, '')}`)))
return [done.length, await agent(DEPLOY)]"""


def dies_in_a_terminal(night, script):
    night.dies_in_a_terminal(script, after(1, usage_limit(3600)), "--allowedTools", "Bash")


@pytest.mark.parametrize(
    "deploy", ["'JOB deploy'", "`JOB deploy ${names[0]}`, { label: `deploy ${done.length}` }"], ids=["plain", "built"]
)
def test_a_choice_stays_with_the_call_that_was_shown(world, night, deploy):
    dies_in_a_terminal(night, FAN_OUT.replace("DEPLOY", deploy))
    number = next(call["number"] for call in world.plan(night.dead_run)["calls"] if "deploy" in call["label"])

    assert night.finish("--now", "--skip", str(number))["result"] == [3, None]
    assert not night.turns_of("deploy") and all(night.turns_of(job) for job in ("wlist", "wtook", "w3"))


def test_a_choice_whose_call_cannot_be_told_stops_it(world, night):
    dies_in_a_terminal(night, FAN_OUT.replace("DEPLOY", "'JOB deploy'"))

    assert night.finish("--now", "--tell", "2=Be careful", status=5)["stopped"] == "unclear_choice"
    assert {turn.job for turn in night.turns} == {"", "list"}
    assert night.finish("--tell", "3=Be careful")["finished"]
    assert [job for job in ("wlist", "wtook", "w3") if "Be careful" in night.turns_of(job)[0].text] == ["wtook"]


@pytest.mark.parametrize("night", [NEWEST, OLDER], indirect=True)
@pytest.mark.parametrize("verdict", ["PASS", "FAIL"])
def test_the_check_comes_before_the_rollback(night, verdict):
    script = (
        "const check = await agent('JOB check'); if (check?.includes('PASS')) return 0; return agent('JOB rollback')"
    )
    fails = after(0, refusal(400, "invalid_request_error"), "check")
    night.dies(script, lambda turn: fails(turn) or after(1, usage_limit())(turn))
    night.mishap = after(0, says(verdict), "check")

    assert night.finish()["result"] == (0 if verdict == "PASS" else "rollback took 3 steps")
    assert [turn.job for turn in night.turns if turn.job][:2] == ["check", "rollback"][: 1 + (verdict == "FAIL")]
    assert night.repeated == 0


def test_many_agents_go_on_in_one_process_and_no_call_waits_without_need(world, night):
    script = "return pipeline([...Array(6).keys()], n => agent(`JOB a${n}`), (_, n) => agent(`JOB b${n}`))"
    night.dies(script, lambda turn: usage_limit() if len(turn.seen) == 1 or turn.job.startswith("b") else None)
    second_stage = threading.Event()

    def slow_until_the_second_stage(turn):
        if turn.job.startswith("b"):
            second_stage.set()
        assert turn.job != "a0" or second_stage.wait(30)

    night.mishap = slow_until_the_second_stage

    report = night.finish()

    assert report["result"] == [f"b{n} took 3 steps" for n in range(6)] and night.repeated == 0
    assert sum(turn.is_lead and not turn.used for turn in night.turns) == 1
    assert report["tokens"] == 9400 * len(night.turns)  # the launcher's requests too
    assert [len(call["attempts"]) for call in world.json("show", night.dead_run)["calls"][:6]] == [2] * 6


def test_an_opus_limit_is_not_waited_for_on_another_model(world, night):
    limit = refusal(
        429,
        "rate_limit_error",
        status="rejected",
        representative_claim="seven_day_opus",
        reset=int(time.time()) + 400_000,
    )
    night.first_call = uses("Workflow", script="export const meta = { name: 'a', description: 'b' }\n" + ONE)
    night.mishap = after(1, limit)
    night.converse(None, None, flags=["--model", "opus"])
    night.dead_run, night.turns = night.run_id, []
    night.mishap = lambda turn: limit if "opus" in turn.request["model"] else None
    assert "--model '*=sonnet'" in " ".join(world.plan(night.dead_run)["warnings"])
    assert night.finish("--until", "1h", status=5)["stopped"] == "until"

    assert night.finish("--model", "*=sonnet")["result"] == "a took 3 steps" and night.repeated == 0


def test_a_proxys_page_is_an_outage_and_the_agent_is_revived(night):
    night.world.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    night.dies(ONE, after(1, (200, {"Content-Type": "text/html"}, "<html>Sign in</html>")))
    assert night.finish()["result"] == "a took 3 steps" and night.repeated == 0


@pytest.mark.parametrize("night", [NEWEST, OLDER], indirect=True)
def test_an_agent_that_runs_git_clean_costs_nothing(night):
    night.work["a", 2] = "git clean -xdfq"
    night.work["b", 1] = "git clean -xdfq && { test -f ../once || { touch ../once; sleep 0.5; kill -9 $PPID; }; }"
    night.dies(
        "return [await agent('JOB a'), await agent('JOB b')]",
        lambda turn: usage_limit() if len(turn.seen) == 1 or turn.job == "b" else None,
    )

    for _ in range(2):
        assert night.finish()["result"] == ["a took 3 steps", "b took 3 steps"]
    assert [step for step, times in night.steps_run.items() if times > 1] == ["b1"]  # which was cut off


def test_while_it_waits_the_other_commands_say_so_and_the_clean_up_and_a_launch_are_refused(world, night):
    night.work["a", 1] = "touch kept"
    night.dies("return agent('JOB a', { isolation: 'worktree' })", after(1, usage_limit(3600)))
    with night.start_finish() as finish:
        try:
            read_until(finish, "Waiting until")
            plan = world.plan(night.dead_run)
            launch = {"cwd": str(world.repo), "tool_name": "Workflow", "tool_input": plan["launch"]}
            (listed,) = world.json("list")["runs"]
            shown = world.json("show", night.dead_run)
            for text in (listed["reason"], shown["activity"], world.json("status", night.dead_run)["next"]):
                assert f"(pid {finish.pid}) is waiting until" in text
            assert listed["next"] == shown["next_steps"][0] == f"rescue status {night.dead_run}"
            assert "being finished" in world.rescue("hook", "PreToolUse", stdin=json.dumps(launch)).stdout
            assert world.try_sh(f"sh {plan['out_dir']}/clean-up.sh").returncode and list(world.repo.rglob("kept"))

            night.first_call = uses("Workflow", **plan["launch"])
            night.converse(None, None)
            assert json.loads(finish.communicate(timeout=20)[0])["stopped"] in ("relaunched_by_person", "")
        finally:
            finish.terminate()


def test_a_launch_that_leaves_no_record_is_not_repeated(world, night):
    def loses_its_files(turn):
        if turn.job and len(turn.seen) == 3:
            for folder in set(world.config.glob("projects/*/*/")) - before:
                Path(f"{folder}.jsonl").unlink(missing_ok=True)
                while not folder.is_file():  # the runtime may make it again at any moment
                    shutil.rmtree(folder, ignore_errors=True)
                    folder.touch()  # so that nothing more can be written there

    night.dies(ONE, after(0, usage_limit()))
    before = set(world.config.glob("projects/*/*/"))
    night.mishap = loses_its_files

    for _ in range(2):
        report = night.finish(status=5)
        assert report["stopped"] == "launch_unknown" and "unknown" in report["message"] and night.repeated == 0


def test_a_command_that_is_still_running_is_named_to_both(world, night):
    night.work["a", 2] = "{ test -f once || { touch once; sleep 0.5; kill -9 $PPID; sleep 57; }; }"
    night.dies(ONE, lambda turn: None)
    try:
        report = night.finish()
        assert (
            "still running, as pid" in report["warnings"][0] and "still running, as pid" in night.turns_of("a")[0].text
        )
    finally:
        for process in psutil.process_iter(["cwd", "cmdline"]):
            if process.info["cwd"] == str(world.repo) and process.info["cmdline"] == ["sleep", "57"]:
                os.kill(process.pid, signal.SIGKILL)


def test_the_cap_on_crashes_outlasts_finish(night):
    night.dies(ONE, after(1, usage_limit()))
    night.mishap = lambda turn: uses("Bash", command=f"sleep 0.3; kill -9 $PPID # {time.time()}") if turn.job else None
    with night.start_finish() as finish:
        read_until(finish, "since Claude Code died")
        finish.kill()

    assert night.finish(status=5)["stopped"] == "keeps_failing" and len(night.turns_of("a")) == 3
    night.mishap = lambda turn: None
    assert night.finish()["result"] == "a took 3 steps"


def test_a_choice_follows_its_call_when_real_results_change_the_order(night):
    script = """const c = await agent('JOB check'), todo = ['deploy', 'fix']
    return parallel((c?.includes('3 steps') ? todo.reverse() : todo).map(job => () => agent(`JOB ${job} ${c}`)))"""
    night.dies_in_a_terminal(script, after(1, usage_limit(3600)), "--allowedTools", "Bash")
    assert night.finish("--now", "--skip", "2")["result"] == ["fix took 3 steps", None]


def test_a_choice_whose_call_moves_to_another_branch_stops_it(night):
    script = """const c = await agent('JOB check')
    if (c?.includes('3 steps')) return agent('JOB deploy after ' + c)
    return agent(`JOB deploy after ${c}`)"""
    night.dies_in_a_terminal(script, after(1, usage_limit(3600)), "--allowedTools", "Bash")
    assert night.finish("--now", "--skip", "2", status=5)["stopped"] == "unclear_choice" and not night.turns_of(
        "deploy"
    )


def test_an_agent_is_revived_once_although_its_prompt_is_repeated(night):
    script = "const all = []; for (const n of [1, 2, 3]) all.push(await agent('JOB a')); return all"
    night.dies_in_a_terminal(script, after(1, usage_limit(3600)), "--allowedTools", "Bash")
    assert night.finish("--now", "--skip", "3")["result"] == ["a took 3 steps", "a took 3 steps", None]
    assert night.steps_run == {"a1": 2, "a2": 2, "a3": 2}


def test_a_choice_for_every_call_reaches_those_that_were_not_foreseen(night):
    script = "const a = await agent('JOB a'); return a?.includes('3 steps') && agent('JOB b', { model: 'opus' })"
    night.dies(script, after(1, usage_limit()))
    night.finish("--model", "*=haiku", "--tell", "*=Be brief.")
    assert {("haiku" in turn.request["model"], "Be brief." in turn.text) for turn in night.turns_of("b")} == {
        (True, True)
    }


def test_a_skill_that_was_loaded_at_the_last_moment_is_still_there(world, night):
    (world.repo / ".claude/skills/style").mkdir(parents=True)
    (world.repo / ".claude/skills/style/SKILL.md").write_text("---\nname: style\ndescription: How\n---\nUse tabs only.")
    night.dies(ONE, lambda turn: turn.job and (usage_limit() if turn.used else uses("Skill", skill="style")))
    night.finish()
    assert night.turns_of("a")[0].is_revived and "Use tabs only." in night.turns_of("a")[0].text


def test_the_persons_own_budget_is_not_given_anew(night):
    night.dies("return [await agent('JOB a'), await agent('JOB b'), await agent('JOB c')]", after(0, usage_limit()))
    report = night.finish_with("--", "--allowedTools", "Bash", "--max-budget-usd", "0.15", status=5)
    assert report["stopped"] == "max_budget" and not night.steps_run["c3"]
