"""The main transcript: how a run was launched, and whether Claude was told that it ended."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import UNSET, Struct, field

from rescue.journal.lines import fit, moment, parse, read_lines

_WORKFLOW_CALL = re.compile(rb'"name":\s?"Workflow"')
_FIRST_TO_PARSE_ARGS = (2, 1, 212)


class _Block(Struct):
    id: str = ""
    name: str = ""
    tool_use_id: str = ""
    input: Any = None


class _Message(Struct):
    content: list[_Block] = []


class _Outcome(Struct, rename="camel"):
    run_id: str = ""
    task_id: str = ""
    script_path: str = ""


class _Line(Struct, rename="camel"):
    cwd: str = ""
    version: str = ""
    timestamp: str | float | None = None
    message: _Message = field(default_factory=_Message)
    tool_use_result: _Outcome = field(default_factory=_Outcome)

    @property
    def blocks(self) -> list[_Block]:
        return self.message.content


@dataclass
class Launch:
    cwd: str
    at: float | None
    task_id: str
    script_path: str
    script: str = ""
    args: Any = UNSET
    status: str = ""  # from the notification of its end


def read_launches(sessions: list[str], run_id: str) -> list[Launch]:
    """Oldest first. A resume is one more launch of the same run."""
    launches: list[Launch] = []
    for session in sessions:
        with suppress(OSError):
            launches += _launches_in(Path(session), run_id)
    return sorted(launches, key=lambda launch: launch.at or 0)


def _launches_in(session: Path, run_id: str) -> list[Launch]:
    inputs: dict[str, Any] = {}
    launches: list[Launch] = []
    needle = run_id.encode()
    for raw in read_lines(session):
        if b'"Workflow"' in raw and _WORKFLOW_CALL.search(raw):
            inputs |= {block.id: block.input for block in _decoded(raw).blocks if block.name == "Workflow"}
        if needle in raw and b'"toolUseResult"' in raw:
            if (line := _decoded(raw)).tool_use_result.run_id == run_id:
                launches.append(_launch(line, inputs))
        elif launches and b"<task-notification>" in raw:
            for launch in launches:
                told = rb"<task-id>%s</task-id>.{0,2000}?<status>(\w+)<" % re.escape(launch.task_id.encode())
                if found := re.search(told, raw):
                    launch.status = found[1].decode()
    return launches


def _decoded(raw: bytes) -> _Line:
    """With the exact parser, since the script and its args must come back as they were."""
    try:
        return fit(parse(raw.decode("utf-8", "replace")), _Line) or _Line()
    except ValueError:
        return _Line()


def _launch(line: _Line, inputs: dict[str, Any]) -> Launch:
    outcome = line.tool_use_result
    launch = Launch(line.cwd, moment(line.timestamp), outcome.task_id, outcome.script_path)
    for given in (inputs.get(block.tool_use_id) for block in line.blocks):
        if isinstance(given, dict):
            launch.script = given["script"] if isinstance(given.get("script"), str) else ""
            launch.args = _as_the_script_saw(given.get("args", UNSET), line.version)
    return launch


def _as_the_script_saw(args: Any, version: str) -> Any:
    """Newer runtimes parse `args` that were given as a string of JSON. The planner tries the other reading too."""
    if isinstance(args, str) and tuple(map(int, re.findall(r"\d{1,9}", version))) >= _FIRST_TO_PARSE_ARGS:
        with suppress(ValueError):
            return parsed if isinstance(parsed := parse(args), dict | list) else args
    return args
