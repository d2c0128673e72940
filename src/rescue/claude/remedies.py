"""The fixes that `retro` offers, and the facts that it needs of scripts, settings and rules to know that one fits."""

import json
import tomllib
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files

import msgspec
from msgspec import Struct

from rescue.claude.tool_names import SHELLS
from rescue.journal.model import ToolCall
from rescue.support.patterns import regex

SETTINGS_FILE = "Claude Code's settings.json"
HOW_TO_NARROW_A_HOOK = "Under hooks.PreToolUse, narrow the matcher of {rule}, or take it out."
HOW_TO_SOFTEN_A_DENY_RULE = "Move {rule} from permissions.deny to permissions.ask."

# In a Workflow script
SETS_A_STALL_LIMIT = regex(r"\bstallMs\b")
FANS_OUT = regex(r"\b(?:parallel|pipeline)\(")
# In a shell tool's output
MET_THE_DEFAULT_TIMEOUT = regex(r"(?m)^Command timed out after 2m(?: 0(?:\.0)?s)?\s*$")

# Bash(git push:*) or WebFetch
_RULE = regex(r"(?s)(\w+)(?:\((.*)\))?")


class Remedy(Struct, frozen=True):
    id: str
    kind: str
    title: str
    where: str
    snippet: str

    def snippet_with(self, rule: str) -> str:
        return self.snippet.replace("$RULE", json.dumps(rule))


@cache
def remedies() -> dict[str, Remedy]:
    """Return the remedy for each failure that has one, by the failure's name."""
    table = tomllib.loads(files(__package__).joinpath("remedies.toml").read_text(encoding="utf-8"))
    by_failure = {}
    for failure, entry in table.items():
        by_failure[failure] = msgspec.convert(table[entry.get("same_as", failure)], Remedy)
    return by_failure


def rule_for_this_call(tool: ToolCall) -> str:
    if tool.name in SHELLS:
        return f"{tool.name}({tool.target})"
    return tool.name


def rule_for_commands_that_start(tool: ToolCall, opening: str) -> str:
    return f"{tool.name}({opening}:*)"


def rule_for_commands_that_hold(tool: ToolCall, program: str, flag: str) -> str:
    return f"{tool.name}({program} * {flag}*)"


def rule_covers(rule: str, tool_name: str, targets: list[str]) -> bool:
    parts = _RULE.fullmatch(rule)
    if not parts or parts[1] != tool_name:
        return False
    pattern = (parts[2] or "*").replace(":*", "*").replace("./", "*/", 1)
    return any(fnmatchcase(target, pattern) for target in targets)
