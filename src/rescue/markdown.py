"""Keep any text from being read as Markdown."""

import re

from rescue.text import one_line, printable


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall(r"`+", text)), default=0)


def code(text: str) -> str:
    text = one_line(text, 2000)
    ticks = "`" * (_longest_backticks(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`" if text else ""


def fenced(text: str) -> str:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}text\n{printable(text).rstrip(chr(10))}\n{fence}"


def escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&~|])", r"\\\1", one_line(f"|{text}|", 2000)[1:-1])
