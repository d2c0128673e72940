"""Which files an attempt wrote, as far as its tool calls tell."""

import posixpath
import re
from dataclasses import dataclass, field

from rescue.effects.shell import Command, has_flag, operands, split
from rescue.journal.model import Attempt, ToolCall
from rescue.journal.transcript import WRITING_TOOLS

_MAY_WRITE = re.compile(
    r">|\b(?:sed|perl|tee|cp|mv|rm|touch|patch|ln|chmod|install|tar|unzip|python3?|node|sh|bash|make|fmt|format|black"
    r"|generate|gen|codegen|add|commit|apply|merge|rebase|restore|reset|checkout|stash|cherry-pick)\b|--(?:fix|write)"
)
_TOUCHING = frozenset({"tee", "touch", "rm", "mv"})
_WRITING_PROGRAMS = frozenset({"patch", "ln", "chmod", "tar", "unzip", "black", "gofmt", "rustfmt"})
_WRITING_VERBS = frozenset({"fmt", "format", "generate", "gen", "codegen", "install", "add", "--fix", "--write"})
_WRITING_GIT = frozenset(
    {"add", "commit", "apply", "merge", "rebase", "restore", "reset", "checkout", "stash", "cherry-pick", "mv", "rm"}
)
_INTERPRETERS = frozenset({"python", "python3", "node", "sh", "bash", "make", "perl"})
SCRATCH = re.compile(r"(?:/private)?/(?:tmp|var/tmp|var/folders|dev)/|\$\{?(?:TMP|TEMP|tmp|temp)")


@dataclass
class Written:
    by_tool: list[str] = field(default_factory=list)  # Write and Edit: these can be rebuilt from the transcript
    by_shell: list[str] = field(default_factory=list)  # named by a command
    commands: list[ToolCall] = field(default_factory=list)  # commands that wrote, or may have
    certain: bool = False  # it did change something; a script that it ran only may have

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(self.by_tool + self.by_shell))


def slashed(path: str) -> str:
    """A path from Windows, with the separators of this machine."""
    return path.replace("\\", "/") if re.match(r"[A-Za-z]:\\|\\\\", path) else path


def absolute(path: str, cwd: str) -> str:
    return path if re.match(r"/|[A-Za-z]:", path) else f"{cwd}/{path}"


def inside(path: str, folder: str) -> str | None:
    """`path` relative to `folder`, or None if it leads anywhere else or into .git."""
    folder = slashed(folder).rstrip("/")
    path = slashed(path)
    full = posixpath.normpath(path if re.match(r"[A-Za-z]:/", path) else posixpath.join(folder, path))
    relative = full.removeprefix(folder + "/")
    safe = folder and relative != full and "\0" not in relative and ".git" not in relative.lower().split("/")
    return relative if safe else None


def written_by(attempt: Attempt) -> Written:
    """Paths are as recorded: absolute, or relative to the attempt's folder."""
    written = Written()
    for tool in attempt.tools:
        if tool.name in WRITING_TOOLS and tool.outcome != "error":
            written.by_tool.append(tool.target)
            written.certain |= _is_work(tool.target, attempt)
        elif tool.name == "Bash" and _MAY_WRITE.search(tool.target):
            commands = split(tool.target)
            targets = [it for command in commands for it in _targets(command) if _is_work(it, attempt)]
            certain = bool(targets) or any(map(_changes_files, commands))
            written.by_shell += targets
            written.certain |= certain
            if certain or any(command.program in _INTERPRETERS for command in commands):
                written.commands.append(tool)
    return written


def _is_work(path: str, attempt: Attempt) -> bool:
    return not SCRATCH.match(path) or (path.startswith("/") and inside(path, attempt.cwd) is not None)


def _targets(command: Command) -> list[str]:
    names = operands(command.words[1:])
    if command.git[:1] in (["rm"], ["mv"]):
        return command.writes + operands(command.git[1:])
    if command.program in _TOUCHING:
        return command.writes + names
    if command.program in ("sed", "perl") and any(re.match(r"-\w*i|--in-place", word) for word in command.words):
        return command.writes + [name for name in names if name][1:]
    return command.writes + (names[-1:] if command.program == "cp" else [])


def _changes_files(command: Command) -> bool:
    if words := command.git:
        return words[0] in _WRITING_GIT and words[:2] not in (["stash", "list"], ["stash", "show"])
    if has_flag(command.words, "", "--check", "--dry-run") or command.program in ("grep", "rg", "echo", "cat", "ls"):
        return False
    return command.program in _WRITING_PROGRAMS or not _WRITING_VERBS.isdisjoint(command.words[1:4])
