"""The checklist as a GitHub task list."""

from rescue.generator.checklist.document import Bullet, Checklist, Span
from rescue.support.markdown import code, escaped, fenced

_BOX = {True: "[x] ", False: "[ ] ", None: ""}


def to_markdown(checklist: Checklist) -> str:
    run = f"{code(checklist.name)} ({code(checklist.run_id)})" if checklist.name else "a run"
    blocks = [f"# Rescue of {run}"]
    for section in checklist.sections:
        blocks.append(f"## {section.title}")
        blocks.append("\n".join(_bullet(bullet) for bullet in section.items))
    return "\n\n".join(blocks) + "\n"


def _bullet(bullet: Bullet) -> str:
    text = "".join(_span(span) for span in bullet.spans)
    lines = [f"- {_BOX[bullet.done]}{text.rstrip()}"]
    if bullet.shown_command:
        lines += fenced(bullet.shown_command).split("\n")
    return "\n  ".join(lines)


def _span(span: Span) -> str:
    if span.kind == "code":
        return code(span.text)
    if span.kind == "link":
        return f"<{span.text}>"
    return escaped(span.text)
