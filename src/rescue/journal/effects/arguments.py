"""A command's options and operands, in whatever order and spelling they were typed."""

from collections.abc import Container
from itertools import takewhile

from msgspec import Struct


class Arguments(Struct):
    options: list[tuple[str, str]] = []  # each name with its dashes, and its value
    operands: list[str] = []

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.options)

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]

    def value(self, *names: str) -> str:
        return next(reversed(self.values(*names)), "")


def read_arguments(words: list[str], take_a_value: Container[str] = ()) -> Arguments:
    """Sort words into options and operands. `-X PUT`, `-XPUT`, `-sXPUT` and `--method=PUT` all give a value."""
    arguments = Arguments()
    rest = iter(words)
    for word in rest:
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            if name in take_a_value and not equals:
                value = next(rest, "")
            arguments.options.append((name, value))
        elif word.startswith("-"):
            for end, letter in enumerate(takewhile(str.isalpha, word[1:]), start=2):
                if f"-{letter}" in take_a_value:
                    arguments.options.append((f"-{letter}", word[end:].removeprefix("=") or next(rest, "")))
                    break
                arguments.options.append((f"-{letter}", ""))
        else:
            arguments.operands.append(word)
    return arguments


def operands(words: list[str], take_a_value: Container[str] = ()) -> list[str]:
    return read_arguments(words, take_a_value).operands


def has_flag(words: list[str], *names: str) -> bool:
    return read_arguments(words).has(*names)
