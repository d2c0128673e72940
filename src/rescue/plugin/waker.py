"""Wait in the background of an open conversation, and wake it when the guard has a launch for it."""

import os
import sys
import time
from contextlib import suppress

from rescue.claude import hooks
from rescue.claude.hooks import HookInput
from rescue.claude.launch.orders import has_mark, launches_hosted_by, mark, read_orders, waker_lock
from rescue.claude.locate import config_folder
from rescue.claude.paths import RUN_FOLDERS
from rescue.finish import armed
from rescue.support.state import make_private

_SECONDS_FOR_THE_GUARD_TO_START = 15  # its hook runs beside this one
_SECONDS_BETWEEN_LOOKS = 1


def wait_to_wake(given: HookInput) -> None:
    """Return once no guard follows a run of this conversation. To wake it, exit with the status that says so."""
    if given.agent or not hooks.is_in_a_terminal() or not os.path.isdir(f"{given.session_folder}/{RUN_FOLDERS}"):
        return
    consent = armed.consent_for(armed.root_of(given.cwd))
    if not consent or not consent.get("in_conversation"):
        return
    from rescue.support import system

    lock = waker_lock(given.session)
    make_private(lock.parent)
    claude, began = system.ProcessId.of(hooks.claude_pid()), time.monotonic()
    with suppress(system.Locked), system.lock(lock, patience=_SECONDS_BETWEEN_LOOKS):
        while claude.is_running:
            if context := _order_to_wake(given.session):
                sys.stderr.buffer.write(context.encode("utf-8", "replace"))
                sys.exit(hooks.WAKE_STATUS)
            is_guarded = any(followed.get("session") == given.session for followed in armed.open_runs().values())
            if not is_guarded and time.monotonic() > began + _SECONDS_FOR_THE_GUARD_TO_START:
                return
            time.sleep(_SECONDS_BETWEEN_LOOKS)


def _order_to_wake(session: str) -> str:
    for folder in launches_hosted_by(session):
        with suppress(OSError):  # the guard may be taking it back
            orders = read_orders(folder)
            is_wanted = (
                orders.host == "woken" and not has_mark(folder, "person-wrote") and not has_mark(folder, "refused")
            )
            if is_wanted and _is_between_turns(session) and mark(folder, "prompted"):
                return orders.context
    return ""


def _is_between_turns(session: str) -> bool:
    """A wake in the middle of a turn would make ours of a turn that is not."""
    from rescue.claude.sessions import open_sessions

    process = open_sessions(config_folder()).get(session)
    return process is not None and process.is_idle
