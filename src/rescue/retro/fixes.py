"""The fix that suits each failure. Their texts are in remedies.toml."""

import json
import re
import tomllib
from functools import cache
from importlib.resources import files

from msgspec import Struct

from rescue.effects.shell import split
from rescue.findings.model import Severity
from rescue.retro.failures import Failure

MAX_FIXES = 2
_RISKY = re.compile(r"^(?:rm|dropdb|psql|mysql|sqlite3|git (?:push|reset|clean))\b")


class Fix(Struct, frozen=True):
    id: str
    kind: str
    title: str
    where: str
    snippet: str
    failure: str
    severity: Severity
    what: str
    label: str
    quote: str
    file: str
    line: int


@cache
def _remedies() -> dict[str, dict[str, str]]:
    table = tomllib.loads(files(__package__).joinpath("remedies.toml").read_text(encoding="utf-8"))
    return {failure: table[remedy.get("same_as", failure)] for failure, remedy in table.items()}


def lesson_for(failure: str) -> str:
    return _remedies().get(failure, {}).get("title", "")


def fix_for(failure: Failure) -> Fix | None:
    """None if there is no remedy, or if its quotation is not in the evidence."""
    remedy = _remedies().get(failure.name)
    if not remedy or not failure.is_in_evidence:
        return None
    snippet = remedy["snippet"].replace("$RULE", json.dumps(_rule(failure)))
    quoted = (failure.what, failure.label, failure.quote, failure.file, failure.line)
    return Fix(
        remedy["id"], remedy["kind"], remedy["title"], remedy["where"], snippet, failure.name, failure.severity, *quoted
    )


def _rule(failure: Failure) -> str:
    """To ask, a rule for the whole family of the command. To allow, one for that command alone."""
    if failure.name != "destructive-command":
        return failure.quote if re.fullmatch(r"[A-Z]\w+|mcp__\S+", failure.quote) else f"Bash({failure.quote})"
    commands = [" ".join(["git", *it.git] if it.git else it.words) for it in split(failure.quote)]
    family = next((found[0] for it in commands if (found := _RISKY.match(it))), failure.quote.split()[0])
    return f"Bash({family}:*)"
