"""What a command of `gh` or of a package manager sets out to publish, judged by its words alone."""

from rescue.effects.model import Effect, Kind
from rescue.effects.shell import Command, has_flag, operands
from rescue.secrets import mask

_REGISTRY_CLIENTS = ("npm", "pnpm", "yarn", "cargo", "poetry", "uv", "docker")
_KIND_OF_GH_COMMAND: dict[tuple[str, str], Kind] = {
    ("pr", "create"): "pr",
    ("pr", "new"): "pr",
    ("issue", "create"): "issue",
    ("issue", "new"): "issue",
    ("release", "create"): "release",
    ("pr", "comment"): "comment",
    ("pr", "review"): "comment",
    ("issue", "comment"): "comment",
    ("pr", "merge"): "merge",
}
_GH_VERBS_THAT_CHANGE = ("close", "reopen", "edit", "ready")
_GH_OPTIONS_WITH_VALUE = (
    *("-R", "--repo"),
    *("-b", "--body"),
    *("-F", "--body-file"),
    *("-t", "--title"),
    *("-n", "--notes"),
    *("-X", "--method"),
    *("-H", "--header"),
    "--target",
)
_API_OPTIONS_THAT_SEND = frozenset({"-f", "-F", "--field", "--raw-field", "--input", "-XPOST"})
# By the last part of the endpoint, as in repos/acme/shop/pulls
_KIND_OF_ENDPOINT: dict[str, Kind] = {
    "pulls": "pr",
    "issues": "issue",
    "comments": "comment",
    "reviews": "comment",
    "replies": "comment",
    "releases": "release",
    "merge": "merge",
}


def intended_effect(command: Command, current_branch: str) -> Effect | None:
    words = command.words
    if has_flag(words, "", "--dry-run", "--help", "--web"):
        return None
    if command.program in _REGISTRY_CLIENTS and words[1:2] in (["publish"], ["push"]):
        return Effect("other", title=" ".join(words[:2]))
    if command.program == "gh":
        return _intended_by_gh(command, current_branch)
    return None


def without_owner(head: str) -> str:
    """A branch of a fork is written `owner:branch`."""
    return head.rpartition(":")[2]


def _intended_by_gh(command: Command, current_branch: str) -> Effect | None:
    names = operands(command.words[1:], _GH_OPTIONS_WITH_VALUE)
    if len(names) < 2:
        return None
    noun, verb, *subjects = names
    if noun == "api":
        return _intended_by_api(command, endpoint=names[1])
    if noun in ("pr", "issue") and verb in _GH_VERBS_THAT_CHANGE:
        return Effect("other", title=mask(" ".join(["gh", *names[:3]])))

    kind = _KIND_OF_GH_COMMAND.get((noun, verb))
    if not kind:
        return None
    title = mask(command.option("-t", "--title"))
    if kind == "issue":
        return Effect(kind, title=title)

    ref = ""
    if kind == "pr":
        ref = without_owner(command.option("-H", "--head"))
    elif subjects:
        ref = subjects[0]
    return Effect(kind, ref=ref or current_branch, title=title)


def _intended_by_api(command: Command, endpoint: str) -> Effect | None:
    method = command.option("-X", "--method").upper()
    if _request_only_reads(command.words, method, endpoint):
        return None

    fields = {}
    for word in command.words:
        name, _, value = word.partition("=")
        fields[name] = value
    ref = without_owner(fields.get("head", "")) or fields.get("tag_name", "")

    kind = _KIND_OF_ENDPOINT.get(endpoint.rstrip("/").rpartition("/")[2])
    if not kind or method == "DELETE":
        return Effect("other", ref=ref, title=mask(f"gh api {endpoint}"))
    return Effect(kind, ref=ref, title=mask(fields.get("title", "")))


def _request_only_reads(words: list[str], method: str, endpoint: str) -> bool:
    if method == "GET":
        return True
    # Given no method, gh uses GET unless there is something to send.
    if not method and _API_OPTIONS_THAT_SEND.isdisjoint(words):
        return True
    return endpoint == "graphql" and "mutation" not in " ".join(words)
