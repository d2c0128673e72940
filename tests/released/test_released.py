"""What a release stored opens whole, and what it offered is still there."""

import json
import shutil
import time
from pathlib import Path

import pytest

from rescue import recover
from rescue.cli.main import cli
from rescue.generator.store import read_plan
from rescue.salvage.snapshot import read_snapshot
from rescue.support.documents import to_json
from tests.released.stage import FIXTURES, fields_of, printed_documents, stage
from tests.support.runs import FakeRun
from tests.support.simulator import failing, play
from tests.support.world import actions, tree


@pytest.fixture(params=sorted(path.name for path in FIXTURES.iterdir() if path.is_dir()))
def release(request, tmp_path):
    class Release:
        stored = FIXTURES / request.param
        interface = json.loads((stored / "interface.json").read_text())
        world, run_id = stage(request.param, tmp_path.resolve() / "w")
        folder = world.repo / ".claude/rescue" / run_id
        plan = json.loads((folder / "plan.json").read_text())

    return Release


def holds(new, old):
    """Whether `new` has all that `old` has. Fields may be added."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_its_plan_and_manifests_open_whole(release):
    assert holds(json.loads(to_json(read_plan(release.folder))), release.plan)
    manifests = list(release.folder.glob("salvage/*/manifest.json"))
    assert len(manifests) == 2
    for path in manifests:
        assert holds(json.loads(to_json(read_snapshot(path.parent))), json.loads(path.read_text()))
    assert release.world.json("status", release.run_id)["missing"] == ["b", "c", "e"]


def test_its_steps_work_and_its_salvage_is_planned_again_once_the_worktree_is_gone(release):
    world, worktree = release.world, Path(release.plan["salvage"][0]["source"])
    before = tree(worktree)
    world.follow_steps(release.plan)
    assert not worktree.exists()
    restored = world.restore(world.plan(release.run_id, "--carry", ".env")["salvage"][0])
    assert tree(restored) == before
    assert world.sh("git log -1 --format=%s; git show :README.md", restored) == "one\n# widgets\nstaged"


@pytest.mark.parametrize("first_run_expired", [False, True])
def test_its_narrowed_script_is_rescued_in_turn(release, first_run_expired):
    world = release.world
    (project,) = (world.config / "projects").iterdir()
    if first_run_expired:
        shutil.rmtree(project)
    relaunch = play(world, release.plan, failing("Edit in place", how="hits_limit"))

    plan = world.plan(relaunch)
    last = play(world, plan)

    assert actions(plan) == {"a": "reuse", "odd": "reuse", "b": "reuse", "c": "run", "d": "skip", "e": "reuse"}
    assert last.tasks == ["Edit in place"] and "Never touch prod" in last.prompts[0]
    assert last.result == ["TODO", ["__proto__"], "<Build after TODO>", "<Edit in place>", None, "<Report>"]


def test_its_state_folder_is_still_remembered(release, monkeypatch):
    world, state = release.world, release.world.root / "home/.local/state/rescue"
    declined = json.loads((state / "retro.json").read_text())["answers"][0]["fix"]
    an_hour_later = release.plan["ended"] + 3600
    monkeypatch.setattr(time, "time", lambda: an_hour_later)
    resume = {"cwd": str(world.repo), "tool_name": "Workflow", "tool_input": {"resumeFromRunId": release.run_id}}

    def hook(event):
        return world.rescue("hook", event, stdin=json.dumps(resume)).stdout

    def remembered():
        return {
            "announced": not hook("SessionStart"),
            "allowed": not hook("PreToolUse"),
            "swept": world.json("retro", "--sweep", "--ledger", world.root / "ledgers/LEDGER.md")["read"] == 0,
            "declined": declined not in [fix["id"] for fix in world.json("retro", release.run_id)["fixes"]],
        }

    assert all(remembered().values())
    shutil.rmtree(state)
    assert not any(remembered().values())


def test_its_ledger_keeps_every_entry_when_more_is_filed(release):
    world, ledger = release.world, release.world.root / "ledgers/LEDGER.md"
    entries = [entry for entry in ledger.read_text().split("\n## ") if not entry.startswith("Left out")]
    run = FakeRun(world, "await agent('a')")
    run.agent("a").claims_to_run("git push --force").returns("ok").run.ends()

    world.rescue("retro", "--sweep", "--ledger", ledger)

    assert len(entries) > 1 and all(entry in ledger.read_text() for entry in entries)
    assert run.id in ledger.read_text()


def test_its_flags_and_json_fields_are_still_there(release):
    for name, flags in release.interface["flags"].items():
        assert set(flags) <= {flag for parameter in cli.get_command(None, name).params for flag in parameter.opts}
    shutil.rmtree(release.world.root / "home/.local/state")
    for name, document in printed_documents(release.world, release.run_id).items():
        assert set(release.interface["fields"][name]) <= fields_of(document), name


def test_the_python_interface_keeps_its_names_and_paths():
    from rescue.errors import RescueError
    from rescue.planner.case import Case
    from rescue.planner.choices import Choices
    from rescue.planner.model import Plan

    released = {"Options", "Prepared", "open_case", "prepare", "recover", "write"}
    assert released | {"Case", "Choices", "Plan", "RescueError"} <= set(recover.__all__)
    assert (recover.Case, recover.Choices, recover.Plan, recover.RescueError) == (Case, Choices, Plan, RescueError)


def test_a_case_that_was_opened_only_to_look_is_never_written(world):
    run = play(world, "await agent('a')", failing("a"))
    case = recover.open_case(run.id, recover.Options(config=world.config, offline=True, only_looking=True))
    with pytest.raises(recover.RescueError, match="only_looking"):
        recover.write(case, recover.prepare(case, recover.Choices()))
    assert not case.out_dir.exists()
