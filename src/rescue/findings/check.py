"""Apply the rules to a run."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from statistics import median

from rescue.effects.conduct import Conduct
from rescue.findings import outcome, wording
from rescue.findings.attempts import about_attempt
from rescue.findings.claims import false_claims
from rescue.findings.damage import unmentioned_damage
from rescue.findings.model import CATALOGUE, RANK, Finding, Hit
from rescue.inventory.survey import Inventory
from rescue.journal.model import Attempt, Call, Run
from rescue.secrets import mask

QUOTE_LENGTH = 300
_PEERS_NEEDED = 4

Hits = Iterable[tuple[Call, Attempt, Hit]]


def doubts_about_results(run: Run, conduct: Conduct, inventory: Inventory, quiet: Collection[str]) -> list[Finding]:
    """The serious findings about results: those that a plan shows before it reuses one."""
    return _findings(_about_results(run, conduct, inventory), quiet)


def all_findings(
    run: Run, conduct: Conduct, inventory: Inventory, quiet: Collection[str], live: bool = False
) -> list[Finding]:
    """Worst first."""
    return _findings([*_about_results(run, conduct, inventory), *_about_the_rest(run, live)], quiet)


def at_least(findings: Iterable[Finding], severity: str) -> list[Finding]:
    return [finding for finding in findings if RANK[finding.severity] >= RANK[severity]]


def _about_results(run: Run, conduct: Conduct, inventory: Inventory) -> Iterator[tuple[Call, Attempt, Hit]]:
    for call in run.calls:
        if (attempt := call.standing) and attempt.completed:
            claims = false_claims(call, attempt, conduct.published[attempt.id], inventory)
            yield from ((call, attempt, hit) for hit in (*outcome.serious(attempt), *claims))


def _about_the_rest(run: Run, live: bool) -> Iterator[tuple[Call, Attempt, Hit]]:
    times = defaultdict(list)
    for call in run.calls:
        if call.standing and call.completed:
            times[call.phase].append(call.standing.seconds)
    usual = {phase: median(seconds) for phase, seconds in times.items() if len(seconds) >= _PEERS_NEEDED}
    for call in run.calls:
        for attempt in call.attempts:
            hits = [*about_attempt(call, attempt, usual.get(call.phase, 0)), *unmentioned_damage(call, attempt)]
            hits += wording.stylistic(call, attempt) if attempt is call.standing and attempt.completed else ()
            at_work = live and attempt.ending.cause == "process_killed"
            yield from ((call, attempt, hit) for hit in hits if not (at_work and hit.name == "never-returned"))


def _findings(hits: Hits, quiet: Collection[str]) -> list[Finding]:
    weighed = [
        (
            hit.weight,
            Finding(
                hit.name,
                hit.severity or CATALOGUE[hit.name],
                call.name,
                call.number,
                attempt.id,
                hit.message,
                mask(hit.quote)[:QUOTE_LENGTH],
                hit.spot.file,
                hit.spot.line,
                attempt.drafts if hit.name == "placeholder" else (),
            ),
        )
        for call, attempt, hit in hits
        if hit.name not in quiet
    ]
    weighed.sort(key=lambda pair: (-RANK[pair[1].severity], -pair[0], pair[1].number))
    return [finding for _, finding in weighed]
