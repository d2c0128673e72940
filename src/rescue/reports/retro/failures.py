"""The ways in which one run went wrong, each with the moment that shows it."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.paths import checkout_root
from rescue.claude.tool_names import FILE_CHANGERS
from rescue.claude.transcripts.conversation import text_at
from rescue.findings.attempts import last_trace
from rescue.findings.check import all_findings, safe_label, safe_quote
from rescue.findings.config import quiet_findings
from rescue.findings.model import RANK, Finding, Hit, Severity
from rescue.findings.risky_commands import is_risky
from rescue.inventory.survey import Inventory
from rescue.journal.effects.activity import Activity
from rescue.journal.effects.shell import script_of, split
from rescue.journal.effects.written import Written
from rescue.journal.model import Attempt, Call, Run, Spot, ToolCall
from rescue.reports.retro.conditions import Occasion, permission_rule_for, why_the_fix_may_not_fit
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
_ABOUT_AN_ENDING = frozenset({"never-returned", "restarted", "watchdog", "interrupted"})
# Without a judge these are left out: they say again what a cause has said, or are no failure.
_ONLY_FOR_A_JUDGE = _ABOUT_AN_ENDING | {"slow", "hedged", "absence-as-proof", "no-done-criteria"}
_MOST_QUOTES_TRIED = 10  # each try reads a file


class CaughtFailure(Struct, frozen=True):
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
    why_no_fix: str = "no fix is known"  # empty where the conditions of its fix are facts
    rule: str = ""  # the permission rule that its fix names

    @property
    def spot(self) -> Spot:
        return Spot(self.file, self.line)

    @property
    def is_in_evidence(self) -> bool:
        return bool(self.quote.strip()) and self.line > 0 and self.quote in mask(text_at(self.spot))


def failures_in(run: Run) -> list[CaughtFailure]:
    """Return one failure of each kind, most severe first. This needs no network."""
    activity = Activity(run)
    failures = list(_of_dead_attempts(run, activity))
    failures += _of_findings(run, [it for it in _findings_in(run, activity) if it.name not in _ONLY_FOR_A_JUDGE])
    merged = map(_merged, grouped(failures, lambda failure: failure.name).values())
    return sorted(merged, key=lambda it: (RANK[it.severity], it.lost_tokens, it.attempts), reverse=True)


def every_failure_in(run: Run) -> list[CaughtFailure]:
    """Return every finding of any severity, and each cause of death. Only those that say the very same are merged."""
    activity = Activity(run)
    deaths = list(_of_dead_attempts(run, activity))
    explained = {attempt.id for attempt in run.attempts if attempt.ending.cause in _WORDS_FOR_CAUSE}
    findings = []
    for finding in _findings_in(run, activity):
        if finding.name not in _ABOUT_AN_ENDING or finding.attempt not in explained:
            findings.append(finding)
    alike = [*grouped(deaths, lambda death: death.name).values()]
    alike += grouped(_of_findings(run, findings), lambda it: (it.name, it.what, it.quote)).values()
    return list(map(_merged, alike))


def failure_of_whole_run(run: Run) -> CaughtFailure:
    """Describe a run that did not finish although no attempt shows why."""
    lost_tokens = sum(attempt.tokens for attempt in run.attempts if not attempt.completed)
    failure = CaughtFailure(
        "unfinished", "medium", "It did not come to its end.", "", "", "", 0, lost_tokens=lost_tokens
    )
    if run.error:
        return replace(failure, name="script-error", what=f"The script threw: {mask(run.error)[:200]}")
    return failure


def _findings_in(run: Run, activity: Activity) -> list[Finding]:
    quiet = quiet_findings(checkout_root(Path(run.cwd))) if run.cwd else set()
    return all_findings(run, activity, Inventory, quiet).shown


def _merged(failures: list[CaughtFailure]) -> CaughtFailure:
    """Let the worst of them stand for all, preferring one whose fix fits and whose quotation is in the evidence."""
    best_first = sorted(failures, key=lambda failure: (-RANK[failure.severity], bool(failure.why_no_fix)))
    best = best_first[0]
    if len(failures) > 1:
        best = next((failure for failure in best_first[:_MOST_QUOTES_TRIED] if failure.is_in_evidence), best)
    return replace(
        best,
        attempts=len(failures),
        lost_tokens=sum(failure.lost_tokens for failure in failures),
        lost_seconds=sum(failure.lost_seconds for failure in failures),
    )


def _of_findings(run: Run, findings: list[Finding]) -> Iterator[CaughtFailure]:
    places = {attempt.id: (call, attempt) for call in run.calls for attempt in call.attempts}
    refused = _refused_calls(run)
    for finding in findings:
        call, attempt = places[finding.attempt]
        tool = next((tool for tool in attempt.tools if tool.spot == Spot(finding.file, finding.line)), None)
        name = finding.name
        if name == "command-denied" and not _may_be_allowed(tool, refused):
            name = "command-forbidden"
        occasion = Occasion(run, call, attempt, finding.severity, finding.message, finding.quote, tool)
        yield _failure(name, occasion, Spot(finding.file, finding.line))


def _refused_calls(run: Run) -> set[str]:
    """Return the commands and tools that a person, a rule or a hook said no to."""
    refused = set()
    for attempt in run.attempts:
        for tool in attempt.tools:
            if tool.fate in ("denied", "interrupted") and not tool.unapproved:
                refused.add(script_of(tool) or tool.name)
    return refused


def _may_be_allowed(tool: ToolCall | None, refused: set[str]) -> bool:
    """Tell whether the call only lacked somebody to approve it, and does no harm."""
    if not tool or not tool.unapproved:
        return False
    script = script_of(tool)
    return (script or tool.name) not in refused and not is_risky(script)


def _failure(name: str, occasion: Occasion, spot: Spot) -> CaughtFailure:
    return CaughtFailure(
        name=name,
        severity=occasion.severity,
        what=mask(occasion.what),
        label=safe_label(occasion.call),
        quote=occasion.quote,
        file=spot.file,
        line=spot.line,
        why_no_fix=why_the_fix_may_not_fit(name, occasion),
        rule=permission_rule_for(name, occasion.tool),
    )


def _of_dead_attempts(run: Run, activity: Activity) -> Iterator[CaughtFailure]:
    for call in run.calls:
        for attempt in call.attempts:
            if attempt.completed or call.origin == "turn":
                continue
            for hit in _about_a_death(run, call, attempt, activity):
                severity = hit.severity or "medium"
                occasion = Occasion(run, call, attempt, severity, hit.message, safe_quote(hit.quote), None)
                failure = _failure(hit.name, occasion, hit.spot)
                yield replace(failure, lost_tokens=attempt.tokens, lost_seconds=round(attempt.seconds))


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
        if any(command.git_subcommand == "commit" for command in split(script_of(tool))):
            return None
        if tool.name in FILE_CHANGERS:
            return tool
        if tool in written.commands and any(path in tool.target for path in written.by_shell):
            return tool
    return None
