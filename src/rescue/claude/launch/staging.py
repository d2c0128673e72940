"""Write the run folder from which Claude Code continues killed agents, and put it where a session looks for it."""

import json
import shutil
import uuid
from pathlib import Path
from typing import Any

from rescue.claude import markers
from rescue.claude.hooks import LONGEST_CONTEXT
from rescue.claude.launch.model import AgentCall, Launch, Revival
from rescue.claude.launch.orders import STAGED
from rescue.claude.launch.resumable import write_copy_for_agent
from rescue.claude.paths import JOURNAL, RUN_FOLDERS, SCRIPT_COPIES
from rescue.claude.runs.journal_lines import started_line
from rescue.claude.transcripts.prompts import NOTE_HEADING, journal_key
from rescue.claude.transcripts.reader import read_start
from rescue.errors import RescueError
from rescue.journal.model import Attempt


def new_run_id() -> str:
    digits = uuid.uuid4().hex
    return f"wf_{digits[:8]}-{digits[8:11]}"


def reviving_call(conversation: list[Attempt], prompt: str, label: str, options: dict[str, Any]) -> AgentCall:
    """Return the call with which a script has Claude Code continue this conversation."""
    # An opening that is as it was keeps the agent's signed thinking valid.
    opening = read_start(Path(conversation[0].transcripts[0])).opening
    options = options | {"label": markers.label_after(label, conversation[-1].id, revives=True)}
    options.pop("isolation", None)  # with which the runtime always starts afresh
    return AgentCall(opening or prompt, options)


def with_wake_up(call: AgentCall, wake_up: str, hooks_run: bool) -> tuple[AgentCall, str]:
    """Return the call and what our hook is to tell its agent. What no hook can carry goes into the prompt."""
    if hooks_run and len(wake_up) <= LONGEST_CONTEXT:
        return call, wake_up
    return AgentCall(call.prompt + NOTE_HEADING + wake_up, call.options), ""


def stage(launch: Launch, folder: Path) -> dict[str, str]:
    """Write the staged run into the launch's folder. Return what each staged agent is to be told, by its new id."""
    run_folder = folder / STAGED / RUN_FOLDERS / launch.run_id
    run_folder.mkdir(parents=True)
    lines: list[dict[str, Any]] = [{"type": "staged", markers.STAGED: True}]
    wake_up = {}
    key = ""
    for revival in launch.revivals:
        agent_id = f"a{uuid.uuid4().hex[:16]}"
        _copy(revival, agent_id, run_folder)
        key = journal_key(key, revival.call.prompt, revival.call.options)
        lines.append(started_line(key, agent_id, revival.call.options["label"]))
        wake_up[agent_id] = revival.wake_up
    journal = "".join(json.dumps(line) + "\n" for line in lines)
    (run_folder / JOURNAL).write_text(journal)

    script_copy = folder / STAGED / SCRIPT_COPIES / markers.script_copy_name(launch.run_id)
    script_copy.parent.mkdir(parents=True)
    script_copy.write_bytes(launch.script.encode("utf-8", "backslashreplace"))
    for path in (folder / STAGED).rglob("*"):  # as private as the transcripts that they are copies of
        path.chmod(0o700 if path.is_dir() else 0o600)
    return wake_up


def _copy(revival: Revival, agent_id: str, run_folder: Path) -> None:
    try:
        write_copy_for_agent(revival.conversation, agent_id, run_folder)
    except (LookupError, TypeError, ValueError) as error:
        raise RescueError(
            f"{revival.attempt.transcripts[-1]} is not in a form that this rescue can continue ({error!r}).\n"
            "Upgrade rescue, or start that call afresh with --rerun."
        ) from None


def take_back(session_folder: Path, run_id: str) -> None:
    """Remove a staged run that was never launched."""
    shutil.rmtree(session_folder / RUN_FOLDERS / run_id, ignore_errors=True)
    (session_folder / SCRIPT_COPIES / markers.script_copy_name(run_id)).unlink(missing_ok=True)
