"""What the remaining agents need of a checkout, to see whether the person changed it during a wait."""

import hashlib
from pathlib import Path

from rescue.finish.planning import Planned
from rescue.inventory.git import Git
from rescue.journal.effects.written import absolute


def what_agents_need(planned: Planned) -> dict[str, str]:
    """A name for each branch and file that they need, with its state. The files are those that the run has written."""
    case, repository = planned.case, planned.case.inventory.repository
    worktrees = {Path(call.worktree).name: Path(call.worktree) for call in planned.plan.calls if call.worktree}
    if planned.narrowing.needs_the_checkout:
        worktrees[""] = repository.root if repository else case.launch_dir
    needed = {}
    for folder in worktrees.values() if repository else ():
        needed[f"the branch of {folder}"] = Git(folder).maybe("rev-parse", "--symbolic-full-name", "HEAD")
    for attempt in case.run.attempts:
        for path in case.activity.named_files(attempt).paths if attempt.worktree in worktrees else ():
            file = Path(absolute(path, attempt.cwd))
            if file.is_relative_to(worktrees[attempt.worktree]):
                needed[str(file)] = _digest(file)
    return needed


def _digest(file: Path) -> str:
    try:
        if not file.is_file():
            return ""
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    except (OSError, ValueError):
        return ""
