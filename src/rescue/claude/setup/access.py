"""The mode, flags, settings and payer of the sessions that `finish` starts: the run's own, and no right more."""

import json
import math
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from rescue.claude.locate import config_folder
from rescue.claude.permissions import covers, rules_in
from rescue.claude.setup import flags as names
from rescue.claude.setup import modes, payer, servers, settings_files
from rescue.claude.setup.agent_types import find_definition
from rescue.claude.setup.flags import Flag, Flags, is_inline
from rescue.claude.setup.run_had import RunHad
from rescue.claude.setup.settings_files import Settings, merged
from rescue.errors import BadUsage
from rescue.support.lines import read_text

# A session takes each of these only once, so its value is put together here.
_MERGED = (names.SETTINGS, names.AGENTS, names.AGENT, names.MODE, names.MODEL, names.EFFORT, names.BUDGET)


class Access(Struct, frozen=True):
    had: RunHad
    typed: Flags  # after `--`, or accepted in a terminal
    as_before: bool
    default_mode: str = modes.DEFAULT  # of a session that is given none
    later: Flags = field(default_factory=Flags)  # the restrictions of the chain's later launches
    launch_dir: Path = Path()
    changes_payer: bool = False  # the person lets whatever this shell has pay
    despite_refusals: bool = False  # the person wants no agent stopped for a refusal

    @property
    def withholds_rights(self) -> bool:
        """Return whether --as-before would grant anything more."""
        as_before = replace(self, as_before=True)
        if any(flag not in self.flags for flag in as_before.flags):
            return True
        if as_before.servers_turned_off() != self.servers_turned_off():
            return True
        return (as_before.mode, as_before.settings) != (self.mode, self.settings)

    @property
    def run_would_have_asked(self) -> bool:
        """Return whether a person would have been asked about what no rule allows.

        Whoever gives `rescue run` allow rules has answered beforehand. Whoever gives it none has yet to answer.
        """
        if not self.had.is_of_rescue_run:
            return self.had.asked_a_person
        in_settings = settings_files.rules([self._kept_settings(self.had.flags)], "allow")
        return self.had.asked_a_person and not self.had.flags.has(names.ALLOW) and not in_settings

    # Single values

    @property
    def mode(self) -> str:
        if self.typed.has(names.SKIP_PERMISSIONS):
            return modes.BYPASS
        if typed := self.typed.last(names.MODE):
            return modes.as_recorded(typed)
        if self.had.mode in (modes.BYPASS, modes.OF_THE_SETTINGS):
            return modes.inherited(self.default_mode)
        if self.default_mode == modes.BYPASS or (self.as_before and self.had.mode in modes.INHERITED):
            return modes.inherited(self.had.mode)
        return modes.narrower(self.had.mode, self.default_mode)

    @property
    def effort(self) -> str:
        return self.typed.last(names.EFFORT) or self.had.effort

    @property
    def typed_model(self) -> str:
        return self.typed.last(names.MODEL)

    @property
    def max_budget_usd(self) -> float | None:
        """Return what --max-budget-usd allows the whole chain. Like any restriction, the run's own is always kept."""
        if not self.flags.has(names.BUDGET):
            return None
        return dollars_in(self.flags.only(names.BUDGET)[-1])

    @property
    def has_the_runs_own_budget(self) -> bool:
        return self.flags.has(names.BUDGET) and not self.typed.has(names.BUDGET)

    @property
    def session_type(self) -> str:
        """Return the agent type of the main session, whose hooks also hold for its agents, or ""."""
        return self.flags.last(names.AGENT) or str(self.all_settings().get("agent") or "")

    # Flags

    @property
    def flags(self) -> Flags:
        """Return the flags that are kept, and then those that were typed, which win."""
        kept = self.had.flags.only(*names.RESTRICTIONS, *names.SHAPING)
        if self.as_before:
            kept = self.had.flags.without(*names.NOTED)
        # In a fixed order, since a conversation is reopened as a copy if its flags differ from the last time.
        added = sorted(flag for flag in self.later.without(names.SETTINGS) if flag not in kept)
        kept = _with_common_tools(kept.plus(added))
        for retyped in self.typed.only(names.TOOLS, names.SETTING_SOURCES):
            kept = kept.without(retyped.name)
        return kept.plus(self.typed)

    @property
    def plain_flags(self) -> Flags:
        """Return the flags that a session is given as they are."""
        return self.flags.without(*_MERGED)

    @property
    def typed_restrictions(self) -> Flags:
        """Return what was typed that holds agents back, in a form that needs no other file."""
        restrictions = self.typed.only(*names.RESTRICTIONS)
        if settings := settings_files.restrictions_in(self._settings_in(self.typed)):
            return restrictions.plus([Flag(names.SETTINGS, (json.dumps(settings),))])
        return restrictions

    @property
    def agent_types(self) -> dict[str, Any]:
        types: dict[str, Any] = {}
        for value in self.flags.values(names.AGENTS):
            types |= _read_json(names.AGENTS, value)
        return types

    def definition_of(self, agent_type: str) -> dict[str, Any] | None:
        """Return the settings of an agent type that a flag or a file defines."""
        given = self.agent_types.get(agent_type)
        if isinstance(given, dict):
            return given
        definition = find_definition(agent_type, self.launch_dir, config_folder())
        if not definition:
            return None
        return definition.settings

    # Settings

    @property
    def settings(self) -> Settings:
        """Return what --settings gave the chain and gives it now, as one object."""
        kept = self._kept_settings(self.had.flags)
        if not self.as_before:
            kept = settings_files.without_rights(kept)
        later = settings_files.restrictions_in(self._kept_settings(self.later))
        return dict(merged(merged(kept, later), self._settings_in(self.typed)))

    def _kept_settings(self, flags: Flags) -> Settings:
        kept: Settings = {}
        for flag in flags.only(names.SETTINGS):
            try:
                kept = merged(kept, self._settings_in(Flags([flag])))
            except BadUsage:
                if not self.typed.has(names.SETTINGS):  # which stands in for a file that is gone
                    raise
        return kept

    def _settings_in(self, flags: Flags) -> Settings:
        settings: Settings = {}
        for value in flags.values(names.SETTINGS):
            folder = Path(value).parent
            if is_inline(value):
                folder = self.launch_dir
            settings = merged(settings, settings_files.anchored(_read_json(names.SETTINGS, value), folder))
        return settings

    @property
    def setting_sources(self) -> Sequence[str]:
        if self.flags.has(names.RESTRICTED):
            return ()
        if self.flags.has(names.SETTING_SOURCES):
            return self.flags.last(names.SETTING_SOURCES).replace(",", " ").split()
        return settings_files.SOURCES

    def settings_in_force(self) -> list[Settings]:
        """Return the person's settings files, and then what the flags give, the weakest first."""
        files = settings_files.settings_in_force(self.launch_dir, config_folder(), self.setting_sources)
        return [*files, self.settings]

    def _settings_that_grant(self) -> list[Settings]:
        """Return the settings in force. A repository's own grant nothing until the person has trusted its folder."""
        sources = set(self.setting_sources)
        if not settings_files.is_trusted(self.launch_dir, config_folder()):
            sources.discard("project")
        return [*settings_files.settings_in_force(self.launch_dir, config_folder(), sources), self.settings]

    def all_settings(self) -> Settings:
        settings: Settings = {}
        for one in self.settings_in_force():
            settings = merged(settings, one)
        return settings

    def allow_rules(self) -> list[str]:
        return rules_in(self.flags.values(names.ALLOW)) + settings_files.rules(self._settings_that_grant(), "allow")

    def deny_rules(self) -> list[str]:
        return rules_in(self.flags.values(names.DENY)) + settings_files.rules(self.settings_in_force(), "deny")

    def added_folders(self) -> list[Path]:
        in_settings = settings_files.rules(self._settings_that_grant(), "additionalDirectories")
        folders = [*self.flags.values(names.ADD_DIR), *in_settings]
        return [Path(os.path.normpath(self.launch_dir / os.path.expanduser(folder))) for folder in folders]

    # MCP servers

    def unapproved_servers(self, worktrees: Iterable[Path] = ()) -> list[str]:
        state = settings_files.global_state(config_folder())
        return servers.unapproved_servers([self.launch_dir, *worktrees], self._settings_that_grant(), state)

    def servers_turned_off(self, worktrees: Iterable[Path] = ()) -> list[str]:
        """Return the servers of .mcp.json that no session may start.

        A server that was not approved in a terminal still starts if the person allows its tools after `--`, or if the
        run's agents used it and the person grants what the run had.
        """
        wanted = {servers.server_of(rule) for rule in rules_in(self.typed.values(names.ALLOW))}
        if self.as_before:
            wanted |= self.had.servers
        return [name for name in self.unapproved_servers(worktrees) if servers.as_in_a_tool(name) not in wanted]

    # The payer

    def variables(self) -> dict[str, str]:
        """Return the environment that a session would have if nothing were taken out of it."""
        from_settings = settings_files.section(self.all_settings(), "env")
        return dict(os.environ) | {name: str(value) for name, value in from_settings.items()}

    def dropped_variables(self) -> list[str]:
        """Return the variables that a headless session goes without, so that the run's payer pays."""
        if self.changes_payer:
            return []
        return payer.variables_to_drop(self.had.payer, self.variables(), settings_files.global_state(config_folder()))

    def headless_environment(self) -> dict[str, str]:
        dropped = self.dropped_variables()
        return {name: value for name, value in os.environ.items() if name not in dropped}

    def headless_settings(self) -> Settings:
        """Return `settings`, with any dropped variable emptied that a settings file would put back."""
        in_settings = settings_files.section(self.all_settings(), "env")
        emptied = {name: "" for name in self.dropped_variables() if name in in_settings}
        if not emptied:
            return self.settings
        return dict(merged(self.settings, {"env": emptied}))


def dollars_in(flag: Flag) -> float:
    given = "".join(flag.values)
    with suppress(ValueError):
        if 0 < float(given) < math.inf:
            return float(given)
    raise BadUsage(
        f"Claude Code's {flag.name} takes a number of dollars above 0, and was given {given or 'none'}.\n"
        f"Give it after `--`, as in: {flag.name} 5.50"
    )


def _with_common_tools(flags: Flags) -> Flags:
    """Put one --tools in place of several, since Claude Code would give the tools of them all."""
    lists = [rules_in(flag.values) for flag in flags.only(names.TOOLS) if flag.values != ("default",)]
    if len(flags.only(names.TOOLS)) < 2 or not lists:
        return flags
    common = [tool for tool in lists[0] if all(covers(other, tool) for other in lists)]
    return flags.without(names.TOOLS).plus([Flag(names.TOOLS, (",".join(common),))])


def _read_json(name: str, value: str) -> dict[str, Any]:
    source = "its JSON"
    try:
        if not is_inline(value):
            source = value
            value = read_text(Path(value))
        return dict(json.loads(value))
    except (OSError, ValueError, TypeError) as error:
        why = getattr(error, "strerror", error)
        raise BadUsage(
            f"Claude Code's {name} cannot be read from {source}: {why}.\nMend it, or give another after `--`."
        ) from None
