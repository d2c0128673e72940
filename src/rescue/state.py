"""What the hooks and `retro` remember between calls. It is the only thing written outside a plan's folder unasked."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser() / "rescue"


def recall(name: str) -> dict[str, Any]:
    """What is stored under `name`. A missing or damaged file counts as empty: that only repeats a message."""
    try:
        remembered = json.loads((state_folder() / f"{name}.json").read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    if not isinstance(remembered, dict):
        return {}
    return remembered


@contextmanager
def remembering(name: str) -> Iterator[dict[str, Any]]:
    """Change what is remembered, one process at a time. Nothing is stored if the block raises."""
    folder = state_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(folder / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        remembered = recall(name)
        yield remembered
        draft = folder / f"{name}.draft"
        draft.write_text(json.dumps(remembered, indent=1))
        draft.replace(folder / f"{name}.json")
