"""Which repositories the guard is armed for, and the runs that it follows. The hooks read this too."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from rescue.claude.paths import checkout_root, names_in
from rescue.support.state import make_private, recall, remembering, state_folder

_MEMORY = "guard"
_GOES_ON_IN_THE_SAME_PROCESS = ("clear", "resume")


class Consent(TypedDict):
    """What the person agreed to, for one repository."""

    claude: str
    flags: list[str]
    max_seconds: float
    max_tokens: int
    notify: str | None
    allow_sleep: bool


class Followed(TypedDict):
    root: str
    claude_pid: int  # of the session that launched the run
    is_headless: bool
    ended: str  # the reason that its SessionEnd hook was given


def root_of(folder: str | Path) -> Path:
    """The main checkout, also for a worktree that the person made. That counts only if the repository knows it."""
    root = checkout_root(Path(folder).resolve())
    with suppress(OSError):
        git_dir = root / (root / ".git").read_text().removeprefix("gitdir:").strip()
        if git_dir.parent.name == "worktrees" and (git_dir / (git_dir / "gitdir").read_text().strip()).parent.samefile(
            root
        ):
            return git_dir.resolve().parents[2]
    return root


def is_inside(root: Path) -> bool:
    """Whether the state folder lies in the repository, as a committed `env` setting could arrange."""
    return state_folder().resolve().is_relative_to(root)


def consent_for(root: Path) -> Consent | None:
    return None if is_inside(root) else recall(_MEMORY).get(str(root))


def all_armed() -> list[str]:
    return sorted(recall(_MEMORY))


def set_consent(root: Path, consent: Consent | None) -> None:
    with remembering(_MEMORY) as armed:
        armed.pop(str(root), None)
        if consent:
            armed[str(root)] = consent


def file_of(run_id: str, suffix: str) -> Path:
    """A followed run has a .json, a .log, a .lock, and a .pid while its guard is there."""
    return state_folder() / "guard" / f"{run_id}{suffix}"


def followed_runs() -> dict[str, Followed]:
    names = [name.removesuffix(".json") for name in names_in(file_of("", "")) if name.endswith(".json")]
    return {run_id: followed for run_id in names if (followed := read_followed(run_id))}


def read_followed(run_id: str) -> Any:
    try:
        return json.loads(file_of(run_id, ".json").read_bytes())
    except (OSError, ValueError):
        return None


def write_followed(run_id: str, followed: Followed) -> None:
    make_private(file_of("", ""))
    file_of(run_id, ".draft").write_text(json.dumps(followed))
    file_of(run_id, ".draft").replace(file_of(run_id, ".json"))


def note_session_end(claude_pid: int, reason: str) -> None:
    for run_id, followed in followed_runs().items():
        if followed["claude_pid"] == claude_pid and reason not in _GOES_ON_IN_THE_SAME_PROCESS:
            followed["ended"] = followed["ended"] or reason
            write_followed(run_id, followed)
