"""Stage a run that was recorded from the real Claude Code, with real worktrees, in a folder of its own."""

import json
import os
import re
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

from rescue.errors import RescueError
from rescue.inventory.git import require_git
from rescue.journal.locate import Archive, project_name
from rescue.journal.model import Attempt
from rescue.journal.read import read_run
from rescue.journal.transcript import full_inputs

THIRTEEN = Path(__file__).with_name("thirteen")
RECIPE = Path(__file__).with_name("repository.sh")
RECORDED_ROOT = "/wreck"
_TIME = re.compile(r'"(\d{4}-\d\d-\d\dT[\d:.]+Z)"|((?:At|Time)":)(\d{10})(\d{3})?\b')


def stage(recording: Path, root: Path, age_seconds: float = 3 * 3600) -> str:
    """Make root/claude, root/widgets and root/origin.git as they were when the run died. Returns the run's id."""
    require_git()
    facts = json.loads((recording / "recording.json").read_text())
    shift = round(time.time() - age_seconds - facts["ended"])
    session = root / "claude/projects" / project_name(root / "widgets")
    for source in (path for path in (recording / "project").rglob("*") if path.is_file()):
        target = session / source.relative_to(recording / "project")
        target.parent.mkdir(parents=True, exist_ok=True)
        text = source.read_text(encoding="utf-8").replace(f"{RECORDED_ROOT}/project", json.dumps(str(session))[1:-1])
        text = text.replace(f"{RECORDED_ROOT}/", json.dumps(f"{root}/")[1:-1])
        target.write_text(_TIME.sub(lambda found: _shifted(found, shift), text), encoding="utf-8")
        os.utime(target, (facts["ended"] + shift,) * 2)
    _shell(RECIPE.read_text(), root)
    for attempt in read_run(Archive(root / "claude").runs[facts["run"]]).attempts:
        if attempt.worktree in facts["worktrees"]:
            _act_again(attempt, root / "widgets")
    return str(facts["run"])


def _shifted(found: re.Match[str], seconds: int) -> str:
    if found[1]:
        moment = datetime.fromtimestamp(datetime.fromisoformat(found[1]).timestamp() + seconds, UTC)
        return f'"{moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")}"'
    return f"{found[2]}{int(found[3]) + seconds}{found[4] or ''}"


def _act_again(attempt: Attempt, repository: Path) -> None:
    """Repeat in a real worktree what the recorded agent did in its own, but for talking to GitHub."""
    if not os.path.exists(attempt.cwd):
        _shell(f"git worktree add -qb worktree-{attempt.worktree} .claude/worktrees/{attempt.worktree}", repository)
    for tool, given in full_inputs([tool for tool in attempt.tools if tool.outcome == "ok"]):
        if tool.name == "Write":
            Path(tool.target).parent.mkdir(parents=True, exist_ok=True)
            Path(tool.target).write_text(given["content"], encoding="utf-8")
        elif tool.name == "Bash" and not tool.target.startswith("gh "):
            _shell(tool.target, Path(attempt.cwd))


def _shell(script: str, folder: Path) -> None:
    """With none of the user's git settings, hooks or keys."""
    identity = {f"GIT_{role}_{it}": "demo" for role in ("AUTHOR", "COMMITTER") for it in ("NAME", "EMAIL")}
    sealed = {"PATH": os.environ.get("PATH", os.defpath), "HOME": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["/bin/sh", "-ec", script], cwd=folder, env=sealed | identity, capture_output=True, text=True)
    if done.returncode:
        raise RescueError(
            f"The demo's repository could not be built: {done.stderr.strip()}\nIt needs git 2.31 or later."
        )
