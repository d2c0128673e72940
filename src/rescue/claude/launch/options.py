"""The flags, settings and environment with which a host gives agents what the run gave them."""

import json
import os
from pathlib import Path
from typing import Any

from msgspec import Struct

from rescue.claude.launch.model import Launch
from rescue.claude.paths import SUBAGENTS, TOOL_RESULTS, in_a_rule
from rescue.claude.probe import Probe
from rescue.claude.setup import settings_files
from rescue.claude.setup.access import Access, merged
from rescue.claude.setup.flags import as_words
from rescue.claude.versions import continues_staged_agents

_ENVIRONMENT = {
    "CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS": "0",  # or `claude -p` ends a Workflow ten minutes after its own last turn
}
_CHEAPER_CACHE = {"FORCE_PROMPT_CACHING_5M": "1"}  # which agents have anyway
# As this type a launcher reads half as much, and its agents are the same.
_LAUNCHER_TYPE = "rescue-launcher"
_LAUNCHER = {
    "description": "Launches one Workflow for `rescue finish`",
    "prompt": "Make the tool calls that the user lists, in order and exactly as given.",
    "tools": ["Workflow", "Skill", "EnterWorktree", "Read"],  # without Read, it may launch no file
}


class SessionOptions(Struct):
    flags: list[str]  # without --settings, and without those that name the session or choose its output
    settings: dict[str, Any]  # without our hooks
    env: dict[str, str]  # the whole of it


def for_launcher(launch: Launch, access: Access, probe: Probe, folder: Path) -> SessionOptions:
    """Return the options of a headless launcher. `folder` is private, and may take files that flags name."""
    flags = _common_flags(launch, access)
    if access.effort:
        flags += ["--effort", access.effort]
    agent_types = dict(access.agent_types)
    # On older versions a type of our own would change what agents get.
    if continues_staged_agents(probe.version) and not access.typed_value("--agent"):
        agent_types[_LAUNCHER_TYPE] = _LAUNCHER
        flags += ["--agent", _LAUNCHER_TYPE]
    settings = _settings(launch, access)
    if launch.worktree:
        settings = merged(settings, _settings_of_the_launch_folder(launch.cwd))
    return SessionOptions(flags + _agents_flag(agent_types), settings, _headless_environment())


def for_fork(launch: Launch, access: Access, probe: Probe, folder: Path, agent_types: dict[str, Any]) -> SessionOptions:
    """Return the options of an agent that goes on as a main session. `agent_types` are needed on top of the run's."""
    flags = _common_flags(launch, access) + _agents_flag(access.agent_types | agent_types)
    return SessionOptions(flags, _settings(launch, access), _headless_environment())


def for_reopened(launch: Launch, access: Access, probe: Probe, folder: Path) -> SessionOptions:
    """Return the options of the person's conversation in the background.

    The environment is the person's, unchanged, since the background service keeps it for their later sessions.
    """
    flags = _common_flags(launch, access) + _agents_flag(access.agent_types)
    if access.effort:
        flags += ["--effort", access.effort]
    return SessionOptions(flags, _settings(launch, access), dict(os.environ))


def _common_flags(launch: Launch, access: Access) -> list[str]:
    flags = [*as_words(access.plain_flags), "--permission-mode", access.mode]
    if launch.model:
        flags += ["--model", launch.model]
    if launch.max_budget_usd is not None:
        flags += ["--max-budget-usd", f"{launch.max_budget_usd:.6f}"]
    return flags


def _agents_flag(agent_types: dict[str, Any]) -> list[str]:
    if not agent_types:
        return []
    return ["--agents", json.dumps(agent_types, default=str)]


def _headless_environment() -> dict[str, str]:
    return _CHEAPER_CACHE | dict(os.environ) | _ENVIRONMENT


def _settings(launch: Launch, access: Access) -> dict[str, Any]:
    """Return the run's settings, with leave to read the outputs that its revived agents could read before."""
    attempts = [attempt for revival in launch.revivals for attempt in revival.conversation]
    folders = {_saved_outputs(path) for attempt in attempts for path in attempt.transcripts}
    return dict(merged(access.settings, {"permissions": {"allow": [_may_read(it) for it in sorted(folders)]}}))


def _settings_of_the_launch_folder(folder: Path) -> dict[str, Any]:
    """Return what a session loses by entering a worktree, which it then takes for its project. An agent did not."""
    project = [settings_files.anchored(settings, folder) for settings in settings_files.project_settings(folder)]
    rules = {kind: settings_files.rules(project, kind) for kind in ("ask", "deny")}
    return {"permissions": rules | {"allow": [_may_read(folder)]}}


def _may_read(folder: Path) -> str:
    return f"Read({in_a_rule(folder)}/**)"


def _saved_outputs(transcript: str) -> Path:
    """Return the folder in which the session of this transcript keeps outputs that were too large to show."""
    for parent in Path(transcript).parents:
        if parent.name == SUBAGENTS:
            return parent.parent / TOOL_RESULTS
    return Path(transcript).with_suffix("") / TOOL_RESULTS
