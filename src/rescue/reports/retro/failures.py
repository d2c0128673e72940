"""The ways in which one run went wrong, each with the moment that shows it."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.paths import checkout_root
from rescue.claude.transcripts.conversation import text_at
from rescue.claude.transcripts.tools import WRITING_TOOLS
from rescue.findings.attempts import last_trace
from rescue.findings.check import all_findings, safe_quote
from rescue.findings.config import quiet_findings
from rescue.findings.model import RANK, Finding, Hit, Severity
from rescue.findings.risky_commands import is_risky
from rescue.inventory.survey import Inventory
from rescue.journal.effects.activity import Activity
from rescue.journal.effects.shell import split
from rescue.journal.effects.written import Written
from rescue.journal.model import Attempt, Call, Run, Spot, ToolCall
from rescue.support.grouping import grouped
from rescue.support.patterns import regex
from rescue.support.secrets import mask

# A label or a phase such as verify:3 or Review
_VERIFIER = regex(r"(?i)verif|vot(?:e|ing)|refut|judge|skeptic|review")
# .filter(Boolean) or .filter(vote => vote)
_DROPS_NULLS = regex(r"\.filter\(\s*(?:Boolean|\(?(\w+)\)?\s*=>\s*!?!?\1\s*(?:\)|&&|\?\.))")
_WORDS_FOR_CAUSE = {
    "usage_limit": "A usage limit stopped it.",
    "process_killed": "It was cut off when Claude Code ended.",
    "stall": "The stall watchdog interrupted it.",
    "api_error": "It failed on an API error.",
    "no_structured_output": "It ended with no structured output.",
    "launch_failed": "It could not be started.",
    "script_error": "It was cut off when the script threw.",
}
# These findings say again what a cause has said.
_COVERED = frozenset({"never-returned", "restarted", "watchdog", "interrupted", "slow", "hedged", "absence-as-proof"})
_MOST_QUOTES_TRIED = 10  # each try reads a file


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
    """One failure of each kind, most severe first. This needs no repository and no network."""
    activity = Activity(run)
    quiet = _COVERED | (quiet_findings(checkout_root(Path(run.cwd))) if run.cwd else set())
    failures = list(_of_dead_attempts(run, activity))
    failures += [_of_finding(finding, run) for finding in all_findings(run, activity, Inventory, quiet).shown]
    merged = map(_merged, grouped(failures, lambda failure: failure.name).values())
    return sorted(merged, key=lambda it: (RANK[it.severity], it.lost_tokens, it.attempts), reverse=True)


def _merged(failures: list[Failure]) -> Failure:
    return replace(
        next((failure for failure in failures[:_MOST_QUOTES_TRIED] if failure.is_in_evidence), failures[0]),
        attempts=len(failures),
        lost_tokens=sum(failure.lost_tokens for failure in failures),
        lost_seconds=sum(failure.lost_seconds for failure in failures),
    )


def _may_be_allowed(finding: Finding, run: Run) -> bool:
    """Only what nobody was there to approve. Never what a person or a rule refused, and nothing that does harm."""
    tools = [tool for attempt in run.attempts for tool in attempt.tools if tool.fate in ("denied", "interrupted")]
    alike = [tool for tool in tools if finding.quote in (tool.name, tool.target)]
    return bool(alike) and all(tool.unapproved for tool in alike) and not is_risky(finding.quote)


def _of_finding(finding: Finding, run: Run) -> Failure:
    is_forbidden = finding.name == "command-denied" and not _may_be_allowed(finding, run)
    name = "command-forbidden" if is_forbidden else finding.name
    return Failure(name, finding.severity, finding.message, finding.label, finding.quote, finding.file, finding.line)


def _of_dead_attempts(run: Run, activity: Activity) -> Iterator[Failure]:
    for call in run.calls:
        dead = [attempt for attempt in call.attempts if not attempt.completed and call.origin != "turn"]
        for attempt in dead:
            cost = attempt.tokens, round(attempt.seconds)
            for hit in _about_a_death(run, call, attempt, activity):
                evidence = safe_quote(hit.quote), hit.spot.file, hit.spot.line
                yield Failure(hit.name, hit.severity or "medium", hit.message, call.name, *evidence, 1, *cost)


def _about_a_death(run: Run, call: Call, attempt: Attempt, activity: Activity) -> Iterator[Hit]:
    cause = attempt.ending.cause
    if cause in _WORDS_FOR_CAUSE:
        yield Hit(cause.replace("_", "-"), _WORDS_FOR_CAUSE[cause], *last_trace(attempt))
    if attempt is not call.standing:
        return
    if attempt.worktree and (write := _last_uncommitted_write(attempt, activity.written(attempt))):
        yield Hit("uncommitted-work", "It died with work that it had not committed.", write.target, write.spot, "high")
    is_a_lost_vote = attempt.ending.returned != "nothing" and _VERIFIER.search(f"{call.name} {call.phase}")
    if is_a_lost_vote and run.script and _DROPS_NULLS.search(run.script.text):
        message = "A verifier died, and the script drops nulls before it counts."
        yield Hit("dead-verifier", message, *last_trace(attempt), "high")


def _last_uncommitted_write(attempt: Attempt, written: Written) -> ToolCall | None:
    if not written.certain:
        return None
    for tool in reversed(attempt.tools):
        if tool.name == "Bash" and any(command.git_subcommand == "commit" for command in split(tool.target)):
            return None
        if tool.name in WRITING_TOOLS:
            return tool
        if tool in written.commands and any(path in tool.target for path in written.by_shell):
            return tool
    return None
