"""Record what a release stores beyond a plan: a revival on the real runtime, a pack of it, and the trash."""

import json
import tarfile

from tests.drill.night import Night, after, usage_limit
from tests.released.neutral import make_neutral
from tests.released.stage import PLACEHOLDER, WORK_IN_THE_WORKTREE, fields_of, new_world, store

SCRIPT = """
const both = await parallel([() => agent('JOB a'), () => agent('JOB b', { isolation: 'worktree' })])
return [...both, await agent(`JOB sum of ${both}`, { label: 'sum' })]
"""


def record_night(root, target):
    """Agent a is revived and completes. Agent b is revived, meets another limit, and its worktree is removed."""
    world = new_world(root)
    night = Night(world)
    night.work["b", 1] = WORK_IN_THE_WORKTREE
    night.dies(SCRIPT, lambda turn: usage_limit() if len(turn.seen) == 1 or turn.job == "sum" else None)
    night.mishap = after(2, usage_limit(resets_in=3600), "b")
    documents = {"finish": night.finish("--until", "10m", status=5)}
    night.close()
    make_neutral(world.config / "projects", night)
    make_neutral(world.repo / ".claude/rescue", night)

    run_id = night.dead_run
    documents["pack"] = world.json("pack", run_id, "--out", root / "run.pack")
    plan = world.plan(run_id)
    world.follow_steps(plan)
    documents |= {"results": world.json("results", run_id), "prune": world.json("prune")}

    store(world, world.config / "projects", target / "projects")
    store(world, world.repo / ".claude/rescue", target / "rescue")
    store(world, world.repo / ".git/rescue-trash", target / "trash")
    with tarfile.open(root / "run.pack") as pack:
        pack.extractall(root / "members", filter="data")
        members = [member.name for member in pack if member.isfile()]
    store(world, root / "members", target / "pack")
    facts = {
        "run": run_id,
        "pins": world.sh("git for-each-ref --format='%(refname)' refs/rescue").split(),
        "members": members,
        "fields": {name: sorted(fields_of(document)) for name, document in documents.items()},
    }
    (target / "facts.json").write_text(json.dumps(facts, indent=1).replace(str(root), PLACEHOLDER) + "\n")
