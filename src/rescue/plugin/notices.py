"""Find which runs of a conversation it may have news of. Most prompts find none, which is found out cheaply here."""

import os
from typing import TYPE_CHECKING

from rescue.claude import hooks
from rescue.claude.hooks import HookInput
from rescue.claude.launch.orders import awaits_its_call
from rescue.claude.paths import RECORDS, RUN_FOLDERS, names_in, plan_folder
from rescue.support.state import recall, state_folder

if TYPE_CHECKING:
    from rescue.finish.telling import Notice

# For each run this holds "<stamp> <key of the last notice that Claude has heard>", or the run that it is a rescue of.
MEMORY = "brought-home"
RESCUE_OF = "rescue-of "
UNSETTLED = "unsettled"  # in place of the stamp, where the news may change without another `finish`


def due_in(given: HookInput) -> list["Notice"]:
    """Return what this conversation has yet to hear of its runs."""
    session = os.path.basename(given.session_folder)
    run_ids = [run_id for run_id in names_in(f"{given.session_folder}/{RUN_FOLDERS}") if _may_have_news(run_id, given)]
    if is_taken_up(session, given.cwd):
        run_ids.append(session)
    if not run_ids or awaits_its_call(session):  # whose order says all there is to say
        return []

    heard = recall(MEMORY)
    changed = []
    for run_id in run_ids:
        if heard.get(run_id, "").startswith(RESCUE_OF):
            run_id = heard[run_id].removeprefix(RESCUE_OF)
        if not heard.get(run_id, "").startswith(f"{stamp_of(run_id)} "):
            changed.append(run_id)
    if not changed:
        return []
    from rescue.plugin.news import notices_of

    return notices_of(list(dict.fromkeys(changed)), given, heard)


def _may_have_news(run_id: str, given: HookInput) -> bool:
    """A run with no record is at work, unless the session has only just been opened again."""
    has_ended = given.event == hooks.SESSION_START or os.path.exists(f"{given.session_folder}/{RECORDS}/{run_id}.json")
    return has_ended or is_taken_up(run_id, given.cwd)


def is_taken_up(run_id: str, cwd: str) -> bool:
    return (state_folder() / "finish" / run_id).exists() or plan_folder(cwd, run_id).exists()


def stamp_of(run_id: str) -> float:
    """Return when `finish` last worked on the run. A later one may have other news."""
    history = state_folder() / "finish" / run_id / "history.json"
    return history.stat().st_mtime if history.exists() else 0
