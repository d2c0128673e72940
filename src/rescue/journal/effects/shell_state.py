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
        """Return the absolute path, or None where it depends on something that the line does not show."""
        path = self._expanded(word)
        if path is None or path.startswith("~"):
            return None
        if re.match(r"/|[A-Za-z]:", path):
            return posixpath.normpath(path)
        if self.folder is None:
            return None
        return posixpath.normpath(f"{self.folder}/{path}")

    def below(self, word: str) -> "ShellState":
        return ShellState(self.path_of(word), self.variables)

    def _expanded(self, word: str) -> str | None:
        if word == "~" or word.startswith("~/"):
            word = "$HOME" + word[1:]
        if "$" not in word:
            return word
        if word.startswith("$(mktemp"):
            return _SOME_TEMPORARY_PATH + word.partition(")")[2]
        known = dict(self.variables)
        if self.folder:
            known["PWD"] = self.folder
        expanded = _VARIABLE.sub(lambda found: known.get(found[1] or found[2], found[0]), word)
        if "$" in expanded or len(expanded) > _LONGEST_VALUE:
            return None
        return expanded

    def follow(self, command: Command, following: Command | None) -> None:
        """Take in what this command changes for those after it."""
        # An unquoted $(...) ends the word, and its content is the next command.
        substitutes = command.then in ("$(", "`")
        makes_temporary = substitutes and following is not None and following.program == "mktemp"
        if command.program in ("cd", "pushd"):
            targets = operands(command.words[1:])
            if makes_temporary:
                self.folder = _SOME_TEMPORARY_PATH
            elif targets and not substitutes:
                self.folder = self.path_of(targets[0])
            else:
                self.folder = None
        elif command.program == "popd":
            self.folder = None
        elif command.program in ("for", "read"):
            for name in command.words[1:]:
                self.variables.pop(name, None)
        elif command.program in ("", "export"):
            for assignment in command.assignments + command.words[1:]:
                name, _, value = assignment.partition("=")
                if makes_temporary:
                    self._assign(name, _SOME_TEMPORARY_PATH)
                elif substitutes:
                    self._assign(name, None)
                else:
                    self._assign(name, self._expanded(value))

    def _assign(self, name: str, value: str | None) -> None:
        """Set a variable, or forget it if its value cannot be known."""
        if value is None:
            self.variables.pop(name, None)
        else:
            self.variables[name] = value

    def copy(self) -> "ShellState":
        return ShellState(self.folder, dict(self.variables))


def commands_in_place(script: str, folder: str, unknown_home: str = "") -> Iterator[tuple[Command, ShellState]]:
    """Give each simple command, with where it runs. An agent's shell starts every line in the agent's own folder."""
    start = ShellState(folder)
    if home := _home_above(folder) or unknown_home:
        start.variables["HOME"] = home
    return _placed(parse(script), start)


def _home_above(folder: str) -> str:
    """Return the home folder that holds `folder`, which may be on another machine."""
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
