"""Claude Code's command line."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rescue.support.secrets import MASK, mask

_SPELLINGS = {
    "--allowed-tools": "--allowedTools",
    "--disallowed-tools": "--disallowedTools",
    "-c": "--continue",
    "-r": "--resume",
    "-w": "--worktree",
    "--background": "--bg",
}
LISTS = ("--allowedTools", "--disallowedTools", "--add-dir", "--mcp-config", "--tools", "--betas")
_SWITCHES = ("--strict-mcp-config", "--restricted", "--chrome", "--no-chrome", "--disable-slash-commands")
_PATHS = ("--add-dir", "--mcp-config", "--settings", "--agents", "--plugin-dir")
_MAY_HOLD_SECRETS = ("--settings", "--mcp-config", "--agents")

# Of the flags that a run was launched with, these give its agents something.
RIGHTS = ("--allowedTools", "--add-dir", "--mcp-config", "--agents", "--chrome")
# And these hold its agents back, or only shape them. --settings can do either.
ALWAYS_KEPT = (
    "--disallowedTools",
    "--tools",
    "--strict-mcp-config",
    "--setting-sources",
    "--settings",
    "--restricted",
    "--no-chrome",
    "--disable-slash-commands",
    "--plugin-dir",
    "--fallback-model",
    "--autocompact",
    "--betas",
)
OWN_CAPS = ("--max-budget-usd",)


class Flag(NamedTuple):
    name: str
    values: tuple[str, ...] = ()


def parse_flags(words: Sequence[str]) -> list[Flag]:
    """A word that belongs to no flag, such as a prompt, is left out."""
    flags: list[Flag] = []
    takes_more = False
    for word in words:
        if word == "--":
            break
        if word.startswith("-"):
            name, equals, value = word.partition("=")
            flags.append(Flag(_SPELLINGS.get(name, name), (value,) if equals else ()))
            takes_more = not equals and name not in _SWITCHES
        elif takes_more:
            flags[-1] = Flag(flags[-1].name, (*flags[-1].values, word))
            takes_more = flags[-1].name in LISTS
    return flags


def as_words(flags: Iterable[Flag]) -> list[str]:
    return [word for flag in flags for word in (flag.name, *flag.values)]


def values_of(flags: Iterable[Flag], name: str) -> list[str]:
    return [value for flag in flags if flag.name == name for value in flag.values]


def with_absolute_paths(flags: Iterable[Flag], folder: str) -> list[Flag]:
    """The flags, for a session that starts in another folder than `folder`."""

    def absolute(value: str) -> str:
        return value if _is_inline(value) else os.path.join(folder, os.path.expanduser(value))

    return [Flag(flag.name, tuple(map(absolute, flag.values))) if flag.name in _PATHS else flag for flag in flags]


def masked(flags: Iterable[Flag]) -> list[Flag]:
    """The flags as they may be shown. Inline JSON often holds a key."""

    def hidden(name: str, value: str) -> str:
        return MASK if name in _MAY_HOLD_SECRETS and _is_inline(value) else mask(value)

    return [Flag(flag.name, tuple(hidden(flag.name, value) for value in flag.values)) for flag in flags]


def _is_inline(value: str) -> bool:
    return value.lstrip().startswith("{")
