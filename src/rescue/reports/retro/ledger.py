"""A Markdown ledger of what went wrong, ranked by severity. People edit it, so all that they wrote is kept."""

import re
import textwrap
from pathlib import Path

from rescue.errors import RescueError
from rescue.findings.model import RANK
from rescue.reports.retro.judge import Judgement, Statement
from rescue.reports.retro.shortlist import Candidate, LeftOut
from rescue.support.documents import replace_file
from rescue.support.markdown import code, escaped, fenced
from rescue.support.patterns import regex
from rescue.support.secrets import mask_broadly

_TITLE = "# What went wrong in our runs\n\n"
# ## medium: stall in wf_1c9e02aa-4f1
_ENTRY_HEADING = regex(r"## (?P<severity>high|medium|low): (?P<subject>\S+ in \S+)")
_START_OF_AN_ENTRY = 800
_LEFT_OUT_HEADING = "## Left out by the last sweep\n"


def add_to_ledger(path: Path, kept: list[Candidate], left_out: list[LeftOut]) -> int:
    """Return how many entries are new."""
    try:
        old_text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        new_text = _updated(old_text or _TITLE, kept, left_out)
        if kept or left_out or not old_text:
            replace_file(path, new_text)
    except UnicodeError:
        raise _cannot_update(path, "it is not UTF-8") from None
    except OSError as error:
        raise _cannot_update(path, error.strerror) from None
    return len(_entries_in(new_text)) - len(_entries_in(old_text))


def filed_in(path: Path | None) -> list[str]:
    """Return the start of each entry. A ledger that cannot be read is reported when it is added to."""
    if not path:
        return []
    try:
        entries = _entries_in(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError):
        return []
    return [entry[:_START_OF_AN_ENTRY].strip() for entry in entries]


def _sections_of(text: str) -> list[str]:
    return re.split(r"(?m)^(?=## )", text)


def _entries_in(text: str) -> list[str]:
    return [section for section in _sections_of(text) if _ENTRY_HEADING.match(section)]


def _cannot_update(path: Path, reason: str | None) -> RescueError:
    if not path.parent.is_dir():
        reason = "its folder does not exist"
    return RescueError(
        f"The ledger {path} cannot be updated: {reason}.\nMend that and sweep again. No run was marked as seen."
    )


def _updated(old_text: str, kept: list[Candidate], left_out: list[LeftOut]) -> str:
    head, *sections = _sections_of(old_text)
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
        subject = f"{candidate.failure.name} in {candidate.run_id}"
        if candidate.verdict and subject in entries:  # the judge saw that entry, and says that this is another
            subject += f":{candidate.failure.line}"
        # An entry that is there already may have been edited, so it stays.
        entries.setdefault(subject, _entry(subject, candidate))
    parts = [head, *sorted(entries.values(), key=_rank, reverse=True), *others]
    if left_out:
        lines = [f"- {left.sentence}" for left in left_out]
        parts.append("\n".join([_LEFT_OUT_HEADING, *lines]))
    return "\n\n".join(part.rstrip("\n") for part in parts if part.strip()) + "\n"


def _rank(entry: str) -> int:
    return RANK[entry.removeprefix("## ").partition(":")[0]]


def _entry(subject: str, candidate: Candidate) -> str:
    failure = candidate.failure
    verdict = candidate.verdict or Judgement()
    what = Statement(failure.what, verdict.what.quote if verdict.what else failure.quote)
    lines = [
        f"## {failure.severity}: {subject}",
        "",
        f"- **What:** in {code(candidate.name)} on {candidate.day}. {_quoted(what)}",
        f"- **Cost:** {_quoted(verdict.cost or Statement(candidate.cost, ''))}",
        f"- **Lesson:** {_quoted(verdict.lesson or Statement(candidate.lesson, ''))}",
    ]
    if fix := verdict.fix:
        lines.append(f"- **The judge's fix:** {escaped(fix.title)}. It goes in {escaped(fix.where)}:")
        # Indented, no line of it can pass for a heading.
        lines += ["", textwrap.indent(fenced(fix.snippet), "  ")]
    return "\n".join(lines)


def _quoted(statement: Statement) -> str:
    text = escaped(mask_broadly(statement.text))
    if not statement.quote:
        return text
    return f"{text} It shows here: {code(mask_broadly(statement.quote))}"
