"""A sweep's candidates: which of them are kept, and why each other one is not."""

import os
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from rescue.findings.model import RANK
from rescue.reports.retro.evidence import badness
from rescue.reports.retro.failures import CaughtFailure
from rescue.reports.retro.fixes import lesson_for
from rescue.reports.retro.judge import Judge, Judgement, weigh
from rescue.support.text import count, duration


class Seen(Struct, frozen=True, omit_defaults=True):
    """What is remembered of a run, so that it is not read again and later runs can be compared with it."""

    touched: float
    name: str
    seconds: float
    tool_calls: int
    failures: tuple[str, ...]
    project: str = ""
    judged: tuple[str, ...] | None = None  # the key of each candidate that a judge has settled; None if none was asked
    waiting: int = 0  # how many of its candidates wait for a judge


class Candidate(Struct, frozen=True):
    """One failure of one run, which may earn an entry in the ledger."""

    run_id: str
    name: str
    day: str
    failure: CaughtFailure
    runs: int = 1  # that had this failure, earlier sweeps included
    lesson: str = ""
    verdict: Judgement | None = None

    @property
    def key(self) -> str:
        """Return what tells it from the run's other candidates, in this sweep and in later ones."""
        return f"{self.failure.name} {os.path.basename(self.failure.file)}:{self.failure.line}"

    @property
    def cost(self) -> str:
        if self.verdict and self.verdict.cost:
            return self.verdict.cost.text
        cost = count(self.failure.attempts, "attempt")
        if self.failure.lost_tokens:
            cost += f", {self.failure.lost_tokens:,} tokens"
        if self.failure.lost_seconds:
            cost += f", {duration(self.failure.lost_seconds)}"
        if self.runs > 1:
            cost += f"; seen in {self.runs} runs"
        return cost


class LeftOut(Struct, frozen=True):
    run_id: str
    failure: str
    reason: str
    times: int = 1

    @property
    def sentence(self) -> str:
        times = f" ({self.times} times)" if self.times > 1 else ""
        return f"{self.failure} in {self.run_id}{times}: {self.reason}"


class Shortlist(NamedTuple):
    kept: list[Candidate]
    left_out: list[LeftOut]
    waiting: list[Candidate]  # for the next sweep's judge


def shortlist_by_rules(
    candidates: list[Candidate], all_runs: Collection[Seen], most: int, needs_cost: bool
) -> Shortlist:
    """Keep one run for each failure. With `needs_cost`, keep only a failure that is worth an entry in a ledger."""
    best: dict[str, Candidate] = {}
    left_out = []
    for candidate in sorted(_with_counts(candidates, all_runs), key=_importance, reverse=True):
        failure = candidate.failure
        has_a_cost = failure.lost_tokens or failure.lost_seconds or failure.severity == "high"
        if failure.name in best:
            left_out.append((candidate, f"{best[failure.name].run_id} stands for the same failure"))
        elif needs_cost and not has_a_cost and failure.why_no_fix:
            left_out.append((candidate, "it cost no time, tokens or work that can be seen"))
        else:
            if len(best) >= most:
                left_out.append((candidate, f"it ranks below the first {most}"))
            best[failure.name] = replace(candidate, lesson=_plain_lesson(candidate))
    return Shortlist(list(best.values())[:most], _tallied(left_out), [])


def shortlist_by_judge(
    candidates: list[Candidate], all_runs: Collection[Seen], most: int, judge: Judge, filed: list[str]
) -> Shortlist:
    """Keep what the judge keeps. What it was not shown, or kept beyond `most`, waits for the next sweep."""
    ranked = sorted(_with_counts(candidates, all_runs), key=lambda candidate: badness(candidate.failure), reverse=True)
    ids = distinct_ids(f"{candidate.run_id}:{candidate.failure.name}" for candidate in ranked)
    by_id = dict(zip(ids, ranked, strict=True))
    ruling = weigh(judge, {id: candidate.failure for id, candidate in by_id.items()}, filed)

    kept = [_as_judged(by_id[id], verdict) for id, verdict in ruling.kept.items()]
    left_out = [(surplus, f"it ranks below the first {most}, and waits for the next sweep") for surplus in kept[most:]]
    left_out += [(by_id[id], reason) for id, reason in ruling.left_out.items()]
    waiting = kept[most:] + [by_id[id] for id in ruling.not_shown]
    return Shortlist(kept[:most], _tallied(left_out), waiting)


def distinct_ids(names: Iterable[str]) -> list[str]:
    """Return the names, with a number after each that has come before: stall, stall-2."""
    ids = []
    times: Counter[str] = Counter()
    for name in names:
        times[name] += 1
        ids.append(name if times[name] == 1 else f"{name}-{times[name]}")
    return ids


def in_the_judges_words(failure: CaughtFailure, verdict: Judgement) -> CaughtFailure:
    if verdict.severity:
        failure = replace(failure, severity=verdict.severity)
    if verdict.what:
        failure = replace(failure, what=verdict.what.text)
    return failure


def _as_judged(candidate: Candidate, verdict: Judgement) -> Candidate:
    lesson = verdict.lesson.text if verdict.lesson else _plain_lesson(candidate)
    return replace(candidate, failure=in_the_judges_words(candidate.failure, verdict), lesson=lesson, verdict=verdict)


def _plain_lesson(candidate: Candidate) -> str:
    return lesson_for(candidate.failure) or f"Look at it with rescue show {candidate.run_id}"


def _with_counts(candidates: list[Candidate], all_runs: Collection[Seen]) -> list[Candidate]:
    runs_with: Counter[str] = Counter()
    for run in all_runs:
        runs_with.update(set(run.failures))
    # No run is remembered as an outlier, so for those the count is 0.
    return [replace(candidate, runs=max(runs_with[candidate.failure.name], 1)) for candidate in candidates]


def _importance(candidate: Candidate) -> tuple[int, int, int, int]:
    failure = candidate.failure
    return RANK[failure.severity], candidate.runs, failure.lost_tokens, failure.lost_seconds


def _tallied(left_out: list[tuple[Candidate, str]]) -> list[LeftOut]:
    times = Counter((candidate.run_id, candidate.failure.name, reason) for candidate, reason in left_out)
    return [LeftOut(run_id, failure, reason, number) for (run_id, failure, reason), number in times.items()]
