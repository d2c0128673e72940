"""What the Workflow tool takes, and the options of a script's `agent()`."""

import json
from collections.abc import Mapping
from typing import Any

MODEL = "model"
SCHEMA = "schema"
PHASE = "phase"
AGENT_TYPE = "agentType"
ISOLATED = {"isolation": "worktree"}  # the agent gets a worktree
SCRIPT_PATH = "scriptPath"
_STALL = "stallMs"
_MILLISECONDS = 1000


def asks_for_a_worktree(options: Mapping[str, Any]) -> bool:
    return ISOLATED.items() <= options.items()


def limits_its_commands(options: Mapping[str, Any]) -> bool:
    return bool(options.get("bashCommandClamp"))


def stall_option(seconds: int) -> dict[str, int]:
    """Return the option that lets an agent be silent for this long."""
    return {_STALL: seconds * _MILLISECONDS}


def stall_seconds(options: Mapping[str, Any]) -> float:
    """Return how long these options let an agent be silent, or 0 if they leave that to the runtime."""
    return float(options.get(_STALL, 0)) / _MILLISECONDS


def resume_input(script_path: str, run_id: str, args: str | None) -> dict[str, object]:
    """Return the tool's input for the built-in resume. `args` are JSON, or None if there are none."""
    given: dict[str, object] = {SCRIPT_PATH: script_path, "resumeFromRunId": run_id}
    if args is not None:
        given["args"] = json.loads(args)
    return given
