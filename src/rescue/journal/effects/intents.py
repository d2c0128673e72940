"""What a command sets out to publish, judged by its words alone. It is harmless only if it is known to be."""

import re
from functools import lru_cache

from rescue.claude.transcripts.tools import READING_TOOLS, WRITING_TOOLS
from rescue.journal.effects.arguments import read_arguments
from rescue.journal.effects.mcp import is_understood
from rescue.journal.effects.model import Effect, Kind, without_owner
from rescue.journal.effects.requests import effect_of_request, request_of_client, request_of_curl, request_of_wget
from rescue.journal.effects.shell import Command, split
from rescue.support.secrets import mask

FORGE_CLIENTS = ("gh", "glab")
_REGISTRY_CLIENTS = ("npm", "pnpm", "yarn", "cargo", "poetry", "uv", "docker", "gem", "twine", "helm")
_REGISTRY_TAKES_A_VALUE = {"--workspace", "-w", "--filter", "-F", "-C", "--prefix", "--registry", "--directory"}
_MAY_PRECEDE_THE_VERB = {"npm", "changeset", "lerna", "image", "manifest", "compose"}
_KIND_OF_COMMAND: dict[str, Kind] = {
    "pr (create|new|for)": "pr",
    "issue (create|new)": "issue",
    "release (create|new)": "release",
    "(pr|issue) (comment|note)|pr review": "comment",
    "pr (merge|accept)": "merge",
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
_TEXT = "cat grep egrep rg ag head tail sed awk sort uniq cut tr wc jq yq diff column nl less tee echo printf base64"
_FILES = "ls tree stat file du pwd which basename dirname realpath mkdir cp mv rm touch chmod ln mktemp"
_SHELL = "cd pushd popd export set unset test [ [[ true false : sleep date read for done fi case esac } exit wait"
_HARMLESS_PROGRAMS = frozenset(f"{_TEXT} {_FILES} {_SHELL}".split())
# What these publish is read from their words.
_UNDERSTOOD_PROGRAMS = frozenset({*FORGE_CLIENTS, "git"})
# Any other may be an alias or an extension, as in `git town propose`.
_GIT_VERBS = frozenset(
    "add am apply blame branch cat-file check-ignore checkout cherry cherry-pick clean clone commit config describe "  # noqa: SIM905
    "diff diff-tree fetch for-each-ref format-patch grep init log ls-files ls-remote ls-tree merge merge-base mv notes "
    "pull push range-diff rebase reflog remote reset restore rev-list rev-parse revert rm shortlog show show-ref stash "
    "status switch symbolic-ref tag whatchanged worktree".split()
)
_FETCHERS = ("curl", "wget")
_RUNS_OTHERS = frozenset({"-exec", "-execdir", "-ok"})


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

    command = f"{'pr' if noun == 'mr' else noun} {verb}"
    kind = next((kind for pattern, kind in _KIND_OF_COMMAND.items() if re.fullmatch(pattern, command)), None)
    if not kind:
        return Effect("other", title=mask(" ".join([program, *names[:3]])))
    title = mask(arguments.value("-t", "--title"))
    if kind == "issue":
        return Effect(kind, title=title)
    if kind == "pr":
        head = arguments.value("-H", "--head") if program == "gh" else arguments.value("-s", "--source-branch")
        return Effect(kind, ref=without_owner(head) or current_branch, title=title)
    return Effect(kind, ref=subjects[0] if subjects else current_branch, title=title)


def only_reads(tool: str, target: str) -> bool:
    """Whether a link in this call's output was merely looked up, or else is explained by the call's own words."""
    if tool == "Bash":
        return _is_harmless_script(target)
    if tool.startswith("mcp__"):
        return is_understood(tool)
    return tool in READING_TOOLS or tool in WRITING_TOOLS or tool.startswith("Web")


@lru_cache(maxsize=4096)
def _is_harmless_script(script: str) -> bool:
    return all(_is_harmless(unwrapped(command)) for command in split(script))


def _is_harmless(command: Command) -> bool:
    program = command.program
    if program in _FETCHERS:
        return intended_effect(command, "") is None
    if command.git:
        return command.git_subcommand in _GIT_VERBS
    if program == "find":
        return _RUNS_OTHERS.isdisjoint(command.words)
    return not program or program in _HARMLESS_PROGRAMS or program in _UNDERSTOOD_PROGRAMS


def unwrapped(command: Command) -> Command:
    """The `gh …` in `op run -- gh …` or `find . -exec gh …`. No list of wrappers could be whole."""
    if command.program in _HARMLESS_PROGRAMS or command.program in (*_UNDERSTOOD_PROGRAMS, *_FETCHERS):
        return command
    for place, word in enumerate(command.words):
        name = word.rpartition("bin/")[2]
        if name in _UNDERSTOOD_PROGRAMS or name in _FETCHERS or (place and name == "twine"):
            is_only_named = {"install", "add", "type", "man", "info"}.intersection(command.words[:place])
            return command if is_only_named else Command(command.words[place:], then=command.then)
    return command
