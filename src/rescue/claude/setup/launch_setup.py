"""How the session that launched a run was set up, as its main transcript shows."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.transcripts.messages import Line, decode_as
from rescue.claude.transcripts.reader import read_start
from rescue.journal.model import Run, Setup
from rescue.support.lines import read_lines

_LAUNCHING_TOOLS = ("Workflow", "Agent", "Task")
# Only a line that holds one of these is decoded.
_SIGNS = (
    *(f'"{tool}"'.encode() for tool in _LAUNCHING_TOOLS),
    b'"permissionMode"',
    b'"additionalWorkingDirectories"',
    b'"command_permissions"',
    b'"agent-setting"',
    b'"api-request-route"',
    b"<command-name>",
)
_WITH_NOBODY_TO_ASK = "sdk-cli"  # the entry point of `claude -p`


class LaunchingSession(Struct, frozen=True):
    """A session at the moment of a launch. An empty field is not known."""

    model: str = ""
    effort: str = ""
    mode: str = ""
    folders: tuple[str, ...] = ()
    entrypoint: str = ""
    agent_type: str = ""  # its own, from --agent or the settings
    command_rules: tuple[str, ...] = ()  # the `allowed-tools` of the slash commands and skills of that turn
    provider: str = ""
    credential: str = ""

    @property
    def is_headless(self) -> bool:
        return self.entrypoint == _WITH_NOBODY_TO_ASK


class _Environment(Struct, rename="camel"):
    additional_working_directories: list[str] = []


class _Attachment(Struct, rename="camel"):
    type: str = ""
    snapshot: _Environment | None = None
    allowed_tools: list[str] = []


class _Line(Line, rename="camel"):
    permission_mode: str = ""
    effort: str = ""
    entrypoint: str = ""
    attachment: _Attachment | None = None
    agent_setting: str = ""
    provider: str = ""
    credential: str = ""


def read_setup(run: Run, sessions: list[str]) -> Setup:
    """Read the main transcript up to the launch, the record, and the start of an agent's transcript."""
    session = read_launching_session(run, map(Path, sessions))
    model = run.default_model or session.model
    return Setup(model, session.effort, _relayed_request(run), session.mode, session.folders)


def _relayed_request(run: Run) -> str:
    for attempt in run.attempts:
        if attempt.transcripts:
            return read_start(Path(attempt.transcripts[0])).request
    return ""


def read_launching_session(run: Run, transcripts: Iterable[Path]) -> LaunchingSession:
    """Read the first of these main transcripts that holds a launch."""
    session = LaunchingSession()
    for transcript in transcripts:
        if not session.model and transcript.is_file():
            session = _at_the_launch(transcript, run)
    return session


def _at_the_launch(transcript: Path, run: Run) -> LaunchingSession:
    """Read one main transcript. A session with plain subagents launches many times, and its last launch counts."""
    current = at_launch = LaunchingSession()
    is_past_the_launch = False
    for raw in read_lines(transcript):
        if run.kind == "workflow" and b'"toolUseResult"' in raw and run.id.encode() in raw:
            is_past_the_launch = True
        if is_past_the_launch and (at_launch.mode or not at_launch.model):
            break
        if not any(sign in raw for sign in _SIGNS):
            continue
        line = decode_as(raw, _Line)
        if not line:
            continue

        current = _after(line, raw, current)
        if _launches(line) and line.message and not is_past_the_launch:
            model = line.requested_model or line.message.model
            at_launch = replace(current, model=model, effort=line.effort)
        elif at_launch.model and not at_launch.mode and line.permission_mode:
            # A headless session may record its mode only after the launch. That of a later resume says nothing of it.
            if current.entrypoint != at_launch.entrypoint:
                break
            at_launch = replace(at_launch, mode=line.permission_mode)
    return at_launch


def _after(line: _Line, raw: bytes, session: LaunchingSession) -> LaunchingSession:
    """Return the session as it is once it has written this line."""
    if line.entrypoint:
        session = replace(session, entrypoint=line.entrypoint)
    if line.permission_mode:
        session = replace(session, mode=line.permission_mode)
    if line.type == "agent-setting":
        session = replace(session, agent_type=line.agent_setting)
    if line.type == "api-request-route":
        session = replace(session, provider=line.provider, credential=line.credential)
    if _starts_a_turn(line, raw):
        session = replace(session, command_rules=())
    if line.attachment and line.attachment.snapshot:
        session = replace(session, folders=tuple(line.attachment.snapshot.additional_working_directories))
    if line.attachment and line.attachment.type == "command_permissions":
        session = replace(session, command_rules=(*session.command_rules, *line.attachment.allowed_tools))
    return session


def _starts_a_turn(line: _Line, raw: bytes) -> bool:
    """Return whether the line is a prompt, which has the mode, or a slash command, which does not."""
    if line.type != "user" or b'"tool_use_id"' in raw:
        return False
    return bool(line.permission_mode) or b"<command-name>" in raw


def _launches(line: _Line) -> bool:
    return line.message is not None and any(block.name in _LAUNCHING_TOOLS for block in line.message.blocks)
