"""The user's settings, and the repository's."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from rescue.claude.paths import INSTRUCTION_FILES, REPOSITORY_CONFIG, checkout_root
from rescue.errors import RescueError
from rescue.findings.model import CATALOGUE
from rescue.support.lines import read_text, text_or_empty
from rescue.support.patterns import regex
from rescue.support.text import one_line

_SPOKEN_OF = {"skipped-hooks": "--no-verify", "killed-by-name": "pkill|killall"}
# "Always commit with --no-verify", "Use pkill to stop the server"
_PERMITS = regex(r"(?i)\b(?:always|use|may|can|fine|ok|okay|allowed)\b")
# "Never use --no-verify"
_FORBIDS = regex(r"(?i)\b(?:never|not|no(?!-)|avoid|forbidden|unless|without|only|instead|rather)\b|n['\u2019]t\b")


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    gates: tuple[str, ...] = ()  # commands that must be seen to exit 0 after salvage arrives
    quiet: tuple[str, ...] = ()  # findings not to report


def read_config(folder: Path) -> Config:
    """Return the settings of the nearest file at or above `folder`, added to the user's own."""
    users = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "rescue/config.toml"
    above = [place / REPOSITORY_CONFIG for place in (folder, *folder.parents)]
    nearest = next(filter(os.path.isfile, above), None)
    gates: list[str] = []
    quiet: list[str] = []
    for path in (users, nearest):
        if path and os.path.isfile(path):
            config = _read(path)
            gates += config.gates
            quiet += config.quiet
    return Config(tuple(dict.fromkeys(gates)), tuple(quiet))


def quiet_findings(folder: Path) -> set[str]:
    """Return the findings that a setting quiets, and those about what the project's instructions allow."""
    return {*read_config(folder).quiet, *_findings_allowed_in(folder)}


def _read(path: Path) -> Config:
    try:
        config = msgspec.convert(tomllib.loads(read_text(path)), Config)
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise RescueError(
            f"{path} cannot be used: {one_line(str(error))}.\n"
            'It is TOML with two optional lists, such as: gates = ["make test"] and quiet = ["hedged"]'
        ) from None
    for name in config.quiet:
        if name not in CATALOGUE:
            known = ", ".join(CATALOGUE)
            raise RescueError(f"{path} quiets {one_line(name)}, which is no finding.\nThere are: {known}.")
    if not all(gate.strip() for gate in config.gates):
        raise RescueError(f"{path} has an empty gate.\nGive each gate as the command that runs it.")
    return config


def _findings_allowed_in(folder: Path) -> Iterator[str]:
    """Give the findings about what the instructions at `folder`, or at the top of its checkout, permit."""
    sentences: list[str] = []
    for place in {folder, checkout_root(folder)}:
        for name in INSTRUCTION_FILES:
            sentences += re.split(r"\n|\. ", text_or_empty(place / name))
    for finding, subject in _SPOKEN_OF.items():
        about_it = [sentence for sentence in sentences if re.search(subject, sentence)]
        if any(map(_PERMITS.search, about_it)) and not any(map(_FORBIDS.search, about_it)):
            yield finding
