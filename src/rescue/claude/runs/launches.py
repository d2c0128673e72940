"""The main transcript: how a run was launched, and whether Claude was told that it ended."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import UNSET, Struct, field

from rescue.claude.runs.notices import is_a_notice_of_an_end
from rescue.claude.versions import version_numbers
from rescue.support.lenient_json import fit
from rescue.support.lines import moment, parse, parse_line, read_lines
from rescue.support.patterns import regex

_WORKFLOW_CALL = regex(rb'"name":\s?"Workflow"')  # "name":"Workflow"
_LINES_BEFORE_THE_FIRST_MESSAGE = 20
_FIRST_VERSION_TO_PARSE_ARGS = (2, 1, 212)


class _Block(Struct):
    id: str = ""
    name: str = ""
    tool_use_id: str = ""
    input: Any = None


class _Message(Struct):
    content: list[_Block] = []


class _LaunchResult(Struct, rename="camel"):
    run_id: str = ""
    task_id: str = ""
    script_path: str = ""


class _Line(Struct, rename="camel"):
    cwd: str = ""
    version: str = ""
    timestamp: str | float | None = None
    message: _Message = field(default_factory=_Message)
    tool_use_result: _LaunchResult = field(default_factory=_LaunchResult)


class RecordedLaunch(Struct):
    cwd: str
    at: float | None
    task_id: str
    script_path: str
    script: str = ""
    args: Any = UNSET
    status: str = ""  # from the notification of its end


def read_launches(sessions: list[str], run_id: str) -> list[RecordedLaunch]:
    """Return the launches of a run, oldest first. A resume is one more launch of the same run."""
    launches: list[RecordedLaunch] = []
    for session in sessions:
        with suppress(OSError):
            launches += _launches_in(Path(session), run_id)
    return sorted(launches, key=lambda launch: launch.at or 0)


def _launches_in(session: Path, run_id: str) -> list[RecordedLaunch]:
    inputs: dict[str, Any] = {}  # of each call of the Workflow tool, by tool use id
    launches: list[RecordedLaunch] = []
    encoded_run_id = run_id.encode()
    # A main transcript is long, so a line is decoded only if its bytes show that it may matter.
    for raw in read_lines(session):
        if b'"Workflow"' in raw and _WORKFLOW_CALL.search(raw):
            for block in _decode(raw).message.content:
                if block.name == "Workflow":
                    inputs[block.id] = block.input
        if encoded_run_id in raw and b'"toolUseResult"' in raw:
            line = _decode(raw)
            if line.tool_use_result.run_id == run_id:
                launches.append(_launch(line, inputs))
        elif launches and is_a_notice_of_an_end(raw):
            for launch in launches:
                launch.status = _notified_status(raw, launch.task_id) or launch.status
    return launches


def first_folder_of(session: Path) -> str:
    with suppress(OSError):
        for raw in islice(read_lines(session, only_some=True), _LINES_BEFORE_THE_FIRST_MESSAGE):
            if folder := _decode(raw).cwd:
                return folder
    return ""


def lines_about(session: Path, run_id: str) -> Iterator[bytes]:
    """Yield all that `read_launches` needs of a main transcript."""
    calls: dict[str, bytes] = {}  # the line of each call of the Workflow tool, by tool use id
    task_ids: list[str] = []
    for raw in read_lines(session):
        line = _decode(raw) if _WORKFLOW_CALL.search(raw) or run_id.encode() in raw else _Line()
        calls |= {block.id: raw for block in line.message.content if block.name == "Workflow"}
        if line.tool_use_result.run_id == run_id:
            task_ids.append(line.tool_use_result.task_id)
            yield from (calls[block.tool_use_id] for block in line.message.content if block.tool_use_id in calls)
            yield raw
        elif is_a_notice_of_an_end(raw) and any(_notified_status(raw, task_id) for task_id in task_ids):
            yield raw


def _notified_status(raw: bytes, task_id: str) -> str:
    # <task-id>w1</task-id> … <status>completed</status>
    pattern = rb"<task-id>%s</task-id>.{0,2000}?<status>(\w+)<" % re.escape(task_id.encode("utf-8", "replace"))
    found = re.search(pattern, raw)
    if not found:
        return ""
    return found[1].decode()


def _decode(raw: bytes) -> _Line:
    """Decode with the exact parser, since the script and its args must come back as they were."""
    return fit(parse_line(raw), _Line) or _Line()


def _launch(line: _Line, inputs: dict[str, Any]) -> RecordedLaunch:
    outcome = line.tool_use_result
    launch = RecordedLaunch(line.cwd, moment(line.timestamp), outcome.task_id, outcome.script_path)
    for block in line.message.content:
        given = inputs.get(block.tool_use_id)
        if isinstance(given, dict):
            script = given.get("script")
            launch.script = script if isinstance(script, str) else ""
            launch.args = _args_as_the_script_saw(given.get("args", UNSET), line.version)
    return launch


def _args_as_the_script_saw(args: Any, version: str) -> Any:
    """Return the args in the type that the script saw.

    Newer runtimes parse `args` that were given as a string of JSON. The planner tries the other reading too.
    """
    if isinstance(args, str) and version_numbers(version) >= _FIRST_VERSION_TO_PARSE_ARGS:
        with suppress(ValueError):
            if isinstance(parsed := parse(args), dict | list):
                return parsed
    return args
