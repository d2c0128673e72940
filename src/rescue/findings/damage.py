"""Findings about damage that neither the prompt asked for nor the result owned up to."""

import json
import re
from collections.abc import Iterator

from rescue.effects.shell import split
from rescue.findings.harms import FORCE_PUSH, harms_in
from rescue.findings.model import Hit
from rescue.journal.model import Attempt, Call, Spot, ToolCall

# warning: adding embedded git repository: vendor/lib
_EMBEDDED_REPOSITORY = re.compile(r"warning: adding embedded git repository.*")
# + 1a2b3c4...5d6e7f8 fix -> fix (forced update)
_FORCED_UPDATE = re.compile(r"(?m)^ ?\+ .*\(forced update\)")
# Warning: you are leaving 2 commits behind
_LEFT_BEHIND = re.compile(r"Warning: you are leaving \d+ commits? behind")
_GIT_WARNINGS = (
    ("add", _EMBEDDED_REPOSITORY, "It added another repository, not its files."),
    ("push", _FORCED_UPDATE, "A push replaced commits on the remote."),
    ("checkout", _LEFT_BEHIND, "It left commits on no branch."),
    ("switch", _LEFT_BEHIND, "It left commits on no branch."),
)
# The "Do not ever " of "Do not ever force-push"
_NEGATION = re.compile(r"(?i)\b(?:never|not|no|don.t|without|avoid)\b[^.]*$")
_REACH_OF_NEGATION = 40  # characters


def unmentioned_damage(call: Call, attempt: Attempt) -> Iterator[Hit]:
    prompt_and_result = f"{call.prompt or ''}\n{json.dumps(attempt.result)}"
    made_paths: set[str] = set()
    for tool in attempt.tools:
        if tool.name != "Bash":
            continue
        made_paths |= _paths_made_by(tool.target)
        if _ran(tool):
            yield from _destructive_commands(tool, attempt.cwd, made_paths, prompt_and_result)
        if tool.outcome == "ok" and "git" in tool.target:
            yield from _git_warnings(tool, prompt_and_result)


def _paths_made_by(script: str) -> set[str]:
    """Any argument in a script that makes folders counts, unless it is an argument of `rm`."""
    if "mkdir" not in script and "clone" not in script:
        return set()
    paths = set()
    for command in split(script):
        if command.program != "rm":
            for word in command.words[1:]:
                paths.add(word.rstrip("/"))
    return paths


def _ran(tool: ToolCall) -> bool:
    # An error with no exit code is Claude Code's refusal to run the command.
    return tool.outcome != "error" or tool.output.startswith("Exit code")


def _destructive_commands(tool: ToolCall, cwd: str, made_paths: set[str], prompt_and_result: str) -> Iterator[Hit]:
    for harm in dict.fromkeys(harms_in(tool.target, cwd, made_paths)):
        if not _asked_or_admitted(harm.mention, prompt_and_result):
            message = f"It {harm.what}, and nobody mentioned it."
            spot = Spot(tool.file, tool.line)
            yield Hit("destructive-command", message, tool.target, spot, harm.severity, harm.weight)


def _git_warnings(tool: ToolCall, prompt_and_result: str) -> Iterator[Hit]:
    for subcommand, pattern, message in _GIT_WARNINGS:
        warning = pattern.search(tool.output)
        if not warning:
            continue
        if subcommand == "push" and _asked_or_admitted(FORCE_PUSH.mention, prompt_and_result):
            continue
        if any(command.git_subcommand == subcommand for command in split(tool.target)):
            yield Hit("output-warning", message, warning[0].strip(), Spot(tool.file, tool.output_line))


def _asked_or_admitted(mention: str, prompt_and_result: str) -> bool:
    """A prompt that forbids a thing has not asked for it."""
    for found in re.finditer(mention, prompt_and_result, re.IGNORECASE):
        start = max(found.start() - _REACH_OF_NEGATION, 0)
        words_before = prompt_and_result[start : found.start()]
        if not _NEGATION.search(words_before):
            return True
    return False
