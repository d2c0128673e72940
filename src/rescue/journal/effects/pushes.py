"""What a `git push` did to the remote."""

import re

from msgspec.structs import replace

from rescue.journal.effects.arguments import has_flag, operands, read_arguments
from rescue.journal.effects.model import Effect
from rescue.journal.effects.urls import urls_made
from rescue.journal.model import ToolCall
from rescue.support.patterns import regex
from rescue.support.secrets import mask

# ! [rejected]  main -> main (fetch first)
# Any other "fatal:" may come from a later command.
PUSH_FAILED = regex(
    r"failed to push|\[(?:remote )?rejected]"
    r"|^fatal: .{0,200}?(?:unable to access|ould not read|Authentication|upstream branch|push destination|repository)",
    re.MULTILINE,
)
_TAKE_A_VALUE = ("-o", "--push-option")
# A fetch lists refs just as a push does, but under "From …" and not "To …", and as fix -> origin/fix.
_FETCHED = regex(r"(?m)^From \S.*(?:\n .*)*|^ .* (\S+) +-> (?:origin|upstream)/\1\b.*")
# * [new branch]  fix -> fix
#   1a2b3c4..5d6e7f8  fix -> fix
_PUSHED_REF = regex(r"(?m)^ ?[*+ ] (?:\[new (branch|tag)]|[0-9a-f]+\.\.\.?[0-9a-f]+) +\S+ -> (\S+)")


def effects_of_push(arguments: list[str], tool: ToolCall, current_branch: str, is_last_command: bool) -> list[Effect]:
    pushed = _pushed(arguments, tool, current_branch, is_last_command)
    options = read_arguments(arguments, _TAKE_A_VALUE).values(*_TAKE_A_VALUE)
    options = [re.sub(r"^mr\.", "merge_request.", option) for option in options]  # GitLab takes either
    if "merge_request.create" not in options:
        return pushed
    return pushed + [_merge_request(push, options, tool) for push in pushed if push.kind == "push"]


def _merge_request(push: Effect, options: list[str], tool: ToolCall) -> Effect:
    """Return the merge request that GitLab opens for a push with the option, and prints the address of."""
    titles = [option.partition("=")[2] for option in options if option.startswith("merge_request.title=")]
    url = next(iter(urls_made(tool.output)["pr"]), "")
    return Effect("pr", "reported" if url else "unknown", url, push.ref, mask(next(iter(titles), "")))


def _pushed(arguments: list[str], tool: ToolCall, current_branch: str, is_last_command: bool) -> list[Effect]:
    """Return what was pushed. What git printed is believed. Where it printed nothing, the arguments have to tell."""
    if printed := _PUSHED_REF.findall(_FETCHED.sub("", tool.output)):
        return [Effect("tag" if kind == "tag" else "push", ref=ref) for kind, ref in printed]
    # The exit status is that of the last command, so it says nothing of a push before that.
    failed = PUSH_FAILED.search(tool.output) or (tool.outcome == "error" and is_last_command)
    if failed and not tool.unanswered:
        return []
    is_sure = tool.outcome == "ok" and not tool.unanswered and "fatal: " not in tool.output
    # In `git push origin tag v1`, the word `tag` is no ref.
    refspecs = [word for word in operands(arguments, _TAKE_A_VALUE)[1:] if word != "tag"]
    effects = [_asked_for(refspec, arguments, current_branch) for refspec in refspecs or [""]]
    if is_sure:
        return effects
    return [replace(effect, certainty="unknown") for effect in effects]


def _asked_for(refspec: str, arguments: list[str], current_branch: str) -> Effect:
    """Return the effect that one refspec asks for. `refspec` is empty for a push that names none."""
    ref = refspec.lstrip("+").rpartition(":")[2]
    if has_flag(arguments, "-d", "--delete") or refspec.startswith(":"):
        return Effect("other", title=f"deleted {ref} on the remote")

    pushes_all_tags = "--tags" in arguments and not refspec
    if ref.startswith("refs/tags/") or "tag" in arguments or pushes_all_tags:
        return Effect("tag", ref=ref.removeprefix("refs/tags/"))

    # A variable cannot be expanded here, and most often holds the current branch.
    if ref in ("", "HEAD") or "$" in ref:
        return Effect("push", ref=current_branch)
    return Effect("push", ref=ref.removeprefix("refs/heads/"))
