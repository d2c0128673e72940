"""The checklist as one self-contained HTML page, with a timeline of the attempts."""

import html
from importlib.resources import files

from rescue.checklist.model import Bullet, Checklist, Section, Span
from rescue.checklist.timeline import timeline
from rescue.text import printable

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def to_html(checklist: Checklist) -> str:
    title = "Rescue of a run"
    if checklist.name:
        title = _escaped(f"Rescue of {checklist.name} ({checklist.run_id})")
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")

    lines = [
        "<!doctype html>",
        '<html lang="en">',
        '<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>",
        f"<style>\n{style}</style>",
        f"<h1>{title}</h1>",
        timeline(checklist.calls),
    ]
    for section in checklist.sections:
        lines.append(_section(section))
    lines.append("</html>")
    return "\n".join(lines) + "\n"


def _section(section: Section) -> str:
    bullets = "\n".join(_bullet(bullet) for bullet in section.items)
    return f"<h2>{_escaped(section.title)}</h2>\n<ul>\n{bullets}\n</ul>"


def _bullet(bullet: Bullet) -> str:
    content = "".join(_span(span) for span in bullet.spans)
    if bullet.command:
        content += f"<pre>{_escaped(bullet.command)}</pre>"
    if bullet.done is None:
        return f'<li class="remark"><div>{content}</div></li>'
    checked = " checked" if bullet.done else ""
    return f'<li class="task"><input type="checkbox" disabled{checked}><div>{content}</div></li>'


def _span(span: Span) -> str:
    text = _escaped(span.text)
    if span.kind == "code":
        return f"<code>{text}</code>"
    if span.kind == "link":
        return f'<a href="{text}">{text}</a>'
    return text


def _escaped(text: str) -> str:
    return html.escape(printable(text))
