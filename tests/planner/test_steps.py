"""The printed commands, and the promise that nothing else writes."""

import shutil
from pathlib import Path

import pytest

from tests.support.runs import FakeRun
from tests.support.world import World, tree

TWO = "return parallel(['a', 'b'].map(x => () => agent(x, { label: x, isolation: 'worktree' })))"


def wreck(world, result="ok"):
    run = FakeRun(world, TWO)
    done = run.isolated("a", "a").pushes("feat/a")
    done.returns(result.format(path=done.worktree))
    dead = run.isolated("b", "b").bash("git switch -qc feat/b && echo draft >draft.txt")
    return run, done, dead


def test_harmless_steps_come_first_and_free_completed_agents_branches_too(world):
    run, done, dead = wreck(world)
    plan = world.plan(run)
    assert [(step["title"], step["destructive"]) for step in plan["steps"]] == [
        ("Keep the commits of 2 worktrees safe from git gc", False),
        ("Free feat/a", False),
        ("Free feat/b", False),
        (f"Remove worktree {done.worktree.name}", True),
        (f"Remove worktree {dead.worktree.name}", True),
    ]
    world.follow_steps(plan, destructive=False)
    world.sh("git switch feat/a && git switch feat/b", world.fresh_worktree())
    assert (dead.worktree / "draft.txt").exists()


@pytest.mark.parametrize("name", ['it\'s a $(touch pwned) `x` "repo"', "new\nline \x1b[31m é"])
def test_steps_survive_any_path_and_can_be_run_twice(tmp_path, name):
    world = World(tmp_path.resolve() / name)
    run, _, dead = wreck(world)
    files, plan = tree(dead.worktree), world.plan(run)

    for _ in range(2):
        world.follow_steps(plan)

    assert all(step["command"].isprintable() for step in plan["steps"])
    assert not list(world.repo.glob(".claude/worktrees/*")) and not list(tmp_path.rglob("pwned"))
    assert tree(world.restore(plan["salvage"][0])) == files


def test_the_step_scripts_do_what_the_steps_do(world):
    plan = world.plan(wreck(world)[0])
    world.sh(f"sh {plan['out_dir']}/free-branches.sh && sh {plan['out_dir']}/clean-up.sh", world.root)
    assert len(world.sh("git worktree list").splitlines()) == 1


def test_only_the_runs_own_worktrees_are_touched(world):
    run, *_ = wreck(world)
    others = [world.fresh_worktree(name) for name in ("mine", f"{run.id}-1-copy", f"{run.id}0-1", "wf_other-1")]
    world.follow_steps(world.plan(run))
    assert sorted(world.repo.glob(".claude/worktrees/*")) == sorted(others)


def test_a_dead_lock_is_no_obstacle_but_a_persons_lock_is(world):
    run, done, dead = wreck(world)
    (dead.git_dir / "locked").write_text(f"claude agent {dead.worktree.name} (pid 999999999 start 1)")
    (done.git_dir / "locked").write_text("on my USB stick")
    plan = world.plan(run)
    world.follow_steps(plan)
    assert (dead.worktree.exists(), done.worktree.exists()) == (False, True)
    assert "on my USB stick" in plan["kept"][0]["reason"]


@pytest.mark.parametrize("when", ["before the plan", "after the plan"])
def test_a_lost_git_file_never_leads_to_the_main_checkout(world, when):
    run, _, dead = wreck(world)
    world.sh(
        "echo mine >mine.txt && printf '#!/bin/sh\\ntouch hooked' >.git/hooks/post-checkout && chmod +x .git/hooks/*"
    )
    plan = world.plan(run) if when == "after the plan" else None
    (dead.worktree / ".git").unlink()
    plan = plan or world.plan(run)

    for step in plan["steps"]:
        world.try_sh(step["command"])

    assert [file["path"] for file in plan["salvage"][0]["files"]] == ["draft.txt"]
    assert world.sh("git branch --show-current") == "main" and (world.repo / "mine.txt").exists()
    assert not list(world.root.rglob("hooked"))
    assert (world.repo / ".git/rescue-trash" / dead.worktree.name / "draft.txt").exists()


def test_a_worktree_that_is_a_link_to_the_main_checkout_gets_no_step(world):
    run, _, dead = wreck(world)
    shutil.rmtree(dead.worktree)
    dead.worktree.symlink_to(world.repo)
    assert str(dead.worktree) not in [step["worktree"] for step in world.plan(run)["steps"]]
    world.rescue("verify", dead.worktree, status=1)


def test_a_worktree_that_a_reused_result_names_is_kept(world):
    run, done, _ = wreck(world, "The build is in {path}/out")
    plan = world.plan(run)
    assert plan["kept"] == [{"path": str(done.worktree), "reason": "a reused result names it"}]
    assert str(done.worktree) not in [step["worktree"] for step in plan["steps"]]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("echo more >>draft.txt", "draft.txt has changed since it was saved"),
        ("chmod +x draft.txt", "draft.txt has changed since it was saved"),
        ("echo new >new.txt", "new.txt is not saved"),
        ("echo new >new.log", "new.log is not saved"),
        ("git add . && git commit -qm later", "1 commit on no remote and in no saved copy"),
        ("git init -q inner", "it holds another repository"),
        ("rm -r ../../rescue", "draft.txt is not saved"),
        ("echo rot >>../../rescue/*/salvage/*/files/draft.txt", "draft.txt has changed"),
    ],
)
def test_the_guard_stops_a_removal_that_would_lose_something(world, change, complaint):
    run, _, dead = wreck(world)
    plan = world.plan(run)
    world.sh(change.replace("../../rescue/*/salvage/*", plan["salvage"][0]["folder"]), dead.worktree)

    outcome = world.try_sh(plan["steps"][-1]["command"])

    assert outcome.returncode == 1 and complaint in outcome.stdout
    assert dead.worktree.exists()


def test_the_guard_accepts_work_that_was_pushed_since_but_not_a_branch_that_left_the_remote(world):
    run, done, dead = wreck(world)
    world.plan(run)
    world.sh("git add . && git commit -qm later && git push -q origin feat/b", dead.worktree)
    world.rescue("verify", dead.worktree)

    world.sh("git branch -D feat/a", world.root / "origin.git")
    assert "1 commit on no remote" in world.rescue("verify", done.worktree, status=1).stderr


def test_the_guard_does_not_trust_a_truncated_bundle(world):
    run, _, dead = wreck(world)
    dead.bash("git add . && git commit -qm draft")
    bundle = Path(world.plan(run)["salvage"][0]["folder"], "commits.bundle")
    world.rescue("verify", dead.worktree)
    bundle.write_bytes(bundle.read_bytes()[:-30])
    world.rescue("verify", dead.worktree, status=1)


def test_the_guard_refuses_the_main_checkout(world):
    assert "is not a worktree that an agent made" in world.rescue("verify", world.repo, status=1).stderr


def test_the_guard_finds_a_plan_that_was_written_elsewhere(world):
    plan = world.plan(wreck(world)[0], "--out", world.root / "elsewhere")
    assert any("is outside it" in warning for warning in plan["warnings"])
    world.follow_steps(plan)
    assert not list(world.repo.glob(".claude/worktrees/*"))


def test_no_command_changes_a_byte_outside_the_plans_folder(world):
    run, _, dead = wreck(world)
    dead.bash("git add . && git commit -qm one && echo 2 >two && git add two && echo 3 >>README.md")
    run.agent("c").opens_pr("c").write("shared.txt", "half")
    world.sh("touch README.md src/app.py", dead.worktree)  # a stale index, which git status would refresh
    world.sh(f"git config core.fsmonitor 'touch {world.repo}/monitored; false' && git config core.splitIndex true")
    world.env |= {"GIT_DIR": str(world.root / "origin.git"), "GIT_INDEX_FILE": str(world.repo / "stray-index")}

    def everything():
        return {name: it for name, it in tree(world.root, skip=()).items() if "/.claude/rescue/" not in name}

    before = everything()
    world.rescue("plan", run.id, "--yes", "--dry-run")
    assert not (world.repo / ".claude/rescue").exists()
    for words in (["plan", "-y"], ["status"], ["checklist"], ["show"], ["check"], ["retro"], ["watch"]):
        world.rescue(*words, run.id)
    for words in (["list"], ["stats"], ["verify", dead.worktree]):
        world.rescue(*words)

    assert everything() == before
    assert {request.split()[0] for request in world.github.requests} == {"GET"}
    del world.env["GIT_DIR"], world.env["GIT_INDEX_FILE"]
    assert "rescue" not in world.sh("git status --short --untracked-files=all")
    assert (world.repo / ".claude/rescue" / run.id).stat().st_mode & 0o077 == 0
