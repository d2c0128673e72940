"""What `finish` grants, checks and refuses, on the real runtime."""

import json
import subprocess

import pytest

from tests.drill.night import after, says, usage_limit, uses
from tests.drill.runtime import NEWEST, OLDER
from tests.drill.test_twins import MCP
from tests.support.runs import META
from tests.support.terminal import DOWN, ENTER, Terminal
from tests.support.world import RESCUE

pytestmark = pytest.mark.drill

ONE = "return agent('JOB a')"
TWO = "const a = await agent('JOB a'); return [a, await agent(`JOB b after ${a}`)]"


def writes_three_files(world):
    def model(turn):
        if not turn.job:
            return None
        if any(block.get("is_error") for block in turn.blocks):
            return says("I could not write.")
        path = world.repo / f"{turn.job}{len(turn.used)}.txt"
        return uses("Write", file_path=str(path), content="x") if len(turn.used) < 3 else says(f"{turn.job} wrote 3")

    return model


def dies_accepting_edits(world, night):
    model = writes_three_files(world)
    night.dies_in_a_terminal(
        TWO,
        lambda turn: usage_limit(3600) if turn.job and turn.used else model(turn),
        "--permission-mode",
        "acceptEdits",
    )
    night.mishap = model


def test_without_consent_the_mode_is_not_granted_and_following_the_hint_gives_the_right_result(world, night):
    dies_accepting_edits(world, night)

    stopped = night.finish_with(status=5)

    assert stopped["stopped"] == "denied" and not night.turns_of("b") and not (world.repo / "a1.txt").exists()
    world.rescue("status", night.dead_run, "--strict", status=4)
    assert stopped["next"].splitlines()[0].endswith("--as-before")
    report = night.follow(stopped["next"])
    assert (report["result"], report["denials"]) == (["a wrote 3", "b wrote 3"], [])


def test_bare_finish_of_only_the_run_gives_the_same_run(world, night):
    dies_accepting_edits(world, night)
    (world.root / "bin/claude").symlink_to(night.program)
    terminal = Terminal([RESCUE, "finish"], world.repo, night.env, columns=110, rows=60)

    terminal.at("Start?")
    assert "mode acceptEdits acceptEdits" in terminal.text and "wait until" in terminal.text
    terminal.process.send(DOWN + ENTER)  # Enter alone would reopen the conversation
    terminal.at("Press Enter to start now")
    assert not night.turns
    terminal.process.send(ENTER)

    assert terminal.finish() == 0 and '"a wrote 3", "b wrote 3"' in terminal.text
    assert f"claude --resume {night.session}" in terminal.text and "JOB b after a wrote 3: completed" in terminal.text


def test_only_a_person_accepts_what_is_proposed(world, night):
    night.log = world.repo / "steps.log"
    night.dies(ONE, after(1, usage_limit()))
    assert night.finish_with("--as-before", status=5)["stopped"] == "denied"

    terminal = Terminal([RESCUE, "finish", "--claude", night.program], world.repo, night.env, columns=200, rows=60)
    terminal.at("Start?", DOWN + ENTER)

    assert terminal.finish() == 0 and "'Bash(tee:*)'" in terminal.text and night.repeated == 0


@pytest.mark.parametrize("night", [NEWEST, OLDER], indirect=True)
@pytest.mark.parametrize("work", ["true", "for n in $(seq 2); do true; done"], ids=["plain", "intricate"])
def test_an_agent_that_is_refused_a_program_of_the_run_is_stopped_and_goes_on_later(night, work):
    night.work["a", 2] = work
    night.dies(TWO, lambda turn: usage_limit() if len(turn.seen) == 1 or turn.job == "b" else None)

    stopped = night.finish_with("--", "--settings", '{"env": {"KEY": "hunter2"}}', status=5)

    assert stopped["stopped"] == "denied" and not night.turns_of("b") and "hunter2" not in night.said + str(stopped)
    assert [run["cause"] for run in night.rescue("list", "--json")["runs"]] == ["lacked_tool"]
    report = night.follow(stopped["next"].replace("'[masked]'", "{}"))
    assert report["result"] == ["a took 3 steps", "b took 3 steps"] and night.repeated == 0
    assert night.rescue("check", "--json", "--offline")["findings"] == []


def test_a_step_that_ran_beside_a_refused_one_stays_in_the_conversation(world, night):
    def both_at_once(turn):
        if turn.job and len(turn.used) == 1:
            return uses("Bash", command="echo looked-42") + night.usual_reply(turn)
        return None

    night.dies(ONE, after(1, usage_limit()))
    night.mishap = both_at_once
    night.finish_with(status=5)

    assert night.finish()["result"] == "a took 3 steps" and night.repeated == 0
    results = [block for block in night.turns_of("a")[-1].blocks if block["type"] == "tool_result"]
    assert [result["content"] for result in results].count("looked-42") == 1 and len(results) == 4


def test_a_program_that_has_gone_from_the_path_stops_its_agent(world, night):
    tool = world.root / "bin/deployer"
    tool.write_text("#!/bin/sh\n")
    tool.chmod(0o755)
    night.work = {("a", 1): "deployer", ("a", 2): "deployer"}
    night.dies(ONE, after(1, usage_limit()))
    tool.rename(tool.with_name("away"))
    assert "the program deployer" in night.finish(status=5)["message"]

    tool.with_name("away").rename(tool)
    assert night.finish()["result"] == "a took 3 steps" and night.steps_run["a1"] == 1


def test_a_missing_server_is_found_before_any_request(night):
    def migrates(turn):
        return uses("mcp__db__migrate") if turn.job and not turn.used else None

    flags = ["--mcp-config", MCP, "--allowedTools", "mcp__db,Bash"]
    night.dies_in_a_terminal(ONE, lambda turn: migrates(turn) or (turn.job and usage_limit(3600)), *flags)

    stopped = night.finish_with(status=5)
    assert "MCP server db" in stopped["message"] and "--mcp-config FILE" in stopped["next"] and not night.turns
    assert night.finish_with("--", *flags)["finished"]


@pytest.mark.parametrize(
    ("flags", "env", "text"),
    [
        (["--no-session-persistence"], {}, "leaves no record"),
        (["-c"], {}, "another conversation"),
        (["--bare"], {}, "leaves out your hooks"),
        (["--disallowedTools", "Workflow"], {}, "no Workflow tool"),
        (["--tools", "Workflow,Read"], {}, "The agents used Bash"),
        (["--settings", '{"disableAllHooks": true}'], {}, "Hooks are turned off"),
        ([], {"CLAUDE_CODE_OAUTH_TOKEN": ""}, "Nobody is logged in"),
    ],
)
def test_what_is_certain_to_fail_is_refused_before_the_wait(world, night, flags, env, text):
    night.dies(ONE, after(1, usage_limit(resets_in=3600)))

    def finish(*words):
        command = [RESCUE, "finish", *words, "--claude", night.program, "--", *flags, "--add-dir", "/usr"]
        return subprocess.run(command, cwd=world.repo, env=night.env | env, text=True, capture_output=True, timeout=30)

    dry, refused = finish("--dry-run"), finish("--yes", "--json")

    assert (dry.returncode, refused.returncode) == (0, 5) and not night.turns
    report = json.loads(refused.stdout)
    assert text in dry.stdout and text in report["message"] and "--add-dir /usr" in report["next"]


def test_the_launcher_can_only_launch_what_it_was_given_and_only_once(world, night):
    other = META + "return agent('JOB stray')"
    tries = [uses("Bash", command="touch pushed"), uses("Workflow", script=other), uses("Workflow", script=other)]
    night.dies(ONE, after(1, usage_limit()))
    night.mishap = lambda turn: tries[len(turn.used)] if turn.is_lead and len(turn.used) < 3 else None

    assert night.finish(tools="Bash,Workflow")["result"] == "a took 3 steps"
    assert not (world.repo / "pushed").exists() and not night.turns_of("stray") and night.repeated == 0


def test_bypass_is_never_passed_on(world, night):
    night.dies(ONE, after(1, usage_limit()))
    (transcript,) = world.config.glob(f"projects/*/{night.session}.jsonl")
    transcript.write_text(
        transcript.read_text().replace('"permissionMode":"default"', '"permissionMode":"bypassPermissions"')
    )

    assert night.finish_with("--as-before", status=5)["stopped"] == "denied" and night.steps_run["a2"] == 0


def test_a_right_that_the_run_had_and_never_used_is_missed_too(world, night):
    night.install_the_plugin()
    reads = uses("Read", file_path=str(world.repo / "README.md"))
    night.dies_in_a_terminal(
        ONE, lambda turn: turn.job and (usage_limit() if turn.used else reads), "--allowedTools", "Bash"
    )
    stopped = night.finish_with(status=5)
    assert stopped["next"].splitlines()[0].endswith("--as-before")
    assert night.follow(stopped["next"])["result"] == "a took 3 steps"


def test_what_no_rule_can_allow_gets_no_flag_as_its_hint(world, night):
    def writes(turn):
        name = ".vscode/settings.json" if turn.used else "a.txt"
        return turn.job and uses("Write", file_path=str(world.repo / name), content="{}")

    night.dies_in_a_terminal(
        ONE, lambda turn: usage_limit(3600) if turn.job and turn.used else writes(turn), "--allowedTools", "Write"
    )
    night.mishap = lambda turn: writes(turn) if len(turn.used) < 3 else None
    assert "--tell 1=" in night.finish("--now", status=5)["next"]
