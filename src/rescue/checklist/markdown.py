"""The checklist as a GitHub task list, and the two ways to keep any text from being read as Markdown."""

import re

from rescue.checklist.document import Checklist, Item, Span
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


def _span(span: Span) -> str:
    if span.kind == "text":
        return escaped(span.text)
    return code(span.text) if span.kind == "code" else f"<{span.text}>"


def _item(item: Item) -> str:
    box = "" if item.done is None else "[x] " if item.done else "[ ] "
    block = "".join(f"\n  {line}" for line in fenced(item.command).split("\n")) if item.command else ""
    return f"- {box}{''.join(map(_span, item.spans)).rstrip()}{block}"


def to_markdown(checklist: Checklist) -> str:
    title = f"# Rescue of {code(checklist.name)} ({code(checklist.run_id)})" if checklist.name else "# Rescue of a run"
    sections = (f"## {it.title}\n\n" + "\n".join(map(_item, it.items)) for it in checklist.sections)
    return "\n\n".join([title, *sections]) + "\n"
