"""The user's settings, and the repository's."""

import os
import tomllib
from pathlib import Path

import msgspec
from msgspec import Struct

from rescue.errors import RescueError
from rescue.findings.model import CATALOGUE
from rescue.journal.lines import read_text
from rescue.text import one_line


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    gates: tuple[str, ...] = ()  # commands that must be seen to exit 0 after salvage arrives
    quiet: tuple[str, ...] = ()  # findings not to report


def read_config(folder: Path) -> Config:
    """The nearest .claude/rescue.toml at or above `folder`, added to the user's own."""
    users = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "rescue/config.toml"
    candidates = (it / ".claude/rescue.toml" for it in (folder, *folder.parents))
    nearest = next((path for path in candidates if os.path.isfile(path)), None)
    configs = [_read(path) for path in (users, nearest) if path and os.path.isfile(path)]
    return Config(
        gates=tuple(dict.fromkeys(gate for config in configs for gate in config.gates)),
        quiet=tuple(name for config in configs for name in config.quiet),
    )


def _read(path: Path) -> Config:
    try:
        config = msgspec.convert(tomllib.loads(read_text(path)), Config)
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise RescueError(
            f"{path} cannot be used: {one_line(str(error))}.\n"
            'It is TOML with two optional lists, such as: gates = ["make test"] and quiet = ["hedged"]'
        ) from None
    if unknown := [name for name in config.quiet if name not in CATALOGUE]:
        raise RescueError(
            f"{path} quiets {one_line(unknown[0])}, which is no finding.\nThere are: {', '.join(CATALOGUE)}."
        )
    if not all(gate.strip() for gate in config.gates):
        raise RescueError(f"{path} has an empty gate.\nGive each gate as the command that runs it.")
    return config
