"""A copy that an earlier plan saved is dropped only if the new copy holds all of it."""

from pathlib import Path

import pytest

from tests.test_trash import killed_after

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
