"""Agent types: the runtime's own, and those that a Markdown file defines."""

import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from rescue.claude.paths import CLAUDE_FOLDER
from rescue.support.lines import read_text
from rescue.support.patterns import regex

# These restrict nothing, and `claude --agent` does not know the first.
ORDINARY_TYPES = ("", "workflow-subagent", "general-purpose", "claude")
PLAIN_SESSION_TYPE = "claude"
BUILT_IN_TYPES = ("Explore", "Plan", "statusline-setup", "claude-code-guide")
# As this type a launcher reads half as much, and its agents are the same.
LAUNCHER = {
    "description": "Launches one Workflow for `rescue finish`",
    "prompt": "Make the tool calls that the user lists, in order and exactly as given.",
    "tools": ["Workflow", "Skill", "EnterWorktree", "Read"],  # without Read, it may launch no file
}
# A main session has these, and an agent does not.
TOOLS_OF_A_MAIN_SESSION = (
    "Agent",
    "AskUserQuestion",
    "EnterPlanMode",
    "ExitPlanMode",
    "ScheduleWakeup",
    "SendUserMessage",
    "TaskOutput",
    "Workflow",
)

_FRONT_MATTER = regex(r"\s*---\n(.*?)\n---[ \t]*\n?(.*)", re.DOTALL)
# The runtime takes a description that is not valid YAML, as one with a colon in it. It is of no use here anyway.
_DESCRIPTION = regex(r"(?m)^description:.*(?:\n(?![\w-]+:).*)*")


class Definition(Struct, frozen=True):
    settings: dict[str, Any]  # its front matter
    prompt: str

    @property
    def tools(self) -> list[str] | None:
        """Return the only tools that the type has, or None if it does not list them."""
        listed = self.settings.get("tools")
        if listed is None:
            return None
        return _as_list(listed)

    def as_json_with(self, more_tools: list[str]) -> dict[str, Any]:
        """Return the definition as `claude --agents` takes it, with more tools if it lists any."""
        settings = {name: value for name, value in self.settings.items() if name not in ("name", "color")}
        for name in ("disallowedTools", "skills"):
            if name in settings:
                settings[name] = _as_list(settings[name])
        if self.tools is not None:
            settings["tools"] = [*self.tools, *more_tools]
        return settings | {"description": "Revived by rescue", "prompt": self.prompt}


def _as_list(listed: Any) -> list[str]:
    if isinstance(listed, list):
        return [str(name) for name in listed]
    return [name.strip() for name in re.split(r",(?![^()]*\))", str(listed)) if name.strip()]


def is_known_anyway(agent_type: str) -> bool:
    """Return whether any session knows this type. One such as claude-code-guide need not be among those it lists."""
    return agent_type in ORDINARY_TYPES or agent_type in BUILT_IN_TYPES


def type_in_options(options: dict[str, Any]) -> str:
    """Return the type that the options of an `agent()` call name, or ""."""
    return str(options.get("agentType") or "")


def find_definition(agent_type: str, folder: Path, config: Path) -> Definition | None:
    """Return the nearest definition of this type, for a session in `folder`."""
    plugin, _, name = agent_type.rpartition(":")
    if plugin:
        folders = sorted(config.glob(f"plugins/cache/*/{plugin.partition(':')[0]}/*/agents"), reverse=True)
    else:
        folders = [*(parent / CLAUDE_FOLDER / "agents" for parent in (folder, *folder.parents)), config / "agents"]
    for agents in folders:
        for path in sorted(agents.rglob("*.md")):
            definition = _read(path)
            if definition and definition.settings.get("name", path.stem) == name:
                return definition
    return None


def _read(path: Path) -> Definition | None:
    import yaml  # slow to import, and few runs have agent types of their own

    try:
        found = _FRONT_MATTER.match(read_text(path))
        if not found:
            return None
        settings = yaml.safe_load(_DESCRIPTION.sub("", found[1]))
    except (OSError, yaml.YAMLError):
        return None
    if not isinstance(settings, dict):
        return None
    return Definition(settings, found[2].strip())
