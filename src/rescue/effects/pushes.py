"""What a `git push` did to the remote."""

import re

from msgspec.structs import replace

from rescue.effects.model import Certainty, Effect
from rescue.effects.shell import has_flag, operands
from rescue.journal.model import ToolCall

# ! [rejected]  main -> main (fetch first)
_PUSH_FAILED = re.compile(r"failed to push|\[(?:remote )?rejected]|^fatal: ", re.MULTILINE)
# * [new branch]  fix -> fix
#   1a2b3c4..5d6e7f8  fix -> fix
_PUSHED_REF = re.compile(r"(?m)^ ?[*+ ] (?:\[new (branch|tag)]|[0-9a-f]+\.\.\.?[0-9a-f]+) +\S+ -> (\S+)")


def effects_of_push(arguments: list[str], tool: ToolCall, current_branch: str, is_last_command: bool) -> list[Effect]:
    """What git printed is believed. Where it printed nothing, the arguments have to tell."""
    if printed := _printed_refs(tool.output):
        return printed
    if _failed(tool, is_last_command):
        return []

    certainty: Certainty = "unknown"
    if tool.outcome == "ok" and not tool.unanswered:
        certainty = "reported"

    effects = []
    for refspec in _refspecs(arguments) or [""]:
        effect = _asked_for(refspec, arguments, current_branch)
        effects.append(replace(effect, certainty=certainty))
    return effects


def _printed_refs(output: str) -> list[Effect]:
    effects = []
    for kind, ref in _PUSHED_REF.findall(output):
        if kind == "tag":
            effects.append(Effect("tag", ref=ref))
        else:
            effects.append(Effect("push", ref=ref))
    return effects


def _failed(tool: ToolCall, is_last_command: bool) -> bool:
    if tool.unanswered:
        return False
    if _PUSH_FAILED.search(tool.output):
        return True
    # The exit status is that of the last command, so it says nothing of a push before that.
    return tool.outcome == "error" and is_last_command


def _refspecs(arguments: list[str]) -> list[str]:
    after_remote = operands(arguments, ("-o", "--push-option"))[1:]
    # In `git push origin tag v1`, the word `tag` is no ref.
    return [word for word in after_remote if word != "tag"]


def _asked_for(refspec: str, arguments: list[str], current_branch: str) -> Effect:
    """`refspec` is empty for a push that names none."""
    ref = refspec.lstrip("+").rpartition(":")[2]
    if has_flag(arguments, "d", "--delete") or refspec.startswith(":"):
        return Effect("other", title=f"deleted {ref} on the remote")

    pushes_all_tags = "--tags" in arguments and not _refspecs(arguments)
    if ref.startswith("refs/tags/") or "tag" in arguments or pushes_all_tags:
        return Effect("tag", ref=ref.removeprefix("refs/tags/"))

    # A variable cannot be expanded here, and most often holds the current branch.
    if ref in ("", "HEAD") or "$" in ref:
        return Effect("push", ref=current_branch)
    return Effect("push", ref=ref.removeprefix("refs/heads/"))
