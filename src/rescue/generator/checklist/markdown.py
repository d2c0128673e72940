"""The checklist as a GitHub task list."""

from rescue.generator.checklist.model import Bullet, Checklist, Span
from rescue.support.markdown import code, escaped, fenced

_BOX = {True: "[x] ", False: "[ ] ", None: ""}


def to_markdown(checklist: Checklist) -> str:
    blocks = [_title(checklist)]
    for section in checklist.sections:
        blocks.append(f"## {section.title}")
        blocks.append("\n".join(_bullet(bullet) for bullet in section.items))
    return "\n\n".join(blocks) + "\n"


def _title(checklist: Checklist) -> str:
    if not checklist.name:
        return "# Rescue of a run"
    return f"# Rescue of {code(checklist.name)} ({code(checklist.run_id)})"


def _bullet(bullet: Bullet) -> str:
    text = "".join(_span(span) for span in bullet.spans)
    lines = [f"- {_BOX[bullet.done]}{text.rstrip()}"]
    if bullet.command:
        for line in fenced(bullet.command).split("\n"):
            lines.append(f"  {line}")
    return "\n".join(lines)


def _span(span: Span) -> str:
    if span.kind == "code":
        return code(span.text)
    if span.kind == "link":
        return f"<{span.text}>"
    return escaped(span.text)
