"""When a session starts agents: note how it was started, and set the guard on a Workflow if it is armed."""

import os
import subprocess
import sys
from typing import Any

from rescue.claude.setup.session_notes import note_of_launch, write_note
from rescue.finish import armed
from rescue.support import system

_OF_THAT_SESSION = ("CLAUDECODE", "CLAUDE_PID")


def after_workflow(given: dict[str, Any]) -> None:
    run_id = given["tool_response"]["runId"]
    note_how_it_was_started(run_id, given)
    root = armed.root_of(given["cwd"])
    if not armed.consent_for(root):
        return
    is_headless = os.environ.get("CLAUDE_CODE_ENTRYPOINT") != "cli"  # with -p, a pipe, an SDK or an editor
    armed.write_followed(
        run_id, armed.Followed(root=str(root), claude_pid=claude_pid(), is_headless=is_headless, ended="")
    )
    with open(armed.file_of(run_id, ".log"), "ab") as log:
        subprocess.Popen(
            [sys.executable, "-P", "-m", "rescue", "guard", "follow", run_id],
            cwd=root,
            env={name: value for name, value in os.environ.items() if name not in _OF_THAT_SESSION},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            **system.detached(),
        )


def note_how_it_was_started(run_id: str, given: dict[str, Any]) -> None:
    process = system.process_info(claude_pid()) if claude_pid() else None
    if process:
        write_note(run_id, note_of_launch(process.command[1:], given["cwd"], given.get("permission_mode", "")))


def claude_pid() -> int:
    return int(os.environ.get("CLAUDE_PID") or 0)
