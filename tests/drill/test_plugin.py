"""The real runtime validates, installs and loads the plugin, and its hooks fire."""

import signal
import subprocess

import pytest

from tests.support.runs import META
from tests.support.world import PROJECT, RESCUE

pytestmark = pytest.mark.drill


def plugin_command(claude, *words):
    command = [claude.program, "plugin", *words]
    done = subprocess.run(command, env=claude.env, cwd=claude.world.repo, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("folder", [PROJECT, PROJECT / "plugin"], ids=["marketplace", "plugin"])
def test_it_validates(claude, folder):
    output = plugin_command(claude, "validate", str(folder))
    assert "Validation passed" in output


def test_it_installs_from_this_repository_and_both_hooks_fire(world, claude):
    world.env["RESCUE_RESUME"] = "off"  # so that a resume which would repeat something is denied
    (world.root / "bin/rescue").symlink_to(RESCUE)
    plugin_command(claude, "marketplace", "add", str(PROJECT))
    plugin_command(claude, "install", "rescue@workflow-rescue")
    script = META + "return [await agent('file', { isolation: 'worktree' })]"  # which a resume starts afresh

    def dies_after_filing(agent):
        agent.bash("gh issue create --title Findings")
        agent.hits_limit()

    claude.launch({"script": script}, dies_after_filing)
    run_id, issue = claude.run_id, world.github.url_of("Findings")
    assert "rescue:rescue" in claude.heard[0] and "was interrupted" not in claude.heard[0]

    answer = claude.launch({"script": script, "resumeFromRunId": run_id}, dies_after_filing, resume=True)
    assert f"Before running it again, see: rescue finish {run_id}" in claude.heard[-1]
    assert issue in answer and f"rescue allow {run_id}" in answer and claude.started == []

    launch = world.plan(run_id)["launch"]
    claude.launch(launch, lambda agent: agent.returns(issue))
    assert claude.record["result"] == [issue] and "was interrupted" not in claude.heard[-1]
    assert "already launched" in claude.launch(launch, dies_after_filing) and len(world.github.items) == 1


def test_without_the_command_the_plugin_stands_in_nobodys_way(claude):
    claude.launch({"script": META + "return 1"}, None, flags=["--plugin-dir", str(PROJECT / "plugin")])
    assert claude.record["result"] == 1


def test_a_run_that_loses_calls_is_announced_when_it_ends(world, claude):
    (world.root / "bin/rescue").symlink_to(RESCUE)
    plugin_command(claude, "marketplace", "add", str(PROJECT))
    plugin_command(claude, "install", "rescue@workflow-rescue")
    terminal = claude.in_terminal({"script": META + "return [await agent('a')]"}, lambda agent: agent.fails())
    try:
        terminal.wait_until(lambda: "rescue finish wf_" in " ".join(terminal.text.split()), patience=30)
    finally:
        terminal.process.kill(signal.SIGHUP)
        terminal.finish()
