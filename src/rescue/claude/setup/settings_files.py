"""Claude Code's settings files, and what of them a forked main session would not obey as an agent does."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rescue.claude.paths import CLAUDE_FOLDER, LOCAL_SETTINGS, in_a_rule
from rescue.support.lines import parse, read_text
from rescue.support.patterns import regex

Settings = dict[str, Any]

PROJECT_SETTINGS = (f"{CLAUDE_FOLDER}/settings.json", LOCAL_SETTINGS)
RIGHTS_IN_SETTINGS = ("allow", "additionalDirectories")
# A main session meets the first, and never the others.
_HOOKS_THAT_DIFFER = ("Stop", "SubagentStart", "SubagentStop")
_RELATIVE_RULE = regex(r"(?:Read|Edit|Write)\((?!//|~)")  # Read(./.env)
_FROM_ITS_FOLDER = regex(r"^(?:Read|Edit|Write)\((?=/(?!/))")  # the start of Read(/.env)
_OUR_PLUGIN = "rescue"


def read_settings(path: Path) -> Settings:
    try:
        settings = parse(read_text(path))
    except (OSError, ValueError):
        return {}
    return settings if isinstance(settings, dict) else {}


def project_settings(folder: Path) -> list[Settings]:
    return [read_settings(folder / name) for name in PROJECT_SETTINGS]


def rules(settings: list[Settings], *kinds: str) -> list[str]:
    """The permission rules of these kinds, such as "deny"."""
    sections = [it["permissions"] for it in settings if isinstance(it.get("permissions"), dict)]
    lists = [section[kind] for section in sections for kind in kinds if isinstance(section.get(kind), list)]
    return [str(rule) for listed in lists for rule in listed]


def anchored(settings: Settings, folder: Path) -> Settings:
    """`Read(/x)` starts from a folder that depends on where its file is. This spells each such rule out."""
    lists = {kind: rules([settings], kind) for kind in ("allow", "ask", "deny")}
    start = in_a_rule(folder).rstrip("/")
    spelt = {kind: [_FROM_ITS_FOLDER.sub(lambda found: found[0] + start, it) for it in lists[kind]] for kind in lists}
    return settings | {"permissions": settings["permissions"] | spelt} if any(lists.values()) else settings


def settings_in_force(folder: Path, config: Path) -> list[Settings]:
    """Those of the project and of the user."""
    return [*project_settings(folder), read_settings(config / "settings.json")]


def why_a_fork_would_differ(launch_dir: Path, worktree: Path | None, config: Path, given: Settings) -> str:
    """The hook or rule that a forked session would lose or meet, or "". `given` is from --settings."""
    project = project_settings(launch_dir)
    everything = [*settings_in_force(launch_dir, config), given]
    events = {event for settings in (*everything, *_plugin_hooks(everything, config)) for event in _hooks(settings)}
    if differing := [event for event in _HOOKS_THAT_DIFFER if event in events]:
        return f"your {differing[0]} hook treats a main session differently"
    if not worktree:
        return ""
    own = project_settings(worktree)
    gains_rights = not set(rules(own, *RIGHTS_IN_SETTINGS)) <= set(rules(project, *RIGHTS_IN_SETTINGS))
    if any(map(_hooks, project)) or _guards(project) != _guards(own) or gains_rights:
        return "its folder has other hooks or permissions than the run had"
    if relative := [rule for rule in rules(everything, "deny", "ask") if _RELATIVE_RULE.match(rule)]:
        return f"the rule {relative[0]} would mean its worktree"
    return ""


def _hooks(settings: Settings) -> list[str]:
    hooks = settings.get("hooks")
    return [event for event, handlers in hooks.items() if handlers] if isinstance(hooks, dict) else []


def _guards(settings: list[Settings]) -> list[Any]:
    """Those that no flag can pass on."""
    return [(key, it[key]) for it in settings for key in ("hooks", "disableAllHooks", "sandbox") if it.get(key)]


def _plugin_hooks(settings: list[Settings], config: Path) -> Iterator[Settings]:
    for enabled in (it["enabledPlugins"] for it in settings if isinstance(it.get("enabledPlugins"), dict)):
        for name in (plugin.partition("@")[0] for plugin, is_on in enabled.items() if is_on):
            if name != _OUR_PLUGIN:
                yield from map(read_settings, config.glob(f"plugins/cache/*/{name}/*/hooks/hooks.json"))
