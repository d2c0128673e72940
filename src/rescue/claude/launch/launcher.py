"""Host a launch in a headless Claude Code. It writes to files, so it goes on if `finish` is killed."""

import json
import os
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rescue.claude import hooks, markers
from rescue.claude.hooks import WorkflowCall
from rescue.claude.launch import fork, headless, hook, options, staging
from rescue.claude.launch.headless import Headless
from rescue.claude.launch.model import Launch
from rescue.claude.launch.options import SessionOptions
from rescue.claude.launch.orders import HookOrders, write_orders
from rescue.claude.locate import config_folder, project_name
from rescue.claude.main_transcripts import is_a_launcher
from rescue.claude.paths import SCRIPT_COPIES
from rescue.claude.probe import Probe
from rescue.claude.setup.access import Access
from rescue.claude.setup.private_files import remove_private_files
from rescue.claude.setup.session_notes import SessionNote, write_note
from rescue.claude.setup.settings_files import merged
from rescue.claude.versions import continues_staged_agents
from rescue.support.documents import replace_file, to_json
from rescue.support.state import make_private
from rescue.support.system import ProcessId, detached

_SETTINGS = "settings.json"
_SCRIPT_COPY = "script.js"
_EVENTS = (hooks.PROMPT, hooks.BEFORE_TOOL, hooks.PERMISSION, hooks.AFTER_TOOLS, hooks.AGENT_START)
# The model is given this, and our hook puts the launch in its place. So without the hook, no agent starts.
_STAND_IN = "export const meta = { name: 'rescue-revival', description: 'Agents that were stopped go on' }\nreturn null"
_ONLY_THAT = (
    "The user started `rescue finish`, which wrote this and is waiting for it. Make each call exactly once, and use no "
    "other tool. Whatever comes of it, retry nothing and do none of the work yourself. Then reply with one word."
)


def folder_of(launch: Launch, probe: Probe, parent: Path) -> Path:
    """Return the folder that will tell of this launcher. That of a fork is kept, since it records an attempt."""
    if fork.is_needed(launch, probe):
        return fork.folder_of(launch)
    return parent / launch.session


def start(launch: Launch, folder: Path, claude: str, access: Access, probe: Probe, lock: Path) -> None:
    make_private(folder)
    if fork.is_needed(launch, probe):
        orders = HookOrders(launch.host, "", {}, refusal_rules=launch.refusal_rules, is_fork=True)
        session = fork.prepare(launch, access, probe, folder)
        record, prompt, cwd = fork.start_record(launch), fork.prompt_of(launch), Path(launch.revivals[0].attempt.cwd)
    else:
        orders = _stage(launch, folder, probe)
        session = options.for_launcher(launch, access, probe, folder)
        record = headless.SessionRecord(launch.session, str(config_folder()), time.time(), hooks_run=probe.hooks_run)
        prompt, cwd = _prompt(orders, probe), launch.cwd
    record = replace(record, max_budget_usd=launch.max_budget_usd or 0.0)
    write_orders(folder, orders)
    write_note(launch.session, SessionNote(lock=str(lock)))
    replace_file(folder / headless.START, to_json(record))
    _spawn(claude, session, launch.session, prompt, cwd, folder)


def _stage(launch: Launch, folder: Path, probe: Probe) -> HookOrders:
    call = WorkflowCall(script_path=launch.script_file) if launch.script_file else WorkflowCall(launch.script)
    (folder / _SCRIPT_COPY).write_bytes(launch.script.encode("utf-8", "backslashreplace"))
    wake_up = {}
    # A side run is known by its id, and only a resume lets us choose that.
    if continues_staged_agents(probe.version) or markers.owners_of_side_run(launch.run_id):
        wake_up = staging.stage(launch, folder)
        call = call._replace(resumes=launch.run_id)
    if not probe.hooks_run:
        project = project_name(Path(launch.worktree or launch.cwd))
        hook.put_in_place(folder, config_folder() / "projects" / project / launch.session)
    return HookOrders(launch.host, launch.run_id, call.as_input, launch.worktree, wake_up, launch.refusal_rules)


def _prompt(orders: HookOrders, probe: Probe) -> str:
    lines = []
    if orders.worktree:
        lines.append(hooks.order_to_call("EnterWorktree", {"path": orders.worktree}))
    launch = WorkflowCall(_STAND_IN).as_input if probe.hooks_run else orders.launch
    lines.append(hooks.order_to_call("Workflow", launch))
    return "\n".join([*lines, "", _ONLY_THAT, ""])


def our_hooks(events: tuple[str, ...], only_while: str = "") -> dict[str, Any]:
    """Return the settings that have our hook answer these events."""
    handlers = {event: hooks.handlers_for(hook.IF_THE_HOOK_CANNOT_RUN.get(event), only_while) for event in events}
    return {"hooks": handlers}


def _spawn(claude: str, session: SessionOptions, session_id: str, prompt: str, cwd: Path, folder: Path) -> None:
    (folder / _SETTINGS).write_text(json.dumps(merged(session.settings, our_hooks(_EVENTS))))
    command = [claude, *session.flags, "--settings", str(folder / _SETTINGS), "--print"]
    command += ["--session-id", session_id, "--output-format", "stream-json", "--verbose"]
    env = session.env | {markers.SESSION_VARIABLE: str(folder)}
    with open(folder / headless.OUTPUT, "wb") as stdout, open(folder / headless.ERRORS, "wb") as stderr:
        try:
            process = subprocess.Popen(
                command, cwd=cwd, env=env, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, **detached()
            )
        except (OSError, ValueError) as error:
            stderr.write(f"it could not be started: {error}".encode())
            return
    # It gets its prompt only once it is on record. If we are killed before that, it ends with nothing to do.
    replace_file(folder / headless.PROCESS, to_json(ProcessId.of(process.pid)))
    assert process.stdin
    with suppress(OSError), process.stdin:
        process.stdin.write(prompt.encode("utf-8", "backslashreplace"))


def clear_up(child: Headless) -> None:
    """Keep what the records of an ended launcher need, and take back a run that was staged and never launched."""
    (child.folder / _SETTINGS).unlink(missing_ok=True)
    (child.folder / fork.CONVERSATION).unlink(missing_ok=True)
    remove_private_files(child.folder)
    transcript = child.session_transcript
    if transcript and child.start.revives:  # Claude Code deletes its own after 30 days
        draft = child.folder / "draft"
        shutil.copy(transcript, draft)
        draft.replace(child.folder / headless.TRANSCRIPT)
    if transcript:
        _keep_out_of_continue(transcript)

    run_id = child.launched_run()
    for run_folder in child.run_folders():
        session_folder = run_folder.parents[2]
        if not run_id:
            staging.take_back(session_folder, run_folder.name)
        elif not child.has_run_record and (child.folder / _SCRIPT_COPY).exists():
            # With no record, this is the only copy of the script that an agent's `git clean` leaves.
            with suppress(OSError):
                (session_folder / SCRIPT_COPIES).mkdir(parents=True, exist_ok=True)
                copy = session_folder / SCRIPT_COPIES / markers.script_copy_name(run_id)
                shutil.copyfile(child.folder / _SCRIPT_COPY, copy)


def _keep_out_of_continue(transcript: Path) -> None:
    """Date a launcher's transcript before the person's newest, since `claude -p --continue` opens the newest."""
    theirs = [path for path in transcript.parent.glob("*.jsonl") if not is_a_launcher(path.stem)]
    if theirs:
        before = max(path.stat().st_mtime for path in theirs) - 1
        os.utime(transcript, (before, before))
