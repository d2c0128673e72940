"""When a session starts agents: note how it was started, and set the guard on a Workflow if it is armed."""

import hashlib
import os
import subprocess
import sys

from rescue.claude import hooks
from rescue.claude.hooks import HookInput, Json
from rescue.claude.launch.orders import ORDERS, hosted_folder, read_orders
from rescue.claude.locate import config_folder
from rescue.claude.markers import SESSION_VARIABLE
from rescue.finish import armed
from rescue.support import system

# These belong to no project, and a reboot may have changed them. `finish` itself checks who pays.
_OF_THE_LOGIN = ("HOME", "XDG_", "DBUS_", "DISPLAY", "WAYLAND_", "SSH_AUTH_SOCK", "TMPDIR", "ANTHROPIC_", "CLAUDE_")


def after_workflow(given: HookInput) -> Json | None:
    run_id = given.launched_run
    hosted = hosted_folder(given.session) / run_id
    if (hosted / ORDERS).exists() and read_orders(hosted).host != "asked":
        return None  # the `finish` that started this launch sees it through
    note_how_it_was_started(run_id, given)
    root = armed.root_of(given.cwd)
    consent = armed.consent_for(root)
    if not consent:
        return None
    claude = system.ProcessId.of(hooks.claude_pid())
    environment = _persons_environment()
    followed = armed.Followed(
        root=str(root),
        claude_pid=claude.pid,
        claude_start=claude.start,
        is_headless=not hooks.is_in_a_terminal(),
        ended="",
        session=given.session,
        config=str(config_folder()),
        variables={name: _digest(value) for name, value in environment.items()},
        path=environment.get("PATH", ""),
    )
    armed.write_followed(run_id, followed)
    _start_the_guard(run_id, followed, environment)
    if consent.get("in_conversation") and hooks.is_in_a_terminal():
        from rescue.finish.telling import GUARD_IS_ARMED

        return hooks.tell(given.event, claude=GUARD_IS_ARMED)
    return None


def pick_up_the_guard(run_id: str, followed: armed.Followed, cwd: str) -> None:
    """Start a guard again. A session of another project gives it only the variables that the run's own had too."""
    environment = _persons_environment()
    if str(armed.root_of(cwd)) != followed["root"]:
        had = followed.get("variables", {})
        for name, value in list(environment.items()):
            if had.get(name) != _digest(value) and not name.startswith(_OF_THE_LOGIN):
                del environment[name]
        environment["PATH"] = followed.get("path") or os.defpath
    _start_the_guard(run_id, followed, environment, "--picked-up")


def _persons_environment() -> dict[str, str]:
    return hooks.persons_environment(system.environment_of(hooks.claude_pid()))


def _digest(value: str) -> str:
    return hashlib.sha256(os.fsencode(value)).hexdigest()


def _start_the_guard(run_id: str, followed: armed.Followed, environment: dict[str, str], *words: str) -> None:
    armed.set_open(run_id, True)
    with open(armed.file_of(run_id, ".log"), "ab") as log:
        subprocess.Popen(
            [sys.executable, "-P", "-m", "rescue", "guard", "follow", run_id, *words],
            cwd=followed["root"],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            **system.detached(),
        )


def note_how_it_was_started(run_id: str, given: HookInput) -> None:
    from rescue.claude.setup.session_notes import note_of_launch, write_note

    if os.environ.get(SESSION_VARIABLE) and run_id == given.session:  # we reopened it, with the flags that it had
        return
    process = system.process_info(hooks.claude_pid()) if hooks.claude_pid() else None
    if process:
        write_note(run_id, note_of_launch(process.command[1:], given.cwd, given.mode))
