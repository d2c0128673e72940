"""Wording and quoting. Text from agents passes through here before it reaches a terminal, a shell or a file name."""

import os
import re
import shlex
from collections.abc import Iterable
from datetime import datetime

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out escape sequences, bidi overrides and lone surrogates. Tabs and newlines stay."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 200) -> str:
    line = printable(" ".join(text[: width * 20].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def shell_word(value: str | os.PathLike[str]) -> str:
    """Quote for a POSIX shell, on one printable line whatever the value holds."""
    word = os.fspath(value)
    if word.isprintable():
        return shlex.quote(word)
    octal = "".join(
        chr(b) if (chr(b).isalnum() and b < 128) or b in b"/._" else f"\\{b:03o}" for b in os.fsencode(word)
    )
    return f"\"$(printf '{octal}')\""


def file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text[:200]).strip("-")[:48] or "call"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(items: Iterable[str], limit: int = 4, width: int = 40) -> str:
    """The first few items, and how many more there are."""
    every = list(items)
    shown = ", ".join(one_line(item, width) for item in every[:limit])
    return shown if len(every) <= limit else f"{shown} and {len(every) - limit:,} more"


def size(number: float) -> str:
    for unit in ("B", "kB", "MB"):
        if number < 1000:
            return f"{number:.0f} {unit}"
        number /= 1000
    return f"{number:.1f} GB"


def duration(seconds: float) -> str:
    for unit, length, up_to in (("s", 1, 90), ("min", 60, 90), ("h", 3600, 48)):
        if seconds < length * up_to:
            return f"{max(seconds, 0) / length:.0f} {unit}"
    return f"{seconds / 86400:.0f} days"


def local_time(moment: float) -> str:
    """The time on the user's clock, with the date unless it is today."""
    local = datetime.fromtimestamp(moment).astimezone()
    return local.strftime("%H:%M %Z" if local.date() == datetime.now().date() else "%b %d, %H:%M %Z")
