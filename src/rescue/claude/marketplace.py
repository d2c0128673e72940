"""Install our plugin through Claude Code's own commands, from a copy whose hooks run this very `rescue`."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from rescue import __version__
from rescue.claude.locate import config_folder
from rescue.claude.plugins import PLUGIN
from rescue.errors import RescueError
from rescue.support.documents import replace_file
from rescue.support.lines import text_or_empty
from rescue.support.state import make_private, state_folder
from rescue.support.subprocesses import run_within
from rescue.support.text import one_line, shell_word

MARKETPLACE = "workflow-rescue"
PLUGIN_ID = f"{PLUGIN}@{MARKETPLACE}"
_SECONDS = 120
_HOOKS = "plugin/hooks/hooks.json"
_PROGRAM = "plugin/bin/rescue"  # Claude Code adds this folder to the PATH of its shell, so the skill finds it too
_PROGRAM_TEXT = """#!/bin/sh
# `rescue setup` wrote this, so that Claude Code finds rescue whatever its PATH is.
if [ -x {python} ]; then exec {python} -P -m rescue "$@"; fi
if [ -x {command} ]; then exec {command} "$@"; fi
if [ "$*" = "hook SessionStart" ]; then printf '%s\\n' {notice}; fi
printf '%s\\n' {complaint} >&2
exit 127
"""


class Installed(NamedTuple):
    """What Claude Code has under our names."""

    source: str  # of the marketplace, or "" if there is none
    has_plugin: bool
    is_current: bool  # it is on, and is what `install` would put there


def copy_folder() -> Path:
    """Return where the copy is kept. Each Claude folder has its own, so that removing one leaves the others whole."""
    config = os.fsencode(config_folder().resolve())
    return state_folder().absolute() / "plugin" / hashlib.sha256(config).hexdigest()[:8]


def settings_file() -> Path:
    """Return the file in which Claude Code notes the plugin."""
    return config_folder() / "settings.json"


def look(claude: str) -> Installed:
    marketplaces = [entry for entry in _listed(claude, "marketplace", "list") if entry.get("name") == MARKETPLACE]
    source = str(marketplaces[0].get("installLocation")) if marketplaces else ""
    plugins = [entry for entry in _listed(claude, "list") if entry.get("id") == PLUGIN_ID]
    plugin = next((entry for entry in plugins if entry.get("scope") == "user"), {})

    folder = copy_folder()
    is_copied = all(text_or_empty(folder / name) == text for name, text in _files_of_the_copy().items())
    is_on = plugin.get("enabled") is True and plugin.get("version") == __version__
    return Installed(source, bool(plugin), is_current=is_copied and is_on and source == str(folder))


def install(claude: str, installed: Installed) -> None:
    _write_copy()
    _run(claude, "marketplace", "add", str(copy_folder()))  # which takes the place of any other of that name
    if installed.has_plugin:  # or it would stay turned off, or as Claude Code once cached it
        _run(claude, "uninstall", PLUGIN_ID)
    _run(claude, "install", PLUGIN_ID)


def remove(claude: str, installed: Installed) -> None:
    if installed.has_plugin:
        _run(claude, "uninstall", PLUGIN_ID)
    if installed.source:
        _run(claude, "marketplace", "remove", MARKETPLACE)
    if copy_folder().exists():
        shutil.rmtree(copy_folder())


def _write_copy() -> None:
    """Replace one file at a time, since the hooks of an open session may run at any moment."""
    folder = make_private(copy_folder())
    files = {folder / name: text for name, text in _files_of_the_copy().items()}
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, text)
    (folder / _PROGRAM).chmod(0o700)
    for path in list(folder.rglob("*")):
        if path.is_file() and path not in files:
            path.unlink()


def _files_of_the_copy() -> dict[str, str]:
    shipped = _shipped_plugin()
    files = {}
    for path in shipped.rglob("*"):
        if path.suffix in (".json", ".md"):
            files[f"plugin/{path.relative_to(shipped).as_posix()}"] = path.read_text(encoding="utf-8")

    program_in_json = json.dumps(shell_word(copy_folder() / _PROGRAM))[1:-1]
    files[_HOOKS] = files[_HOOKS].replace("rescue hook ", f"{program_in_json} hook ")
    files[_PROGRAM] = _program_text()
    listing = {
        "name": MARKETPLACE,
        "description": "The plugin of the rescue that is installed on this machine",
        "owner": {"name": "The rescue authors"},
        "plugins": [{"name": PLUGIN, "source": "./plugin"}],
    }
    files[".claude-plugin/marketplace.json"] = json.dumps(listing, indent=2) + "\n"
    return files


def _shipped_plugin() -> Path:
    """Return the plugin's folder. A wheel has it inside the package, and a checkout at its top."""
    package = Path(__file__).parents[1]
    if (package / "claude-plugin").is_dir():
        return package / "claude-plugin"
    return package.parents[1] / "plugin"


def _program_text() -> str:
    gone = f"rescue is no longer at {sys.prefix}, so no run is guarded. Install it again, and run `rescue setup`."
    return _PROGRAM_TEXT.format(
        python=shell_word(sys.executable),
        command=shell_word(_command_on_path()),
        notice=shell_word(json.dumps({"systemMessage": gone})),
        complaint=shell_word(gone),
    )


def _command_on_path() -> str:
    """Return the `rescue` on PATH if it leads to this one. An upgrade may move this Python, but keeps that link."""
    found = shutil.which("rescue")
    if found and Path(found).resolve().parent == Path(sysconfig.get_path("scripts")).resolve():
        return os.path.abspath(found)
    return ""


def _listed(claude: str, *words: str) -> list[dict[str, Any]]:
    output = _run(claude, *words, "--json")
    try:
        entries = json.loads(output)
    except ValueError:
        entries = None
    if not isinstance(entries, list):
        raise RescueError(
            f"`{claude} plugin {' '.join(words)} --json` printed no list.\n"
            "Run `claude update`, or give the right program with --claude."
        )
    return [entry for entry in entries if isinstance(entry, dict)]


def _run(claude: str, *words: str) -> str:
    """Run a plugin command in an empty folder, so that it neither reads nor changes the settings of a project."""
    shown = " ".join(["claude", "plugin", *map(shell_word, words)])
    try:
        with tempfile.TemporaryDirectory(prefix="rescue-") as scratch:
            done = run_within(_SECONDS, [claude, "plugin", *words], cwd=scratch)
    except subprocess.TimeoutExpired:
        raise RescueError(f"`{shown}` gave no answer in {_SECONDS} s.\nRun it yourself to see why.") from None
    if done.returncode:
        why = one_line(done.stderr or done.stdout, 400) or f"status {done.returncode}"
        raise RescueError(f"`{shown}` failed: {why}\nMend that, and run this again.")
    return done.stdout
