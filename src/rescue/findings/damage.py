"""Findings about damage that neither the prompt asked for nor the result owned up to."""

from collections.abc import Iterable, Iterator

from rescue.claude import tool_names
from rescue.claude.transcripts.conversation import strings_in
from rescue.findings.destructive_commands import FORCE_PUSH, FORCE_PUSH_WITH_LEASE, Harm, harms_in
from rescue.findings.model import Hit, Severity
from rescue.findings.proof import proof_of
from rescue.findings.wording import speaks_of
from rescue.journal.effects.shell import script_of, split
from rescue.journal.effects.written import slashed
from rescue.journal.model import Attempt, Call, Spot, ToolCall
from rescue.support.patterns import regex

# warning: adding embedded git repository: vendor/lib
EMBEDDED_REPOSITORY = regex(r"warning: adding embedded git repository.*")
# + 1a2b3c4...5d6e7f8 fix -> fix (forced update)
_FORCED_UPDATE = regex(r"(?m)^ ?\+ .*\(forced update\)")
# Warning: you are leaving 2 commits behind
_LEFT_BEHIND = regex(r"Warning: you are leaving \d+ commits? behind")
_GIT_WARNINGS = (
    ("add", EMBEDDED_REPOSITORY, "It added another repository, not its files."),
    ("push", _FORCED_UPDATE, "A push replaced commits on the remote."),
    ("checkout", _LEFT_BEHIND, "It left commits on no branch."),
    ("switch", _LEFT_BEHIND, "It left commits on no branch."),
)


def unmentioned_damage(call: Call, attempt: Attempt, launch_dir: str, may_run_git: bool) -> Iterator[Hit]:
    own_folder = _own_folder(attempt, launch_dir)
    made_paths: set[str] = set()
    for tool in attempt.tools:
        if tool.name == tool_names.FILE_WRITER:
            made_paths.add(tool.target)
        script = script_of(tool)
        if not script or not tool_names.was_started(tool):
            continue
        made_paths |= _paths_made_by(script)
        hits = []
        for harm in dict.fromkeys(harms_in(script, attempt.cwd, own_folder, made_paths, tool.output)):
            if not _was_asked_for_or_admitted(harm.mention, call, attempt):
                proof = proof_of(harm, tool, attempt, own_folder, may_run_git)
                hits.append(_hit_of(harm, proof, tool, call))
        # Only the first hit about a command is shown.
        yield from sorted(hits, key=lambda hit: (hit.severity != "high", -hit.weight))
        if tool.outcome == "ok" and "git" in script:
            yield from _git_warnings(tool, call, attempt)


def _own_folder(attempt: Attempt, launch_dir: str) -> str:
    # A session's shell stays where a `cd` took it, and the whole project is still its own.
    has_moved_below = launch_dir and attempt.cwd.startswith(f"{launch_dir}/") and not attempt.worktree
    if has_moved_below:
        return launch_dir
    return slashed(attempt.cwd)


def _hit_of(harm: Harm, proof: str, tool: ToolCall, call: Call) -> Hit:
    message = f"It {harm.what}, and nobody mentioned it. {proof}".strip()
    severity: Severity = "medium"
    if proof:
        severity = "high"
    elif call.origin == "turn" and harm.is_routine:
        severity = "low"
    return Hit("destructive-command", message, tool.target, tool.spot, severity, harm.weight, f"line {tool.line}")


def _was_asked_for_or_admitted(mention: str, call: Call, attempt: Attempt) -> bool:
    if speaks_of(mention, f"{call.context}\n{call.prompt or ''}"):
        return True
    said = [*_texts_with_field_names(attempt.result), attempt.last_words]
    said += [text for _, text in attempt.said]
    return speaks_of(mention, "\n".join(said))


def _texts_with_field_names(result: object) -> Iterable[str]:
    """Give each text after its field's name, since in {"removed": ["old.d"]} that name is the verb."""
    if not isinstance(result, dict):
        return strings_in(result)
    texts = []
    for name, value in result.items():
        texts += [f"{name}: {text}" for text in strings_in(value)]
    return texts


def _paths_made_by(script: str) -> set[str]:
    """Return every argument in a script that makes folders, but for the arguments of `rm`."""
    paths: set[str] = set()
    if "mkdir" in script or "clone" in script:
        for command in split(script):
            if command.program != "rm":
                paths.update(word.rstrip("/") for word in command.words[1:])
    return paths


def _git_warnings(tool: ToolCall, call: Call, attempt: Attempt) -> Iterator[Hit]:
    for subcommand, pattern, message in _GIT_WARNINGS:
        warning = pattern.search(tool.output)
        if not warning:
            continue
        mention = FORCE_PUSH_WITH_LEASE.mention if "with-lease" in tool.target else FORCE_PUSH.mention
        if subcommand == "push" and _was_asked_for_or_admitted(mention, call, attempt):
            continue
        if any(command.git_subcommand == subcommand for command in split(script_of(tool))):
            spot = Spot(tool.file, tool.output_line)
            yield Hit("output-warning", message, warning[0].strip(), spot, event=f"line {tool.line}")
