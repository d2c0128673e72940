"""Wording and quoting. Text from agents passes through here before it reaches a terminal, a shell or a file name."""

import os
import re
import shlex
from collections.abc import Iterable
from datetime import datetime

from rescue.support.patterns import regex

# Control characters but tab and newline, marks that change the direction of text, and lone surrogates.
_UNPRINTABLE = regex("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with escape sequences, bidi overrides and lone surrogates spelled out. Tabs and newlines stay."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0]).strip("'"), text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 200) -> str:
    # The text may be huge, so only its start is looked at.
    words = text[: width * 20].split()
    line = printable(" ".join(words))
    if len(line) <= width:
        return line
    return line[: width - 1] + "…"


def shell_word(value: str | os.PathLike[str]) -> str:
    """The value quoted for a POSIX shell, on one printable line whatever it holds."""
    word = os.fspath(value)
    if re.match(r"[A-Za-z]:\\", word):  # Git Bash takes C:/repo wherever it takes a path
        word = word.replace("\\", "/")
    if word.isprintable():
        return shlex.quote(word)
    escaped = "".join(_for_printf(byte) for byte in os.fsencode(word))
    return f"\"$(printf '{escaped}')\""


def _for_printf(byte: int) -> str:
    if bytes([byte]).isalnum() or byte in b"/._":
        return chr(byte)
    return f"\\{byte:03o}"


def file_name(text: str) -> str:
    slug = re.sub(r"[^A-Za-z0-9]+", "-", text[:200]).strip("-")
    return slug[:48] or "call"


def count(number: int, noun: str, plural: str = "") -> str:
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def some(items: Iterable[str], limit: int = 4, width: int = 40) -> str:
    """The first few items, and how many more there are."""
    every = list(items)
    shown = ", ".join(one_line(item, width) for item in every[:limit])
    if len(every) <= limit:
        return shown
    return f"{shown} and {len(every) - limit:,} more"


def size(number: float) -> str:
    for unit in ("B", "kB", "MB"):
        if number < 1000:
            return f"{number:.0f} {unit}"
        number /= 1000
    return f"{number:.1f} GB"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 0):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    if seconds < 48 * 3600:
        return f"{seconds / 3600:.0f} h"
    return f"{seconds / 86400:.0f} days"


def local_time(moment: float) -> str:
    """The time on the user's clock, with the date unless it is today."""
    local = datetime.fromtimestamp(moment).astimezone()
    if local.date() == datetime.now().date():
        return local.strftime("%H:%M %Z")
    return local.strftime("%b %d, %H:%M %Z")
