"""The mode, flags and settings of the sessions that `finish` starts: the run's own, and no right that it lacked."""

import json
import re
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.locate import config_folder
from rescue.claude.setup import flags as claude_flags
from rescue.claude.setup import settings_files
from rescue.claude.setup.flags import Flag, values_of
from rescue.errors import BadUsage
from rescue.support.lines import read_text

BYPASS = "bypassPermissions"
MODE_OF_THE_SETTINGS = "your default"  # that of a run which `rescue run` launched without one
# Narrowest first. Plan mode is not among them, since it would refuse the launch itself.
_MODES = ("dontAsk", "default", "acceptEdits", "auto")
_MERGED = ("--settings", "--agents", "--permission-mode", "--model", "--effort", "--max-budget-usd")


class RunHad(Struct, frozen=True):
    """What is known of the rights and restrictions of the first launch."""

    mode: str
    effort: str
    flags: list[Flag]
    flags_are_known: bool

    @property
    def rights(self) -> list[Flag]:
        return [flag for flag in self.flags if flag.name in claude_flags.RIGHTS]

    @property
    def has_rights(self) -> bool:
        """Whether --as-before can grant anything."""
        return bool(self.rights or values_of(self.flags, "--settings")) or self.mode in ("acceptEdits", "auto")


class Access(Struct, frozen=True):
    had: RunHad
    typed: list[Flag]  # after `--`, or accepted in a terminal
    as_before: bool
    default_mode: str = "default"  # of a session that is given none

    @property
    def withholds_rights(self) -> bool:
        """Whether --as-before would grant anything more."""
        as_before = replace(self, as_before=True)
        has_fewer_flags = any(flag not in self.flags for flag in as_before.flags)
        return has_fewer_flags or (as_before.mode, as_before.settings) != (self.mode, self.settings)

    def typed_value(self, name: str) -> str:
        return "".join(values_of(self.typed, name)[-1:])

    @property
    def mode(self) -> str:
        if Flag("--dangerously-skip-permissions") in self.typed:
            return BYPASS
        if typed := self.typed_value("--permission-mode"):
            return typed
        if self.as_before and self.had.mode in _MODES:
            return self.had.mode
        then = self.had.mode if self.had.mode in _MODES else "default"
        now = self.default_mode if self.default_mode in _MODES else "default"
        if self.had.mode in (BYPASS, MODE_OF_THE_SETTINGS):
            return now
        return min(then, then if self.default_mode == BYPASS else now, key=_MODES.index)

    @property
    def effort(self) -> str:
        return self.typed_value("--effort") or self.had.effort

    @property
    def max_budget_usd(self) -> float | None:
        """Return what --max-budget-usd allows the whole chain."""
        values = values_of(self.flags, "--max-budget-usd")
        if not values:
            return None
        return float(values[-1])

    @property
    def typed_model(self) -> str:
        return self.typed_value("--model")

    @property
    def flags(self) -> list[Flag]:
        """Those that are kept, and then those that were typed, which win."""
        names = (*claude_flags.ALWAYS_KEPT, *(claude_flags.RIGHTS if self.as_before else ()))
        retyped = {flag.name for flag in self.typed} & {"--tools", "--setting-sources"}
        kept = [flag for flag in self.had.flags if flag.name in names and flag.name not in retyped]
        return kept + [flag for flag in self.typed if flag not in kept]

    @property
    def plain_flags(self) -> list[Flag]:
        """Without those that a session gets only once, and that `finish` therefore puts together itself."""
        return [flag for flag in self.flags if flag.name not in _MERGED]

    @property
    def settings(self) -> dict[str, Any]:
        """What --settings gave the run and gives it now, as one object."""
        try:
            kept = _merged_json("--settings", self.had.flags)
        except BadUsage:
            if not self.typed_value("--settings"):  # which stands in for a file that is gone
                raise
            kept = {}
        permissions = kept.get("permissions")
        if isinstance(permissions, dict) and not self.as_before:
            kept["permissions"] = {
                name: it for name, it in permissions.items() if name not in settings_files.RIGHTS_IN_SETTINGS
            }
        return dict(merged(kept, _merged_json("--settings", self.typed)))

    @property
    def agent_types(self) -> dict[str, Any]:
        return _merged_json("--agents", self.flags)

    def allow_rules(self, launch_dir: Path) -> list[str]:
        """Those of the flags and of the person's settings files."""
        files = settings_files.settings_in_force(launch_dir, config_folder())
        return self.tools_in("--allowedTools") + settings_files.rules([*files, self.settings], "allow")

    def tools_in(self, flag: str) -> list[str]:
        """The rules that --allowedTools or --disallowedTools lists."""
        return re.findall(r"[^\s,(]+(?:\([^)]*\))?", " ".join(values_of(self.flags, flag)))


def merged(base: Any, over: Any) -> Any:
    """Objects are merged and lists joined, as Claude Code does with its settings files."""
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {name: merged(base.get(name), value) for name, value in over.items()}
    if isinstance(base, list) and isinstance(over, list):
        return base + [item for item in over if item not in base]
    return over


def _merged_json(name: str, flags: list[Flag]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for value in values_of(flags, name):
        is_inline = value.lstrip().startswith("{")
        try:
            given = dict(json.loads(value if is_inline else read_text(Path(value))))
        except (OSError, ValueError, TypeError) as error:
            source = "its JSON" if is_inline else value
            why = getattr(error, "strerror", error)
            raise BadUsage(
                f"Claude Code's {name} cannot be read from {source}: {why}.\nMend it, or give another after `--`."
            ) from None
        result = merged(result, given if is_inline else settings_files.anchored(given, Path(value).parent))
    return result
