"""A real run on claude.exe is killed, planned and finished. `make windows` runs this under Wine."""

import json
import os
import shutil
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

from rescue.support.system import find_shell
from tests.drill.night import says, uses
from tests.drill.record import transcript_line
from tests.support.runs import META
from tests.support.world import PROJECT

pytestmark = pytest.mark.drill

SCRIPT = """
const first = await agent('JOB a', { label: 'first' })
return [first, ...await parallel([
  () => agent('JOB b', { label: 'shared' }),
  () => agent('JOB c', { label: 'isolated', isolation: 'worktree' }),
])]"""
RESULT = ["a wrote żółw", "b wrote żółw", "c wrote żółw"]
RIGHTS = ("--", "--permission-mode", "default", "--allowedTools", "Write")


class Writers:
    """Each agent writes two files. Until `go_on` is set, all but the first hang between the two."""

    def __init__(self, night):
        self.night, self.written, self.hanging, self.go_on = night, Counter(), set(), threading.Event()

    def __call__(self, turn):
        if not turn.job:
            return None
        if len(turn.used) == 2:
            return says(f"{turn.job} wrote żółw")
        if turn.used and turn.job != "a" and not self.go_on.is_set():
            self.hanging.add(turn.job)
            self.go_on.wait()
            return says("Too late.")
        name = f"{turn.job}{len(turn.used) + 1}.txt"
        self.written[name] += 1
        return uses("Write", file_path=str(self.folder_of(turn.job) / name), content="one\ntwo\n")

    def folder_of(self, job):
        repo = self.night.world.repo
        return max(repo.glob(".claude/worktrees/*"), key=os.path.getctime) if job == "c" else repo


def kill_midway(night, while_live=lambda: None):
    writers = night.mishap = Writers(night)
    night.first_call = uses("Workflow", script=META + SCRIPT)

    def meanwhile():
        deadline = time.monotonic() + 300
        while len(writers.hanging) < 2:
            assert time.monotonic() < deadline and night.process.poll() is None
            time.sleep(0.2)
        time.sleep(2)  # for the transcripts to be written out
        while_live()
        night.process.kill()

    night.converse(None, None, meanwhile=meanwhile)
    writers.go_on.set()
    return writers


def test_a_killed_run_is_planned_and_finished(world, night):
    writers = kill_midway(night, lambda: world.rescue("plan", night.run_id, "--yes", status=3))
    if os.environ.get("RESCUE_RECORD"):
        record(world, night)

    plan = world.rescue("plan", "--yes", "--json")
    assert [call["action"] for call in plan["calls"]] == ["reuse", "run", "run"]
    saved = {
        file["path"]: Path(item["folder"], "files", file["path"]) for item in plan["salvage"] for file in item["files"]
    }
    assert saved["c1.txt"].read_bytes() == (writers.folder_of("c") / "c1.txt").read_bytes() and "b1.txt" in saved
    assert not any(step["destructive"] for step in plan["steps"])

    report = world.rescue("finish", "--yes", "--json", "--claude", night.program, *RIGHTS, env=night.env)
    assert report["result"] == RESULT
    assert writers.written == {f"{job}{number}.txt": 1 for job in "abc" for number in (1, 2)}
    assert sorted(path.name for path in writers.folder_of("c").glob("*.txt")) == ["c1.txt", "c2.txt"]
    assert "żółw" in world.rescue("results")
    assert world.rescue("status", "--json")["missing"] == []


def test_every_other_command_works_or_refuses_in_words(world, night):
    writers = kill_midway(night)
    run_id = night.run_id
    assert run_id in world.rescue() and run_id in world.rescue("list")
    assert "rescue plan" in world.rescue("hook", "SessionStart", stdin=json.dumps({"cwd": str(world.repo)}))
    assert run_id in world.rescue("plan", "--yes")
    for words in ("show", "check", "stats", "status", "checklist", "results", "retro --json", "watch", "prune"):
        assert world.rescue(*words.split())
    world.rescue("verify", writers.folder_of("c"))
    world.rescue("allow", run_id)
    assert "Windows" in world.rescue("guard", "on", "--yes", "--claude", night.program, status=1)
    assert ("reuse 6, run 7" if find_shell() else "Git Bash") in world.rescue("demo", status=0 if find_shell() else 1)

    world.rescue("pack", "--out", world.root / "run.pack")
    clone_by_copying(world)
    elsewhere = world.env | {"CLAUDE_CONFIG_DIR": str(world.root / "no-claude")}
    plan = world.rescue("plan", world.root / "run.pack", "--yes", "--json", env=elsewhere, cwd=world.root / "far")
    assert [call["action"] for call in plan["calls"]] == ["reuse", "run", "run"]


def clone_by_copying(world):
    """`git clone` needs a shell."""
    world.git("init", "-qb", "main", "far", cwd=world.root)
    shutil.copytree(world.repo / ".git/objects", world.root / "far/.git/objects", dirs_exist_ok=True)
    world.git("reset", "-q", "--hard", world.git("rev-parse", "HEAD").strip(), cwd=world.root / "far")


def test_run_launches_a_script_and_sees_it_through(world, night):
    night.mishap = Writers(night)
    night.mishap.go_on.set()
    (world.root / "ship.js").write_text(META + SCRIPT)  # with CRLF
    words = ("run", world.root / "ship.js", "--yes", "--json", "--claude", night.program, *RIGHTS)
    assert world.rescue(*words, env=night.env)["result"] == RESULT


def record(world, night):
    """Keep the run in fixtures/windows, as if it had been at C:\\w."""
    (project,) = world.config.glob("projects/*")
    root = json.dumps(str(world.root))[1:-1]
    shutil.rmtree(PROJECT / "fixtures/windows", ignore_errors=True)
    for path in (path for path in project.rglob("*") if path.suffix in (".jsonl", ".json", ".js")):
        text = path.read_text(encoding="utf-8")
        if path.suffix == ".jsonl" and path.name != "journal.jsonl":
            text = "".join(json.dumps(transcript_line(json.loads(line))) + "\n" for line in text.splitlines())
        text = text.replace(project.name, "C--w-my-widgets").replace(root, r"C:\\w")
        assert world.root.parent.name not in text, path
        copy = PROJECT / "fixtures/windows/projects/C--w-my-widgets" / path.relative_to(project)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(text.encode())
