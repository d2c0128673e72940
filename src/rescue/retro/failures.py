"""The ways in which one run went wrong, each with the moment that shows it."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from rescue.config import read_config
from rescue.effects.conduct import Conduct
from rescue.effects.shell import split
from rescue.findings.attempts import last_trace
from rescue.findings.check import QUOTE_LENGTH, all_findings
from rescue.findings.model import RANK, Severity
from rescue.inventory.survey import Inventory
from rescue.journal.model import Attempt, Call, Run, Spot
from rescue.journal.paths import checkout_root
from rescue.journal.quotes import text_at
from rescue.journal.transcript import WRITING_TOOLS
from rescue.secrets import mask

_VERIFIER = re.compile(r"(?i)verif|vot(?:e|ing)|refut|judge|skeptic|review")
_DROPS_NULLS = re.compile(r"\.filter\(\s*(?:Boolean|\(?(\w+)\)?\s*=>\s*!?!?\1\s*(?:\)|&&|\?\.))")
_BY_CAUSE = {
    "usage_limit": "A usage limit stopped it.",
    "process_killed": "It was cut off when Claude Code ended.",
    "stall": "The stall watchdog interrupted it.",
    "api_error": "It failed on an API error.",
    "no_structured_output": "It ended with no structured output.",
    "script_error": "It was cut off when the script threw.",
}
# These findings say again what a cause has said.
_COVERED = frozenset({"never-returned", "restarted", "watchdog", "interrupted", "slow", "hedged", "absence-as-proof"})


class Failure(Struct, frozen=True):
    name: str
    severity: Severity
    what: str
    label: str
    quote: str
    file: str
    line: int
    attempts: int = 1
    lost_tokens: int = 0
    lost_seconds: int = 0

    @property
    def is_in_evidence(self) -> bool:
        return quoted_at(self.quote, Spot(self.file, self.line))


def quoted_at(quote: str, spot: Spot) -> bool:
    return bool(quote.strip()) and spot.line > 0 and quote in mask(text_at(spot))


def failures_in(run: Run) -> list[Failure]:
    """One for each kind, most severe first. It needs no repository and no network."""
    conduct = Conduct(run)
    found = [*_of_gaps(run, conduct)]
    quiet = read_config(checkout_root(Path(run.cwd))).quiet if run.cwd else ()
    for it in all_findings(run, conduct, Inventory(), {*quiet, *_COVERED}):
        found.append(Failure(it.name, it.severity, it.message, it.label, it.quote, it.file, it.line))
    kinds: dict[str, list[Failure]] = {}
    for failure in found:
        kinds.setdefault(failure.name, []).append(failure)
    merged = [_merged(like) for like in kinds.values()]
    return sorted(merged, key=lambda it: (-RANK[it.severity], -it.lost_tokens, -it.attempts))


def _merged(like: list[Failure]) -> Failure:
    first = next((it for it in like[:10] if it.is_in_evidence), like[0])
    costs = (sum(it.lost_tokens for it in like), sum(it.lost_seconds for it in like))
    return Failure(
        first.name, first.severity, first.what, first.label, first.quote, first.file, first.line, len(like), *costs
    )


def _of_gaps(run: Run, conduct: Conduct) -> Iterator[Failure]:
    drops_nulls = bool(run.script and _DROPS_NULLS.search(run.script.text))
    for call in run.calls:
        for attempt in (it for it in call.attempts if not it.completed):
            cause, stands = attempt.ending.cause, attempt is call.standing
            if cause in _BY_CAUSE:
                yield _failure(cause.replace("_", "-"), "medium", _BY_CAUSE[cause], call, attempt, *last_trace(attempt))
            if stands and attempt.worktree and (moment := _uncommitted_write(attempt, conduct)):
                what = "It died with work that it had not committed."
                yield _failure("uncommitted-work", "high", what, call, attempt, *moment)
            counted = stands and drops_nulls and attempt.ending.returned != "nothing"
            if counted and _VERIFIER.search(f"{call.name} {call.phase}"):
                what = "A verifier died, and the script drops nulls before it counts."
                yield _failure("dead-verifier", "high", what, call, attempt, *last_trace(attempt))


def _failure(name: str, severity: Severity, what: str, call: Call, attempt: Attempt, quote: str, spot: Spot) -> Failure:
    quote = mask(quote)[:QUOTE_LENGTH]
    return Failure(
        name, severity, what, call.name, quote, spot.file, spot.line, 1, attempt.tokens, round(attempt.seconds)
    )


def _uncommitted_write(attempt: Attempt, conduct: Conduct) -> tuple[str, Spot] | None:
    written = conduct.written(attempt)
    for tool in reversed(attempt.tools) if written.certain else ():
        if tool.name == "Bash" and any(command.git[:1] == ["commit"] for command in split(tool.target)):
            return None
        if tool.name in WRITING_TOOLS or (
            tool in written.commands and any(it in tool.target for it in written.by_shell)
        ):
            return tool.target, Spot(tool.file, tool.line)
    return None
