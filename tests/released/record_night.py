"""Record what a release stores beyond a plan: a revival on the real runtime, a pack of it, and the trash."""

import json
import shutil
import tarfile

from tests.drill.night import Night, after, usage_limit
from tests.drill.record import transcript_line
from tests.released.stage import PLACEHOLDER, fields_of, new_world, store

SCRIPT = """
const both = await parallel([() => agent('JOB a'), () => agent('JOB b', { isolation: 'worktree' })])
return [...both, await agent(`JOB sum of ${both}`, { label: 'sum' })]
"""


def record_night(root, target):
    """Agent a is revived and completes. Agent b is revived, meets another limit, and its worktree is removed."""
    world = new_world(root)
    night = Night(world)
    night.work["b", 1] = "echo 1 >one.txt && git add . && git commit -qm one && echo 2 >two.txt"
    night.dies(SCRIPT, lambda turn: usage_limit() if len(turn.seen) == 1 or turn.job == "sum" else None)
    night.mishap = after(2, usage_limit(resets_in=3600), "b")
    documents = {"finish": night.finish("--until", "10m", status=5)}
    night.close()
    _leave_out_the_runtimes_texts(world)

    run_id = night.dead_run
    documents["pack"] = world.json("pack", run_id, "--out", root / "run.pack")
    plan = world.plan(run_id)
    world.follow_steps(plan)
    documents |= {"results": world.json("results", run_id), "prune": world.json("prune")}

    (project,) = {path.parent for path in world.config.glob(f"projects/*/{night.session}.jsonl")}
    store(world, project, target / "project")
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


def _leave_out_the_runtimes_texts(world):
    plans = world.repo / ".claude/rescue"
    for path in [*world.config.glob("projects/**/*.jsonl"), *plans.rglob("transcript.jsonl")]:
        if path.name != "journal.jsonl":
            _rewrite(path, transcript_line)
    for path in plans.rglob("output.jsonl"):
        _rewrite(path, lambda event: {name: event[name] for name in ("type", "is_error", "result") if name in event})
    for path in world.config.glob("projects/*/*/tool-results"):
        shutil.rmtree(path)


def _rewrite(path, change):
    lines = [json.dumps(change(json.loads(line)), separators=(",", ":")) for line in path.read_text().splitlines()]
    path.write_text("\n".join(lines) + "\n")
