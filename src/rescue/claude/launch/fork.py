"""Go on with an agent's conversation as a main session, which is all that a runtime before 2.1.352 can do."""

import json
import time
from pathlib import Path

from msgspec.structs import replace

from rescue.claude import markers
from rescue.claude.launch import headless, options
from rescue.claude.launch.model import Launch
from rescue.claude.launch.options import SessionOptions
from rescue.claude.launch.resumable import write_copy_for_fork
from rescue.claude.locate import config_folder
from rescue.claude.probe import Probe
from rescue.claude.runs.revivals import forks_folder
from rescue.claude.setup import settings_files
from rescue.claude.setup.access import Access
from rescue.claude.setup.agent_types import ORDINARY_TYPES, TOOLS_OF_A_MAIN_SESSION
from rescue.claude.versions import continues_staged_agents

CONVERSATION = "conversation.jsonl"
# An agent's shell goes back to its folder after each command, and a main session's would not.
_AS_AN_AGENTS_SHELL = {"CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1"}


def is_needed(launch: Launch, probe: Probe) -> bool:
    """Return whether the launch's one agent can only go on as a main session."""
    return bool(launch.revivals) and not continues_staged_agents(probe.version)


def folder_of(launch: Launch) -> Path:
    return forks_folder(launch.revivals[0].attempt.run_id) / _attempt_id(launch)


def start_record(launch: Launch) -> headless.SessionRecord:
    revival = launch.revivals[0]
    has_schema = "schema" in revival.call.options
    return headless.SessionRecord(
        launch.session, str(config_folder()), time.time(), _attempt_id(launch), revival.attempt.id, has_schema
    )


def prompt_of(launch: Launch) -> str:
    return f"{markers.FORK_MARK.format(attempt=_attempt_id(launch))}\n\n{launch.revivals[0].wake_up}"


def prepare(launch: Launch, access: Access, probe: Probe, folder: Path) -> SessionOptions:
    """Write the copy that the session goes on from, and return the session's options."""
    revival = launch.revivals[0]
    write_copy_for_fork(revival.attempt, folder / CONVERSATION)
    schema = revival.call.options.get("schema")

    agent_types = {}
    if revival.definition:
        # Its worktree may lack the file. And a type that lists its tools would lose StructuredOutput.
        agent_types[revival.agent_type] = revival.definition.as_json_with(["StructuredOutput"] if schema else [])
    session = options.for_fork(replace(launch, model=_model(launch)), access, probe, folder, agent_types)
    session.env |= _AS_AN_AGENTS_SHELL
    session.flags += ["--resume", str(folder / CONVERSATION), "--fork-session"]
    session.flags.append(f"--disallowedTools={','.join(_withheld_tools(launch))}")
    if revival.setup.effort:
        session.flags.append(f"--effort={revival.setup.effort}")
    if schema:
        session.flags.append(f"--json-schema={json.dumps(schema)}")
    if revival.agent_type not in ORDINARY_TYPES:
        session.flags.append(f"--agent={revival.agent_type}")
    return session


def _attempt_id(launch: Launch) -> str:
    return "r" + launch.session.replace("-", "")[:16]


def _model(launch: Launch) -> str:
    revival = launch.revivals[0]
    if named := revival.call.options.get("model"):
        return str(named)
    # The session's model has what a transcript lacks, such as `[1m]`.
    if not launch.keeps_models or launch.model.startswith(revival.setup.model):
        return launch.model
    return revival.setup.model


def _withheld_tools(launch: Launch) -> list[str]:
    revival = launch.revivals[0]
    withheld = [*TOOLS_OF_A_MAIN_SESSION, *revival.setup.withheld_tools]
    withheld += revival.call.options.get("disallowedTools", ())
    if revival.attempt.worktree:
        # Its worktree lacks the settings that were never committed. With nobody there, a rule that asks denies.
        withheld += settings_files.rules(settings_files.project_settings(launch.cwd), "deny", "ask")
    return list(dict.fromkeys(withheld))
