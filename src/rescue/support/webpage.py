"""One HTML page that loads nothing, and in which any text stays text."""

import html

from rescue.support.text import printable

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def escaped(text: str) -> str:
    return html.escape(printable(text))


def page(title: str, style: str, body: list[str]) -> str:
    """`title` is text, and `body` is lines of HTML."""
    head = [
        "<!doctype html>",
        '<html lang="en">',
        '<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escaped(title)}</title>",
        f"<style>\n{style}</style>",
        f"<h1>{escaped(title)}</h1>",
    ]
    return "\n".join([*head, *body, "</html>\n"])
