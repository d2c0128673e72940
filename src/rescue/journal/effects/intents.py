"""What a command sets out to publish, judged by its words alone.

A command of `gh` or `glab` counts as publishing unless it is known to only read.
"""

from rescue.journal.effects.arguments import read_arguments
from rescue.journal.effects.model import Effect, Kind, without_owner
from rescue.journal.effects.requests import effect_of_request, request_of_client, request_of_curl, request_of_wget
from rescue.journal.effects.shell import Command
from rescue.support.secrets import mask

FORGE_CLIENTS = ("gh", "glab")
_REGISTRY_CLIENTS = ("npm", "pnpm", "yarn", "cargo", "poetry", "uv", "docker", "gem", "twine", "helm")
_REGISTRY_TAKES_A_VALUE = {"--workspace", "-w", "--filter", "-F", "-C", "--prefix", "--registry", "--directory"}
_MAY_PRECEDE_THE_VERB = {"npm", "changeset", "lerna", "image", "manifest", "compose"}
_KIND_OF_COMMAND: dict[tuple[str, str], Kind] = {
    ("pr", "create"): "pr",
    ("pr", "new"): "pr",
    ("pr", "for"): "pr",
    ("issue", "create"): "issue",
    ("issue", "new"): "issue",
    ("release", "create"): "release",
    ("release", "new"): "release",
    ("pr", "comment"): "comment",
    ("pr", "note"): "comment",
    ("pr", "review"): "comment",
    ("issue", "comment"): "comment",
    ("issue", "note"): "comment",
    ("pr", "merge"): "merge",
    ("pr", "accept"): "merge",
}
_LOCAL_NOUNS = {"auth", "config", "alias", "help", "version", "completion", "extension", "browse", "search", "status"}
_LOCAL_NOUNS |= {"co", "attestation", "check-update", "changelog"}
_NOUNS = {"pr", "mr", "issue", "release", "repo", "run", "workflow", "ci", "label", "gist", "project", "discussion"}
_READING_VERBS = {"list", "ls", "view", "show", "get", "status", "diff", "checks", "check", "download", "watch"}
_READING_VERBS |= {"checkout", "co", "clone", "set-default", "trace", "lint", "search", "verify", "verify-asset"}
_READING_VERBS |= {"approvers", "issues", "contributors", "events", "artifact", "export", "item-list", "field-list"}
_READING_VERBS |= {"gitignore", "license"}
_BOTH_TAKE_A_VALUE = {"-R", "--repo", "-t", "--title", "-b", "-F", "-H", "--head", "-n", "--notes", "-l", "--label"}
_BOTH_TAKE_A_VALUE |= {"--assignee", "--reviewer", "--milestone", "--notes-file", "--ref", "-X", "--method"}
_TAKE_A_VALUE = {
    "gh": {*_BOTH_TAKE_A_VALUE, "--body", "--body-file", "-B", "--base", "--target", "--subject"},
    "glab": {*_BOTH_TAKE_A_VALUE, "-m", "--message", "--description", "--source-branch", "--target-branch", "-N"},
}
_GLAB_CREATE_TAKES_A_VALUE = {"-s", "-d"}  # in `glab mr merge` these stand alone


def intended_effect(command: Command, current_branch: str) -> Effect | None:
    program, words = command.program, command.words[1:]
    if "--dry-run" in words or "--help" in words:
        return None
    if program in _REGISTRY_CLIENTS and (verb := _verb_that_publishes(words)):
        return Effect("other", title=f"{program} {verb}")
    if command.git[:2] == ["subtree", "push"]:
        return Effect("push", ref=command.git[-1])
    if program == "curl":
        return effect_of_request(request_of_curl(words))
    if program == "wget":
        return effect_of_request(request_of_wget(words))
    if program in FORGE_CLIENTS:
        return _intended_by_client(program, words, current_branch)
    return None


def _verb_that_publishes(words: list[str]) -> str:
    """As in `pnpm -r publish`, `yarn npm publish` or `docker buildx build --push .`."""
    if "build" in words and "--push" in words:
        return "push"
    for name in read_arguments(words, _REGISTRY_TAKES_A_VALUE).operands:
        if name in ("publish", "push", "upload"):
            return name
        if name not in _MAY_PRECEDE_THE_VERB and not name.startswith("+"):  # cargo +nightly
            break
    return ""


def _intended_by_client(program: str, words: list[str], current_branch: str) -> Effect | None:
    takes_a_value = _TAKE_A_VALUE[program]
    if program == "glab" and ("create" in words or "new" in words):
        takes_a_value = takes_a_value | _GLAB_CREATE_TAKES_A_VALUE
    arguments = read_arguments(words, takes_a_value)
    names = arguments.operands
    if names[:1] == ["api"]:
        return effect_of_request(request_of_client(program, words))
    if not names or names[0] in _LOCAL_NOUNS or arguments.has("--web", "-h"):
        return None
    if len(names) == 1:
        # Alone, one of its own nouns prints help. Any other word is an alias or an extension.
        return None if names[0] in _NOUNS else Effect("other", title=mask(f"{program} {names[0]}"))
    noun, verb, *subjects = names
    # `gh repo deploy-key list` reads, and `gh label create list` does not.
    if verb in _READING_VERBS or (subjects[:1] in (["list"], ["view"]) and verb not in ("create", "set", "delete")):
        return None

    kind = _KIND_OF_COMMAND.get(("pr" if noun == "mr" else noun, verb))
    if not kind:
        return Effect("other", title=mask(" ".join([program, *names[:3]])))
    title = mask(arguments.value("-t", "--title"))
    if kind == "issue":
        return Effect(kind, title=title)
    if kind == "pr":
        head = arguments.value("-H", "--head") if program == "gh" else arguments.value("-s", "--source-branch")
        return Effect(kind, ref=without_owner(head) or current_branch, title=title)
    return Effect(kind, ref=subjects[0] if subjects else current_branch, title=title)
