"""Give Claude Code inline JSON as files. It often holds a key, and any user can read a process's command line."""

import itertools
import json
from pathlib import Path
from typing import Any

from rescue.claude.setup.flags import MCP_CONFIG, Flag, Flags, is_inline

_PREFIX = "flag-"


def write_private_json(folder: Path, name: str, value: Any) -> str:
    return _write(folder, name, json.dumps(value, default=str))


def with_servers_in_files(flags: Flags, folder: Path) -> Flags:
    changed = []
    numbers = itertools.count(1)
    for flag in flags:
        if flag.name == MCP_CONFIG:
            values = list(flag.values)
            for place, value in enumerate(values):
                if is_inline(value):
                    values[place] = _write(folder, f"servers-{next(numbers)}", value)
            flag = Flag(flag.name, tuple(values))
        changed.append(flag)
    return Flags(changed)


def remove_private_files(folder: Path) -> None:
    for path in folder.glob(f"{_PREFIX}*.json"):
        path.unlink(missing_ok=True)


def _write(folder: Path, name: str, text: str) -> str:
    path = folder / f"{_PREFIX}{name}.json"
    path.touch(mode=0o600)
    path.write_text(text, encoding="utf-8", errors="surrogateescape")
    return str(path)
