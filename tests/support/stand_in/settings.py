"""A session's flags and settings, and the permission rules in them."""

import json
import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

_NEED_NO_RULE = ("Read", "EnterWorktree", "StructuredOutput")
_HARMLESS_COMMANDS = ("echo", "true", "ls", "cat", "sed", "pwd")


def config_folder():
    return Path(os.environ["CLAUDE_CONFIG_DIR"])


def read_json(path):
    return json.loads(path.read_text()) if path.exists() else {}


def _inline_or_file(value):
    return json.loads(value if value.lstrip().startswith("{") else Path(value).read_text())


class Settings:
    def __init__(self, flags):
        self.flags = flags
        files = {
            "user": config_folder() / "settings.json",
            "project": Path(".claude/settings.json"),
            "local": Path(".claude/settings.local.json"),
        }
        sources = self.flag("--setting-sources", "user,project,local").split(",")
        self.layers = [read_json(path) for source, path in files.items() if source in sources]  # the weakest first
        self.layers.append(_inline_or_file(self.flag("--settings", "{}")))
        self.agent_types = _inline_or_file(self.flag("--agents", "{}"))
        self.mode = self.flag("--permission-mode", "default")
        self.allowed = self._rules("allow", "--allowedTools")
        self.denied = self._rules("deny", "--disallowedTools")

    def flag(self, name, default=""):
        return self.flags[name][-1] if self.flags.get(name) else default

    def is_on(self, switch):
        values = [layer[switch] for layer in self.layers if switch in layer]
        return bool(values and values[-1])

    @property
    def env(self):
        env = dict(os.environ)
        for layer in self.layers:
            env |= layer.get("env", {})
        return env

    @property
    def enabled_plugins(self):
        enabled = {}
        for layer in self.layers:
            enabled |= layer.get("enabledPlugins", {})
        return [name for name, is_on in enabled.items() if is_on]

    def _rules(self, kind, flag):
        typed = re.findall(r"[^\s,(]+(?:\([^)]*\))?", " ".join(self.flags.get(flag, [])))
        return typed + [rule for layer in self.layers for rule in layer.get("permissions", {}).get(kind, [])]

    def decide(self, tool, given):
        """Return "allow", "deny" or "ask"."""
        commands = re.split(r"\s*(?:&&|\|\||[;|])\s*", given["command"]) if tool == "Bash" else [""]
        if any(_covers(self.denied, tool, command) for command in commands):
            return "deny"
        if self.mode in ("bypassPermissions", "auto") or tool in _NEED_NO_RULE:
            return "allow"
        if self.mode == "acceptEdits" and tool == "Write":
            return "allow"
        needing_a_rule = [command for command in commands if command.partition(" ")[0] not in _HARMLESS_COMMANDS]
        return "allow" if all(_covers(self.allowed, tool, command) for command in needing_a_rule) else "ask"


def _covers(rules, tool, command):
    for rule in rules:
        name, _, pattern = rule.removesuffix(")").partition("(")
        if name == tool and (not pattern or (command and fnmatchcase(command, pattern.replace(":*", "*")))):
            return True
    return False
