"""Claude Code's command line: how it is read, and what each flag means for a rescue."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rescue.support.secrets import MASK, mask

ALLOW = "--allowedTools"
DENY = "--disallowedTools"
ADD_DIR = "--add-dir"
AGENT = "--agent"
AGENTS = "--agents"
BUDGET = "--max-budget-usd"
EFFORT = "--effort"
MCP_CONFIG = "--mcp-config"
MODE = "--permission-mode"
MODEL = "--model"
PLUGIN_DIR = "--plugin-dir"
POLICY = "--managed-settings"
PROMPT_TOOL = "--permission-prompt-tool"
PROMPTS = "--permission-prompts"
RESTRICTED = "--restricted"
SETTINGS = "--settings"
SETTING_SOURCES = "--setting-sources"
SKIP_PERMISSIONS = "--dangerously-skip-permissions"
STRICT_MCP = "--strict-mcp-config"
NO_COMMANDS = "--disable-slash-commands"
TOOLS = "--tools"
_SUBAGENT_PROMPT = "--append-subagent-system-prompt"
_SUBAGENT_PROMPT_FILE = "--append-subagent-system-prompt-file"

# These give a run's agents something, so they are passed on only with consent.
RIGHTS = (ALLOW, ADD_DIR, MCP_CONFIG, AGENTS, "--chrome")
# These hold agents back. They are kept from every launch of a chain.
RESTRICTIONS = (DENY, TOOLS, STRICT_MCP, RESTRICTED, NO_COMMANDS, POLICY, "--no-chrome")
# These make agents what they are, and are kept from the first launch. --settings may hold any of the three kinds.
SHAPING = (
    AGENT,
    BUDGET,
    PLUGIN_DIR,
    SETTINGS,
    SETTING_SOURCES,
    _SUBAGENT_PROMPT,
    _SUBAGENT_PROMPT_FILE,
    "--autocompact",
    "--betas",
    "--fallback-model",
    "--plugin-url",
)
# These are noted, and are passed on in another form or not at all.
NOTED = (EFFORT, PROMPT_TOOL, PROMPTS)
OWN_CAPS = (BUDGET,)
ONLY_WITH_PRINT = (BUDGET, PROMPT_TOOL, _SUBAGENT_PROMPT, _SUBAGENT_PROMPT_FILE, PROMPTS)
# With one of these after `--` a rescue cannot work, because the flag…
SPOILERS = {
    "--no-session-persistence": "leaves no record of what the agents do",
    "--continue": "would go on with another conversation",
    "--resume": "would go on with another conversation",
    "--from-pr": "would go on with another conversation",
    "--fork-session": "would go on with another conversation",
    "--teleport": "would go on with another conversation",
    "--session-id": "would give every session the same id",
    "--bare": "leaves out your hooks and CLAUDE.md, and the hook that pins the launch",
    "--safe-mode": "turns Workflows and hooks off",
    "--worktree": "would launch the script in another checkout",
    "--bg": "would start a session that cannot be followed",
    "--cloud": "would start a session that cannot be followed",
    "--environment": "would start a session that cannot be followed",
    "--desktop": "would start a session that cannot be followed",
    "--input-format": "would keep the session from reading its prompt",
    "--json-schema": "is for a session's own answer, which nobody reads",
}

_SPELLINGS = {
    "--allowed-tools": ALLOW,
    "--disallowed-tools": DENY,
    "-c": "--continue",
    "-r": "--resume",
    "-w": "--worktree",
    "--background": "--bg",
}
_LISTS = (ALLOW, DENY, ADD_DIR, MCP_CONFIG, TOOLS, "--betas")
_SWITCHES = (STRICT_MCP, RESTRICTED, NO_COMMANDS, SKIP_PERMISSIONS, "--chrome", "--no-chrome")
# The value of each of these may itself start with a dash.
_FREE_TEXT = (BUDGET, _SUBAGENT_PROMPT, "--append-system-prompt", "--system-prompt")
_PATHS = (ADD_DIR, MCP_CONFIG, SETTINGS, AGENTS, PLUGIN_DIR, _SUBAGENT_PROMPT_FILE)
_MAY_HOLD_SECRETS = (SETTINGS, MCP_CONFIG, AGENTS, POLICY)


class Flag(NamedTuple):
    name: str
    values: tuple[str, ...] = ()


class Flags(list[Flag]):
    """The flags of one command line, in order."""

    def has(self, *names: str) -> bool:
        return any(flag.name in names for flag in self)

    def values(self, name: str) -> list[str]:
        values: list[str] = []
        for flag in self.only(name):
            values += flag.values
        return values

    def last(self, name: str) -> str:
        """Return the value that counts where a flag is given twice, or "" if it is not given."""
        values = self.values(name)
        if not values:
            return ""
        return values[-1]

    def only(self, *names: str) -> "Flags":
        return Flags(flag for flag in self if flag.name in names)

    def without(self, *names: str) -> "Flags":
        return Flags(flag for flag in self if flag.name not in names)

    def plus(self, more: Iterable[Flag]) -> "Flags":
        """Return these flags and then `more`. A flag that is in both stands in the later place."""
        later = list(dict.fromkeys(more))
        earlier = [flag for flag in self if flag not in later]
        return Flags(earlier + later)


def parse_flags(words: Sequence[str]) -> Flags:
    """Read a command line. A word that belongs to no flag, such as a prompt, is left out."""
    flags: list[Flag] = []
    takes_more = False
    for word in words:
        is_free_text = takes_more and flags[-1].name in _FREE_TEXT
        if word == "--" and not is_free_text:
            break
        if word.startswith("-") and not is_free_text:
            flags.append(_flag_in(word))
            takes_more = not flags[-1].values and flags[-1].name not in _SWITCHES
        elif takes_more:
            name, values = flags[-1]
            flags[-1] = Flag(name, (*values, word))
            takes_more = name in _LISTS
    return Flags(flags)


def _flag_in(word: str) -> Flag:
    name, equals, value = word.partition("=")
    name = _SPELLINGS.get(name, name)
    if equals:
        return Flag(name, (value,))
    return Flag(name)


def as_words(flags: Iterable[Flag]) -> list[str]:
    words: list[str] = []
    for flag in flags:
        words += [flag.name, *flag.values]
    return words


def with_absolute_paths(flags: Iterable[Flag], folder: str) -> Flags:
    """Return the flags for a session that starts in another folder than `folder`."""

    def absolute(value: str) -> str:
        if is_inline(value):
            return value
        return os.path.join(folder, os.path.expanduser(value))

    changed = []
    for flag in flags:
        if flag.name in _PATHS:
            flag = Flag(flag.name, tuple(map(absolute, flag.values)))
        changed.append(flag)
    return Flags(changed)


def masked(flags: Iterable[Flag]) -> Flags:
    """Return the flags as they may be shown. Inline JSON often holds a key."""
    shown = []
    for name, values in flags:
        shown.append(Flag(name, tuple(_masked_value(name, value) for value in values)))
    return Flags(shown)


def _masked_value(name: str, value: str) -> str:
    if name in _MAY_HOLD_SECRETS and is_inline(value):
        return MASK
    return mask(value)


def is_inline(value: str) -> bool:
    """Return whether a value is JSON, and not the path of a file that holds it."""
    return value.lstrip().startswith("{")
