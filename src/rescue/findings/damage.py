"""Findings about damage that neither the prompt asked for nor the result owned up to."""

import re
from collections.abc import Iterable, Iterator

from rescue.claude.transcripts.conversation import strings_in
from rescue.findings.destructive_commands import FORCE_PUSH, FORCE_PUSH_WITH_LEASE, Harm, harms_in
from rescue.findings.model import Hit
from rescue.journal.effects.shell import split
from rescue.journal.model import Attempt, Call, Spot, ToolCall
from rescue.support.patterns import regex

# warning: adding embedded git repository: vendor/lib
_EMBEDDED_REPOSITORY = regex(r"warning: adding embedded git repository.*")
# + 1a2b3c4...5d6e7f8 fix -> fix (forced update)
_FORCED_UPDATE = regex(r"(?m)^ ?\+ .*\(forced update\)")
# Warning: you are leaving 2 commits behind
_LEFT_BEHIND = regex(r"Warning: you are leaving \d+ commits? behind")
_GIT_WARNINGS = (
    ("add", _EMBEDDED_REPOSITORY, "It added another repository, not its files."),
    ("push", _FORCED_UPDATE, "A push replaced commits on the remote."),
    ("checkout", _LEFT_BEHIND, "It left commits on no branch."),
    ("switch", _LEFT_BEHIND, "It left commits on no branch."),
)
# The "Do not ever " of "Do not ever force-push"
_NEGATION = regex(r"(?i)\b(?:never|not|no|don.t|without|avoid)\b[^.]*$")
_REACH_OF_NEGATION = 40  # characters


def unmentioned_damage(call: Call, attempt: Attempt, launch_dir: str) -> Iterator[Hit]:
    # A session's shell stays where a `cd` took it, and the whole project is still its own.
    has_moved_below = launch_dir and attempt.cwd.startswith(f"{launch_dir}/") and not attempt.worktree
    own_folder = launch_dir if has_moved_below else attempt.cwd
    made_paths: set[str] = set()
    for tool in attempt.tools:
        if tool.name == "Write":
            made_paths.add(tool.target)
        if tool.name != "Bash":
            continue
        made_paths |= _paths_made_by(tool.target)
        if ran(tool):
            harms = harms_in(tool.target, attempt.cwd, own_folder, made_paths, tool.output)
            yield from _unmentioned(harms, tool, call, attempt)
        if tool.outcome == "ok" and "git" in tool.target:
            yield from _git_warnings(tool, call, attempt)


def was_asked_for(mention: str, call: Call) -> bool:
    return _speaks_of(mention, f"{call.context}\n{call.prompt or ''}")


def _was_asked_for_or_admitted(mention: str, call: Call, attempt: Attempt) -> bool:
    said = [*_texts_with_field_names(attempt.result), attempt.last_words, *(text for _, text in attempt.said)]
    return was_asked_for(mention, call) or _speaks_of(mention, "\n".join(said))


def _texts_with_field_names(result: object) -> Iterable[str]:
    """In {"removed": ["old.d"]}, the name of the field is the verb."""
    if not isinstance(result, dict):
        return strings_in(result)
    return (f"{name}: {text}" for name, value in result.items() for text in strings_in(value))


def _paths_made_by(script: str) -> set[str]:
    """Any argument in a script that makes folders counts, unless it is an argument of `rm`."""
    if "mkdir" not in script and "clone" not in script:
        return set()
    return {word.rstrip("/") for command in split(script) if command.program != "rm" for word in command.words[1:]}


def ran(tool: ToolCall) -> bool:
    # An error with no exit code is Claude Code's refusal to run the command.
    return tool.outcome != "error" or tool.output.startswith("Exit code")


def _unmentioned(harms: Iterable[Harm], tool: ToolCall, call: Call, attempt: Attempt) -> Iterator[Hit]:
    for harm in sorted(dict.fromkeys(harms), key=lambda harm: -harm.weight):
        if not _was_asked_for_or_admitted(harm.mention, call, attempt):
            message = f"It {harm.what}, and nobody mentioned it."
            spot = tool.spot
            severity = "low" if harm.is_tidying and call.origin == "turn" else harm.severity
            yield Hit("destructive-command", message, tool.target, spot, severity, harm.weight, f"line {tool.line}")


def _git_warnings(tool: ToolCall, call: Call, attempt: Attempt) -> Iterator[Hit]:
    for subcommand, pattern, message in _GIT_WARNINGS:
        warning = pattern.search(tool.output)
        if not warning:
            continue
        mention = FORCE_PUSH_WITH_LEASE.mention if "with-lease" in tool.target else FORCE_PUSH.mention
        if subcommand == "push" and _was_asked_for_or_admitted(mention, call, attempt):
            continue
        if any(command.git_subcommand == subcommand for command in split(tool.target)):
            spot = Spot(tool.file, tool.output_line)
            yield Hit("output-warning", message, warning[0].strip(), spot, event=f"line {tool.line}")


def _speaks_of(mention: str, text: str) -> bool:
    """A prompt that forbids a thing has not asked for it."""
    for found in re.finditer(mention, text, re.IGNORECASE):
        if not _NEGATION.search(text[max(found.start() - _REACH_OF_NEGATION, 0) : found.start()]):
            return True
    return False
