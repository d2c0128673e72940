"""Follow `cd` and variables through a command line, to learn which file a word in it means."""

import os
import posixpath
import re
from collections.abc import Iterator

from msgspec import Struct, field

from rescue.journal.effects.arguments import operands
from rescue.journal.effects.shell import Command, parse
from rescue.support.patterns import regex

# $NAME or ${NAME}
_VARIABLE = regex(r"\$(?:(\w+)|\{(\w+)\})")
# /home/ada, /Users/ada, C:/Users/ada
_HOME = regex(r"(?:[A-Za-z]:)?/(?:(?:home|Users)/[^/]+|root)(?=/|$)")
_LONGEST_VALUE = 4096
# Outside of any checkout, wherever exactly they are.
_TEMPORARY = {"TMPDIR": "/tmp", "TMP": "/tmp", "TEMP": "/tmp"}
_SOME_TEMPORARY_PATH = "/tmp/mktemp"


class ShellState(Struct):
    folder: str | None  # None when it cannot be known
    variables: dict[str, str] = field(default_factory=lambda: dict(_TEMPORARY))

    def path_of(self, word: str) -> str | None:
        """The absolute path, or None where it depends on something that the line does not show."""
        path = self._expanded(word)
        if path is None or path.startswith("~"):
            return None
        if re.match(r"/|[A-Za-z]:", path):
            return posixpath.normpath(path)
        return None if self.folder is None else posixpath.normpath(f"{self.folder}/{path}")

    def below(self, word: str) -> "ShellState":
        return ShellState(self.path_of(word), self.variables)

    def _expanded(self, word: str) -> str | None:
        if word == "~" or word.startswith("~/"):
            word = "$HOME" + word[1:]
        if "$" not in word:
            return word
        if word.startswith("$(mktemp"):
            return _SOME_TEMPORARY_PATH + word.partition(")")[2]
        known = self.variables | ({"PWD": self.folder} if self.folder else {})
        expanded = _VARIABLE.sub(lambda found: known.get(found[1] or found[2], found[0]), word)
        return None if "$" in expanded or len(expanded) > _LONGEST_VALUE else expanded

    def follow(self, command: Command, following: Command | None) -> None:
        """Take in what this command changes for those after it."""
        # An unquoted $(...) ends the word, and its content is the next command.
        substitutes = command.then in ("$(", "`")
        makes_temporary = substitutes and following is not None and following.program == "mktemp"
        if command.program in ("cd", "pushd"):
            targets = operands(command.words[1:])
            if makes_temporary:
                self.folder = _SOME_TEMPORARY_PATH
            else:
                self.folder = self.path_of(targets[0]) if targets and not substitutes else None
        elif command.program == "popd":
            self.folder = None
        elif command.program in ("for", "read"):
            for name in command.words[1:]:
                self.variables.pop(name, None)
        elif command.program in ("", "export"):
            for assignment in command.assignments + command.words[1:]:
                name, _, value = assignment.partition("=")
                self._assign(
                    name, _SOME_TEMPORARY_PATH if makes_temporary else value, substitutes and not makes_temporary
                )

    def _assign(self, name: str, value: str, is_unknown: bool) -> None:
        expanded = None if is_unknown else self._expanded(value)
        if expanded is None:
            self.variables.pop(name, None)
        else:
            self.variables[name] = expanded

    def copy(self) -> "ShellState":
        return ShellState(self.folder, dict(self.variables))


def commands_in_place(script: str, folder: str, unknown_home: str = "") -> Iterator[tuple[Command, ShellState]]:
    """Each simple command, with where it runs. An agent's shell starts every line in the agent's own folder."""
    home = _home_above(folder) or unknown_home
    return _placed(parse(script), ShellState(folder, _TEMPORARY | ({"HOME": home} if home else {})))


def _home_above(folder: str) -> str:
    """The home folder that holds `folder`, which may be on another machine."""
    home = os.path.expanduser("~")
    if f"{folder}/".startswith(f"{home}/"):
        return home
    found = _HOME.match(folder)
    return found[0] if found else ""


def _placed(commands: list[Command], start: ShellState) -> Iterator[tuple[Command, ShellState]]:
    by_subshell: dict[tuple[int, ...], ShellState] = {(): start}
    for place, command in enumerate(commands, 1):
        if command.subshell not in by_subshell:
            by_subshell[command.subshell] = by_subshell.get(command.subshell[:-1], start).copy()
        here = by_subshell[command.subshell]
        if command.inner:
            yield from _placed(command.inner, here.copy())
        if command.words or command.writes:
            yield command, here
        here.follow(command, commands[place] if place < len(commands) else None)
