"""A Markdown ledger of what went wrong, ranked by severity. People edit it, so all that they wrote is kept."""

import re
from pathlib import Path

from rescue.errors import RescueError
from rescue.findings.model import RANK
from rescue.reports.retro.shortlist import Candidate, LeftOut
from rescue.support.documents import replace_file
from rescue.support.markdown import code, escaped
from rescue.support.patterns import regex

_TITLE = "# What went wrong in our runs\n\n"
# ## medium: stall in wf_1c9e02aa-4f1
_ENTRY_HEADING = regex(r"## (?P<severity>high|medium|low): (?P<subject>\S+ in \S+)")
_START_OF_AN_ENTRY = 800
_LEFT_OUT_HEADING = "## Left out by the last sweep\n"


def add_to_ledger(path: Path, kept: list[Candidate], left_out: list[LeftOut]) -> None:
    try:
        old_text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        if kept or left_out or not old_text:
            replace_file(path, _updated(old_text or _TITLE, kept, left_out))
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


def _updated(old_text: str, kept: list[Candidate], left_out: list[LeftOut]) -> str:
    head, *sections = re.split(r"(?m)^(?=## )", old_text)
    entries: dict[str, str] = {}
    others = []  # what people added: sections of their own, and all but the last of the entries that share a subject
    for section in sections:
        heading = _ENTRY_HEADING.match(section)
        if heading and heading["subject"] in entries:
            others.append(entries[heading["subject"]])
        if heading:
            entries[heading["subject"]] = section
        elif not section.startswith(_LEFT_OUT_HEADING):
            others.append(section)
    for candidate in kept:
        # An entry that is there already may have been edited, so it stays.
        entries.setdefault(f"{candidate.failure.name} in {candidate.run_id}", _entry(candidate))
    parts = [head, *sorted(entries.values(), key=_rank, reverse=True), *others]
    if left_out:
        parts.append(
            "\n".join([_LEFT_OUT_HEADING, *(f"- {it.failure} in {it.run_id}: {it.reason}" for it in left_out)])
        )
    return "\n\n".join(part.rstrip("\n") for part in parts if part.strip()) + "\n"


def _rank(entry: str) -> int:
    return RANK[entry.removeprefix("## ").partition(":")[0]]


def _entry(candidate: Candidate) -> str:
    failure = candidate.failure
    evidence = f" It shows here: {code(failure.quote)}" if failure.quote else ""
    return (
        f"## {failure.severity}: {failure.name} in {candidate.run_id}\n\n"
        f"- **What:** in {code(candidate.name)} on {candidate.day}. {escaped(failure.what)}{evidence}\n"
        f"- **Cost:** {candidate.cost}\n"
        f"- **Lesson:** {escaped(candidate.lesson)}"
    )
