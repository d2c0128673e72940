"""`claude plugin`, for marketplaces that are folders, and the plugins that a session loads."""

import json
import sys
from pathlib import Path

from tests.support.stand_in.settings import config_folder, read_json


def command(words):
    path = config_folder() / "settings.json"
    settings = read_json(path)
    marketplaces = settings.setdefault("extraKnownMarketplaces", {})
    installed = settings.setdefault("enabledPlugins", {})
    match words:
        case ["list"]:
            print(json.dumps([_entry(plugin_id, is_on) for plugin_id, is_on in installed.items()]))
            return
        case ["marketplace", "list"]:
            print(json.dumps([{"name": name, "installLocation": str(_folder_of(name))} for name in marketplaces]))
            return
        case ["marketplace", "add", folder]:
            source = {"source": "directory", "path": str(Path(folder).absolute())}
            marketplaces[_listing(Path(folder))["name"]] = {"source": source}
        case ["marketplace", "remove", name] if name in marketplaces:
            del marketplaces[name]
        case ["install", plugin_id] if _find(plugin_id):
            installed.setdefault(plugin_id, True)
        case ["disable", plugin_id] if plugin_id in installed:
            installed[plugin_id] = False
        case ["uninstall", plugin_id] if plugin_id in installed:
            del installed[plugin_id]
        case _:
            sys.exit(f"Failed to {' '.join(words)}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings, indent=2))


def loaded(settings):
    """Return the folder of each plugin that a session with these settings has."""
    if "--bare" in settings.flags or "--safe-mode" in settings.flags:
        return []
    folders = [*map(_find, settings.enabled_plugins), *map(Path, settings.flags.get("--plugin-dir", []))]
    return [folder for folder in folders if folder and manifest(folder)]


def manifest(folder):
    return read_json(folder / ".claude-plugin/plugin.json")


def _entry(plugin_id, is_on):
    folder = _find(plugin_id)
    version = manifest(folder).get("version") if folder else "unknown"
    return {"id": plugin_id, "version": version, "scope": "user", "enabled": is_on}


def _find(plugin_id):
    name, _, marketplace = plugin_id.partition("@")
    folder = _folder_of(marketplace)
    listed = _listing(folder).get("plugins", []) if folder else []
    return next((folder / entry["source"] for entry in listed if entry["name"] == name), None)


def _folder_of(marketplace):
    known = read_json(config_folder() / "settings.json").get("extraKnownMarketplaces", {})
    return Path(known[marketplace]["source"]["path"]) if marketplace in known else None


def _listing(folder):
    return read_json(folder / ".claude-plugin/marketplace.json")
