"""The fix that suits each failure. Their texts are in remedies.toml."""

import json
import tomllib
from functools import cache
from importlib.resources import files

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from rescue.findings.model import Severity
from rescue.journal.effects.shell import split
from rescue.reports.retro.failures import Failure
from rescue.support.patterns import regex

MAX_FIXES = 2
_KINDS_THAT_EDIT_THE_SCRIPT = ("script", "check")
# WebFetch, mcp__github__create_issue
_TOOL_NAME = regex(r"[A-Z]\w+|mcp__\S+")
# The `git push` of `git push --force origin main`
_RISKY_FAMILY = regex(r"^(?:rm|dropdb|psql|mysql|sqlite3|git (?:push|reset|clean))\b")


class Fix(Struct, frozen=True):
    """A remedy, from `id` to `snippet`, and then the failure that calls for it."""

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

    @property
    def edits_the_script(self) -> bool:
        return self.kind in _KINDS_THAT_EDIT_THE_SCRIPT


@cache
def _remedies() -> dict[str, dict[str, str]]:
    """The remedy for each failure that has one, by the failure's name."""
    table = tomllib.loads(files(__package__).joinpath("remedies.toml").read_text(encoding="utf-8"))
    return {failure: table[entry.get("same_as", failure)] for failure, entry in table.items()}


def lesson_for(failure: str) -> str:
    remedy = _remedies().get(failure)
    return remedy["title"] if remedy else ""


def fix_for(failure: Failure) -> Fix | None:
    """There is no fix if there is no remedy, or if the failure's quotation is not in the evidence."""
    remedy = _remedies().get(failure.name)
    if not remedy or not failure.is_in_evidence:
        return None
    snippet = remedy["snippet"].replace("$RULE", json.dumps(_permission_rule(failure)))
    return msgspec.convert(asdict(failure) | remedy | {"snippet": snippet, "failure": failure.name}, Fix)


def _permission_rule(failure: Failure) -> str:
    """A rule that asks covers the whole family of the command. A rule that allows covers that command alone."""
    if failure.name == "destructive-command":
        return f"Bash({_risky_family(failure.quote)}:*)"
    if _TOOL_NAME.fullmatch(failure.quote):
        return failure.quote
    return f"Bash({failure.quote})"


def _risky_family(script: str) -> str:
    for command in split(script):
        # git's own options, such as -C, would hide the subcommand.
        words = ["git", *command.git] if command.git else command.words
        if family := _RISKY_FAMILY.match(" ".join(words)):
            return family[0]
    return script.split()[0]
