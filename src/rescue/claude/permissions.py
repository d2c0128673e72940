"""Which tools and programs a run's agents used. The hook reads this too, so it imports little."""

import re
from collections.abc import Iterable

from rescue.journal.effects.shell import split
from rescue.journal.model import Attempt, ToolCall

# Claude Code runs these without asking, unless their output is sent to a file.
_ALLOWED_ANYWAY = (
    "cat cd cut diff echo false find grep head ls printf pwd rg sleep sort tail test tr true uniq wc which"
)
NEED_NO_RULE = frozenset(_ALLOWED_ANYWAY.split())


def steps_that_ran(attempts: Iterable[Attempt]) -> list[ToolCall]:
    tools = [tool for attempt in attempts for tool in attempt.tools if tool.fate != "denied"]
    return [tool for tool in tools if "No such tool available" not in tool.output[:60]]


def programs_in(command: str) -> set[str]:
    return {part.program for part in split(command) if part.program}


def programs_that_ran(tools: Iterable[ToolCall]) -> set[str]:
    commands = {tool.target: tool.output for tool in tools if tool.name == "Bash"}
    return {name for line, output in commands.items() for name in programs_in(line) if not is_not_found(name, output)}


def is_not_found(program: str, output: str) -> bool:
    """Whether a shell, or a wrapper such as `env`, could not find it. zsh names the program last."""
    name, missing = rf"\b{re.escape(program)}\b", "(?:(?:command )?not found|no such file or directory)"
    complaint = (
        rf"(?im)^(?:\S*sh|\(eval\)|env|timeout|xargs|nohup|sudo):.*(?:{name}\W?: {missing}|{missing}: \S*{name}$)"
    )
    return f"{program}: command not found" in output or re.search(complaint, output) is not None


def uncovered(rules: Iterable[str], allowed: list[str]) -> list[str]:
    """The rules or tool names that none of `allowed` takes in."""
    stems = [re.sub(r"[ :]?\**\)$", "", rule) for rule in allowed]
    return [rule for rule in rules if not any(re.match(rf"{re.escape(stem)}(?:$|[ :()*]|__)", rule) for stem in stems)]
