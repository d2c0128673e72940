"""Which of the tools that a run's agents used a new session would lack."""

from collections.abc import Iterable
from typing import Any

from rescue.claude.permissions import uncovered
from rescue.claude.probe import Probe
from rescue.claude.setup.access import Access
from rescue.claude.setup.agent_types import is_known_anyway
from rescue.claude.setup.servers import as_in_a_tool, server_of

LAUNCHING_TOOL = "Workflow"
# Other tools come and go with the version, or are only an agent's.
_TOOLS_OF_EVERY_VERSION = ("Bash", "Read", "Write", "Edit", "NotebookEdit", "WebFetch", "WebSearch", "Skill")


def missing_tools(used: Iterable[str], access: Access, probe: Probe) -> list[str]:
    return [tool for tool in _absent(used, access, probe) if tool in _TOOLS_OF_EVERY_VERSION]


def missing_servers(used: Iterable[str], agent_types: Iterable[str], access: Access, probe: Probe) -> list[str]:
    """Return the MCP servers of the tools in `used` that would not be there, as their tools spell them."""
    if not probe.init or probe.has_servers_that_are_starting:
        return []
    there = set(map(server_of, probe.init.tools))
    # A probe starts neither a server that an agent type brings along, nor one that waits for consent.
    for agent_type in {*agent_types, access.session_type}:
        if not is_known_anyway(agent_type):
            there.update(_servers_in(access.definition_of(agent_type) or {}))
    there.update(map(as_in_a_tool, set(access.unapproved_servers()) - set(access.servers_turned_off())))
    return sorted(set(map(server_of, _absent(used, access, probe))) - there - {""})


def missing_agent_types(wanted: Iterable[str], probe: Probe) -> list[str]:
    if not probe.init:
        return []
    return sorted({name for name in wanted if name not in probe.init.agents and not is_known_anyway(name)})


def _absent(used: Iterable[str], access: Access, probe: Probe) -> list[str]:
    """Return the tools that the session does not list. One that the person has since denied is no surprise to them."""
    if not probe.init:
        return []
    return sorted(uncovered(set(used) - set(probe.init.tools), access.deny_rules()))


def _servers_in(definition: dict[str, Any]) -> list[str]:
    """Return the servers that an agent type defines. One that it only names must be the session's."""
    entries = definition.get("mcpServers")
    if not isinstance(entries, list):
        entries = [entries]
    servers: list[str] = []
    for entry in entries:
        if isinstance(entry, dict):
            servers += [as_in_a_tool(str(name)) for name in entry]
    return servers
