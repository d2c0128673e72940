"""What a command sets out to publish, judged by its words alone. It is harmless only if it is known to be."""

import re
from functools import lru_cache

from rescue.claude import tool_names
from rescue.journal.effects.arguments import read_arguments
from rescue.journal.effects.mcp import is_understood
from rescue.journal.effects.model import Effect, Kind, without_owner
from rescue.journal.effects.requests import effect_of_request, request_of_client, request_of_curl, request_of_wget
from rescue.journal.effects.shell import Command, script_of, split
from rescue.journal.model import ToolCall
from rescue.support.patterns import regex
from rescue.support.secrets import mask

FORGE_CLIENTS = ("gh", "glab")
_REGISTRY_CLIENTS = {"npm", "pnpm", "yarn", "bun", "deno", "changeset", "lerna", "vsce", "cargo", "gem", "nuget"}
_REGISTRY_CLIENTS |= {"poetry", "uv", "twine", "hatch", "flit", "pdm", "docker", "podman", "buildah", "oras", "helm"}
_REGISTRY_TAKES_A_VALUE = {"--workspace", "-w", "--filter", "-F", "-C", "--prefix", "--registry", "--directory"}
_REGISTRY_TAKES_A_VALUE |= {"--context", "--config", "--host", "-H", "--cwd", "--dir"}
_MAY_PRECEDE_THE_VERB = {"npm", "changeset", "lerna", "image", "manifest", "compose"}
_KIND_OF_COMMAND: dict[str, Kind] = {
    "(pr|mr) (create|new|for)": "pr",
    "issue (create|new)": "issue",
    "release (create|new)": "release",
    "(pr|mr|issue) (comment|note)|pr review": "comment",
    "(pr|mr) (merge|accept)": "merge",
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
_PROGRAMS_WHOSE_SCRIPT_IS_SPLIT = frozenset({"sh", "bash", "zsh", "dash", "eval", "pwsh", "powershell"})
_LONGEST_WRAPPER = 100  # words
_NAMES_A_PROGRAM_NEXT = frozenset({"install", "add", "type", "man", "info", "help", "tldr"})  # brew install gh
_GIVES_A_SCRIPT_NEXT = regex(r"-[a-z]{0,4}c|--command|--run|--exec|--|foreach|watch")  # bash -euc
_JOINED_TO_ITS_OPTION = regex(r"--(?:command|run|exec)=(.* .*)", re.DOTALL)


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
    """Find the verb, as in `pnpm -r publish`, `yarn npm publish` or `docker buildx build --push .`."""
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
        if names[0] in _NOUNS:  # alone, it prints help
            return None
        return Effect("other", title=mask(f"{program} {names[0]}"))  # an alias or an extension
    noun, verb, *subjects = names
    # `gh repo deploy-key list` reads, and `gh label create list` does not.
    if verb in _READING_VERBS or (subjects[:1] in (["list"], ["view"]) and verb not in ("create", "set", "delete")):
        return None

    kind = _kind_of_command(noun, verb)
    if not kind:
        return Effect("other", title=mask(" ".join([program, *names[:3]])))
    title = mask(arguments.value("-t", "--title"))
    if kind == "issue":
        return Effect(kind, title=title)
    if kind == "pr":
        head = arguments.value("-H", "--head") if program == "gh" else arguments.value("-s", "--source-branch")
        return Effect(kind, ref=without_owner(head) or current_branch, title=title)
    return Effect(kind, ref=subjects[0] if subjects else current_branch, title=title)


def _kind_of_command(noun: str, verb: str) -> Kind | None:
    for pattern, kind in _KIND_OF_COMMAND.items():
        if re.fullmatch(pattern, f"{noun} {verb}"):
            return kind
    return None


def only_reads(tool: ToolCall) -> bool:
    """Tell whether a link in this call's output was merely looked up, or else is explained by the call's own words."""
    if tool.name in tool_names.SHELLS:
        return _is_harmless_script(script_of(tool))
    if tool_names.is_mcp_tool(tool.name):
        return is_understood(tool.name)
    return tool_names.cannot_publish(tool.name)


@lru_cache(maxsize=4096)
def _is_harmless_script(script: str) -> bool:
    return all(map(_is_harmless, commands_run_by(script)))


def _is_harmless(command: Command) -> bool:
    program = command.program
    if program in _FETCHERS:
        return intended_effect(command, "") is None
    if command.git:
        return command.git_subcommand in _GIT_VERBS
    if program == "find":
        return _RUNS_OTHERS.isdisjoint(command.words)
    return not program or program in _HARMLESS_PROGRAMS or program in _UNDERSTOOD_PROGRAMS


def unwrapped(command: Command) -> list[Command]:
    """Return what really runs: the `gh …` of `op run -- gh …`, or the `npm publish` of `ssh ci 'npm publish'`.

    No list of wrappers could be whole. So any program counts as one if its arguments hold a command that we know.
    """
    if not _may_be_a_wrapper(command):
        return [command]
    words = command.words
    for place in range(1, min(len(words), _LONGEST_WRAPPER)):
        if words[place - 1] in _NAMES_A_PROGRAM_NEXT:
            break
        if joined := _JOINED_TO_ITS_OPTION.fullmatch(words[place]):
            return [command, *_known_commands_in(joined[1], command.then)]
        if " " in words[place]:
            if command.program == "ssh" or _GIVES_A_SCRIPT_NEXT.fullmatch(words[place - 1]):
                return [command, *_known_commands_in(words[place], command.then)]
            continue
        inner = Command(words[place:], then=command.then)
        if _is_known(inner) and (words[place - 1] == "--" or _reads_as_a_command(inner)):
            return [inner]
    return [command]


def _reads_as_a_command(command: Command) -> bool:
    """Tell the `gh pr create` of `aws-vault exec ci gh pr create` from the `gh jq` of `brew upgrade gh jq`."""
    if command.program == "git":
        return command.git_subcommand in (*_GIT_VERBS, "subtree", "submodule")
    if command.program in FORGE_CLIENTS:
        names = read_arguments(command.words[1:], _TAKE_A_VALUE[command.program]).operands
        return bool(names) and names[0] in (*_NOUNS, *_LOCAL_NOUNS, "api", "secret", "variable")
    return True


def _may_be_a_wrapper(command: Command) -> bool:
    if command.git:
        return command.git_subcommand == "submodule"
    if command.program in _HARMLESS_PROGRAMS or _is_known(command):
        return False
    return command.program not in _PROGRAMS_WHOSE_SCRIPT_IS_SPLIT


def _known_commands_in(script: str, then: str) -> list[Command]:
    return [Command(command.words, then=then) for command in commands_run_by(script) if _is_known(command)]


def _is_known(command: Command) -> bool:
    """Tell whether the command's words say what it publishes. A file that is named like a program is none."""
    folder = command.words[0].rpartition("/")[0] if command.words else ""
    if folder and not folder.endswith(("bin", "/cmd")):
        return False
    if command.program in _UNDERSTOOD_PROGRAMS or command.program in _FETCHERS:
        return True
    return command.program in _REGISTRY_CLIENTS and bool(_verb_that_publishes(command.words[1:]))


def commands_run_by(script: str) -> list[Command]:
    """Return every simple command of the script, without its wrappers."""
    return [inner for command in split(script) for inner in unwrapped(command)]
