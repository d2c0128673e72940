"""How the session that launched a run was set up."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.transcripts.messages import Line, decode_as
from rescue.claude.transcripts.reader import read_start
from rescue.journal.model import Run, Setup
from rescue.support.lines import read_lines

_SIGNS = (b'"permissionMode"', b'"Workflow"', b'"Agent"', b'"Task"', b'"additionalWorkingDirectories"')
_LAUNCHING_TOOLS = ("Workflow", "Agent", "Task")


class _Environment(Struct, rename="camel"):
    additional_working_directories: list[str] = []


class _Attachment(Struct):
    snapshot: _Environment | None = None


class _Line(Line, rename="camel"):
    permission_mode: str = ""
    effort: str = ""
    attachment: _Attachment | None = None


def read_setup(run: Run, sessions: list[str]) -> Setup:
    """Read the main transcript up to the launch, the record, and the start of an agent's transcript."""
    setup = Setup()
    for session in map(Path, sessions):
        if not setup.model and session.is_file():
            setup = _at_the_launch(session, run)
    transcripts = [path for attempt in run.attempts for path in attempt.transcripts]
    request = read_start(Path(transcripts[0])).request if transcripts else ""
    return replace(setup, model=run.default_model or setup.model, request=request)


def _at_the_launch(session: Path, run: Run) -> Setup:
    """A session with plain subagents launches many times, and its last launch counts."""
    current = at_launch = Setup()
    for raw in read_lines(session):
        if run.kind == "workflow" and b'"toolUseResult"' in raw and run.id.encode() in raw:
            break
        line = decode_as(raw, _Line) if any(sign in raw for sign in _SIGNS) else None
        if not line:
            continue
        if line.permission_mode:
            current = replace(current, mode=line.permission_mode)
        if line.attachment and line.attachment.snapshot:
            current = replace(current, folders=tuple(line.attachment.snapshot.additional_working_directories))
        if line.message and any(block.name in _LAUNCHING_TOOLS for block in line.message.blocks):
            at_launch = replace(current, model=line.requested_model or line.message.model, effort=line.effort)
    return at_launch
