"""The main transcript: how a run was launched, and whether Claude was told that it ended."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import UNSET

from rescue.journal import messages
from rescue.journal.lines import moment, parse, read_lines

_WORKFLOW_CALL = re.compile(rb'"name":\s?"Workflow"')
_FIRST_TO_PARSE_ARGS = (2, 1, 212)


@dataclass
class Launch:
    session: str
    cwd: str
    at: float | None
    task_id: str
    script_path: str
    script: str = ""
    args: Any = UNSET
    status: str = ""  # from the notification of its end


def read_launches(sessions: list[Path], run_id: str) -> list[Launch]:
    """Oldest first. A resume is one more launch of the same run."""
    launches: list[Launch] = []
    for session in sessions:
        with suppress(OSError):
            launches += _launches_in(session, run_id)
    return sorted(launches, key=lambda launch: launch.at or 0)


def _launches_in(session: Path, run_id: str) -> list[Launch]:
    inputs: dict[str, Any] = {}
    launches: list[Launch] = []
    needle = run_id.encode()
    for raw in read_lines(session):
        if b'"Workflow"' in raw and _WORKFLOW_CALL.search(raw) and (line := messages.decode(raw)) and line.message:
            inputs |= {block.id: block.input for block in line.message.blocks if block.name == "Workflow"}
        if needle in raw and b'"toolUseResult"' in raw:
            if launch := _launch(raw, run_id, inputs, session.stem):
                launches.append(launch)
        elif launches and b"<task-notification>" in raw:
            for launch in launches:
                told = rb"<task-id>%s</task-id>.{0,2000}?<status>(\w+)<" % re.escape(launch.task_id.encode())
                if found := re.search(told, raw):
                    launch.status = found[1].decode()
    return launches


def _launch(raw: bytes, run_id: str, inputs: dict[str, Any], session: str) -> Launch | None:
    line = messages.decode(raw)
    if not line or not line.message:
        return None
    try:
        outcome = parse(raw.decode("utf-8", "replace")).get("toolUseResult")
    except ValueError:
        return None
    if not isinstance(outcome, dict) or outcome.get("runId") != run_id:
        return None
    launch = Launch(
        session, line.cwd, moment(line.timestamp), str(outcome.get("taskId")), str(outcome.get("scriptPath") or "")
    )
    for block in line.message.blocks:
        if block.tool_use_id in inputs and isinstance(given := messages.value_of(inputs[block.tool_use_id]), dict):
            launch.script = given["script"] if isinstance(given.get("script"), str) else ""
            launch.args = _as_the_script_saw(given.get("args", UNSET), line.version)
    return launch


def _as_the_script_saw(args: Any, version: str) -> Any:
    """Newer runtimes parse `args` that were given as a string of JSON. The planner tries the other reading too."""
    if isinstance(args, str) and tuple(map(int, re.findall(r"\d{1,9}", version))) >= _FIRST_TO_PARSE_ARGS:
        with suppress(ValueError):
            return parsed if isinstance(parsed := parse(args), dict | list) else args
    return args
