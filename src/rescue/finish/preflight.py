"""Ask Claude Code what a session would have, with no request to the model, and refuse what is certain to fail."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct

from rescue.claude.launch.headless import StreamEvent, parse_event
from rescue.claude.locate import config_folder
from rescue.claude.setup import settings_files
from rescue.claude.setup.agent import agent_type_of
from rescue.claude.setup.agent_types import ORDINARY_TYPES, find_definition
from rescue.claude.setup.flags import Flag, as_words
from rescue.claude.versions import version_numbers
from rescue.finish.access import BYPASS, Access, command_line, merged
from rescue.finish.decide import safe_steps
from rescue.finish.launcher import environment, python_hook
from rescue.finish.model import Settings, Stop
from rescue.finish.usage import steps_that_ran, uncovered
from rescue.generator.writing import Prepared
from rescue.planner.case import Case
from rescue.support.subprocesses import run_within
from rescue.support.system import NO_SHELL, find_shell
from rescue.support.text import one_line, some

_SECONDS = 60
_HOOK_RAN = "rescue-hook-ran"
_SPOILERS = {
    "--no-session-persistence": "leaves no record of what the agents do",
    "--continue": "would go on with another conversation",
    "--resume": "would go on with another conversation",
    "--from-pr": "would go on with another conversation",
    "--fork-session": "would go on with another conversation",
    "--session-id": "would give every session the same id",
    "--bare": "leaves out your hooks and CLAUDE.md, and the hook that pins the launch",
    "--safe-mode": "turns Workflows and hooks off",
    "--worktree": "would launch the script in another checkout",
    "--bg": "would start a session that cannot be followed",
    "--input-format": "would keep the session from reading its prompt",
    "--json-schema": "is for a session's own answer, which nobody reads",
}
# Other tools come and go with the version, or are only an agent's.
_TOOLS_OF_EVERY_VERSION = ("Bash", "Read", "Write", "Edit", "NotebookEdit", "WebFetch", "WebSearch", "Skill")
_SERVER_IS_OUT = ("failed", "needs-auth", "disabled")


class Probe(Struct, frozen=True):
    init: StreamEvent | None = None  # None if Claude Code did not say, so that nothing is certain
    hooks_run: bool = True
    signed_out: bool = False
    complaint: str = ""  # about its flags

    @property
    def version(self) -> tuple[int, ...]:
        return version_numbers(self.init.claude_code_version) if self.init else ()


def probe(claude: str, access: Access, launch_dir: Path) -> Probe:
    """`/cost` is answered by Claude Code itself, after the event that lists what the session has."""
    flags = [flag for flag in access.plain_flags if flag.name not in (*_SPOILERS, "--disable-slash-commands")]
    if access.agent_types:
        flags.append(Flag("--agents", (json.dumps(access.agent_types),)))
    hook = {"hooks": {"SessionStart": python_hook("-S", "-c", f"print({_HOOK_RAN!r})")}}
    with tempfile.TemporaryDirectory(prefix="rescue-") as scratch:
        settings = Path(scratch, "settings.json")
        settings.write_text(json.dumps(merged(access.settings, hook)))
        command = [claude, "--settings", str(settings)]
        asking = ["--print", "--no-session-persistence", "--output-format", "stream-json", "--verbose"]
        ask = partial(run_within, _SECONDS, cwd=launch_dir, env=environment("probe"))
        try:
            session, login = ask([*command, *as_words(flags), *asking], b"/cost"), ask([*command, "auth", "status"])
        except (OSError, ValueError, subprocess.TimeoutExpired):
            return Probe()
    errors = session.stderr.strip()
    events = [parse_event(line) for line in session.stdout.encode().splitlines()]
    init = next((event for event in events if event.subtype == "init"), None)
    return Probe(
        init=init,
        hooks_run=not init or any(_HOOK_RAN in event.stdout for event in events),
        signed_out='"loggedIn":false' in login.stdout.replace(" ", ""),
        complaint=errors if not init and errors.lower().startswith("error") else "",
    )


def refusals(case: Case, shown: Prepared, access: Access, found: Probe, settings: Settings) -> Iterator[Stop]:
    """Each thing that would make the rescue fail, with the command line that mends it."""
    if spoilers := [flag.name for flag in access.typed if flag.name in _SPOILERS]:
        message = f"{spoilers[0]} {_SPOILERS[spoilers[0]]}."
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
