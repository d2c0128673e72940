"""What Claude Code calls its tools, and what it says in their output, for code that must know what a call did."""

from rescue.claude.transcripts.conversation import full_inputs
from rescue.claude.transcripts.tools import READING_TOOLS, WRITING_TOOLS
from rescue.journal.model import ToolCall
from rescue.support.patterns import regex

POSIX_SHELL = "Bash"
POWERSHELL = "PowerShell"
SHELLS = frozenset({POSIX_SHELL, POWERSHELL})
FILE_READER = "Read"
FILE_WRITER = "Write"  # it writes a whole file
FILE_CHANGERS = WRITING_TOOLS
# What the runtime writes in the person's name when it cuts an agent off, and what a tool says of bad input
INTERRUPTED = "[Request interrupted by user"
INVALID_INPUT = "InputValidationError"

_MCP_PREFIX = "mcp__"
_WEB_PREFIX = "Web"
_TASK_WATCHERS = frozenset({"BashOutput", "TaskOutput", "KillShell", "TaskStop", "Monitor"})
_OUTPUT_FILE_SUFFIX = ".output"  # of the file that a background command prints to
_EXIT_CODE = regex(r"Exit code (\d+)")
# PreToolUse:Bash hook error: [./guard.sh]: no
_REFUSING_HOOK = regex(r"(PreToolUse:\w+) (?:hook (?:\w+ )?error(?:: \[([^\n]*?)\]:)?|denied)")


def is_mcp_tool(name: str) -> bool:
    return name.startswith(_MCP_PREFIX)


def split_mcp_name(name: str) -> tuple[str, str]:
    """Return the server and the tool's own name."""
    server, _, tool = name.removeprefix(_MCP_PREFIX).rpartition("__")
    return server, tool


def is_web_tool(name: str) -> bool:
    return name.startswith(_WEB_PREFIX)


def cannot_publish(name: str) -> bool:
    """Tell whether this tool only works on local files or reads the web."""
    return name in READING_TOOLS or name in WRITING_TOOLS or is_web_tool(name)


def has_a_plain_target(tool: ToolCall) -> bool:
    """Tell whether the call's target is a command or a path, which stands in the transcript as it is."""
    return tool.name in SHELLS or tool.name in FILE_CHANGERS or tool.name == FILE_READER


def checks_on_a_background_command(tool: ToolCall) -> bool:
    return tool.name in _TASK_WATCHERS or _OUTPUT_FILE_SUFFIX in tool.target


def exit_code_of(output: str) -> int:
    """Return the status that a shell tool reports at the start of its output, or 0 if it reports none."""
    found = _EXIT_CODE.match(output)
    if not found:
        return 0
    return int(found[1])


def was_started(tool: ToolCall) -> bool:
    """Tell whether a command ran at all. An error with no exit code is Claude Code's refusal to run it."""
    return tool.outcome != "error" or exit_code_of(tool.output) != 0


def hook_that_refused(tool: ToolCall) -> str:
    """Return the command of the person's hook that denied this call, or its event where no command is named."""
    found = _REFUSING_HOOK.search(tool.output)
    if not found:
        return ""
    return found[2] or found[1]


def text_written_by(tool: ToolCall) -> str:
    """Return the whole text that a call of FILE_WRITER wrote."""
    return "".join(str(given.get("content")) for _, given in full_inputs([tool]))
