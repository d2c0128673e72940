"""The shared checkout: whose work is whose, and whether a reused result's work is still there."""

import time

import pytest

from tests.support.runs import FakeRun
from tests.support.world import actions, tree

BUILD_THEN_CHECK = """
await parallel(['a', 'b'].map(x => () => agent('build ' + x, { label: x })))
return agent('check', { label: 'check' })"""
ONE = "return agent('work', { label: 'work' })"
A_MOMENT = 0.12  # file times are coarse


def built(world):
    run = FakeRun(world, BUILD_THEN_CHECK)
    run.agent("build a", "a").write("a.txt", "a\n").returns("wrote a.txt")
    run.agent("build b", "b").bash("echo b >>README.md").returns("added to README.md")
    run.agent("check", "check").hits_limit()
    time.sleep(A_MOMENT)
    return run


def work_in(world):
    return tree(world.repo, skip=(".git", ".claude"))


def steps_of(plan, kind):
    return [step for step in plan["steps"] if step["kind"] == kind]


def files_of(plan):
    return {file["path"]: file for item in plan["salvage"] for file in item["files"]}


def test_the_work_of_completed_agents_is_saved(world):
    plan = world.plan(built(world))
    assert set(files_of(plan)) == {"a.txt", "README.md"}
    assert not plan["steps"] and not plan["warnings"]


@pytest.mark.parametrize(
    ("planned_before", "loss"), [(False, "git stash -uq"), (True, "git reset -q --hard && git clean -qfd")]
)
def test_work_that_has_left_the_checkout_is_named_and_brought_back(world, planned_before, loss):
    run = built(world)
    work = work_in(world)
    if planned_before:
        world.plan(run)
    world.sh(loss)

    plan = world.plan(run)
    assert actions(plan) == {"a": "reuse", "b": "reuse", "check": "run"}
    assert any("a.txt" in warning and "README.md" in warning for warning in plan["warnings"])
    assert [step["destructive"] for step in steps_of(plan, "bring_back")] == [True]
    assert world.json("status", run.id)["next"].startswith("Bring back")

    world.follow_steps(plan)
    assert work_in(world) == work
    assert not world.plan(run)["steps"]


def test_a_call_whose_work_is_nowhere_runs_again(world):
    run = built(world)
    world.sh("git clean -qfd")
    assert actions(world.plan(run, "--dry-run")) == {"a": "run", "b": "reuse", "check": "run"}


@pytest.mark.parametrize(
    "command",
    [
        "sed -i.bak -e 's/a/b/' -e 's/c/d/' README.md",
        "touch -d yesterday README.md",
        "touch -r README.md -t 202001010000 README.md || true",
        "bash -c 'n=4; (( n > 3 )) && echo $(( n > 2 ))'",
        "bash -c '[[ b > a ]]'",
        "perl -Ilib -e 1 input.txt || true",
        "cp missing.txt copy.txt || true",
    ],
)
def test_a_word_that_is_no_file_that_it_wrote_does_not_make_it_run_again(world, command):
    run = FakeRun(world, BUILD_THEN_CHECK)
    run.agent("build a", "a").bash(command).returns("ok")
    time.sleep(A_MOMENT)
    world.sh("echo mine >notes.txt")
    assert actions(world.plan(run, "--dry-run"))["a"] == "reuse"


@pytest.mark.parametrize(
    "command", ["sed -i.bak -e s/a/b/ new.txt", "perl -pi -e s/a/b/ new.txt", "cp README.md new.txt"]
)
def test_a_file_that_a_command_names_is_known_to_be_its_work(world, command):
    run = FakeRun(world, BUILD_THEN_CHECK)
    world.sh("echo a >new.txt")
    run.agent("build a", "a").bash(command).returns("ok")
    assert not files_of(world.plan(run, "--dry-run"))["new.txt"]["guessed"]


def test_what_a_backgrounded_command_wrote_after_the_kill_is_saved(world):
    run = FakeRun(world, ONE, ago=60)
    run.agent("work", "work").claims_to_run("make generate", "Command running in background with ID: b1")
    world.sh("echo late >generated.txt")
    assert "generated.txt" in files_of(world.plan(run, "--dry-run"))


def test_one_that_published_is_reused_with_a_warning(world):
    run = FakeRun(world, BUILD_THEN_CHECK)
    run.agent("build a", "a").bash("git push -q origin HEAD:refs/heads/a").write("a.txt", "a").returns("ok")
    time.sleep(A_MOMENT)
    world.sh("git clean -qfd")
    plan = world.plan(run)
    assert actions(plan)["a"] == "reuse"
    assert any("a.txt" in warning for warning in plan["warnings"])


def test_work_that_the_person_committed_is_not_missing(world):
    run = built(world)
    world.sh("git add -A && git commit -qm mine")
    plan = world.plan(run)
    assert actions(plan) == {"a": "reuse", "b": "reuse", "check": "run"}
    assert not plan["steps"] and not plan["warnings"]


@pytest.mark.parametrize(("meanwhile", "destructive"), [("true", False), ("echo mine >>README.md", True)])
def test_the_way_back_to_the_runs_branch_is_harmless_only_in_a_clean_checkout(world, meanwhile, destructive):
    world.sh("git switch -qc feature")
    run = FakeRun(world, ONE)
    run.agent("work", "work").bash("echo x >x && git add x && git commit -qm x").hits_limit()
    time.sleep(1.1)  # a reflog counts in seconds
    world.sh(f"git switch -q main && {meanwhile}")

    plan = world.plan(run)
    assert any("feature" in warning for warning in plan["warnings"])
    assert [step["destructive"] for step in steps_of(plan, "switch")] == [destructive]
    world.follow_steps(plan)
    assert world.sh("git branch --show-current") == "feature"


@pytest.mark.parametrize(
    "command",
    [
        "cd {elsewhere} && echo x >notes.txt",
        "D={elsewhere}; echo x >$D/notes.txt",
        "(cd {elsewhere}; echo x >notes.txt)",
        'cd "$(mktemp -d)" && echo x >notes.txt',
    ],
)
def test_the_persons_file_is_not_taken_for_one_that_was_written_elsewhere(world, command):
    run = FakeRun(world, ONE)
    run.agent("work", "work").bash(command.format(elsewhere=world.root / "tmp")).hits_limit()
    world.sh("echo mine >notes.txt")
    plan = world.plan(run)
    assert files_of(plan).get("notes.txt", {"guessed": True})["guessed"]
    assert "- notes.txt" not in (world.repo / plan["out_dir"] / "narrowed.js").read_text()


def test_a_write_after_cd_is_found_where_it_went(world):
    run = FakeRun(world, ONE)
    run.agent("work", "work").bash("mkdir -p deep/er && cd deep && cd er && echo x >f.txt").hits_limit()
    assert [(path, file["guessed"]) for path, file in files_of(world.plan(run)).items()] == [("deep/er/f.txt", False)]


def test_what_an_isolated_agent_wrote_outside_its_worktree_reaches_its_successor(world):
    run = FakeRun(world, "return agent('work', { label: 'work', isolation: 'worktree' })")
    run.isolated("work", "work").write("in.txt", "in").write(world.repo / "out.txt", "out").hits_limit()
    plan, fresh = world.plan(run), world.fresh_worktree()
    world.follow_steps(plan, destructive=False)
    for item in plan["salvage"]:
        world.sh(item["restore"], fresh)
    assert [(fresh / name).read_text() for name in ("in.txt", "out.txt")] == ["in", "out"]


def test_a_worktree_that_an_agent_made_itself_is_saved_and_kept(world):
    run = FakeRun(world, ONE)
    run.agent("work", "work").bash("git worktree add -q -b own ../own && cd ../own && echo x >draft.txt").hits_limit()
    plan = world.plan(run)
    assert "draft.txt" in files_of(plan)
    assert [kept["reason"] for kept in plan["kept"]] == ["an agent made it itself"]


def test_leave_sets_a_half_done_edit_aside(world):
    run = FakeRun(world, ONE)
    run.agent("work", "work").write("good.txt", "good").write("bad.txt", "bad").hits_limit()
    plan = world.plan(run, "--leave", "bad.txt")
    for _ in range(2):
        world.follow_steps(plan)
    assert world.sh("git status --porcelain -- '*.txt'") == "?? good.txt"
    assert world.sh("git show 'stash@{0}^3:bad.txt'") == "bad"
    assert [step["done"] for step in world.json("status", run.id)["steps"]] == [True]


@pytest.mark.parametrize("loss", ["git stash -uq", "git reset -q --hard && git clean -qfd"])
@pytest.mark.parametrize("command", ["rm README.md", "git mv README.md MOVED.md", "rm -r old"])
def test_a_deletion_that_was_undone_is_made_again(world, command, loss):
    world.sh("mkdir old && echo 1 >old/1.txt && git add . && git commit -qm old")
    time.sleep(1.1)  # a commit's time counts in seconds
    run = FakeRun(world, BUILD_THEN_CHECK)
    run.agent("build a", "a").bash(command).returns("ok")
    time.sleep(A_MOMENT)
    work = work_in(world)
    if "stash" not in loss:
        assert not world.plan(run)["steps"]
    world.sh(loss)
    world.follow_steps(world.plan(run))
    assert work_in(world) == work
    assert not world.plan(run)["steps"]


@pytest.mark.parametrize(("loss", "action"), [("git stash -uq", "reuse"), ("git clean -qfd", "run")])
def test_a_name_with_brackets_is_missed_like_any_other(world, loss, action):
    run = FakeRun(world, BUILD_THEN_CHECK)
    run.agent("build a", "a").write("app/[id]/page.tsx", "page").returns("ok")
    time.sleep(A_MOMENT)
    world.sh(loss)
    plan = world.plan(run)
    world.follow_steps(plan)
    assert actions(plan)["a"] == action
    assert (world.repo / "app/[id]/page.tsx").exists() == (action == "reuse")


@pytest.mark.parametrize("name", ["a.txt", "README.md"])
@pytest.mark.parametrize("hiding", ["config status.showUntrackedFiles no", "update-index --assume-unchanged README.md"])
def test_an_edit_made_after_planning_is_copied_before_work_is_brought_back(world, name, hiding):
    run = built(world)
    work = work_in(world)
    world.plan(run)
    world.sh("git reset -q --hard && git clean -qfd")
    plan = world.plan(run)
    (world.repo / name).write_text("mine\n")
    world.sh(f"git {hiding}")
    said = world.sh(steps_of(plan, "bring_back")[0]["command"])
    (kept,) = (world.repo / plan["out_dir"]).glob("overwritten-*/*")
    assert (kept.name, kept.read_text()) == (name, "mine\n") and str(kept) in said
    world.sh("git config status.showUntrackedFiles all && git update-index --no-assume-unchanged README.md")
    assert work_in(world) == work
    world.plan(run)
    assert kept.exists()
