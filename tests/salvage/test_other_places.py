"""Worktrees that git does not know, and files in a worktree that are nobody's work."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.runs import FakeRun

ISOLATED = "return agent('a', { isolation: 'worktree' })"


def saved_paths(plan):
    return [file["path"] for item in plan["salvage"] for file in item["files"]]


def in_a_workspace(world, place):
    """A killed agent whose worktree a hook made, as a jj workspace."""
    run = FakeRun(world, ISOLATED)
    agent = run.agent("a")
    agent.cwd = world.root / place / f"{run.id}-1"
    world.sh(f"mkdir -p {agent.cwd}/.jj && git archive HEAD | tar -xC {agent.cwd} && echo x >{agent.cwd}/.jj/state")
    agent.transcript.write_text(agent.transcript.read_text().replace(f'"{world.repo}"', f'"{agent.cwd}"'))
    agent.transcript.with_suffix(".meta.json").write_text(json.dumps({"worktreePath": str(agent.cwd)}))
    agent.bash("echo by a command >new.txt && echo more >>README.md").hits_limit()
    return run, agent.cwd


@pytest.mark.parametrize(
    ("place", "start"),
    [
        pytest.param("workspaces", "revive", id="beside-the-checkout"),
        pytest.param("repo/.claude/worktrees", "afresh", id="inside-it"),
    ],
)
def test_a_workspace_is_copied_and_its_agent_goes_on_where_that_is_safe(world, place, start):
    run, _ = in_a_workspace(world, place)

    plan = world.plan(run)

    assert sorted(saved_paths(plan)) == ["README.md", "new.txt"]
    assert Path(plan["salvage"][0]["folder"], "files/new.txt").read_text() == "by a command\n"
    assert plan["calls"][0]["start"] == start
    assert not [step for step in plan["steps"] if step["destructive"]]


def test_a_workspace_is_copied_where_there_is_no_git_at_all(world):
    run, _ = in_a_workspace(world, "workspaces")
    shutil.rmtree(world.repo / ".git")

    assert sorted(saved_paths(world.plan(run))) == ["README.md", "new.txt"]


def test_its_copy_outlasts_a_workspace(world):
    run, workspace = in_a_workspace(world, "workspaces")
    world.plan(run)
    shutil.rmtree(workspace)

    assert sorted(saved_paths(world.plan(run))) == ["README.md", "new.txt"]


def test_an_agent_is_not_revived_in_a_workspace_that_lacks_the_projects_hooks(world):
    run, _ = in_a_workspace(world, "workspaces")
    (world.repo / ".claude").mkdir(exist_ok=True)
    (world.repo / ".claude/settings.json").write_text('{"hooks": {"PreToolUse": [{"hooks": []}]}}')

    assert "other hooks or permissions" in world.plan(run)["calls"][0]["start_reason"]


STAND_INS = "touch .mcp.json .bashrc .idea && mkdir -p .claude && touch .claude/agents HEAD && chmod 444 HEAD"


@pytest.mark.parametrize("isolation", [{"isolation": "worktree"}, {}], ids=["worktree", "shared-checkout"])
def test_the_sandboxs_empty_stand_ins_are_no_work(world, isolation):
    run = FakeRun(world, f"return agent('a', {json.dumps(isolation)})")
    agent = run.agent("a", **isolation).write("__init__.py", "").write(".profile", "export A=1\n")
    world.sh(STAND_INS, agent.cwd)
    agent.claims_to_run("python build.py", None)

    plan = world.plan(run)

    assert sorted(saved_paths(plan)) == [".profile", "__init__.py"]
    assert not plan["other_changes"]
