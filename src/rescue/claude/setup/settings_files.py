"""Claude Code's settings files, and what of them a forked main session would not obey as an agent does."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from rescue.claude.paths import CLAUDE_FOLDER, LOCAL_SETTINGS, in_a_rule
from rescue.support.lines import parse, read_text
from rescue.support.patterns import regex

Settings = dict[str, Any]

SOURCES = ("user", "project", "local")  # each wins over those before it
RIGHTS_IN_SETTINGS = ("allow", "additionalDirectories")
_SHARED_SETTINGS = f"{CLAUDE_FOLDER}/settings.json"
PROJECT_SETTINGS = (_SHARED_SETTINGS, LOCAL_SETTINGS)
# A main session meets the first, and never the others.
_HOOKS_THAT_DIFFER = ("Stop", "SubagentStart", "SubagentStop")
_RELATIVE_RULE = regex(r"(?:Read|Edit|Write)\((?!//|~)")  # Read(./.env)
_FROM_ITS_FOLDER = regex(r"((?:Read|Edit|Write)\()(/(?!/).*)")  # Read(/.env)
_OUR_PLUGIN = "rescue"


def read_settings(path: Path) -> Settings:
    try:
        settings = parse(read_text(path))
    except (OSError, ValueError):
        return {}
    if not isinstance(settings, dict):
        return {}
    return settings


def section(settings: Settings, *names: str) -> Settings:
    """Return the object under these nested names, or an empty one where there is none."""
    for name in names:
        inner = settings.get(name)
        if not isinstance(inner, dict):
            return {}
        settings = inner
    return settings


def listed(settings: Settings, name: str) -> list[str]:
    items = settings.get(name)
    if not isinstance(items, list):
        return []
    return [str(item) for item in items]


def merged(base: Any, over: Any) -> Any:
    """Merge objects and join lists, as Claude Code does with its settings files."""
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {name: merged(base.get(name), value) for name, value in over.items()}
    if isinstance(base, list) and isinstance(over, list):
        return base + [item for item in over if item not in base]
    return over


def project_settings(folder: Path) -> list[Settings]:
    return [read_settings(folder / name) for name in PROJECT_SETTINGS]


def settings_in_force(folder: Path, config: Path, sources: Collection[str] = SOURCES) -> list[Settings]:
    """Return the settings of the user and of the project, the weakest first."""
    paths = {"user": config / "settings.json", "project": folder / _SHARED_SETTINGS, "local": folder / LOCAL_SETTINGS}
    return [read_settings(paths[source]) for source in SOURCES if source in sources]


def global_state(config: Path) -> Settings:
    """Return .claude.json, in which Claude Code keeps what the person has answered in its dialogs."""
    if os.environ.get("CLAUDE_CONFIG_DIR"):
        return read_settings(config / ".claude.json")
    return read_settings(Path.home() / ".claude.json")


def is_trusted(folder: Path, config: Path) -> bool:
    """Return whether the person has accepted the trust dialog for this folder, or for one that holds it."""
    projects = section(global_state(config), "projects")
    return any(section(projects, path.as_posix()).get("hasTrustDialogAccepted") for path in (folder, *folder.parents))


def rules(settings: list[Settings], *kinds: str) -> list[str]:
    """Return the permission rules of these kinds, such as "deny"."""
    found = []
    for one in settings:
        for kind in kinds:
            found += listed(section(one, "permissions"), kind)
    return found


def without_rights(settings: Settings) -> Settings:
    permissions = section(settings, "permissions")
    if not permissions:
        return settings
    kept = {name: value for name, value in permissions.items() if name not in RIGHTS_IN_SETTINGS}
    return settings | {"permissions": kept}


def restrictions_in(settings: Settings) -> Settings:
    """Return the part of these settings that holds agents back."""
    kept: Settings = {}
    for kind in ("ask", "deny"):
        if found := rules([settings], kind):
            kept = merged(kept, {"permissions": {kind: found}})
    if guards := section(settings, "hooks").get("PreToolUse"):
        kept["hooks"] = {"PreToolUse": guards}
    if section(settings, "sandbox").get("enabled"):
        kept["sandbox"] = {"enabled": True}
    for part, name in (("filesystem", "denyRead"), ("filesystem", "denyWrite"), ("network", "deniedDomains")):
        if denied := listed(section(settings, "sandbox", part), name):
            kept = merged(kept, {"sandbox": {part: {name: denied}}})
    return kept


def anchored(settings: Settings, folder: Path) -> Settings:
    """Spell out each path that starts from the folder of its settings file, so that the settings can be moved.

    Those are a rule such as `Read(/x)`, and a relative path of the sandbox.
    """
    permissions = dict(section(settings, "permissions"))
    for kind in ("allow", "ask", "deny"):
        if found := listed(permissions, kind):
            permissions[kind] = [_anchored_rule(rule, folder) for rule in found]
    if permissions:
        settings = settings | {"permissions": permissions}

    filesystem = dict(section(settings, "sandbox", "filesystem"))
    for kind in ("allowRead", "allowWrite", "denyRead", "denyWrite"):
        if found := listed(filesystem, kind):
            filesystem[kind] = [_anchored_path(path, folder) for path in found]
    if filesystem:
        settings = settings | {"sandbox": settings["sandbox"] | {"filesystem": filesystem}}
    return settings


def _anchored_rule(rule: str, folder: Path) -> str:
    found = _FROM_ITS_FOLDER.fullmatch(rule)
    if not found:
        return rule
    return found[1] + in_a_rule(folder).rstrip("/") + found[2]


def _anchored_path(path: str, folder: Path) -> str:
    if path.startswith(("/", "~")):
        return path
    return os.path.normpath(folder / path)


def hook_events(settings: list[Settings], config: Path) -> set[str]:
    """Return the events for which these settings, or the plugins that they turn on, have a hook of the person's."""
    events = set()
    for one in (*settings, *_plugin_hooks(settings, config)):
        events.update(_hooks(one))
    return events


def why_a_fork_would_differ(launch_dir: Path, worktree: Path | None, config: Path, given: Settings) -> str:
    """Name the hook or rule that a forked session would lose or meet, or return "". `given` is from --settings."""
    everything = [*settings_in_force(launch_dir, config), given]
    events = hook_events(everything, config)
    for event in _HOOKS_THAT_DIFFER:
        if event in events:
            return f"your {event} hook treats a main session differently"
    if not worktree:
        return ""

    project, own = project_settings(launch_dir), project_settings(worktree)
    gains_rights = not set(rules(own, *RIGHTS_IN_SETTINGS)) <= set(rules(project, *RIGHTS_IN_SETTINGS))
    if any(map(_hooks, project)) or _guards(project) != _guards(own) or gains_rights:
        return "its folder has other hooks or permissions than the run had"
    for rule in rules(everything, "deny", "ask"):
        if _RELATIVE_RULE.match(rule):
            return f"the rule {rule} would mean its worktree"
    if any(anchored(one, launch_dir).get("sandbox") != one.get("sandbox") for one in project):
        return "the sandbox's relative paths would mean its worktree"
    return ""


def _hooks(settings: Settings) -> list[str]:
    return [event for event, handlers in section(settings, "hooks").items() if handlers]


def _guards(settings: list[Settings]) -> list[tuple[str, Any]]:
    """Return the settings that hold an agent back, and that no flag can pass on."""
    guards = []
    for one in settings:
        guards += [(name, one[name]) for name in ("hooks", "disableAllHooks", "sandbox") if one.get(name)]
    return guards


def _plugin_hooks(settings: list[Settings], config: Path) -> Iterator[Settings]:
    for one in settings:
        for plugin, is_on in section(one, "enabledPlugins").items():
            name = plugin.partition("@")[0]
            if is_on and name != _OUR_PLUGIN:
                yield from map(read_settings, config.glob(f"plugins/cache/*/{name}/*/hooks/hooks.json"))
