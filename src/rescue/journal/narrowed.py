"""Read a narrowed script back, so that a rescue which died can be rescued in turn."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from rescue.errors import RescueError

FORMAT = 1
# The last line that a narrowed script logs when it lost calls or held some back. It is part of the format.
CALLS_ARE_MISSING = "rescue: run `rescue plan` again for the rest."
_SOURCE = re.compile(r"\n// begin script (\w+)\n(.*?)\n// end script \1\n", re.DOTALL)
UNEXPORTED = "/*export*/"
_CONTINUES = re.compile(r'^const RESCUE = \{\n  "format": (\d+),\n  "continues": "([\w-]+)"', re.MULTILINE)


class Header(Struct, frozen=True):
    """The RESCUE constant of a narrowed script."""

    format: int
    continues: str
    folder: str
    parts: list[str] = []  # data scripts, for what did not fit
    children: list[str] = []  # the embedded child workflows, as the script names them
    distrusted: list[str] = []  # attempts whose results were set aside
    note: str = ""
    leave: tuple[str, ...] = ()  # patterns, each below the name of a saved worktree
    carry: tuple[str, ...] = ()


class Narrowed(Struct, frozen=True):
    header: Header
    completed: list[dict[str, Any]]
    script: str
    children: dict[str, str]
    args: str | None
    whole: bool  # False if its data scripts are gone


def continued_run(script: str) -> str:
    """The id of the run that `script` was narrowed from, if it was."""
    found = _CONTINUES.search(script)
    return found[2] if found else ""


def _constant(script: str, name: str) -> Any:
    start = script.index(f"\nconst {name} = ") + len(f"\nconst {name} = ")
    return json.JSONDecoder().raw_decode(script[start:].replace("\\\n", ""))[0]


def _spilled(parts: list[str]) -> dict[str, Any] | None:
    try:
        pieces = [json.loads(Path(part).read_text().partition("\nreturn ")[2]) for part in parts]
        return dict(json.loads("".join(pieces))) if parts else {}
    except (OSError, ValueError, TypeError):
        return None


def read_narrowed(script: str) -> Narrowed | None:
    """None if it was edited beyond recognition."""
    try:
        header = msgspec.convert(_constant(script, "RESCUE"), Header)
        if header.format > FORMAT:
            raise RescueError("This run's script was written by a newer rescue.\nUpgrade rescue and run this again.")
        spilled = _spilled(header.parts)
        completed = _constant(script, "COMPLETED") + (spilled or {}).get("completed", [])
        args = _constant(script, "ARGS") + (spilled or {}).get("args", [])
        sources = [found[2].replace(UNEXPORTED, "export", 1) for found in _SOURCE.finditer(script)]
        children = dict(zip(header.children, sources[:-1], strict=True))
        return Narrowed(
            header, completed, sources[-1], children, json.dumps(args[0]) if args else None, spilled is not None
        )
    except (ValueError, LookupError, TypeError, msgspec.ValidationError):
        return None
