"""Rank the new runs that struggled. Fit for cron: a run counts as seen only once its outcome is safe."""

import time
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from statistics import median

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rescue.findings.attempts import last_trace
from rescue.findings.check import QUOTE_LENGTH
from rescue.findings.model import RANK
from rescue.journal.locate import Archive
from rescue.journal.model import Run
from rescue.retro.failures import Failure, failures_in
from rescue.retro.fixes import lesson_for
from rescue.retro.judge import weigh
from rescue.retro.ledger import Lesson, add_to_ledger
from rescue.runs.overview import live_among, read_all
from rescue.secrets import mask
from rescue.state import remembering
from rescue.text import count, duration

_FACTOR = 3
_PEERS_NEEDED = 3
_NOTICEABLE = {"seconds": 60, "tool_calls": 20}
_REMEMBERED_SECONDS = 90 * 86_400


class Seen(Struct, frozen=True):
    touched: float
    name: str
    seconds: float
    tool_calls: int
    failures: tuple[str, ...]


class Candidate(Struct, frozen=True):
    run_id: str
    name: str
    day: str
    failure: Failure
    runs: int = 1  # that had this failure, earlier sweeps included
    lesson: str = ""

    @property
    def id(self) -> str:
        return f"{self.run_id}:{self.failure.name}"


class LeftOut(Struct, frozen=True):
    run_id: str
    failure: str
    reason: str


class Sweep(Struct, frozen=True):
    read: int
    unreadable: int
    kept: tuple[Candidate, ...]
    left_out: tuple[LeftOut, ...]


def sweep(archive: Archive, since: float, most: int, ledger: Path | None, judge: str | None) -> Sweep:
    with remembering("sweep") as remembered:
        # Each ledger has its own memory, so that a look without one takes nothing from it.
        key = str(ledger.resolve()) if ledger else ""
        try:
            seen = msgspec.convert(remembered.get(key, {}), dict[str, Seen])
        except msgspec.ValidationError:
            seen = {}
        found, read, unreadable = _read_new(archive, since, seen)
        kept, left_out = _shortlist(found, seen, most, judge, needs_cost=ledger is not None)
        if ledger:
            add_to_ledger(ledger, [_lesson(it) for it in kept], [(it.run_id, it.failure, it.reason) for it in left_out])
        oldest = min(since, time.time() - _REMEMBERED_SECONDS)
        remembered[key] = msgspec.to_builtins({name: it for name, it in seen.items() if it.touched >= oldest})
    return Sweep(read, unreadable, tuple(kept), tuple(left_out))


def _read_new(archive: Archive, since: float, seen: dict[str, Seen]) -> tuple[list[Candidate], int, int]:
    """One run at a time, since a day's transcripts need not fit in memory. Each is added to `seen`."""
    found: list[Candidate] = []
    longest: list[Candidate] = []
    read = unreadable = 0
    for files in archive.newest_first():
        if files.touched < since or (files.id in seen and seen[files.id].touched == files.touched):
            continue
        runs, unread = read_all(archive, [files], "all")
        unreadable += unread - len(archive.unreadable)
        for run in runs if not live_among(runs, archive) else ():
            failures = [it for it in failures_in(run) if it.severity != "low"] or list(_bare_failure(run))
            seconds, tool_calls = (
                (run.ended or 0) - (run.started or run.ended or 0),
                sum(len(it.tools) for it in run.attempts),
            )
            seen[run.id] = Seen(run.touched, run.name, seconds, tool_calls, tuple(it.name for it in failures))
            day = date.fromtimestamp(run.ended or run.touched).isoformat()
            found += [Candidate(run.id, run.name, day, failure) for failure in failures]
            longest += [Candidate(run.id, run.name, day, it) for it in _longest_attempt(run)]
            read += 1
    found += [outlier for candidate in longest for outlier in _as_outlier(candidate, seen)]
    return found, read, unreadable + len(archive.unreadable)


def _bare_failure(run: Run) -> Iterator[Failure]:
    if not run.finished:
        what = f"The script threw: {mask(run.error)[:200]}" if run.error else "It did not come to its end."
        lost = sum(attempt.tokens for attempt in run.attempts if not attempt.completed)
        yield Failure("script-error" if run.error else "unfinished", "medium", what, "", "", "", 0, lost_tokens=lost)


def _longest_attempt(run: Run) -> Iterator[Failure]:
    pairs = [(call, attempt) for call in run.calls for attempt in call.attempts]
    for call, attempt in sorted(pairs, key=lambda pair: (pair[1].seconds, len(pair[1].tools)))[-1:]:
        quote, spot = last_trace(attempt)
        yield Failure("outlier", "medium", "", call.name, mask(quote)[:QUOTE_LENGTH], spot.file, spot.line)


def _as_outlier(candidate: Candidate, seen: dict[str, Seen]) -> Iterator[Candidate]:
    own = seen[candidate.run_id]
    peers = [it for it in seen.values() if it.name == own.name and it is not own]
    for measure, noticeable in _NOTICEABLE.items() if len(peers) >= _PEERS_NEEDED else ():
        usual, ours = median(getattr(it, measure) for it in peers), getattr(own, measure)
        if ours >= max(_FACTOR * usual, noticeable):
            took, usually = (duration(it) if measure == "seconds" else f"{it:.0f} tool calls" for it in (ours, usual))
            lost = max(round(own.seconds - median(it.seconds for it in peers)), 0)
            yield replace(
                candidate,
                failure=replace(candidate.failure, what=f"It took {took}, not the usual {usually}.", lost_seconds=lost),
            )
            return


def _shortlist(
    found: list[Candidate], seen: dict[str, Seen], most: int, judge: str | None, needs_cost: bool
) -> tuple[list[Candidate], list[LeftOut]]:
    ranked = [replace(it, runs=max(sum(it.failure.name in run.failures for run in seen.values()), 1)) for it in found]
    ranked.sort(
        key=lambda it: (-RANK[it.failure.severity], -it.runs, -it.failure.lost_tokens, -it.failure.lost_seconds)
    )
    best: dict[str, Candidate] = {}
    reasons: dict[str, str] = {}
    for it in ranked:
        failure = it.failure
        if failure.name in best:
            reasons[it.id] = f"{best[failure.name].run_id} stands for the same failure"
        elif needs_cost and not (failure.lost_tokens or failure.lost_seconds or failure.severity == "high"):
            reasons[it.id] = "it cost no time, tokens or work that can be seen"
        else:
            best[failure.name] = replace(
                it, lesson=lesson_for(failure.name) or f"Look at it with rescue show {it.run_id}"
            )
    kept = {it.id: it for it in best.values()}
    if judge:
        lessons, dropped = weigh(judge, {name: it.failure for name, it in kept.items()})
        kept = {name: replace(kept[name], lesson=lesson or kept[name].lesson) for name, lesson in lessons.items()}
        reasons |= dropped
    reasons |= dict.fromkeys(list(kept)[most:], f"it ranks below the first {most}")
    return list(kept.values())[:most], [
        LeftOut(it.run_id, it.failure.name, reasons[it.id]) for it in ranked if it.id in reasons
    ]


def cost_of(candidate: Candidate) -> str:
    failure = candidate.failure
    costs = [count(failure.attempts, "attempt"), *[f"{failure.lost_tokens:,} tokens"] * bool(failure.lost_tokens)]
    costs += [duration(failure.lost_seconds)] * bool(failure.lost_seconds)
    return ", ".join(costs) + f"; seen in {candidate.runs} runs" * (candidate.runs > 1)


def _lesson(it: Candidate) -> Lesson:
    failure = it.failure
    return Lesson(
        failure.severity, failure.name, it.run_id, it.name, it.day, failure.what, failure.quote, cost_of(it), it.lesson
    )
