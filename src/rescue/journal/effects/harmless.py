"""Which tool calls cannot publish anything unseen. A command is harmless only if it is known to be."""

from functools import lru_cache

from rescue.journal.effects.intents import FORGE_CLIENTS, intended_effect
from rescue.journal.effects.mcp import is_understood
from rescue.journal.effects.shell import Command, split
from rescue.journal.transcripts.tools import READING_TOOLS, WRITING_TOOLS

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
