"""A Markdown ledger of what went wrong, ranked by severity. People edit it, so all that they wrote is kept."""

import re
from pathlib import Path
from typing import NamedTuple

from rescue.documents import replace_file
from rescue.errors import RescueError
from rescue.findings.model import RANK
from rescue.markdown import code, escaped

_TITLE = "# What went wrong in our runs\n\n"
_ENTRY = re.compile(r"## (high|medium|low): (\S+ in \S+)")
_LEFT_OUT = "## Left out by the last sweep\n"


class Lesson(NamedTuple):
    severity: str
    failure: str
    run_id: str
    name: str
    day: str
    what: str
    quote: str
    cost: str
    lesson: str


def _entry(it: Lesson) -> str:
    quote = f" It shows here: {code(it.quote)}" if it.quote else ""
    return (
        f"## {it.severity}: {it.failure} in {it.run_id}\n\n"
        f"- **What:** in {code(it.name)} on {it.day}. {escaped(it.what)}{quote}\n"
        f"- **Cost:** {it.cost}\n- **Lesson:** {escaped(it.lesson)}\n\n"
    )


def add_to_ledger(path: Path, lessons: list[Lesson], left_out: list[tuple[str, str, str]]) -> None:
    try:
        old = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        if old and not (lessons or left_out):
            return
        head, *sections = re.split(r"(?m)^(?=## )", old or _TITLE)
        sections = [it for it in sections if not it.startswith(_LEFT_OUT)]
        entries = {found[2]: (found[1], it) for it in sections if (found := _ENTRY.match(it))}
        others = [it for it in sections if not (found := _ENTRY.match(it)) or entries[found[2]][1] is not it]
        for it in lessons:
            entries.setdefault(f"{it.failure} in {it.run_id}", (it.severity, _entry(it)))
        ranked = [text for _, text in sorted(entries.values(), key=lambda entry: -RANK[entry[0]])]
        reasons = "".join(f"- {failure} in {run_id}: {reason}\n" for run_id, failure, reason in left_out)
        parts = [head, *ranked, *others, f"{_LEFT_OUT}\n{reasons}" * bool(reasons)]
        replace_file(path, "\n\n".join(part.rstrip("\n") for part in parts if part.strip()) + "\n")
    except (OSError, UnicodeError) as error:
        why = getattr(error, "strerror", "it is not UTF-8") if path.parent.is_dir() else "its folder does not exist"
        raise RescueError(
            f"The ledger {path} cannot be updated: {why}.\nMend that and sweep again. No run was marked as seen."
        ) from None
