"""Stage a run that was recorded from the real Claude Code, with real worktrees, in a folder of its own."""

import json
import os
import re
import subprocess
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rescue.claude import tool_names
from rescue.claude.locate import Archive, project_name
from rescue.claude.paths import WORKTREES, first_branch
from rescue.claude.runs.read import read_run
from rescue.claude.transcripts.conversation import full_inputs
from rescue.errors import RescueError
from rescue.inventory.git import require_git
from rescue.journal.model import Attempt
from rescue.support.patterns import regex
from rescue.support.system import shell

THIRTEEN = Path(__file__).with_name("thirteen")
RECIPE = Path(__file__).with_name("repository.sh")
_AGE_SECONDS = 3 * 3600
RECORDED_ROOT = "/wreck"
_ISO_TIME = r'"(?P<iso>\d{4}-\d\d-\d\dT[\d:.]+Z)"'  # "2026-01-02T03:04:05.678Z"
_EPOCH_TIME = r'(?P<key>(?:At|Time)":)(?P<seconds>\d{10})(?P<milliseconds>\d{3})?\b'  # "resetsAt":1767323045
_CLOCK_TIME = r"resets (?P<clock>\d+:\d\d[ap]m) \(UTC\)"  # resets 9:59am (UTC)
_TIME = regex(f"{_ISO_TIME}|{_EPOCH_TIME}|{_CLOCK_TIME}")


def stage(recording: Path, root: Path) -> str:
    """Make root/claude, root/widgets and root/origin.git as they were when the run died. Returns the run's id."""
    require_git()
    facts = json.loads((recording / "recording.json").read_text())
    run_id = str(facts["run"])
    shift = round(time.time() - _AGE_SECONDS - facts["ended"])
    _copy_project(recording / "project", root, shift, modified_at=facts["ended"] + shift)
    _shell(RECIPE.read_text(), root)
    run = read_run(Archive(root / "claude").runs[run_id])
    for attempt in run.attempts:
        if attempt.worktree in facts["worktrees"]:
            _act_again(attempt, root / "widgets")
    return run_id


def _copy_project(recorded: Path, root: Path, shift: int, modified_at: float) -> None:
    """Copy Claude Code's files, with their paths moved under `root` and their times moved on by `shift` seconds."""
    project = root / "claude/projects" / project_name(root / "widgets")
    for source in recorded.rglob("*"):
        if not source.is_file():
            continue
        text = source.read_text(encoding="utf-8")
        text = text.replace(f"{RECORDED_ROOT}/project", _escaped_for_json(project.as_posix()))
        text = text.replace(f"{RECORDED_ROOT}/", _escaped_for_json(f"{root.as_posix()}/"))
        text = _TIME.sub(lambda found: _shifted(found, shift), text)
        target = project / source.relative_to(recorded)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(text.encode())
        os.utime(target, (modified_at, modified_at))


def _escaped_for_json(text: str) -> str:
    return json.dumps(text)[1:-1]


def _shifted(found: re.Match[str], shift: int) -> str:
    if found["clock"]:
        clock = datetime.strptime(found["clock"], "%I:%M%p") + timedelta(seconds=shift)
        return f"resets {clock.strftime('%I:%M%p').lstrip('0').lower()} (UTC)"
    if found["iso"]:
        recorded = datetime.fromisoformat(found["iso"])
        moment = datetime.fromtimestamp(recorded.timestamp() + shift, UTC)
        iso = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return f'"{iso}"'
    seconds = int(found["seconds"]) + shift
    milliseconds = found["milliseconds"] or ""
    return f"{found['key']}{seconds}{milliseconds}"


def _act_again(attempt: Attempt, repository: Path) -> None:
    """Repeat in a real worktree what the recorded agent did in its own, but for talking to GitHub."""
    if not os.path.exists(attempt.cwd):
        _shell(f"git worktree add -qb {first_branch(attempt.worktree)} {WORKTREES}/{attempt.worktree}", repository)
    succeeded = [tool for tool in attempt.tools if tool.outcome == "ok"]
    for tool, given in full_inputs(succeeded):
        if tool.name == tool_names.FILE_WRITER:
            Path(tool.target).parent.mkdir(parents=True, exist_ok=True)
            Path(tool.target).write_bytes(given["content"].encode())
        elif tool.name == tool_names.POSIX_SHELL and not tool.target.startswith("gh "):
            _shell(tool.target, Path(attempt.cwd))


def _shell(script: str, folder: Path) -> None:
    """Run the script with none of the user's git settings, hooks or keys."""
    environment = {
        "PATH": os.environ.get("PATH", os.defpath),
        "SYSTEMROOT": os.environ.get("SYSTEMROOT", ""),  # without which little runs on Windows
        "HOME": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_AUTHOR_NAME": "demo",
        "GIT_AUTHOR_EMAIL": "demo",
        "GIT_COMMITTER_NAME": "demo",
        "GIT_COMMITTER_EMAIL": "demo",
    }
    done = subprocess.run([shell(), "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RescueError(
            f"The demo's repository could not be built: {done.stderr.strip()}\nIt needs git 2.34 or later."
        )
