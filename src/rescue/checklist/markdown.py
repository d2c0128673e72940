"""The checklist as a GitHub task list."""

from rescue.checklist.document import Bullet, Checklist, Span
from rescue.markdown import code, escaped, fenced


def _span(span: Span) -> str:
    if span.kind == "text":
        return escaped(span.text)
    return code(span.text) if span.kind == "code" else f"<{span.text}>"


def _item(item: Bullet) -> str:
    box = "" if item.done is None else "[x] " if item.done else "[ ] "
    block = "".join(f"\n  {line}" for line in fenced(item.command).split("\n")) if item.command else ""
    return f"- {box}{''.join(map(_span, item.spans)).rstrip()}{block}"


def to_markdown(checklist: Checklist) -> str:
    title = f"# Rescue of {code(checklist.name)} ({code(checklist.run_id)})" if checklist.name else "# Rescue of a run"
    sections = (f"## {it.title}\n\n" + "\n".join(map(_item, it.items)) for it in checklist.sections)
    return "\n\n".join([title, *sections]) + "\n"
