"""Permission rules, matched as Claude Code matches them. The hook reads this too, so it imports little."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from rescue.claude.paths import in_a_rule

_PATH_TOOLS = ("Read", "Edit", "Write")
# In the rule that is to be covered, this stands for whatever its wildcard takes. Only a wildcard matches it.
_ANYTHING = "\0"
_NOTHING = "(?!)"


def rules_in(values: Iterable[str]) -> list[str]:
    """Split the values of a flag such as --allowedTools, at commas and spaces outside brackets."""
    rules = []
    for value in values:
        rule, depth = "", 0
        for character in value:
            if character in ", " and not depth:
                rules.append(rule)
                rule = ""
                continue
            rule += character
            depth = max(depth + (character == "(") - (character == ")"), 0)
        rules.append(rule)
    return [rule for rule in rules if rule]


def parts_of(rule: str) -> tuple[str, str]:
    """Return a rule's tool and what stands in its brackets, which is "" for a rule that takes in the whole tool."""
    tool, _, content = rule.removesuffix(")").partition("(")
    if content == "*":
        return tool, ""
    return tool, content


def covers(rules: Iterable[str], wanted: str) -> bool:
    """Return whether one of the rules takes in all that `wanted` does. That is a rule, or the name of a tool."""
    tool, content = parts_of(wanted)
    return _pattern_for(tool, tuple(rules)).fullmatch(_example_of(tool, content)) is not None


def uncovered(wanted: Iterable[str], rules: list[str]) -> list[str]:
    return [rule for rule in wanted if not covers(rules, rule)]


def spelt_out(rule: str, folder: Path) -> str:
    """Return a rule with its path made absolute, so that it can be compared with another."""
    tool, path = parts_of(rule)
    if tool not in _PATH_TOOLS or not path or path.startswith("//"):
        return rule
    if path.startswith("~/"):
        return f"{tool}({in_a_rule(Path.home())}{path[1:]})"
    if "/" not in path.rstrip("/"):  # as in .gitignore, a bare name counts at any depth
        path = f"**/{path}"
    return f"{tool}({in_a_rule(folder)}/{path.removeprefix('./').lstrip('/')})"


@lru_cache(maxsize=1024)
def _pattern_for(tool: str, rules: tuple[str, ...]) -> re.Pattern[str]:
    """Join the rules for a tool into one pattern, since a large run has thousands of steps to put to them."""
    patterns = []
    for name, content in map(parts_of, rules):
        if not _names_the_tool(name, tool):
            continue
        if not content:
            patterns.append(".*")
        elif tool in _PATH_TOOLS:
            patterns.append(_path_pattern(content))
        else:
            patterns.append(_text_pattern(_without_colon(content)))
    return re.compile("|".join(patterns) or _NOTHING, re.DOTALL)


def _example_of(tool: str, content: str) -> str:
    """Return a text that only a rule which takes in all of `content` matches."""
    if not content:
        return _ANYTHING
    if tool in _PATH_TOOLS:
        return content.replace("**", f"{_ANYTHING}/{_ANYTHING}").replace("*", _ANYTHING)
    return _without_colon(content).replace("*", _ANYTHING)


def _names_the_tool(name: str, tool: str) -> bool:
    """Match a tool's name. mcp__db and mcp__db__* both name each tool of that server, and of no other."""
    if not name.startswith("mcp__"):
        return name == tool
    name = name.removesuffix("__*")
    if name.endswith("*"):
        return tool.startswith(name[:-1])
    is_a_server = name.count("__") == 1
    return tool == name or (is_a_server and tool.startswith(f"{name}__"))


def _without_colon(content: str) -> str:
    """Spell `make:*` as `make *`, which means the same."""
    if content.endswith(":*") and not content.startswith("domain:"):
        return f"{content[:-2]} *"
    return content


def _text_pattern(content: str) -> str:
    ending = ""
    if content.endswith(" *"):  # `make *` takes `make` and `make all`, and not `makeinfo`
        content, ending = content[:-2], "(?: .*)?"
    return ".*".join(map(re.escape, content.split("*"))) + ending


def _path_pattern(content: str) -> str:
    """Translate a path as .gitignore reads it. A folder takes in all that is below it."""
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", content.rstrip("/").removesuffix("/**"))
    return "".join(wildcards.get(piece) or re.escape(piece) for piece in pieces) + "(?:/.*)?"
