"""A sweep's candidates: which of them are kept, and why each other one is not."""

from collections import Counter
from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from rescue.findings.model import RANK
from rescue.reports.retro.failures import Failure
from rescue.reports.retro.fixes import lesson_for
from rescue.reports.retro.judge import weigh
from rescue.support.text import count, duration


class Seen(Struct, frozen=True):
    """What is remembered of a run, so that it is not read again and later runs can be compared with it."""

    touched: float
    name: str
    seconds: float
    tool_calls: int
    failures: tuple[str, ...]


class Candidate(Struct, frozen=True):
    """One failure of one run, which may earn an entry in the ledger."""

    run_id: str
    name: str
    day: str
    failure: Failure
    runs: int = 1  # that had this failure, earlier sweeps included
    lesson: str = ""

    @property
    def id(self) -> str:
        return f"{self.run_id}:{self.failure.name}"

    @property
    def cost(self) -> str:
        cost = count(self.failure.attempts, "attempt")
        if self.failure.lost_tokens:
            cost += f", {self.failure.lost_tokens:,} tokens"
        if self.failure.lost_seconds:
            cost += f", {duration(self.failure.lost_seconds)}"
        return cost + (f"; seen in {self.runs} runs" if self.runs > 1 else "")


class LeftOut(Struct, frozen=True):
    run_id: str
    failure: str
    reason: str


class Sweep(Struct, frozen=True):
    read: int  # runs
    unreadable: int  # files
    kept: tuple[Candidate, ...]
    left_out: tuple[LeftOut, ...]


def shortlist(
    candidates: list[Candidate], all_runs: Collection[Seen], most: int, judge: str | None, filed: list[str] | None
) -> tuple[list[Candidate], list[LeftOut]]:
    """`filed` has the ledger's entries, if there is a ledger."""
    ranked = _ranked(candidates, all_runs)
    kept, reasons = _best_of_each_failure(ranked, needs_cost=filed is not None)
    if judge:
        by_id = {candidate.id: candidate for candidate in kept}
        ruling = weigh(judge, {candidate.id: candidate.failure for candidate in kept}, filed or [])
        kept = [replace(by_id[id], lesson=lesson or by_id[id].lesson) for id, lesson in ruling.lessons.items()]
        reasons |= ruling.left_out
    for candidate in kept[most:]:
        reasons[candidate.id] = f"it ranks below the first {most}"

    left_out = [LeftOut(it.run_id, it.failure.name, reasons[it.id]) for it in ranked if it.id in reasons]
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
        failure, name = candidate.failure, candidate.failure.name
        has_a_cost = failure.lost_tokens or failure.lost_seconds or failure.severity == "high"
        if name in best:
            reasons[candidate.id] = f"{best[name].run_id} stands for the same failure"
        elif needs_cost and not has_a_cost:
            reasons[candidate.id] = "it cost no time, tokens or work that can be seen"
        else:
            lesson = lesson_for(name) or f"Look at it with rescue show {candidate.run_id}"
            best[name] = replace(candidate, lesson=lesson)
    return list(best.values()), reasons
