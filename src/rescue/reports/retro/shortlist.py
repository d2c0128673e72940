"""Which of a sweep's candidates are kept, and why each other one is not."""

from collections import Counter
from collections.abc import Collection

from msgspec.structs import replace

from rescue.planner.findings.model import RANK
from rescue.reports.retro.failures import Failure
from rescue.reports.retro.fixes import lesson_for
from rescue.reports.retro.judge import weigh
from rescue.reports.retro.model import Candidate, LeftOut, Seen


def shortlist(
    candidates: list[Candidate], all_runs: Collection[Seen], most: int, judge: str | None, filed: list[str] | None
) -> tuple[list[Candidate], list[LeftOut]]:
    """`filed` has the ledger's entries, if there is a ledger."""
    ranked = _ranked(candidates, all_runs)
    kept, reasons = _best_of_each_failure(ranked, needs_cost=filed is not None)
    if judge:
        kept, judges_reasons = _upheld_by(judge, kept, filed or [])
        reasons |= judges_reasons
    for candidate in kept[most:]:
        reasons[candidate.id] = f"it ranks below the first {most}"

    left_out = []
    for candidate in ranked:
        if candidate.id in reasons:
            left_out.append(LeftOut(candidate.run_id, candidate.failure.name, reasons[candidate.id]))
    return kept[:most], left_out


def _ranked(candidates: list[Candidate], all_runs: Collection[Seen]) -> list[Candidate]:
    runs_with = Counter(name for run in all_runs for name in set(run.failures))
    # No run is remembered as an outlier, so for those the count is 0.
    counted = [replace(candidate, runs=max(runs_with[candidate.failure.name], 1)) for candidate in candidates]
    return sorted(counted, key=_importance, reverse=True)


def _importance(candidate: Candidate) -> tuple[int, int, int, int]:
    failure = candidate.failure
    return RANK[failure.severity], candidate.runs, failure.lost_tokens, failure.lost_seconds


def _best_of_each_failure(ranked: list[Candidate], needs_cost: bool) -> tuple[list[Candidate], dict[str, str]]:
    """Those that are kept, and by its id the reason against each other one."""
    best: dict[str, Candidate] = {}
    reasons = {}
    for candidate in ranked:
        name = candidate.failure.name
        if name in best:
            reasons[candidate.id] = f"{best[name].run_id} stands for the same failure"
        elif needs_cost and not _has_cost(candidate.failure):
            reasons[candidate.id] = "it cost no time, tokens or work that can be seen"
        else:
            lesson = lesson_for(name) or f"Look at it with rescue show {candidate.run_id}"
            best[name] = replace(candidate, lesson=lesson)
    return list(best.values()), reasons


def _has_cost(failure: Failure) -> bool:
    return bool(failure.lost_tokens or failure.lost_seconds) or failure.severity == "high"


def _upheld_by(judge: str, candidates: list[Candidate], filed: list[str]) -> tuple[list[Candidate], dict[str, str]]:
    """Those that the judge kept, in its order and words, and by its id the reason against each other one."""
    by_id = {candidate.id: candidate for candidate in candidates}
    verdict = weigh(judge, {candidate.id: candidate.failure for candidate in candidates}, filed)
    upheld = []
    for candidate_id, lesson in verdict.lessons.items():
        candidate = by_id[candidate_id]
        upheld.append(replace(candidate, lesson=lesson or candidate.lesson))
    return upheld, verdict.left_out
