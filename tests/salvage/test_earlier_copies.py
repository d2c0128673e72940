"""A copy that an earlier plan saved is dropped only if the new copy holds all of it."""

import os
from pathlib import Path

import pytest

from tests.inventory.test_trash import killed_after
from tests.support.runs import FakeRun

DRAFT = "echo draft >f"
STAGED = "echo 1 >f && git add f && echo 2 >f"
COMMITTED = "echo 1 >f && git add f && git commit -qm one"
CLASH = """git branch other && echo ours >README.md && git commit -qam ours && git switch -q other
    echo theirs >README.md && git commit -qam theirs && git push -q origin other && ! git merge -q @{-1}"""


def copies(plan):
    return sorted(Path(plan["out_dir"], "salvage").iterdir())


@pytest.mark.parametrize(
    ("first", "then", "is_kept"),
    [
        (DRAFT, "true", False),
        (DRAFT, "echo more >g", False),
        (DRAFT, "echo other >f", True),
        (DRAFT, "chmod +x f", True),
        (DRAFT, "mv f g", True),
        (DRAFT, "rm README.md", True),
        ("rm README.md", "echo more >g", False),
        ("rm README.md", "echo again >README.md", True),
        (STAGED, "echo more >g", False),
        (STAGED, "git add f", True),
        (COMMITTED, "git commit -q --allow-empty -m two", False),
        (f"{COMMITTED} && echo 2 >g", "git add g && git commit -qm two", True),
        (CLASH, "echo more >g", False),
        (CLASH, "git add README.md", True),
    ],
)
def test_planning_again_keeps_a_copy_that_holds_anything_more(world, first, then, is_kept):
    agent = killed_after(world, first)
    world.plan(agent.run)
    world.sh(then, agent.worktree)
    assert [copy.name.endswith("~1") for copy in copies(world.plan(agent.run))] == [False, True][: 1 + is_kept]


@pytest.mark.parametrize(
    ("first", "part", "complaint"),
    [
        (DRAFT, "files/f", "f has changed since it was saved"),
        (DRAFT, "manifest.json", "f is not saved"),
        (STAGED, "staged.*", "what is staged of f is not saved"),
        (COMMITTED, "*.bundle", "1 commit on no remote"),
    ],
)
def test_a_copy_that_has_lost_a_part_no_longer_covers_its_worktree(world, first, part, complaint):
    agent = killed_after(world, first)
    (copy,) = copies(world.plan(agent.run))
    world.rescue("verify", str(agent.worktree))
    (file,) = copy.glob(part)
    file.unlink()
    assert complaint in world.rescue("verify", str(agent.worktree), status=1).output


@pytest.mark.parametrize(
    ("first", "then", "complaint"),
    [
        (DRAFT, "git bisect start", "a bisect is under way"),
        (CLASH, "git ls-files -u | sed 's/^100644/100755/' | git update-index --index-info", "its conflicts are not"),
        ("echo draft >README.md", "rm README.md", "README.md has changed"),
    ],
)
def test_a_worktree_that_has_moved_on_is_not_covered(world, first, then, complaint):
    agent = killed_after(world, first)
    world.plan(agent.run)
    world.sh(then, agent.worktree)
    assert complaint in world.rescue("verify", str(agent.worktree), status=1).output


def test_a_copy_whose_manifest_cannot_be_read_covers_nothing_and_is_kept(world):
    agent = killed_after(world, DRAFT)
    (copy,) = copies(world.plan(agent.run))
    (copy / "manifest.json").write_text("{")
    assert "f is not saved" in world.rescue("verify", str(agent.worktree), status=1).output
    assert len(copies(world.plan(agent.run))) == 2


def offers_an_earlier_copy(plan):
    return any("--restore-from" in warning for warning in plan["warnings"])


@pytest.mark.parametrize(
    ("then", "is_offered"),
    [("rm f", True), ("echo more >h", False), ("git add f && git commit -qm done", False)],
)
def test_an_earlier_copy_is_offered_only_if_work_has_gone_since(world, then, is_offered):
    agent = killed_after(world, "echo 1 >f && echo 2 >g")
    world.plan(agent.run)
    world.sh(then, agent.worktree)
    assert offers_an_earlier_copy(world.plan(agent.run)) == is_offered


def test_a_copy_from_before_the_agents_last_work_is_not_offered(world):
    agent = killed_after(world, "echo 1 >f && echo 2 >g")
    (copy,) = copies(world.plan(agent.run))
    os.utime(copy / "manifest.json", (0, 0))
    world.sh("rm f", agent.worktree)
    assert not offers_an_earlier_copy(world.plan(agent.run))


def test_the_copy_of_another_worktree_is_not_offered(world):
    run = FakeRun(world, "return parallel(['a', 'b'].map(x => () => agent(x, { label: x, isolation: 'worktree' })))")
    for name in "ab":
        world.sh(f"echo 1 >{name}", run.isolated(name, name).worktree)
    world.plan(run)
    assert not offers_an_earlier_copy(world.plan(run))
