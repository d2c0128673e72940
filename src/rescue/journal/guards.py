"""The settings that held an agent back.

An agent obeys those of the folder that the run was launched from. A revived one reads those of its own worktree, which
lacks whatever was never committed.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rescue.journal.lines import parse, read_text
from rescue.journal.paths import CLAUDE_FOLDER, LOCAL_SETTINGS

_FILES = (f"{CLAUDE_FOLDER}/settings.json", LOCAL_SETTINGS)
_NO_FLAG_CARRIES = ("hooks", "disableAllHooks", "sandbox")


@dataclass
class Guards:
    allowed: list[str] = field(default_factory=list)
    denied: list[str] = field(default_factory=list)  # with nobody there, a rule that asks denies
    others: list[tuple[str, Any]] = field(default_factory=list)


def guards_in(folder: Path) -> Guards:
    guards = Guards()
    for name in _FILES:
        settings = _read(folder / name)
        permissions = settings.get("permissions")
        if isinstance(permissions, dict):
            guards.allowed += _rules(permissions.get("allow")) + _rules(permissions.get("additionalDirectories"))
            guards.denied += _rules(permissions.get("deny")) + _rules(permissions.get("ask"))
            if mode := permissions.get("defaultMode"):
                guards.others.append(("defaultMode", mode))
        guards.others += [(key, settings[key]) for key in _NO_FLAG_CARRIES if settings.get(key)]
    return guards


def denials_in_force(folder: Path, config: Path) -> list[str]:
    """The deny rules of the project and of the user."""
    rules = []
    for path in (*(folder / name for name in _FILES), config / "settings.json"):
        permissions = _read(path).get("permissions")
        rules += _rules(permissions.get("deny")) if isinstance(permissions, dict) else []
    return rules


def lost_denials(then: Guards, now: Guards) -> list[str]:
    return [rule for rule in then.denied if rule not in now.denied]


def could_be_looser(then: Guards, now: Guards) -> bool:
    """In a way that passing on the lost denials does not mend."""
    return then.others != now.others or not set(now.allowed) <= set(then.allowed)


def _rules(listed: Any) -> list[str]:
    return [str(rule) for rule in listed] if isinstance(listed, list) else []


def _read(path: Path) -> dict[str, Any]:
    try:
        settings = parse(read_text(path))
    except (OSError, ValueError):
        return {}
    return settings if isinstance(settings, dict) else {}
