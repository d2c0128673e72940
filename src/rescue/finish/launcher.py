"""Start one Claude Code, and clear up after it. It writes to files, so it goes on if `finish` is killed."""

import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from rescue.claude.launch import headless
from rescue.claude.launch.headless import Headless
from rescue.claude.locate import config_folder, project_name
from rescue.claude.markers import SESSION_VARIABLE
from rescue.claude.paths import SCRIPT_COPIES, in_a_rule
from rescue.claude.setup.flags import as_words
from rescue.claude.setup.session_notes import SessionNote, write_note
from rescue.finish import launcher_hook
from rescue.finish.access import Access, merged
from rescue.support.documents import replace_file, to_json
from rescue.support.state import make_private
from rescue.support.system import ProcessId, detached

SCRIPT_COPY = "script.js"
_SETTINGS = "settings.json"
_ENVIRONMENT = {
    "CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS": "0",  # or `claude -p` ends a Workflow ten minutes after its own last turn
}
_CHEAPER_CACHE = {"FORCE_PROMPT_CACHING_5M": "1"}  # which agents have anyway
_HOOK_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolBatch", "SubagentStart")
# As this type a launcher reads half as much, and its agents are the same.
_LAUNCHER_TYPE = "rescue-launcher"
_LAUNCHER = {
    "description": "Launches one Workflow for `rescue finish`",
    "prompt": "Make the tool calls that the user lists, in order and exactly as given.",
    "tools": ["Workflow", "Skill", "EnterWorktree", "Read"],  # without Read, it may launch no file
}


class Session(Struct):
    """All that one Claude Code is started with."""

    folder: Path  # named after its id
    cwd: Path
    model: str
    message: str = ""
    orders: dict[str, Any] = {}  # for `launcher_hook`
    readable: list[Path] = []  # folders that its agents could read before
    settings: dict[str, Any] = {}
    is_a_launcher: bool = True
    flags: list[str] = []
    agent_types: dict[str, Any] = {}
    env: dict[str, str] = {}
    start: headless.Start | None = None

    @classmethod
    def new(cls, parent: Path, cwd: Path, model: str) -> "Session":
        return cls(make_private(parent / str(uuid.uuid4())), cwd, model)


def environment(session_folder: str) -> dict[str, str]:
    return {**os.environ, **_ENVIRONMENT, SESSION_VARIABLE: session_folder}


def start(session: Session, claude: str, access: Access, lock: Path, is_recent: bool) -> Headless:
    """`is_recent` says that Claude Code is of a version on which a launcher's own type changes nothing for agents."""
    folder = session.folder
    record = session.start or headless.Start(folder.name, str(config_folder()), time.time())
    (folder / launcher_hook.ORDERS).write_text(json.dumps(session.orders))
    (folder / _SETTINGS).write_text(json.dumps(merged(access.settings, _our_settings(session))))
    write_note(record.session, SessionNote(lock=str(lock)))
    replace_file(folder / headless.START, to_json(record))

    command = [claude, *_flags(session, access, is_recent), "--settings", str(folder / _SETTINGS), "--print"]
    command += ["--session-id", record.session, "--output-format", "stream-json", "--verbose"]
    env = _CHEAPER_CACHE | environment(str(folder)) | session.env
    with open(folder / headless.OUTPUT, "wb") as stdout, open(folder / headless.ERRORS, "wb") as stderr:
        try:
            process = subprocess.Popen(
                command, cwd=session.cwd, env=env, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, **detached()
            )
        except (OSError, ValueError) as error:
            stderr.write(f"it could not be started: {error}".encode())
            return Headless(folder, record)
    # It gets its prompt only once it is on record. If we are killed before that, it ends with nothing to do.
    replace_file(folder / headless.PROCESS, to_json(ProcessId.of(process.pid)))
    assert process.stdin
    with suppress(OSError), process.stdin:
        process.stdin.write(session.message.encode("utf-8", "backslashreplace"))
    return Headless(folder, record)


def _flags(session: Session, access: Access, is_recent: bool) -> list[str]:
    flags = [*as_words(access.plain_flags), "--permission-mode", access.mode]
    if session.model:
        flags += ["--model", session.model]
    if access.effort and session.is_a_launcher:
        flags += ["--effort", access.effort]
    agent_types = access.agent_types | session.agent_types
    if session.is_a_launcher and is_recent and not access.typed_value("--agent"):
        agent_types[_LAUNCHER_TYPE] = _LAUNCHER
        flags += ["--agent", _LAUNCHER_TYPE]
    if agent_types:
        flags += ["--agents", json.dumps(agent_types, default=str)]
    return flags + session.flags


def python_hook(*arguments: str) -> list[dict[str, Any]]:
    """The handlers for one event. With `args` no shell is needed, which Windows may lack."""
    return [{"hooks": [{"type": "command", "command": sys.executable, "args": list(arguments)}]}]


def _our_settings(session: Session) -> Any:
    handlers = python_hook("-P", "-m", "rescue", "hook", launcher_hook.EVENT)
    reads = [f"Read({in_a_rule(folder)}/**)" for folder in session.readable]
    return merged(session.settings, {"hooks": dict.fromkeys(_HOOK_EVENTS, handlers), "permissions": {"allow": reads}})


def stage_without_a_hook(session: Session, folder: Path) -> None:
    """Put the staged run where a session that works in `folder` will look for it."""
    launcher_hook.stage(session.folder, config_folder() / "projects" / project_name(folder) / session.folder.name)


def clear_up(child: Headless, run_started: float | None) -> None:
    """Once it has ended, keep what its records need, and take back a run that was staged and never launched."""
    (child.folder / _SETTINGS).unlink(missing_ok=True)
    transcript, run_id = child.session_transcript, child.launched_run()
    if child.start.revives and transcript:  # Claude Code deletes its own after 30 days
        draft = child.folder / "draft"
        shutil.copyfile(transcript, draft)
        draft.replace(child.folder / headless.TRANSCRIPT)
    if transcript and run_started:  # `claude -p --continue` takes the newest, which should be the person's own
        os.utime(transcript, (run_started - 1, run_started - 1))
    for run_folder in child.run_folders():
        session_folder = run_folder.parents[2]
        if not run_id:
            shutil.rmtree(run_folder)
        elif not child.has_run_record and (child.folder / SCRIPT_COPY).exists():
            # With no record, this is the only copy of the script that an agent's `git clean` leaves.
            with suppress(OSError):
                (session_folder / SCRIPT_COPIES).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(child.folder / SCRIPT_COPY, session_folder / SCRIPT_COPIES / f"rescue-{run_id}.js")
