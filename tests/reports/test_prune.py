"""`rescue prune` gives one script where there would be many commands to paste."""

from tests.inventory.test_trash import rescued
from tests.support.world import RESCUE

SHIP = "git add . && git commit -qm done && git push -q origin feat"


def test_the_one_line_deletes_all_that_was_offered(world):
    rescued(world, SHIP)
    said = world.rescue("prune", "--offline").stdout
    assert "rm -rf" not in said
    assert "\n  rescue prune --offline --script | sh\n" in said

    world.sh(f"{RESCUE} prune --offline --script | sh")

    assert world.json("prune")["items"] == []


def test_a_saved_script_stops_at_a_worktree_that_has_been_worked_in_since(world):
    rescued(world, SHIP)
    script = world.rescue("prune", "--script").stdout
    (worktree,) = (world.repo / ".claude/worktrees").glob("wf_*")
    (worktree / "new.txt").write_text("new work")

    assert world.try_sh(script).returncode != 0
    assert (worktree / "new.txt").exists()
    assert "plan" in {item["kind"] for item in world.json("prune")["items"]}


def test_the_script_leaves_out_what_no_remote_holds(world):
    rescued(world, "git add . && git commit -qm done")
    assert "rm -rf" not in world.rescue("prune", "--script").stdout
