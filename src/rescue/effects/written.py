"""Which files an attempt wrote, as far as its tool calls tell."""

import posixpath
import re
from dataclasses import dataclass, field

from rescue.effects.shell import Command, has_flag, operands, split
from rescue.journal.model import Attempt, ToolCall
from rescue.journal.tools import WRITING_TOOLS

# Splitting is slow, so it is kept for commands with one of these: echo x > a, sed -i, ruff check --fix
_MAY_WRITE = re.compile(
    r">|\b(?:sed|perl|tee|cp|mv|rm|touch|patch|ln|chmod|install|tar|unzip|python3?|node|sh|bash|make|fmt|format|black"
    r"|generate|gen|codegen|add|commit|apply|merge|rebase|restore|reset|checkout|stash|cherry-pick)\b|--(?:fix|write)"
)
_PROGRAMS_THAT_CHANGE_EACH_OPERAND = frozenset({"tee", "touch", "rm", "mv"})
_WRITING_PROGRAMS = frozenset({"patch", "ln", "chmod", "tar", "unzip", "black", "gofmt", "rustfmt"})
_WRITING_VERBS = frozenset({"fmt", "format", "generate", "gen", "codegen", "install", "add", "--fix", "--write"})
_WRITING_GIT = frozenset(
    {"add", "commit", "apply", "merge", "rebase", "restore", "reset", "checkout", "stash", "cherry-pick", "mv", "rm"}
)
_INTERPRETERS = frozenset({"python", "python3", "node", "sh", "bash", "make", "perl"})
_READING_PROGRAMS = frozenset({"grep", "rg", "echo", "cat", "ls"})
# -i, -pi or --in-place
_IN_PLACE_FLAG = re.compile(r"-\w*i|--in-place")
# /tmp/notes or $TMPDIR/notes
SCRATCH = re.compile(r"(?:/private)?/(?:tmp|var/tmp|var/folders|dev)/|\$\{?(?:TMP|TEMP|tmp|temp)")


@dataclass
class Written:
    by_tool: list[str] = field(default_factory=list)  # Write and Edit: these can be rebuilt from the transcript
    by_shell: list[str] = field(default_factory=list)  # named by a command
    removed: list[str] = field(default_factory=list)  # of those, the ones that it deleted or moved away
    commands: list[ToolCall] = field(default_factory=list)  # commands that wrote, or may have
    certain: bool = False  # it did change something; a script that it ran only may have

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(self.by_tool + self.by_shell))


def slashed(path: str) -> str:
    """A path from Windows, with the separators of this machine."""
    if re.match(r"[A-Za-z]:\\|\\\\", path):  # C:\repo or \\server\repo
        return path.replace("\\", "/")
    return path


def absolute(path: str, cwd: str) -> str:
    if re.match(r"/|[A-Za-z]:", path):  # /repo or C:
        return path
    return f"{cwd}/{path}"


def inside(path: str, folder: str) -> str | None:
    """`path` relative to `folder`, or None if it leads anywhere else or into .git."""
    folder = slashed(folder).rstrip("/")
    if not folder:
        return None

    path = slashed(path)
    if not re.match(r"[A-Za-z]:/", path):  # posixpath takes C:/repo for a relative path
        path = posixpath.join(folder, path)
    path = posixpath.normpath(path)
    if not path.startswith(f"{folder}/"):
        return None

    relative = path.removeprefix(f"{folder}/")
    if "\0" in relative or ".git" in relative.lower().split("/"):
        return None
    return relative


def written_by(attempt: Attempt) -> Written:
    """Paths are as recorded: absolute, or relative to the attempt's folder."""
    written = Written()
    for tool in attempt.tools:
        if tool.name in WRITING_TOOLS and tool.outcome != "error":
            written.by_tool.append(tool.target)
            if _is_work(tool.target, attempt):
                written.certain = True
        elif tool.name == "Bash" and _MAY_WRITE.search(tool.target):
            _record_shell_call(tool, attempt, written)
    return written


def _record_shell_call(tool: ToolCall, attempt: Attempt, written: Written) -> None:
    commands = split(tool.target)
    paths = []
    for command in commands:
        for path in command.writes + _changed_operands(command):
            if _is_work(path, attempt):
                paths.append(path)
        if (command.git_subcommand or command.program) in ("rm", "mv"):
            written.removed += _changed_operands(command)
    written.by_shell += paths

    if paths or any(_changes_files(command) for command in commands):
        written.certain = True
        written.commands.append(tool)
    elif any(command.program in _INTERPRETERS for command in commands):
        written.commands.append(tool)


def _is_work(path: str, attempt: Attempt) -> bool:
    if not SCRATCH.match(path):
        return True
    # The attempt's own folder may itself lie under /tmp.
    return path.startswith("/") and inside(path, attempt.cwd) is not None


def _changed_operands(command: Command) -> list[str]:
    if command.git_subcommand in ("rm", "mv"):
        return operands(command.git[1:])

    names = operands(command.words[1:])
    if command.program in _PROGRAMS_THAT_CHANGE_EACH_OPERAND:
        return names
    if command.program == "cp":
        return names[-1:]
    if command.program in ("sed", "perl") and any(_IN_PLACE_FLAG.match(word) for word in command.words):
        # macOS wants an empty word after -i.
        script_and_files = [name for name in names if name]
        return script_and_files[1:]
    return []


def _changes_files(command: Command) -> bool:
    git_words = command.git
    if git_words[:2] in (["stash", "list"], ["stash", "show"]):
        return False
    if git_words:
        return git_words[0] in _WRITING_GIT
    if command.program in _READING_PROGRAMS or has_flag(command.words, "", "--check", "--dry-run"):
        return False
    if command.program in _WRITING_PROGRAMS:
        return True
    # The verb stands near the front, as in `npm run format`.
    return not _WRITING_VERBS.isdisjoint(command.words[1:4])
