"""Random worktrees go through plan, clean-up, gc and restore. The oracle is git and the file system, not `verify`."""

import os
import random
import shutil

import pytest

from tests.support.runs import FakeRun
from tests.support.world import tree

BUILD = "return agent('build', { label: 'build', isolation: 'worktree' })"
DUMMY_KEY = "AKIA" + "IOSFODNN7EXAMPLE"
# The clean filter drops a line that no smudge can bring back.
BASE = f"""
git config filter.lossy.clean "sed /^local/d" && git config filter.lossy.smudge cat
echo '*.cfg filter=lossy' >.gitattributes && echo shared >app.cfg && printf '\\0base' >logo.bin
echo 'key = {DUMMY_KEY}' >fixture.txt && echo base >gone.txt && git add . && git commit -qm more && git push -q"""
STARTS = ["git switch -qc feat/x", "git switch -q --detach", "true"]
CLASHES = [
    ("echo ours >README.md", "echo theirs >README.md"),
    ("printf '\\0ours' >logo.bin", "printf '\\0theirs' >logo.bin"),
    ("echo ours >gone.txt", "rm gone.txt"),
    ("rm gone.txt", "echo theirs >gone.txt"),
    ("echo ours >both.txt", "echo theirs >both.txt"),
]
OPERATIONS = ["merge other", "cherry-pick other~1 other", "rebase --merge other", "rebase --apply other"]
EXTRAS = [
    "git mv fixture.txt moved.txt",
    "echo local secret-free line >>app.cfg && echo more >>app.cfg",
    "echo local only >new.cfg",
]
LEAVE_A_COMMIT_BEHIND = """
at=$(git symbolic-ref -q --short HEAD || git rev-parse HEAD)
git switch -q --detach && git commit -q --allow-empty -m behind && git checkout -q $at 2>/dev/null"""


def random_state(rng, world, folder):
    names = ["a", "b c", "é.txt", "-x", "src/app.py", "old.txt", "d/e/f", "d", "x.log", "out/r", "q'\"", "src", "n\nl"]
    for _ in range(rng.randint(1, 14)):
        path, move = folder / rng.choice(names), rng.choice("wwwwlxdaac")
        if move in "wld":
            blocker = next((it for it in path.parents if it.is_symlink() or it.is_file()), path)
            shutil.rmtree(blocker) if blocker.is_dir() and not blocker.is_symlink() else blocker.unlink(missing_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
        if move == "w":
            path.write_bytes(rng.choice([b"", b"text\n", b"a\r\nb ", rng.randbytes(40)]))
        elif move == "l":
            path.symlink_to(rng.choice(["README.md", "nowhere", "no/where"]))
        elif move == "x" and path.is_file() and not path.is_symlink():
            # Once committed, a file keeps only its executable bit.
            path.chmod(0o755 if path.suffix != ".log" else rng.choice([0o600, 0o444, 0o751]))
        elif move in "ac":
            world.sh("git add -A" + " && git commit -q --allow-empty -m step" * (move == "c"), folder)


def half_done_operation(rng, world, folder):
    ours, theirs = rng.choice(CLASHES)
    commit = "git add -A && git commit -qm"
    world.sh(
        f"""at=$(git symbolic-ref -q --short HEAD || git rev-parse HEAD)
        git switch -qc other && {theirs} && {commit} theirs && echo 2 >later && {commit} later
        git checkout -q $at && {ours} && {commit} ours && echo 3 >last && {commit} last
        ! git {rng.choice(OPERATIONS)}""",
        folder,
    )


def state_of(world, folder):
    return tree(folder), world.sh("git rev-parse HEAD && git ls-files --stage", folder)


@pytest.mark.parametrize("seed", range(int(os.environ.get("RESCUE_SEEDS", 40))))
def test_random_states_come_back_whole(world, seed):
    rng = random.Random(seed)
    world.sh(BASE)
    agent = FakeRun(world, BUILD).isolated("build", "build")
    folder = agent.worktree
    world.sh(rng.choice(STARTS), folder)
    if rng.random() < 0.25:
        world.sh(LEAVE_A_COMMIT_BEHIND, folder)
    in_conflict = rng.random() < 0.35
    if in_conflict:
        half_done_operation(rng, world, folder)
    world.sh("\n".join(["echo 1 >one", *rng.sample(EXTRAS, rng.randint(0, 2))]), folder)
    if not in_conflict:
        random_state(rng, world, folder)
    before = state_of(world, folder)
    commits = world.sh("git rev-list --walk-reflogs HEAD", folder).split()
    conflicts = set(world.sh("git diff --name-only --diff-filter=U", folder).split())

    plan = world.plan(agent.run)
    world.follow_steps(plan)
    assert not folder.exists()
    world.sh("git reflog expire --expire=now --all && git gc -q --prune=now")

    (salvage,) = plan["salvage"]
    assert state_of(world, world.restore(salvage)) == before
    assert set(commits) <= set(world.sh("git rev-list --all").split())
    assert all(any(path in remark for remark in salvage["remarks"]) for path in conflicts)
