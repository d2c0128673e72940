"""The state folder: what the hooks, `finish` and `retro` remember. Nothing else is written outside a plan's folder."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser() / "rescue"


def make_private(folder: Path) -> Path:
    """Make a folder below the state folder, which only its owner can open."""
    state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def recall(name: str) -> dict[str, Any]:
    """What is stored under `name`. A missing or damaged file counts as empty: that only repeats a message."""
    try:
        remembered = json.loads((state_folder() / f"{name}.json").read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return remembered if isinstance(remembered, dict) else {}


@contextmanager
def remembering(name: str) -> Iterator[dict[str, Any]]:
    """Change what is remembered, one process at a time. Nothing is stored if the block raises."""
    from rescue.support.system import lock  # most hooks only read

    folder = make_private(state_folder())
    with lock(folder / f"{name}.lock"):
        remembered = recall(name)
        yield remembered
        draft = folder / f"{name}.draft"
        draft.write_text(json.dumps(remembered, indent=1))
        draft.replace(folder / f"{name}.json")
