"""A Markdown ledger of what went wrong, ranked by severity. People edit it, so all that they wrote is kept."""

import re
from pathlib import Path
from typing import NamedTuple

from rescue.errors import RescueError
from rescue.planner.findings.model import RANK
from rescue.reports.retro.model import LeftOut
from rescue.support.documents import replace_file
from rescue.support.markdown import code, escaped

_TITLE = "# What went wrong in our runs\n\n"
# ## medium: stall in wf_1c9e02aa-4f1
_ENTRY_HEADING = re.compile(r"## (?P<severity>high|medium|low): (?P<subject>\S+ in \S+)")
_START_OF_AN_ENTRY = 800
_LEFT_OUT_HEADING = "## Left out by the last sweep\n"


class Filing(NamedTuple):
    severity: str
    failure: str
    run_id: str
    name: str
    day: str
    what: str
    quote: str
    cost: str
    lesson: str


class _Entry(NamedTuple):
    severity: str
    text: str
    position: int = 0  # among the sections of the old ledger


def add_to_ledger(path: Path, filings: list[Filing], left_out: list[LeftOut]) -> None:
    try:
        old_text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        if filings or left_out or not old_text:
            replace_file(path, _updated(old_text or _TITLE, filings, left_out))
    except UnicodeError:
        raise _cannot_update(path, "it is not UTF-8") from None
    except OSError as error:
        raise _cannot_update(path, error.strerror) from None


def filed_in(path: Path) -> list[str]:
    """The start of each entry. A ledger that cannot be read is reported when it is added to."""
    try:
        sections = re.split(r"(?m)^(?=## )", path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError):
        return []
    return [section[:_START_OF_AN_ENTRY].strip() for section in sections if _ENTRY_HEADING.match(section)]


def _cannot_update(path: Path, reason: str | None) -> RescueError:
    if not path.parent.is_dir():
        reason = "its folder does not exist"
    return RescueError(
        f"The ledger {path} cannot be updated: {reason}.\nMend that and sweep again. No run was marked as seen."
    )


def _updated(old_text: str, filings: list[Filing], left_out: list[LeftOut]) -> str:
    head, *sections = re.split(r"(?m)^(?=## )", old_text)
    entries = _entries_by_subject(sections)
    other_sections = _other_sections(sections, entries)
    for filing in filings:
        # An entry that is there already may have been edited, so it stays.
        entries.setdefault(_subject(filing), _Entry(filing.severity, _entry_text(filing)))

    parts = [head]
    for entry in sorted(entries.values(), key=lambda entry: RANK[entry.severity], reverse=True):
        parts.append(entry.text)
    parts += other_sections
    if left_out:
        parts.append(_left_out_section(left_out))
    return "\n\n".join(part.rstrip("\n") for part in parts if part.strip()) + "\n"


def _entries_by_subject(sections: list[str]) -> dict[str, _Entry]:
    entries = {}
    for position, section in enumerate(sections):
        if heading := _ENTRY_HEADING.match(section):
            entries[heading["subject"]] = _Entry(heading["severity"], section, position)
    return entries


def _other_sections(sections: list[str], entries: dict[str, _Entry]) -> list[str]:
    """What people added: sections of their own, and all but the last of the entries that share a subject."""
    entry_positions = {entry.position for entry in entries.values()}
    others = []
    for position, section in enumerate(sections):
        if position not in entry_positions and not section.startswith(_LEFT_OUT_HEADING):
            others.append(section)
    return others


def _subject(filing: Filing) -> str:
    return f"{filing.failure} in {filing.run_id}"


def _entry_text(filing: Filing) -> str:
    what = f"in {code(filing.name)} on {filing.day}. {escaped(filing.what)}"
    if filing.quote:
        what += f" It shows here: {code(filing.quote)}"
    lines = [
        f"## {filing.severity}: {_subject(filing)}",
        "",
        f"- **What:** {what}",
        f"- **Cost:** {filing.cost}",
        f"- **Lesson:** {escaped(filing.lesson)}",
    ]
    return "\n".join(lines)


def _left_out_section(left_out: list[LeftOut]) -> str:
    lines = [_LEFT_OUT_HEADING]
    for candidate in left_out:
        lines.append(f"- {candidate.failure} in {candidate.run_id}: {candidate.reason}")
    return "\n".join(lines)
