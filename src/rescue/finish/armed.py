"""Where the guard is armed, and the runs that it follows. The hooks read this too, so it imports little."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NotRequired, TypedDict

from rescue.claude.paths import checkout_root, names_in
from rescue.support.state import make_private, recall, remembering, state_folder

_BY_REPOSITORY = "guard"
_EVERYWHERE = "guard-everywhere"
_NEWS = "guard-news"
_OPEN = ".open"


class Consent(TypedDict):
    """What the person agreed to. A field that a stored consent lacks was not agreed to."""

    claude: str
    flags: list[str]
    max_seconds: float
    max_tokens: int
    notify: str | None
    allow_sleep: bool
    in_conversation: NotRequired[bool]
    everywhere: NotRequired[bool]  # it is the machine's, so its runs share their caps


class Followed(TypedDict):
    root: str
    claude_pid: int  # of the session that launched the run
    is_headless: bool
    ended: str  # the reason that its SessionEnd hook was given
    claude_start: NotRequired[str]  # since a pid is used again after a reboot
    session: NotRequired[str]
    config: NotRequired[str]
    took_over: NotRequired[bool]
    variables: NotRequired[dict[str, str]]  # a digest of each that the session had
    path: NotRequired[str]  # its PATH


def root_of(folder: str | Path) -> Path:
    """Return the main checkout, also for a worktree that the person made, if the repository knows that worktree."""
    root = checkout_root(Path(folder).resolve())
    with suppress(OSError):
        git_dir = root / (root / ".git").read_text().removeprefix("gitdir:").strip()
        known_as = git_dir / (git_dir / "gitdir").read_text().strip()
        # The folder that holds a bare repository may hold others too.
        if git_dir.parts[-3:-1] == (".git", "worktrees") and known_as.parent.samefile(root):
            return git_dir.resolve().parents[2]
    return root


def is_inside(root: Path) -> bool:
    """Return whether the state folder lies in the repository, as a committed `env` setting could arrange."""
    return state_folder().resolve().is_relative_to(root)


# Consent


def consent_for(root: Path) -> Consent | None:
    """Return the repository's own consent, which the machine's never widens, or else the machine's."""
    if is_inside(root):
        return None
    own: Consent | None = recall(_BY_REPOSITORY).get(str(root))
    if own or str(root) in left_out():
        return own
    return consent_everywhere()


def consent_everywhere() -> Consent | None:
    return recall(_EVERYWHERE).get("consent")


def left_out() -> list[str]:
    """Return the repositories in which the person has turned off a guard that is armed for the machine."""
    return list(recall(_EVERYWHERE).get("left_out", ()))


def all_armed() -> list[str]:
    """Return the repositories that have a consent of their own."""
    return sorted(recall(_BY_REPOSITORY))


def arm(root: Path, consent: Consent) -> None:
    with remembering(_BY_REPOSITORY) as armed:
        armed[str(root)] = consent


def arm_everywhere(consent: Consent) -> None:
    with remembering(_EVERYWHERE) as machine:
        machine["consent"] = consent | {"everywhere": True}


def disarm(root: Path) -> None:
    with remembering(_BY_REPOSITORY) as armed:
        armed.pop(str(root), None)
    if consent_everywhere():
        with remembering(_EVERYWHERE) as machine:
            machine["left_out"] = sorted({*machine.get("left_out", ()), str(root)})


def disarm_everywhere() -> None:
    for name in (_BY_REPOSITORY, _EVERYWHERE):
        with remembering(name) as remembered:
            remembered.clear()


def consents_changed_at() -> list[int]:
    paths = [state_folder() / f"{name}.json" for name in (_BY_REPOSITORY, _EVERYWHERE)]
    return [path.stat().st_mtime_ns for path in paths if path.exists()]


# Followed runs


def file_of(run_id: str, suffix: str) -> Path:
    """Return one of a followed run's files: its .json, .log, .lock or .pid, or the .open of a guard not yet done."""
    return state_folder() / "guard" / f"{run_id}{suffix}"


def followed_runs() -> dict[str, Followed]:
    return _runs_with(".json")


def open_runs() -> dict[str, Followed]:
    """Return the runs whose guard has not come to its end. Its process may have, as at a reboot."""
    return _runs_with(_OPEN)


def _runs_with(suffix: str) -> dict[str, Followed]:
    runs = {}
    for name in names_in(file_of("", "")):
        if name.endswith(suffix) and (followed := read_followed(name.removesuffix(suffix))):
            runs[name.removesuffix(suffix)] = followed
    return runs


def read_followed(run_id: str) -> Followed | None:
    try:
        followed: Followed = json.loads(file_of(run_id, ".json").read_bytes())
    except (OSError, ValueError):
        return None
    return followed


def write_followed(run_id: str, followed: Followed) -> None:
    make_private(file_of("", ""))
    draft = file_of(run_id, f".draft-{os.getpid()}")
    draft.write_text(json.dumps(followed))
    draft.replace(file_of(run_id, ".json"))


def set_open(run_id: str, is_open: bool) -> None:
    if is_open:
        file_of(run_id, _OPEN).touch()
    else:
        file_of(run_id, _OPEN).unlink(missing_ok=True)


def note_session_end(claude_pid: int, reason: str) -> None:
    for run_id, followed in followed_runs().items():
        if followed["claude_pid"] == claude_pid and not followed["ended"]:
            followed["ended"] = reason
            write_followed(run_id, followed)


# What the next session is to tell


def leave_news(original_id: str) -> None:
    with remembering(_NEWS) as news:
        news[original_id] = True


def take_news() -> list[str]:
    """Return the chains on which the guard has given up since this was last asked."""
    if not recall(_NEWS):
        return []
    with remembering(_NEWS) as news:
        original_ids = list(news)
        news.clear()
    return original_ids
