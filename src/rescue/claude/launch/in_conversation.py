"""Host a launch in the person's own conversation: reopen it in the background, wake it, or answer its resume."""

import json
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from rescue.claude import hooks, markers
from rescue.claude.conversation import Conversation
from rescue.claude.hooks import Json, WorkflowCall
from rescue.claude.launch import hook, options, staging
from rescue.claude.launch.launcher import our_hooks
from rescue.claude.launch.model import Launch
from rescue.claude.launch.options import SessionOptions
from rescue.claude.launch.orders import (
    PROMPT,
    HookOrders,
    halt_file,
    hosted_folder,
    lift_the_halt,
    mark,
    reopened_folder,
    waker_lock,
    write_orders,
)
from rescue.claude.locate import config_folder, modified
from rescue.claude.probe import Probe
from rescue.claude.sessions import OpenSession, open_sessions, present_session
from rescue.claude.setup.access import Access
from rescue.claude.setup.modes import BYPASS
from rescue.claude.setup.settings_files import merged
from rescue.claude.versions import continues_staged_agents
from rescue.support import system
from rescue.support.documents import load, replace_file
from rescue.support.patterns import regex
from rescue.support.state import make_private
from rescue.support.subprocesses import run_within
from rescue.support.text import one_line

_EVENTS = (
    hooks.PROMPT,
    hooks.BEFORE_TOOL,
    hooks.AFTER_TOOL,
    hooks.AFTER_TOOLS,
    hooks.AGENT_START,
    hooks.TURN_END,
    hooks.TURN_FAILED,
)
_STARTED_AS = regex(r"claude stop ([0-9a-f]{8})")
_SECONDS_FOR_A_COMMAND = 60
_LONGEST_PROMPT = 100_000  # in bytes, for one argument of a command line


class _Job(Struct, rename="camel"):
    """What the background service keeps of a session that it has had."""

    respawn_flags: list[str] = []
    state: str = ""


def folder_of(launch: Launch) -> Path:
    return hosted_folder(launch.session) / launch.run_id


def command_to_open(session: str, process: OpenSession | None) -> str:
    """Return the command that shows the conversation to the person, or "" if it is open in their terminal."""
    if not process:
        return f"claude --resume {session}"
    if process.is_in_the_background:
        return f"claude attach {_short_id(session)}"
    return ""


def is_reopened_by_us(session: str, process: OpenSession | None) -> bool:
    """Return whether the conversation's process is one that we started, and that nobody has attached to."""
    if not process or not process.is_in_the_background or process.is_watched:
        return False
    return _has_our_settings(session)


def why_not_woken(conversation: Conversation, process: OpenSession) -> str:
    """Return why this open conversation cannot be woken, or ""."""
    if conversation.mode == BYPASS:
        return f"it is open in the mode {BYPASS}, which is never used unattended"
    if process.was_left or not system.is_locked(waker_lock(conversation.session)):
        return "it is open, and only the guard can wake an open one. You can say 'go on' there"
    return ""


def why_not_reopened(session: str, access: Access, probe: Probe) -> str:
    """Return why this closed conversation cannot be reopened in the background, or ""."""
    if system.IS_WINDOWS:
        return "background sessions are untested on Windows"
    if not continues_staged_agents(probe.version):
        return "this Claude Code is too old for that"
    if not probe.hooks_run:
        return "hooks are turned off"
    if _job_of(session) and not _has_our_settings(session):
        return "it is a background session with options of its own, to which rescue cannot add its hook"
    return options.why_not_reopened(access, probe)


def fits_a_prompt(text: str) -> bool:
    return "\0" not in text and len(text.encode("utf-8", "replace")) <= _LONGEST_PROMPT


def prepare(launch: Launch, payer: str = "") -> Json:
    """Stage the launch and write the hook's orders. Return the input of its Workflow call."""
    lift_the_halt(launch.session)
    folder = make_private(folder_of(launch))
    call, wake_up = {}, {}
    if launch.script:
        wake_up = staging.stage(launch, folder)
        call = WorkflowCall(script_path=launch.script_file, resumes=launch.run_id).as_input
    orders = HookOrders(launch.host, launch.run_id, call, wake_up=wake_up, refusal_rules=launch.refusal_rules)
    write_orders(folder, orders._replace(steps=launch.steps, context=launch.context, chain=launch.chain, payer=payer))
    return call


def offer(launch: Launch, session_folder: Path) -> Json:
    """Stage the launch in the conversation whose Claude is resuming the run. Return the call to make instead."""
    call = prepare(launch)
    hook.put_in_place(folder_of(launch), session_folder)
    mark(folder_of(launch), "pinned")
    return call


def reopen(launch: Launch, claude: str, access: Access, probe: Probe) -> None:
    """Start the closed conversation in the background. If that fails, the launch's folder says why."""
    close_if_reopened(launch.session, claude)  # only a new prompt is relayed to agents
    settings_file = _settings_file(launch.session)
    session = options.for_reopened(launch, access, probe, make_private(settings_file.parent))
    replace_file(settings_file, json.dumps(merged(session.settings, _our_settings(launch.session))))
    replace_file(reopened_folder(launch.session) / PROMPT, launch.prompt)
    from_settings = access.all_settings().get("env")  # which a session lays over the environment that it is given
    prepare(launch, hook.payer_in(session.env | (from_settings if isinstance(from_settings, dict) else {})))
    if complaint := _start_in_the_background(launch, claude, session):
        mark(folder_of(launch), "refused", complaint)


def _our_settings(session: str) -> Json:
    return our_hooks(_EVENTS, only_while=str(hosted_folder(session))) | {
        # A session from a terminal could write to the shared checkout, and one in the background could not.
        "worktree": {"bgIsolation": "none"},
        # In the settings, since the background service would keep a variable of ours for the person's later sessions.
        "env": {markers.SESSION_VARIABLE: markers.REOPENED + session},
    }


def _start_in_the_background(launch: Launch, claude: str, session: SessionOptions) -> str:
    flags = [*session.flags, "--settings", str(_settings_file(launch.session))]
    # The service keeps a session's flags, and answers new ones with a copy of the session.
    if job := _job_of(launch.session):
        if sorted(job.respawn_flags) != sorted(flags):
            return "Claude Code keeps other flags for it, from when it was last in the background"
        flags = []
    if launch.session in open_sessions(config_folder()):
        return "it has been opened meanwhile"
    command = [claude, "--bg", "--resume", launch.session, *flags, "--", launch.prompt]
    try:
        done = run_within(_SECONDS_FOR_A_COMMAND, command, cwd=launch.cwd, env=session.env)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        return f"Claude Code could not be started in the background: {error}"
    started = _STARTED_AS.search(done.stdout)
    if started and started[1] == _short_id(launch.session):
        return ""
    if started:  # a copy after all, whose prompt our hook refuses
        _stop(started[1], claude)
    return one_line(done.stderr or done.stdout, 300) or "Claude Code did not start it"


def _stop(short_id: str, claude: str) -> None:
    with suppress(OSError, subprocess.TimeoutExpired):
        run_within(_SECONDS_FOR_A_COMMAND, [claude, "stop", short_id])


def close_if_reopened(session: str, claude: str) -> bool:
    """End the conversation's process if it is one that we started, and return whether it was."""
    process = open_sessions(config_folder()).get(session)
    if not process or not is_reopened_by_us(session, process):
        return False
    running = system.ProcessId.of(process.pid)
    _stop(_short_id(session), claude)
    system.end_processes([running])
    return True


def call_off_the_reopening(session: str, claude: str) -> None:
    """End a session that has yet to take our prompt. The service may have it before it has a process."""
    if session in open_sessions(config_folder()):
        close_if_reopened(session, claude)
    elif _has_our_settings(session):
        _stop(_short_id(session), claude)


def stop_our_work(session: str, claude: str, work: Sequence[str], is_our_turn: bool) -> None:
    """Stop the runs and subagents that we started, and Claude too unless the person has taken the conversation back."""
    if is_our_turn and close_if_reopened(session, claude):
        return
    present = present_session(config_folder(), session)
    process = open_sessions(config_folder()).get(present)
    if not process:
        return
    make_private(hosted_folder(present))
    for name in work:
        halt_file(present, name).write_text(str(process.pid))
    if is_our_turn and present == session and (work or not process.is_idle):
        halt_file(session).write_text(str(process.pid))


def was_stopped_in_the_background(session: str, since: float) -> bool:
    """Return whether somebody has ended the conversation with `claude stop`."""
    job = _job_of(session)
    return job is not None and job.state == "stopped" and modified(_job_file(session)) >= since


def _short_id(session: str) -> str:
    return session[:8]


def _settings_file(session: str) -> Path:
    return reopened_folder(session) / "settings.json"


def _job_of(session: str) -> _Job | None:
    return load(_job_file(session), _Job)


def _job_file(session: str) -> Path:
    return config_folder() / "jobs" / _short_id(session) / "state.json"


def _has_our_settings(session: str) -> bool:
    job = _job_of(session)
    return job is not None and str(_settings_file(session)) in job.respawn_flags
