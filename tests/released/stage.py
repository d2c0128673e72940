"""Put what a release stored back into a scratch world, beside the worktree that it was made from."""

import json
import os
import re
import shutil

from tests.support.world import PROJECT, RECIPES, RESCUE, World

FIXTURES = PROJECT / "fixtures/released"
PLACEHOLDER = "/wreck"
# With fixed dates, the repository that is built again has the commits that the stored files name.
SAME_COMMITS = {"GIT_AUTHOR_DATE": "2026-01-01T00:00:00Z", "GIT_COMMITTER_DATE": "2026-01-01T00:00:00Z"}
WORK_OF_B = (
    "git switch -qc feat/b && echo 1 >one.txt && git add . && git commit -qm one && echo staged >>README.md"
    " && git add README.md && echo more >>README.md && echo new >new.txt && echo x >scratch.txt && echo K=1 >.env"
)
WORK_IN_THE_WORKTREE = "echo 1 >one.txt && git add . && git commit -qm one && echo 2 >two.txt"
STATE = "home/.local/state/rescue"
_KEYED_BY_DATA = ("not_checked", "patches", "failures", "left_out", "result")
_WOULD_CONFUSE_GIT = {".gitignore": "gitignore", ".git": "dot-git"}


def store(world, source, target):
    """Copy a folder into the fixtures, with no path of this machine in it."""
    neutral = {RESCUE: f"{PLACEHOLDER}/bin/rescue", str(world.root): PLACEHOLDER, _slug(world.root): _slug(PLACEHOLDER)}
    _copy(source, target, _WOULD_CONFUSE_GIT, neutral)


def put_back(source, target, root):
    real_names = {stored: name for name, stored in _WOULD_CONFUSE_GIT.items()}
    _copy(source, target, real_names, {_slug(PLACEHOLDER): _slug(root), PLACEHOLDER: str(root)})


def _copy(source, target, new_names, new_texts):
    for path in source.rglob("*"):
        if not path.is_file() or path.suffix == ".lock":
            continue
        name = str(path.relative_to(source).with_name(new_names.get(path.name, path.name)))
        content = path.read_bytes()
        for old, new in new_texts.items():
            name = name.replace(old, new)
            content = content.replace(old.encode(), new.encode())
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(content)


def _slug(folder):
    return re.sub(r"[^A-Za-z0-9]", "-", str(folder))


def new_world(root, with_rescue=True):
    world = World(root, None)
    world.env |= SAME_COMMITS
    world.sh((RECIPES / "base.sh").read_text(), root)
    if with_rescue:
        (root / "bin/rescue").symlink_to(RESCUE)
    return world


def stage_night(release, root):
    """Returns the world, with a worktree in its trash, and the facts of the recording."""
    stored = FIXTURES / release / "night"
    facts = json.loads((stored / "facts.json").read_text())
    world = new_world(root)
    put_back(stored / "projects", world.config / "projects", root)
    put_back(stored / "rescue", world.repo / ".claude/rescue", root)
    put_back(stored / "trash", world.repo / ".git/rescue-trash", root)
    world.sh(f"git switch -qc worktree-{facts['run']}-2 && echo 1 >one.txt && git add one.txt && git commit -qm one")
    world.sh("git switch -q main")
    for pin in facts["pins"]:
        world.sh(f"git update-ref {pin} {pin.rpartition('/')[2]}")
    return world, facts


def stage_unattended(release, story, root):
    """Return the world as `finish` or the guard left it in that story, and the facts of the recording."""
    stored = FIXTURES / release / "unattended" / story
    facts = json.loads((stored / "facts.json").read_text())
    world = new_world(root)
    world.env |= dict.fromkeys(SAME_COMMITS, f"{facts['committed']} +0000")
    world.sh(WORK_IN_THE_WORKTREE, world.fresh_worktree(f"{facts['run']}-2"))
    for pin in facts["pins"]:
        world.sh(f"git update-ref {pin} {pin.rpartition('/')[2]}")
    put_back(stored / "projects", world.config / "projects", root)
    put_back(stored / "rescue", world.repo / ".claude/rescue", root)
    put_back(stored / "state", root / STATE, root)
    return world, facts


def stage(release, root):
    """Returns the world and the id of its run."""
    stored = FIXTURES / release
    run_id = json.loads((stored / "interface.json").read_text())["run"]
    world = new_world(root)
    world.sh("git push -q origin main:survey && echo half >half.txt")
    world.sh(WORK_OF_B, world.fresh_worktree(f"{run_id}-3"))
    plan_folder = world.repo / ".claude/rescue" / run_id
    project = world.config / "projects" / _slug(world.repo)
    for name, target in {"project": project, "plan": plan_folder, "state": root / STATE}.items():
        put_back(stored / name, target, root)
    # The sweep knows a run by the time of its journal, which git does not keep.
    (swept,) = json.loads((stored / "state/sweep.json").read_text()).values()
    os.utime(next(project.rglob("journal.jsonl")), (swept[run_id]["touched"],) * 2)
    shutil.copytree(stored / "ledgers", root / "ledgers")
    return world, run_id


def printed_documents(world, run_id):
    commands = {
        "plan": ["plan", run_id, "--dry-run"],
        "status": ["status", run_id, "--gate", "make test"],
        "checklist": ["checklist", run_id],
        "list": ["list"],
        "show": ["show", run_id],
        "show CALL": ["show", run_id, "b"],
        "check": ["check", run_id, "--severity", "low"],
        "stats": ["stats"],
        "retro": ["retro", run_id],
    }
    documents = {name: world.json(*words) for name, words in commands.items()}
    documents["watch"] = [json.loads(line) for line in world.rescue("watch", run_id, "--json").stdout.splitlines()]
    return documents


def fields_of(value, path=""):
    """Each field's path, such as `.calls[].label`."""
    fields = set()
    if isinstance(value, list):
        for element in value:
            fields |= fields_of(element, f"{path}[]")
    elif isinstance(value, dict):
        for name, element in value.items():
            fields.add(f"{path}.{name}")
            if name not in _KEYED_BY_DATA:
                fields |= fields_of(element, f"{path}.{name}")
    return fields
