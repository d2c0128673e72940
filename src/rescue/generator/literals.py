"""Any JSON value as a JavaScript literal that is ASCII, short-lined and nothing but data."""

import json
import re
from typing import Any

from rescue.support.patterns import regex

WIDTH = 1000
# Early runtimes refuse a script that so much as mentions these, and a viewer could take the last for markup.
_REFUSED = regex(r"Date\.|Math\.|new +Date\.?|import\(|\x7f|</script|<!--")
_PIECE = regex(r"(?:\\u[0-9a-f]{4}|\\.|[^\\]){1,20}", re.DOTALL)  # never splits an escape


def json_text(value: Any, indent: int | None = None) -> str:
    return _REFUSED.sub(_escaped, json.dumps(value, indent=indent))


def _escaped(found: re.Match[str]) -> str:
    """Escape all but the first letter, which may be the end of an escape, as the n in a newline is."""
    kept = found[0][0] if len(found[0]) > 1 else ""
    return kept + "".join(f"\\u{ord(character):04x}" for character in found[0][len(kept) :])


def literal(value: Any, indent: int | None = None) -> str:
    """Write a value as JavaScript, on one line where that fits.

    A long string goes on over several, each ending in a backslash.
    """
    text = json_text(value, indent)
    if indent is None and len(text) > WIDTH:
        text = json_text(value, 1)
    return "\n".join(line if len(line) <= WIDTH else _folded(line) for line in text.split("\n"))


def _folded(line: str) -> str:
    def fold(string: re.Match[str]) -> str:
        lines = [""]
        for piece in _PIECE.findall(string[1]):
            if len(lines[-1]) + len(piece) > WIDTH // 2:
                lines.append("")
            lines[-1] += piece
        return '"' + "\\\n".join(lines) + '"'

    return re.sub(r'"((?:[^"\\]++|\\.)*+)"', fold, line)


def is_plain_data(text: str) -> bool:
    """Return whether the text means the same as a literal and as JSON.

    In a literal, unlike in JSON, a "__proto__" key sets the prototype.
    """
    return '"__proto__":' not in text


def comment(text: str, width: int = 160) -> str:
    """Return a line comment that nothing can end early."""
    return "// " + json_text(" ".join(text[: width * 4].split())[:width])[1:-1].replace('\\"', '"')
