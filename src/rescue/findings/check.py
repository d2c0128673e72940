"""Apply the rules to a run."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from rescue.errors import RescueError
from rescue.findings import wording
from rescue.findings.admissions import about_admissions
from rescue.findings.attempts import about_attempt, last_trace
from rescue.findings.claims import false_claims
from rescue.findings.config import quiet_findings
from rescue.findings.damage import unmentioned_damage
from rescue.findings.empty_results import hollow, quote_of_giving_up
from rescue.findings.failure import done_but_failing
from rescue.findings.fields import Fields
from rescue.findings.leaks import leaks, secrets_shown_in
from rescue.findings.model import BY_WORDING, CATALOGUE, RANK, Finding, Hit, Severity
from rescue.findings.prompts import open_ended_prompt
from rescue.findings.retries import denial_loops
from rescue.findings.risky_commands import risky_commands
from rescue.inventory.survey import GetInventory, Inventory
from rescue.journal.effects.activity import Activity
from rescue.journal.model import Attempt, Call, Run
from rescue.support.grouping import grouped
from rescue.support.secrets import mask, mask_broadly
from rescue.support.text import count

QUOTE_LENGTH = 300
_PEERS_NEEDED = 4
# In a session's own turn the person is watching. On real transcripts, these told them nothing new.
_PLAIN_TO_SEE = ("unfetched-url", "command-denied", "command-timed-out", "command-backgrounded")


class _PlacedHit(NamedTuple):
    call: Call
    attempt: Attempt
    hit: Hit
    is_read_by_a_script: bool  # whether the hit is in a result that a script goes on with


class Findings(NamedTuple):
    shown: list[Finding]  # worst first
    quieted: list[Finding]  # by a setting, or since another finding tells of the same event


def doubts_about_results(run: Run, activity: Activity, inventory: Inventory, quiet: Collection[str]) -> list[Finding]:
    """Return the serious findings about results: those that a plan shows before it reuses one."""
    return at_least(_sorted_out(_about_results(run, activity, lambda: inventory), quiet).shown, "medium")


def all_findings(
    run: Run, activity: Activity, inventory: GetInventory, quiet: Collection[str], live: bool = False
) -> Findings:
    return _sorted_out([*_about_results(run, activity, inventory), *_about_attempts(run, live)], quiet)


def high_findings_in(run: Run) -> list[Finding]:
    """Return the high findings that the transcripts alone prove, worst first. This runs no git and asks no forge.

    The run may still be going. Findings that the settings quiet are left out.
    """
    try:
        quiet = quiet_findings(Path(run.cwd))
    except RescueError:  # `check` says what is wrong with the settings, and a hook has no way to
        quiet = set()
    hits = [*_about_results(run, Activity(run), Inventory), *_about_attempts(run, live=True, may_run_git=False)]
    return at_least(_sorted_out(hits, quiet).shown, "high")


def with_the_rest(doubts: list[Finding], run: Run, quiet: Collection[str], live: bool) -> list[Finding]:
    """Return all that is shown, for a caller that has the doubts about results already."""
    rest = _sorted_out(_about_attempts(run, live), quiet).shown
    return sorted(doubts + rest, key=lambda finding: -RANK[finding.severity])


def at_least(findings: Iterable[Finding], severity: str) -> list[Finding]:
    return [finding for finding in findings if RANK[finding.severity] >= RANK[severity]]


def safe_quote(text: str) -> str:
    """Mask secrets and then cut the text between words, since a part of one would not be recognised."""
    masked = mask(text)
    if len(masked) <= QUOTE_LENGTH:
        return masked
    return masked[:QUOTE_LENGTH].rpartition(" ")[0] or masked[:QUOTE_LENGTH]


def safe_label(call: Call) -> str:
    """Return the call's name without secrets. A name that was cut from the prompt may end in a part of one."""
    name = call.name
    opening = " ".join((call.prompt or "")[:QUOTE_LENGTH].split())
    lead, _, from_prompt = name.partition(opening[:10] or "\0")
    masked = mask_broadly(opening)
    if from_prompt and masked != opening:
        return (lead + masked)[: len(name)]
    return mask(name)


def _about_results(run: Run, activity: Activity, inventory: GetInventory) -> Iterator[_PlacedHit]:
    for call in run.calls:
        attempt = call.standing
        if not attempt or not attempt.completed:
            continue
        words, fields = wording.own_words(attempt.result), Fields(attempt.result)
        hits = list(hollow(call, attempt))
        hits += done_but_failing(call, attempt, words, fields)
        if quote := quote_of_giving_up(words, fields):
            hits.append(Hit("gave-up", "It says that it did not do the task.", quote, attempt.ending.spot))
        hits += false_claims(call, attempt, activity.published[attempt.id], inventory)
        yield from (_placed(run, call, attempt, hit) for hit in hits)


def _about_attempts(run: Run, live: bool, may_run_git: bool = True) -> Iterator[_PlacedHit]:
    yield from _lost_results(run)
    for call, attempt, hit in denial_loops(run.calls):  # first, so that each stands for the denials in it
        yield _placed(run, call, attempt, hit)

    was_rescued = run.continues and run.came_to_its_end and not run.gaps and not run.held_back
    usual_seconds = _usual_seconds_by_phase(run)
    shown_secrets = secrets_shown_in(run)
    turns: list[Call] = []
    for call in run.calls:
        for attempt in call.attempts:
            hits = list(about_attempt(call, attempt, usual_seconds.get(call.phase, 0)))
            hits += unmentioned_damage(call, attempt, run.cwd, may_run_git)
            hits += risky_commands(call, attempt, turns if call.origin == "turn" else [])
            hits += leaks(call, attempt, shown_secrets)
            hits += about_admissions(call, attempt)
            if attempt is call.standing and call.origin != "turn":
                hits += open_ended_prompt(call, attempt)
                if attempt.completed:
                    hits += wording.stylistic(call, attempt)
            # An attempt that is still at work leaves the same evidence as one that was killed.
            is_at_work = live and attempt.ending.cause == "process_killed"
            if is_at_work or (was_rescued and call.origin == "recorded"):
                hits = [hit for hit in hits if hit.name != "never-returned"]
            for hit in hits:
                yield _placed(run, call, attempt, hit)
        if call.origin == "turn":
            turns.append(call)


def _lost_results(run: Run) -> Iterator[_PlacedHit]:
    lost = [call for call in run.calls if call.cause == "result_lost"]
    if lost and (attempt := lost[0].standing):
        message = f"{count(len(lost), 'call')} completed, but the files that held the results are gone."
        yield _placed(run, lost[0], attempt, Hit("never-returned", message, *last_trace(attempt)))


def _usual_seconds_by_phase(run: Run) -> dict[str, float]:
    usual_seconds = {}
    completed = [call for call in run.calls if call.completed and call.origin == "recorded"]
    for phase, peers in grouped(completed, lambda call: call.phase).items():
        if len(peers) >= _PEERS_NEEDED:
            usual_seconds[phase] = median(call.standing.seconds for call in peers if call.standing)
    return usual_seconds


def _placed(run: Run, call: Call, attempt: Attempt, hit: Hit) -> _PlacedHit:
    is_in_the_result = attempt.completed and attempt is call.standing and hit.spot == attempt.ending.spot
    return _PlacedHit(call, attempt, hit, run.kind == "workflow" and is_in_the_result)


def _sorted_out(hits: Iterable[_PlacedHit], quiet: Collection[str]) -> Findings:
    shown, quieted = [], []
    told: set[tuple[str, str]] = set()
    for placed in hits:
        subjects = _subjects_of(placed)
        if placed.hit.name in quiet or told & subjects:
            quieted.append(placed)
        else:
            shown.append(placed)
            told |= subjects
    return Findings(_worst_first(shown), _worst_first(quieted))


def _worst_first(hits: list[_PlacedHit]) -> list[Finding]:
    hits.sort(key=lambda placed: (-RANK[_severity_of(placed)], -placed.hit.weight, placed.call.number))
    return list(map(_finding, hits))


def _subjects_of(placed: _PlacedHit) -> set[tuple[str, str]]:
    """Return what the hit tells of, such that another hit about the same would add nothing."""
    call, attempt, hit, _ = placed
    subjects = set()
    if hit.event:
        subjects.add((attempt.id, hit.event))
    if hit.habit and call.origin in ("turn", "delegation"):
        subjects.add((hit.name, hit.habit))
    return subjects


def _severity_of(placed: _PlacedHit) -> Severity:
    hit = placed.hit
    if (hit.by_wording or hit.name in BY_WORDING) and not placed.is_read_by_a_script:
        return "low"
    severity = hit.severity or CATALOGUE[hit.name]
    is_plain_to_see = placed.call.origin == "turn" and hit.name in _PLAIN_TO_SEE
    if is_plain_to_see and severity == "medium":
        return "low"
    return severity


def _finding(placed: _PlacedHit) -> Finding:
    call, attempt, hit, _ = placed
    return Finding(
        name=hit.name,
        severity=_severity_of(placed),
        label=safe_label(call),
        number=call.number,
        attempt=attempt.id,
        message=hit.message,
        quote=safe_quote(hit.quote),
        file=hit.spot.file,
        line=hit.spot.line,
        drafts=attempt.drafts if hit.name == "placeholder" else (),
    )
