"""What is kept of a tool call: its target, its fate and an excerpt of its output."""

import msgspec
from msgspec import Struct

from rescue.claude.transcripts import messages
from rescue.claude.transcripts.messages import Block
from rescue.journal.model import Fate, ToolCall
from rescue.support.patterns import regex

STRUCTURED_OUTPUT = "StructuredOutput"
SHELLS = frozenset({"Bash", "PowerShell"})
READING_TOOLS = frozenset({"Read", "Grep", "Glob", "LS", "NotebookRead", "TodoWrite", "ToolSearch"})
WRITING_TOOLS = frozenset({"Write", "Edit", "MultiEdit", "NotebookEdit"})

_KEPT_OUTPUT = 200  # at each end
_KEPT_TARGET = 20_000
_KEPT_URLS = 100
_KEPT_TELLING_LINES = 40

# What the middle of a long output is searched for, since an effect or a warning can be anywhere in it.
_TELLING_COMMAND = regex(
    r"git (?:-\S+ \S+ )*(?:push|commit|add)\b"  # git -C repo push
    r"|g(?:h|lab) \w+ (?:create|new|comment|note)\b"  # gh pr create
)
_TELLING_LINE = regex(
    r"(?m)^(?:(?:remote:)? *https?://\S+ *"  # https://github.com/a/b/pull/1
    r"|(?:From|To) \S+"  # To github.com:a/b.git
    r"|\[\S.* [0-9a-f]{7,}\].*"  # [main 1a2b3c4] Add a chart
    r"|warning: .*"  # warning: adding embedded git repository
    r"| ?[*+! ] .* -> .*)$"  # * [new branch] pie -> pie
)
_URL = regex(r"https?://[^\s\"'<>\\]+")  # https://example.com/issues/7
# https://example.com/a/b/pull/7 or https://example.com/a/b/-/releases/v1
_FORGE_URL = regex(
    r"https?://[\w.:/-]{1,300}/(?:pulls?|pull-requests|merge_requests|issues|work_items|releases)/[\w./#%+-]+"
)

# Nobody was there to approve it.
_UNAPPROVED = regex(
    r"Claude requested permissions"  # Claude requested permissions to use Bash
    r"|This (?:Bash )?command (?:requires approval|contains multiple operations)"  # This command requires approval
)
# Whoever was to decide could not be reached.
_UNDECIDED = regex(
    r"(?:<tool_use_error>|Error: )?(?:"
    r"Tool permission (?:request failed|stream closed)"  # Tool permission request failed: AbortError: Stream closed
    r"|Stream closed$"
    r"|[^\n]{1,200}, so auto mode cannot determine the safety of"
    r")"
)
# Somebody, or a rule or a hook of theirs, said no.
_FORBIDDEN = regex(
    r"(?:<tool_use_error>|Error: )?(?:"
    r"Permission (?:to use|to read|to edit|for this)(?s:.*)denied"  # Permission to use Bash has been denied
    r"|PreToolUse:\w+ hook |Hook PreToolUse:\w+ denied"  # PreToolUse:Bash hook error
    r"|This (?:agent|session) is isolated in the worktree"
    r"|File is in a directory that is denied"
    r"|[^\n]{1,300} was blocked\. For security"  # ls in '/etc' was blocked. For security, …
    r"|Dangerous rm(?:dir)? operation"
    r")"
)
_TIMED_OUT = regex(r"(?m)^Command timed out")  # Command timed out after 2m 0s
_INTERRUPTED = regex(
    r"\AExit code (?:130|137|143)\b"  # Exit code 137, which is SIGKILL
    r"|\[Request interrupted"  # [Request interrupted by user for tool use]
    r"|\AThe user doesn't want to proceed"  # The user doesn't want to proceed with this tool use
)
_BACKGROUNDED = regex(
    r"\ACommand running in background"  # Command running in background with ID: b1
    r"|(?m:^)Command did not complete .{0,60}moved to the background"  # Command did not complete in 2m and was moved …
)


class _Input(Struct, gc=False):
    command: str = ""
    file_path: str = ""
    notebook_path: str = ""
    url: str = ""
    pattern: str = ""


_decode_input = msgspec.json.Decoder(_Input).decode


def target_of(block: Block) -> str:
    """Return the command, path or URL that a tool was given. For other tools, their input as JSON."""
    if block.name == STRUCTURED_OUTPUT:
        return ""
    if not block.name.startswith("mcp__"):
        try:
            given = _decode_input(block.input)
        except (ValueError, msgspec.DecodeError):
            given = _Input()
        target = given.command or given.file_path or given.notebook_path or given.url or given.pattern
        if target:
            return target
    value = messages.value_of(block.input)
    if isinstance(value, dict):
        value = {name: item for name, item in value.items() if len(str(item)) < _KEPT_TARGET}
    return msgspec.json.encode(value).decode()


def fate_of(call: ToolCall, output: str, outcome: str) -> Fate:
    """Read a call's fate from the runtime's own words at the start of a line, so that no quotation counts."""
    if outcome == "error":
        if is_a_refusal(output):
            return "denied"
        if _TIMED_OUT.search(output):
            return "timed_out"
        if _INTERRUPTED.search(output, 0, 200):
            return "interrupted"
    if call.name in SHELLS and "background" in output and _BACKGROUNDED.search(output):
        return "backgrounded"
    return ""


def is_a_refusal(error: str) -> bool:
    """Return whether the error of a tool call says that the call was not allowed to run."""
    return bool(_UNAPPROVED.match(error) or _UNDECIDED.match(error) or _FORBIDDEN.match(error, 0, _KEPT_TARGET))


def nobody_could_decide(call: ToolCall) -> bool:
    """Return whether a call was denied since the permission channel had closed, or the classifier was out."""
    return call.fate == "denied" and _UNDECIDED.match(call.output) is not None


def wanted_approval(denial: str, kind: object) -> bool:
    """Return whether a denied call would have run if somebody had been there to approve it.

    Older runtimes give no kind.
    """
    return kind == "user-rejected" or "don't ask mode" in denial or _UNAPPROVED.match(denial) is not None


def has_invalid_input(call: ToolCall) -> bool:
    return call.outcome == "error" and "InputValidationError" in call.output[:60]


def excerpt_of(call: ToolCall, output: str) -> str:
    """Return both ends of a long output, and whatever in between tells of an effect."""
    if len(output) <= 2 * _KEPT_OUTPUT:
        return output

    middle = []
    if call.name.startswith(("mcp__", "Web")):
        distinct_urls = list(dict.fromkeys(_URL.findall(output)))
        middle = distinct_urls[:_KEPT_URLS]
    elif _may_tell(call.target, output):
        middle = _TELLING_LINE.findall(output)[:_KEPT_TELLING_LINES]
    elif "://" in output and call.name in SHELLS:  # any program may have published what it prints the address of
        middle = [f"at {url} …" for url in dict.fromkeys(_FORGE_URL.findall(output))][:_KEPT_URLS]

    # Cutting at white space keeps half a URL from passing for a whole one.
    head = output[:_KEPT_OUTPUT]
    last_space = max(head.rfind(" "), head.rfind("\n"), 0)
    tail = output[-_KEPT_OUTPUT:]
    return "\n".join([head[:last_space], "...", *middle, "..." + tail])


def _may_tell(command: str, output: str) -> bool:
    """Return whether the output may tell of an effect. Plain searches spare most outputs the much slower pattern."""
    if not _TELLING_COMMAND.search(command):
        return False
    return "://" in output or " -> " in output or "warning: " in output or "] " in output
