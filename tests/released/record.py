"""Record what a release stores and prints. Run it with that release installed: python -m tests.released.record NAME"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from rescue.cli.main import COMMANDS, cli
from tests.released.record_night import record_night
from tests.released.record_unattended import record_unattended
from tests.released.stage import FIXTURES, SAME_COMMITS, WORK_OF_B, fields_of, printed_documents, store
from tests.support.runs import FakeRun
from tests.support.world import RECIPES, World

SCRIPT = """
const a = await agent('Survey', { label: 'a' })
const odd = await agent('Count', { label: 'odd', schema: { type: 'object' } })
const built = await parallel([
  () => agent(`Build after ${a}`, { label: 'b', isolation: 'worktree' }),
  () => agent('Edit in place', { label: 'c' }),
])
return [a, Object.keys(odd), ...built, await agent('Announce', { label: 'd' }), await agent(args.last, { label: 'e' })]
"""
ARGS = {"last": "Report"}


def killed_run(world):
    run = FakeRun(world, SCRIPT, ARGS)
    run.agent("Survey", "a").bash("git push -q origin main:survey").returns("TODO")
    # No literal can hold this key, so the result goes into a data script.
    run.agent("Count", "odd", schema={"type": "object"}).returns({"__proto__": 1})
    run.isolated("Build after TODO", "b").bash(WORK_OF_B).hits_limit()
    run.agent("Edit in place", "c").write("half.txt", "half\n").claims_to_run("make slow").stalls()
    return run


def record(root, target):
    world = World(root, None)
    world.env |= SAME_COMMITS
    world.sh((RECIPES / "base.sh").read_text(), root)
    run = killed_run(world)
    plan = world.plan(run, "--skip", "d", "--note", "Never touch prod", "--leave", "scratch.txt")
    world.rescue("hook", "SessionStart", stdin=json.dumps({"cwd": str(world.repo)}))
    world.rescue("allow", run.id)
    (root / "ledgers").mkdir()
    world.rescue("retro", "--sweep", "--ledger", root / "ledgers/LEDGER.md")
    fields = {name: sorted(fields_of(document)) for name, document in printed_documents(world, run.id).items()}
    world.rescue("retro", run.id, "--choose", "none")

    shutil.rmtree(target, ignore_errors=True)
    (project,) = (world.config / "projects").iterdir()
    run.main.write_text(run.main.read_text().replace(project.name, "project"))
    store(world, project, target / "project")
    store(world, Path(plan["out_dir"]), target / "plan")
    store(world, root / "home/.local/state/rescue", target / "state")
    store(world, root / "ledgers", target / "ledgers")
    flags = {name: sorted(flag for it in cli.get_command(None, name).params for flag in it.opts) for name in COMMANDS}
    interface = {"run": run.id, "flags": flags, "fields": fields}
    (target / "interface.json").write_text(json.dumps(interface, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(Path(folder).resolve() / "w", FIXTURES / sys.argv[1])
        record_night(Path(folder).resolve() / "n", FIXTURES / sys.argv[1] / "night")
        record_unattended(Path(folder).resolve() / "u", FIXTURES / sys.argv[1] / "unattended")
