"""The MCP servers of a project's .mcp.json. A terminal asks before it starts one, and `claude -p` does not."""

import re
from collections.abc import Iterable
from pathlib import Path

from rescue.claude.paths import MCP_SERVERS, checkout_root
from rescue.claude.setup.settings_files import Settings, listed, read_settings, section

_PREFIX = "mcp__"


def server_of(tool: str) -> str:
    """Return the server of a tool or a rule such as mcp__db__migrate, or "" for any other."""
    if not tool.startswith(_PREFIX):
        return ""
    return tool.removeprefix(_PREFIX).partition("__")[0]


def rule_for_server(server: str) -> str:
    return _PREFIX + server


def as_in_a_tool(server: str) -> str:
    """Return a server's name as the names of its tools spell it."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", server)


def unapproved_servers(folders: Iterable[Path], settings: list[Settings], state: Settings) -> list[str]:
    """Return the servers that a session in these folders would find, and that nobody has approved.

    The first folder is the one that it starts in. `state` is .claude.json.
    """
    folders = list(folders)
    found: set[str] = set()
    for folder in folders:
        for parent in (folder, *folder.parents):
            found.update(section(read_settings(parent / MCP_SERVERS), "mcpServers"))

    answers = [section(state, "projects", folder.as_posix()) for folder in (folders[0], checkout_root(folders[0]))]
    for one in (*settings, *answers):
        if one.get("enableAllProjectMcpServers") is True:
            return []
        found.difference_update(listed(one, "enabledMcpjsonServers"))
    return sorted(found)


def turned_off(servers: list[str]) -> Settings:
    """Return the settings that keep these servers from starting. One of the same name in --mcp-config still starts."""
    if not servers:
        return {}
    return {"disabledMcpjsonServers": servers}
