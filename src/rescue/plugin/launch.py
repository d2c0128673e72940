"""Object to a Workflow or a subagent that would do work a second time."""

import os
from collections.abc import Mapping
from typing import Any

from rescue.support.state import recall, remembering, state_folder

# This is a copy of the mark that journal/narrowed.py knows, since that module is too slow to import for every call.
_NARROWED_MARK = "\nconst RESCUE = {"
_MAX_SCRIPT_CHARACTERS = 2**20


def objection(tool_input: Mapping[str, Any], cwd: str, session: str) -> str:
    """The reason to deny this Workflow call, or "" if there is none."""
    script = _script_of(tool_input, cwd)
    resumed = str(tool_input.get("resumeFromRunId") or "")
    if not resumed and _NARROWED_MARK not in script:
        return ""

    from rescue.plugin.repeats import what_could_repeat

    run_id, danger = what_could_repeat(script, tool_input.get("args"), resumed, session)
    return _denial(run_id, danger)


def objection_to_subagent(tool_input: Mapping[str, Any], session: str) -> str:
    """The reason to deny starting this subagent or writing to it, or "" if there is none."""
    if not session or not (state_folder() / "finish" / session).exists():
        return ""

    from rescue.plugin.repeats import what_a_subagent_would_repeat

    return _denial(session, what_a_subagent_would_repeat(tool_input, session))


def _denial(run_id: str, danger: str) -> str:
    if not danger or _use_permit(run_id):
        return ""
    way_round = f"To allow this call anyway, the user (not Claude) can run `rescue allow {run_id}` and ask again."
    return f"rescue: {danger} {way_round}"


def _script_of(tool_input: Mapping[str, Any], cwd: str) -> str:
    path = os.path.join(cwd, str(tool_input.get("scriptPath") or ""))
    if not os.path.isfile(path):
        return str(tool_input.get("script") or "")
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read(_MAX_SCRIPT_CHARACTERS)


def permit(run_id: str) -> None:
    with remembering("allowed") as allowed:
        allowed[run_id] = True


def _use_permit(run_id: str) -> bool:
    if run_id not in recall("allowed"):
        return False
    with remembering("allowed") as allowed:
        return allowed.pop(run_id, None) is not None
