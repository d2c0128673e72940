"""Refuse beforehand what is certain to fail."""

from collections.abc import Iterator

from rescue.claude.launch.headless import StreamEvent
from rescue.claude.locate import config_folder
from rescue.claude.permissions import steps_that_ran, uncovered
from rescue.claude.probe import SPOILERS, Probe
from rescue.claude.setup import settings_files
from rescue.claude.setup.access import BYPASS, Access
from rescue.claude.setup.agent import agent_type_of
from rescue.claude.setup.agent_types import ORDINARY_TYPES, find_definition
from rescue.claude.setup.flags import Flag
from rescue.finish.access import command_line
from rescue.finish.decide import safe_steps
from rescue.finish.model import Settings, Stop
from rescue.generator.writing import Prepared
from rescue.planner.case import Case
from rescue.support.system import NO_SHELL, find_shell
from rescue.support.text import one_line, some

# Other tools come and go with the version, or are only an agent's.
_TOOLS_OF_EVERY_VERSION = ("Bash", "Read", "Write", "Edit", "NotebookEdit", "WebFetch", "WebSearch", "Skill")
_SERVER_IS_OUT = ("failed", "needs-auth", "disabled")


def refusals(case: Case, shown: Prepared, access: Access, found: Probe, settings: Settings) -> Iterator[Stop]:
    """Each thing that would make the rescue fail, with the command line that mends it."""
    if spoilers := [flag.name for flag in access.typed if flag.name in SPOILERS]:
        message = f"{spoilers[0]} {SPOILERS[spoilers[0]]}."
        yield Stop("launch_failed", message, command_line(settings, without=tuple(spoilers)))
    if access.mode == "plan":
        message = "In plan mode Claude Code launches nothing."
        yield Stop("launch_failed", message, command_line(settings, without=("--permission-mode",)))
    if any(step.kind != "pin" for step in safe_steps(shown.plan)) and not find_shell():
        yield Stop("step", *NO_SHELL)
    if found.complaint:
        message = f"Claude Code refuses to start: {one_line(found.complaint, 300)}"
        yield Stop("launch_failed", message, "Check --claude and the flags after --.")
    if found.signed_out:
        yield Stop("login", "Nobody is logged in to Claude Code.", f"claude auth login && {command_line(settings)}")
    if not found.init:
        return
    if "Workflow" not in found.init.tools:
        message = "This Claude Code has no Workflow tool: Workflows are turned off, or a rule or a flag denies them."
        yield Stop("denied", message, f"Turn them on under /config, and then: {command_line(settings)}")
    elif not found.hooks_run and access.mode != BYPASS and uncovered(["Workflow"], access.allow_rules(case.launch_dir)):
        message = "Hooks are turned off, so rescue cannot approve the launch, nor hold the session to it."
        yield Stop("denied", message, command_line(settings, Flag("--allowedTools", ("Workflow",))))
    if shown.plan.having("run"):
        yield from _about_missing_tools(case, access, found.init, settings)
        yield from _about_missing_agent_types(shown, found.init, settings)


def _about_missing_tools(case: Case, access: Access, init: StreamEvent, settings: Settings) -> Iterator[Stop]:
    """A tool that the person has since denied is no surprise to them."""
    in_force = settings_files.settings_in_force(case.launch_dir, config_folder())
    denied = access.tools_in("--disallowedTools") + settings_files.rules(in_force, "deny")
    used = uncovered({tool.name for tool in steps_that_ran(case.run.attempts)}, denied)
    used = [name for name in used if name not in init.tools]
    if tools := sorted(name for name in used if name in _TOOLS_OF_EVERY_VERSION):
        message = f"The agents used {some(tools)}, which this session would not have."
        yield Stop("denied", message, command_line(settings, without=("--tools", "--restricted")))

    starting = [server.name for server in init.mcp_servers if server.status not in (*_SERVER_IS_OUT, "connected")]
    prefixes = {name.rpartition("__")[0] for name in used if name.startswith("mcp__")}
    servers = sorted(prefixes - {name.rpartition("__")[0] for name in init.tools})
    brought_along = _servers_of_agent_types(case, access)
    servers = [server for server in servers if server.removeprefix("mcp__") not in brought_along]
    if servers and not starting:
        names = some(server.removeprefix("mcp__") for server in servers)
        without = command_line(settings, Flag("--disallowedTools", tuple(servers)))
        if not access.as_before and any(flag.name == "--mcp-config" for flag in access.had.rights):
            mend = command_line(settings, as_before=True)
        else:
            mend = command_line(settings, Flag("--mcp-config", ("FILE",)))
        message = f"The agents used the MCP server {names}, which is missing or does not start."
        yield Stop("denied", message, f"{mend}\nOr, to go on without it: {without}")


def _servers_of_agent_types(case: Case, access: Access) -> str:
    """The `mcpServers` of the types that the run used, as text. The session itself does not list those."""
    types = set(map(agent_type_of, case.run.attempts)).difference(ORDINARY_TYPES)
    definitions = filter(None, (find_definition(name, case.launch_dir, config_folder()) for name in types))
    return str([it.get("mcpServers") for it in (*access.agent_types.values(), *(it.settings for it in definitions))])


def _about_missing_agent_types(shown: Prepared, init: StreamEvent, settings: Settings) -> Iterator[Stop]:
    to_run = [verdict for verdict in shown.narrowing.verdicts if verdict.action == "run" and not verdict.foreseen]
    types = {str(verdict.options.get("agentType", "")) for verdict in to_run}
    # A built-in type, such as claude-code-guide, need not be listed.
    if missing := sorted(name for name in types - {*ORDINARY_TYPES, *init.agents} if not name.startswith("claude-")):
        message = f"The script needs the agent type {some(missing)}, which this session would not know."
        mend = command_line(settings, Flag("--agents", ("FILE",)))
        yield Stop("denied", message, f"Put it back in .claude/agents, or give it or its --plugin-dir: {mend}")
