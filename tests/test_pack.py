"""A pack takes a run to another machine, and is trusted with nothing there."""

import io
import json
import shutil
import tarfile
from pathlib import Path

import pytest

from rescue.pack import unpacking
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
