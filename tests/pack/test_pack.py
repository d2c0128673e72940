"""A pack takes a run to another machine, and is trusted with nothing there."""

import gzip
import io
import json
import random
import shutil
import tarfile
import zlib
from pathlib import Path

import pytest

from rescue.pack import unpacking
from rescue.salvage import leftovers
from tests.support.runs import FakeRun, append
from tests.support.world import World, actions, tree

SCRIPT = """
const first = await agent('first', { label: 'first' })
return agent('second ' + first, { label: 'second', isolation: 'worktree' })"""


@pytest.fixture
def far(world):
    """Another machine, with a fresh clone."""
    far = World(world.root / "far", recipe=None)
    far.sh(f"git clone -q {world.sh('cd $(git remote get-url origin) && pwd')} repo", far.root)
    return far


def packed(world):
    run = FakeRun(world, SCRIPT)
    append(run.main, {"type": "user", "message": {"content": "my private remark"}})
    first = run.agent("first", "first").bash("echo 1 >kept.txt && git add kept.txt && git commit -qm unpushed")
    first.write("loose.txt", "loose").returns("one")
    dead = run.isolated("second one", "second")
    dead.bash("git switch -qc feat && echo a >a && git add a && git commit -qm a && echo b >b && ln -s /etc link")
    file = world.root / "run.pack"
    return dead, file, world.rescue("pack", run.id, "--out", file).output


def repacked(file, change):
    with tarfile.open(file) as tar:
        members = [(member, tar.extractfile(member).read() if member.isfile() else b"") for member in tar]
    with tarfile.open(file, "w:gz") as tar:
        for member, content in change(members):
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


def member(name, **fields):
    made = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(made, field, value)
    return made


def test_a_fresh_clone_gets_the_results_and_all_the_work(world, far):
    dead, file, said = packed(world)
    work = tree(dead.worktree)
    assert "2 agent transcripts" in said and "private" in said
    shutil.rmtree(world.config)
    before = tree(world.repo)

    plan = far.plan(file)
    assert actions(plan) == {"first": "reuse", "second": "run"}
    assert not any(step["destructive"] or str(world.repo) in step["command"] for step in plan["steps"])
    far.follow_steps(plan)
    assert [(far.repo / name).read_text() for name in ("kept.txt", "loose.txt")] == ["1\n", "loose"]
    assert tree(far.restore(next(item for item in plan["salvage"] if item["restore"]))) == work
    assert tree(world.repo) == before

    assert far.json("status")["missing"] == ["second"]
    assert not far.plan(dead.run.id)["steps"]


def test_the_persons_own_conversation_stays_at_home(world):
    _, file, _ = packed(world)
    with tarfile.open(file) as tar:
        contents = b"".join(tar.extractfile(member).read() for member in tar if member.isfile())
    assert b"second one" in contents and b"my private remark" not in contents
    assert "exists already" in world.rescue("pack", "--out", file, status=1).output


def test_a_dry_run_leaves_nothing(world, far):
    _, file, _ = packed(world)
    before = tree(far.root)
    assert actions(far.plan(file, "--dry-run")) == {"first": "reuse", "second": "run"}
    assert tree(far.root) == before


def test_looking_at_a_pack_leaves_the_run_here_as_it_was(world):
    dead, file, _ = packed(world)
    before = world.plan(dead.run, "--dry-run")["calls"]
    assert world.json("show", file, "--offline")["run_id"] == dead.run.id
    assert world.plan(dead.run, "--dry-run")["calls"] == before
    assert "rescue plan" in world.rescue("results", file, status=1).output


def test_a_packs_session_is_not_listed_as_one_of_this_machine(world, far):
    far.plan(packed(world)[1])
    assert far.json("list", "--sessions")["sessions"] == []


def with_head(head):
    def change(members):
        for entry, content in members:
            is_manifest = entry.name.endswith("manifest.json")
            yield entry, json.dumps(json.loads(content) | {"head": head}).encode() if is_manifest else content

    return change


UNSOUND = {
    "a way out": lambda members: [*members, (member("../../../../out"), b"x")],
    "an absolute path": lambda members: [*members, (member("/tmp/rescue-out"), b"x")],
    "a device": lambda members: [*members, (member("sessions/x", type=tarfile.CHRTYPE), b"")],
    "a link among the evidence": lambda members: [*members, (member("sessions/x", type=tarfile.SYMTYPE), b"")],
    "a file behind a link": lambda members: [
        *members,
        (member("salvage/x/files/up", type=tarfile.SYMTYPE, linkname="../../../../../../.."), b""),
        (member("salvage/x/files/up/out"), b"x"),
    ],
    "a command for a commit": with_head("HEAD; touch out"),
    "no index": lambda members: members[1:],
}


@pytest.mark.parametrize("fault", [*UNSOUND, "cut short", "too large"])
def test_an_unsound_pack_is_refused_and_writes_nothing(world, far, fault, monkeypatch):
    _, file, _ = packed(world)
    if fault == "cut short":
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    elif fault == "too large":
        monkeypatch.setattr(unpacking, "MAX_BYTES", 100)
    else:
        repacked(file, UNSOUND[fault])
    before = tree(far.root)
    assert "not a sound pack" in far.rescue("plan", file, "--yes", status=1).output
    assert tree(far.root) == before and not Path("/tmp/rescue-out").exists()


def planned_far_away(world, far, run, cwd=None):
    world.rescue("pack", run.id, "--out", world.root / "run.pack")
    shutil.rmtree(world.config)
    plan = far.plan(world.root / "run.pack", cwd=cwd)
    far.follow_steps(plan)
    return plan


def to_restore(plan):
    return next(item for item in plan["salvage"] if item["restore"])


def second_agent(world, **options):
    run = FakeRun(world, SCRIPT, **options)
    run.agent("first", "first").returns("one")
    return run.isolated("second one", "second")


@pytest.mark.parametrize("unpacked_in", ["", "sub"])
def test_a_launch_from_a_subfolder_is_restored_wherever_it_is_unpacked(world, far, unpacked_in):
    world.sh("mkdir sub && echo s >sub/s && git add . && git commit -qm s && git push -q")
    far.sh("git pull -q")
    dead = second_agent(world, cwd=world.repo / "sub").bash("echo a >a && echo b >../b")
    assert "in its folder sub" in world.rescue("pack", dead.run.id, "--out", world.root / "other").output
    plan = planned_far_away(world, far, dead.run, cwd=far.repo / unpacked_in)
    fresh = far.fresh_worktree()
    far.sh(to_restore(plan)["restore"], fresh / unpacked_in)
    assert tree(fresh) == tree(dead.worktree)


@pytest.mark.parametrize("cleaned_up", [False, True])
def test_work_on_top_of_the_persons_unpushed_commit_arrives(world, far, cleaned_up):
    world.sh("echo mine >mine && git add . && git commit -qm mine")
    dead = second_agent(world).bash("git reset -q --hard main && echo more >>mine")
    (dead.git_dir / "CLAUDE_BASE").write_text(world.sh("git rev-parse main"))
    work = tree(dead.worktree)
    if cleaned_up:
        world.follow_steps(world.plan(dead.run))
    assert tree(far.restore(to_restore(planned_far_away(world, far, dead.run)))) == work


def test_the_commits_that_a_cherry_pick_had_yet_to_take_arrive(world, far):
    world.sh("""git switch -qc side && echo 1 >README.md && git commit -qam one
        git commit -q --allow-empty -m two && git switch -q main""")
    dead = second_agent(world).bash("echo x >README.md && git commit -qam x && git cherry-pick main..side")
    far.restore(to_restore(planned_far_away(world, far, dead.run)))
    assert far.sh(f"git log -1 --format=%s {world.sh('git rev-parse side')}") == "two"


@pytest.mark.parametrize("pushed", [True, False])
def test_a_branch_that_has_moved_on_goes_back_only_if_nothing_is_lost(world, far, pushed):
    _, file, _ = packed(world)
    far.sh("git commit -q --allow-empty -m later" + " && git push -q" * pushed)
    outcome = far.try_sh(far.plan(file)["steps"][0]["command"])
    assert (outcome.returncode == 0) == pushed
    assert far.sh("git log -1 --format=%s") == ("unpushed" if pushed else "later")


def test_a_worktree_that_an_agent_named_itself_arrives(world, far):
    run = FakeRun(world, SCRIPT)
    run.agent("first", "first").bash("git worktree add -q -b own ../fix-1.2 && cd ../fix-1.2 && echo x >draft.txt")
    plan = planned_far_away(world, far, run)
    assert Path(plan["out_dir"], "salvage/fix-1.2/files/draft.txt").read_text() == "x\n"
    assert "salvage/fix-1.2/files" in Path(plan["launch"]["scriptPath"]).read_text()
    assert not any(item["restore"] for item in plan["salvage"])  # its successor has no worktree to restore it in


def test_a_chain_arrives_with_what_its_last_successor_left(world, far):
    dead = second_agent(world).bash("git switch -qc feat && echo a >a")
    plan = world.plan(dead.run)
    world.follow_steps(plan)
    successor = FakeRun(world, script_path=plan["launch"]["scriptPath"]).isolated("second one", "second")
    successor.bash(to_restore(plan)["restore"]).bash("echo b >b")
    plan = planned_far_away(world, far, successor.run)
    assert actions(plan) == {"first": "reuse", "second": "run"}
    assert tree(far.restore(to_restore(plan))) == tree(successor.worktree)


def test_a_pack_with_a_bit_flipped_is_refused(world, far):
    _, file, _ = packed(world)
    whole = file.read_bytes()
    rng = random.Random(23)
    start = whole.index(0, 10) + 1 if whole[3] & 8 else 10  # gzip's header has a name and a time, and no checksum
    for place in [*rng.sample(range(start, len(whole) - 9), 25), len(whole) - 5, len(whole) - 1]:
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << rng.randrange(8)]) + whole[place + 1 :])
        if is_unchanged_inside(file, whole):
            continue
        assert "not a sound pack" in far.rescue("plan", file, "--yes", status=1).output
    assert not list(far.repo.glob(".claude/rescue/*/*"))


def is_unchanged_inside(file, whole):
    try:
        return gzip.decompress(file.read_bytes()) == gzip.decompress(whole)
    except (OSError, EOFError, zlib.error):
        return False


def test_a_pack_that_was_cut_between_two_members_is_refused(world, far):
    _, file, _ = packed(world)
    content = gzip.decompress(file.read_bytes())
    with tarfile.open(file) as tar:
        starts = [member.offset for member in tar][1:]
    for start in starts:
        file.write_bytes(gzip.compress(content[:start]))
        assert "not a sound pack" in far.rescue("plan", file, "--yes", status=1).output


def test_what_was_too_large_to_save_is_named(world, monkeypatch):
    monkeypatch.setattr(leftovers, "MAX_BYTES", 1000)
    dead = FakeRun(world, "return agent('a', { isolation: 'worktree' })").isolated("a").write("big.bin", "x" * 2000)
    assert "big.bin" in world.rescue("pack", dead.run.id, "--out", world.root / "run.pack").output
