"""The flags, settings and environment with which a host gives agents what the run gave them."""

import json
import os
from pathlib import Path
from typing import Any

from msgspec import Struct

from rescue.claude.launch.model import Launch
from rescue.claude.locate import config_folder
from rescue.claude.needs import rule_to_read
from rescue.claude.paths import SUBAGENTS, TOOL_RESULTS, checkout_root, in_a_rule
from rescue.claude.probe import Probe
from rescue.claude.setup import flags as names
from rescue.claude.setup import payer, servers, settings_files
from rescue.claude.setup.access import Access
from rescue.claude.setup.agent_types import LAUNCHER, is_known_anyway
from rescue.claude.setup.flags import as_words, is_inline
from rescue.claude.setup.modes import BYPASS
from rescue.claude.setup.private_files import with_servers_in_files, write_private_json
from rescue.claude.setup.session_notes import LAUNCHER_TYPE, note_typed_restrictions
from rescue.claude.setup.settings_files import Settings, merged, section
from rescue.claude.versions import continues_staged_agents

_ENVIRONMENT = {
    "CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS": "0",  # or `claude -p` ends a Workflow ten minutes after its own last turn
}
_CHEAPER_CACHE = {"FORCE_PROMPT_CACHING_5M": "1"}  # which agents have anyway
# Of a main session's agent type, only these reach its agents.
_INHERITED = ("hooks", "mcpServers")
_TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch", "PermissionRequest")
_UNAVOIDABLE_EVENTS = ("SessionStart", "UserPromptSubmit", "SessionEnd")
_SMALLEST_BUDGET = 0.000001  # Claude Code refuses 0


class SessionOptions(Struct):
    flags: list[str]  # without --settings, and without those that name the session or choose its output
    settings: dict[str, Any]  # without our hooks
    env: dict[str, str]  # the whole of it


def for_launcher(launch: Launch, access: Access, probe: Probe, folder: Path) -> SessionOptions:
    """Return the options of a headless launcher. `folder` is private, and may take files that flags name."""
    flags = _common_flags(launch, access, folder)
    if access.effort:
        flags += [names.EFFORT, access.effort]
    agent_types = access.agent_types
    if own_type := _type_of_a_launcher(access, probe):
        agent_types[LAUNCHER_TYPE] = own_type
        flags += [names.AGENT, LAUNCHER_TYPE]
    elif access.session_type:
        flags += [names.AGENT, access.session_type]
    flags += _agents_flag(agent_types, probe, folder)

    settings = _headless_settings(launch, access)
    if launch.worktree:
        settings = merged(settings, _settings_of_the_launch_folder(launch.cwd, access))
    if launch.isolated_from:  # the runtime guards only a worktree that it has entered
        launch_dir = Path(launch.isolated_from)
        guard = {"permissions": {"deny": [f"Edit({in_a_rule(checkout_root(launch_dir))}/**)"]}}
        settings = merged(merged(settings, guard), _settings_of_the_launch_folder(launch_dir, access))
    return SessionOptions(flags, settings, _headless_environment(access))


def for_fork(launch: Launch, access: Access, probe: Probe, folder: Path, agent_types: dict[str, Any]) -> SessionOptions:
    """Return the options of an agent that goes on as a main session. `agent_types` are needed on top of the run's."""
    flags = _common_flags(launch, access, folder) + _agents_flag(access.agent_types | agent_types, probe, folder)
    # A fork runs as the agent's type, so the guards of the session's type have to come with the settings.
    hooks = section(_inherited_from_the_session(access) or {}, "hooks")
    guards = {event: hooks[event] for event in _TOOL_EVENTS if event in hooks}
    settings = merged(_headless_settings(launch, access), {"hooks": guards})
    return SessionOptions(flags, settings, _headless_environment(access))


def for_reopened(launch: Launch, access: Access, probe: Probe, folder: Path) -> SessionOptions:
    """Return the options of the person's conversation in the background.

    The environment is the person's, unchanged, since the background service keeps it for their later sessions.
    """
    flags = _common_flags(launch, access, folder)
    if access.effort:
        flags += [names.EFFORT, access.effort]
    if access.flags.has(names.AGENT):
        flags += [names.AGENT, access.session_type]
    if access.agent_types:  # only `claude -p` takes a file
        flags += [names.AGENTS, json.dumps(access.agent_types)]
    # A server that nobody has approved would hold the session at a question.
    settings = merged(access.settings, servers.turned_off(access.unapproved_servers()))
    return SessionOptions(flags, merged(settings, _leave_to_read_outputs(launch)), dict(os.environ))


def why_not_reopened(access: Access, probe: Probe) -> str:
    """Say why a background session could not be given what the run had, or return "". It follows "since"."""
    if not probe.init:
        return "Claude Code did not say what a session would have"
    if only_with_print := access.flags.only(*names.ONLY_WITH_PRINT):
        return f"{only_with_print[0].name} works only in a headless session"
    if not all(map(is_inline, access.flags.values(names.AGENTS))):
        return f"{names.AGENTS} takes a file only in a headless session"
    if access.mode == BYPASS:
        return f"a conversation is never reopened in the mode {BYPASS}"
    if access.servers_turned_off() != access.unapproved_servers():
        return "the agents need a server of .mcp.json that has not been approved in a terminal"
    return _doubt_about_the_payer(access)


def hooks_that_a_launcher_runs(access: Access, probe: Probe) -> list[str]:
    """Return the events of a main session for which the person has hooks, and which a launcher cannot avoid."""
    if not probe.hooks_run:
        return []
    events = settings_files.hook_events(access.settings_in_force(), config_folder())
    return [event for event in _UNAVOIDABLE_EVENTS if event in events]


def _doubt_about_the_payer(access: Access) -> str:
    """A background session gets the whole environment. It uses an API key only if the person has approved that."""
    variables, state = access.variables(), settings_files.global_state(config_folder())
    dropped = access.dropped_variables()
    is_key_unused = payer.API_KEY in dropped and payer.is_declined(variables, state)
    for name in dropped:
        if name != payer.API_KEY or not is_key_unused:
            return f"a background session would be paid for through {name}, and the run was not"
    if variables.get(payer.API_KEY) and not is_key_unused and not payer.is_approved(variables, state):
        return f"the key in {payer.API_KEY} has not been approved in a terminal, so it is not certain who would pay"
    return ""


def _common_flags(launch: Launch, access: Access, folder: Path) -> list[str]:
    """Return the flags of every host. From this launch on, the restrictions among them hold for the whole chain."""
    note_typed_restrictions(launch.chain, access.typed_restrictions)
    flags = as_words(with_servers_in_files(access.plain_flags, folder))
    flags += [names.MODE, access.mode]
    if launch.model:
        flags += [names.MODEL, launch.model]
    if launch.max_budget_usd is not None:
        flags += [names.BUDGET, f"{max(launch.max_budget_usd, _SMALLEST_BUDGET):.6f}"]
    return flags


def _type_of_a_launcher(access: Access, probe: Probe) -> dict[str, Any] | None:
    """Return our own type with what agents inherit from the session's, or None if the session's has to be used."""
    # On older versions a type of our own would change what agents get.
    if not continues_staged_agents(probe.version) or not probe.takes_agent_types:
        return None
    inherited = _inherited_from_the_session(access)
    if inherited is None:
        return None
    return LAUNCHER | inherited


def _inherited_from_the_session(access: Access) -> dict[str, Any] | None:
    """Return what the session's own type gives its agents, or None if only Claude Code can tell."""
    if is_known_anyway(access.session_type):
        return {}
    if ":" in access.session_type:  # a plugin's, of which Claude Code obeys only a part
        return None
    definition = access.definition_of(access.session_type)
    if definition is None:
        return None
    return {name: definition[name] for name in _INHERITED if definition.get(name)}


def _agents_flag(agent_types: dict[str, Any], probe: Probe, folder: Path) -> list[str]:
    if not agent_types:
        return []
    if probe.reads_agent_types_from_a_file:
        return [names.AGENTS, write_private_json(folder, "agents", agent_types)]
    return [names.AGENTS, json.dumps(agent_types, default=str)]


def _headless_environment(access: Access) -> dict[str, str]:
    return _CHEAPER_CACHE | access.headless_environment() | _ENVIRONMENT


def _headless_settings(launch: Launch, access: Access) -> Settings:
    worktrees = [Path(revival.attempt.cwd) for revival in launch.revivals if revival.attempt.worktree]
    settings = merged(access.headless_settings(), servers.turned_off(access.servers_turned_off(worktrees)))
    return dict(merged(settings, _leave_to_read_outputs(launch)))


def _leave_to_read_outputs(launch: Launch) -> Settings:
    """Return the settings that let revived agents read the saved outputs that they could read before."""
    folders: set[Path] = set()
    for revival in launch.revivals:
        for attempt in revival.conversation:
            folders.update(map(_saved_outputs, attempt.transcripts))
    return {"permissions": {"allow": [rule_to_read(folder) for folder in sorted(folders)]}}


def _settings_of_the_launch_folder(folder: Path, access: Access) -> Settings:
    """Return what a session loses by entering a worktree, which it then takes for its project. An agent did not."""
    kept: Settings = {"permissions": {"allow": [rule_to_read(folder)]}}
    sources = [source for source in access.setting_sources if source != "user"]
    for settings in settings_files.settings_in_force(folder, config_folder(), sources):
        settings = settings_files.anchored(settings, folder)
        rules = {kind: settings_files.rules([settings], kind) for kind in ("ask", "deny")}
        kept = merged(kept, {"permissions": rules})
        if filesystem := section(settings, "sandbox", "filesystem"):
            kept = merged(kept, {"sandbox": {"filesystem": filesystem}})
    return kept


def _saved_outputs(transcript: str) -> Path:
    """Return the folder in which the session of this transcript keeps outputs that were too large to show."""
    for parent in Path(transcript).parents:
        if parent.name == SUBAGENTS:
            return parent.parent / TOOL_RESULTS
    return Path(transcript).with_suffix("") / TOOL_RESULTS
