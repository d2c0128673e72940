"""The checklist as one self-contained HTML page, with a timeline of the attempts."""

from importlib.resources import files

from rescue.generator.checklist.model import Bullet, Checklist, Section, Span
from rescue.generator.checklist.timeline import timeline
from rescue.support.webpage import escaped, page


def to_html(checklist: Checklist) -> str:
    title = "Rescue of a run"
    if checklist.name:
        title = f"Rescue of {checklist.name} ({checklist.run_id})"
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")

    return page(title, style, [timeline(checklist.calls), *map(_section, checklist.sections)])


def _section(section: Section) -> str:
    bullets = "\n".join(_bullet(bullet) for bullet in section.items)
    return f"<h2>{escaped(section.title)}</h2>\n<ul>\n{bullets}\n</ul>"


def _bullet(bullet: Bullet) -> str:
    content = "".join(_span(span) for span in bullet.spans)
    if bullet.command:
        content += f"<pre>{escaped(bullet.command)}</pre>"
    if bullet.done is None:
        return f'<li class="remark"><div>{content}</div></li>'
    checked = " checked" if bullet.done else ""
    return f'<li class="task"><input type="checkbox" disabled{checked}><div>{content}</div></li>'


def _span(span: Span) -> str:
    text = escaped(span.text)
    if span.kind == "code":
        return f"<code>{text}</code>"
    if span.kind == "link":
        return f'<a href="{text}">{text}</a>'
    return text
