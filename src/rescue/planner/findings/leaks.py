"""Findings about a credential that an agent published or returned."""

import posixpath
import re
from collections.abc import Iterator

from rescue.journal.effects.intents import intended_effect
from rescue.journal.effects.shell import Command, parse, split
from rescue.journal.effects.written import changed_operands
from rescue.journal.model import Attempt, Spot, ToolCall
from rescue.journal.transcripts.quotes import strings_in
from rescue.journal.transcripts.tools import WRITING_TOOLS, full_inputs
from rescue.planner.findings.damage import ran
from rescue.planner.findings.model import Hit
from rescue.support.secrets import tokens_in

_CHANGES_TEXT = ("edit", "update", "review", "close")  # the second word of `gh pr edit`
_MADE_UP_SECRET = re.compile(rb"(?i)example|x{6}|0{6}|123456|abcdef|test|fake|dummy")


def leaks(attempt: Attempt) -> Iterator[Hit]:
    for tool in attempt.tools:
        may_publish = tool.name == "Bash" and ("gh " in tool.target or "glab " in tool.target) and ran(tool)
        if may_publish and (_publishes_a_secret(tool.target) or _publishes_a_file_with_a_secret(tool, attempt)):
            yield Hit("leaked-secret", "It published a credential.", tool.target, Spot(tool.file, tool.line))
    # One in a result has gone nowhere yet, and on real transcripts each was made up for an example.
    for text in strings_in(attempt.result):
        if _secrets_in(text):
            line = next(filter(_secrets_in, text.splitlines()), text)
            yield Hit("leaked-secret", "Its result holds a credential.", line.strip(), attempt.ending.spot, "low")


def _publishes_a_secret(script: str) -> bool:
    """The body may be a heredoc, which is no word of a command. So every secret counts that does not authenticate."""
    secrets = _secrets_in(script)
    commands = split(script) if secrets else []
    if not any(map(_publishes_text, commands)) or "--with-token" in script:
        return False
    for command in parse(script):
        for word in command.assignments + command.words:
            if word in command.assignments or command.program == "export" or word.lower().startswith("authorization"):
                secrets -= _secrets_in(word)
    return bool(secrets)


def _publishes_a_file_with_a_secret(publishing: ToolCall, attempt: Attempt) -> bool:
    for command in filter(_publishes_text, split(publishing.target)):
        name = posixpath.basename(command.option("--body-file", "-F"))
        if name and _secrets_in(_last_written_to(name, attempt, publishing)):
            return True
    return False


def _last_written_to(name: str, attempt: Attempt, before: ToolCall) -> str:
    """The script or the text that last made a file of this name. Nothing, if it has been edited since."""
    for tool in reversed(attempt.tools):
        if tool.line >= before.line or name not in tool.target or tool.outcome != "ok":
            continue
        if tool.name == "Write":
            return "".join(str(given.get("content")) for _, given in full_inputs([tool]))
        if tool.name in WRITING_TOOLS:
            return ""
        for command in split(tool.target) if tool.name == "Bash" else ():
            if name in map(posixpath.basename, changed_operands(command)):
                return ""
            if name in map(posixpath.basename, command.writes):
                return tool.target
    return ""


def _publishes_text(command: Command) -> bool:
    if command.program in ("gh", "glab") and any(verb in _CHANGES_TEXT for verb in command.words[2:3]):
        return True
    effect = intended_effect(command, "")
    return effect is not None and effect.kind != "other"


def _secrets_in(text: str) -> set[bytes]:
    return {token for token in tokens_in(text.encode("utf-8", "replace")) if not _MADE_UP_SECRET.search(token)}
