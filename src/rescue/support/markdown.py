"""Keep any text from being read as Markdown."""

import re

from rescue.support.text import one_line, printable


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall(r"`+", text)), default=0)


def code(text: str) -> str:
    text = one_line(text, 2000)
    if not text:
        return ""
    if "`" not in text:
        return f"`{text}`"
    ticks = "`" * (_longest_backticks(text) + 1)
    return f"{ticks} {text} {ticks}"


def fenced(text: str) -> str:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    body = printable(text).rstrip("\n")
    return f"{fence}text\n{body}\n{fence}"


def escaped(text: str) -> str:
    # The bars keep a space at either end, which one_line would strip.
    line = one_line(f"|{text}|", 2000)[1:-1]
    return re.sub(r"([\\`*_\[\]<>&~|])", r"\\\1", line)
