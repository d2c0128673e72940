"""Rank the new runs that struggled. Fit for cron: a run counts as seen only once its outcome is safe."""

import time
from datetime import date
from pathlib import Path

import msgspec
from msgspec.structs import replace

from rescue.inventory.liveness import live_among
from rescue.journal.locate import Archive
from rescue.journal.model import Run
from rescue.planner.findings.model import BY_WORDING, CATALOGUE
from rescue.reports.overview import read_all
from rescue.reports.retro.failures import Failure, failures_in
from rescue.reports.retro.ledger import Filing, add_to_ledger, filed_in
from rescue.reports.retro.model import Candidate, Seen, Sweep
from rescue.reports.retro.outliers import confirmed_outlier, possible_outlier, seconds_at_work, usual_by_name
from rescue.reports.retro.shortlist import shortlist
from rescue.support.secrets import mask
from rescue.support.state import remembering
from rescue.support.text import count, duration

_REMEMBERED_SECONDS = 90 * 86_400


def sweep(archive: Archive, since: float, most: int, ledger: Path | None, judge: str | None) -> Sweep:
    with remembering("sweep") as remembered:
        # Each ledger has its own memory, so that a look without one takes nothing from it.
        key = str(ledger.resolve()) if ledger else ""
        seen = _parse_seen(remembered.get(key, {}))

        reader = _Reader(seen, has_judge=bool(judge))
        reader.read_new_runs(archive, since)
        kept, left_out = shortlist(
            reader.candidates(), seen.values(), most, judge, filed_in(ledger) if ledger else None
        )
        if ledger:
            add_to_ledger(ledger, [_lesson(candidate) for candidate in kept], left_out)

        oldest = min(since, time.time() - _REMEMBERED_SECONDS)
        recent = {run_id: run for run_id, run in seen.items() if run.touched >= oldest}
        remembered[key] = msgspec.to_builtins(recent)
    return Sweep(reader.runs_read, reader.unreadable_files, tuple(kept), tuple(left_out))


def cost_of(candidate: Candidate) -> str:
    failure = candidate.failure
    cost = count(failure.attempts, "attempt")
    if failure.lost_tokens:
        cost += f", {failure.lost_tokens:,} tokens"
    if failure.lost_seconds:
        cost += f", {duration(failure.lost_seconds)}"
    if candidate.runs > 1:
        cost += f"; seen in {candidate.runs} runs"
    return cost


def _parse_seen(stored: object) -> dict[str, Seen]:
    try:
        return msgspec.convert(stored, dict[str, Seen])
    except msgspec.ValidationError:
        return {}


class _Reader:
    """It holds one run at a time, since a day's transcripts need not fit in memory. Each is added to `seen`."""

    def __init__(self, seen: dict[str, Seen], has_judge: bool) -> None:
        self.seen = seen
        self.has_judge = has_judge
        self.runs_read = 0
        self.unreadable_files = 0
        self._failed: list[Candidate] = []
        self._possible_outliers: list[Candidate] = []

    def read_new_runs(self, archive: Archive, since: float) -> None:
        for files in sorted(archive.with_whole_sessions(), key=lambda files: -files.last_activity):
            unchanged = files.id in self.seen and self.seen[files.id].touched == files.last_activity
            if unchanged or files.last_activity < since:
                continue
            runs, unreadable = read_all(archive, [files], "all", own_turns=True)
            runs = [run for run in runs if run.calls or run.id in archive.runs]
            # Each reading counts the archive's own unreadable files again, so they are added once, below.
            self.unreadable_files += unreadable - len(archive.unreadable)
            if not live_among(runs, archive):
                for run in runs:
                    self._add(run)
        self.unreadable_files += len(archive.unreadable)

    def candidates(self) -> list[Candidate]:
        """An outlier can be told only once all its peers are read."""
        candidates = list(self._failed)
        usual = usual_by_name(self.seen.values())
        for candidate in self._possible_outliers:
            outlier = confirmed_outlier(candidate.failure, self.seen[candidate.run_id], usual)
            if outlier:
                candidates.append(replace(candidate, failure=outlier))
        return candidates

    def _add(self, run: Run) -> None:
        failures = _notable_failures(run, self.has_judge)
        self.seen[run.id] = _summary(run, failures)
        self.runs_read += 1

        day = date.fromtimestamp(run.ended or run.touched).isoformat()
        for failure in failures:
            self._failed.append(Candidate(run.id, run.name, day, failure))
        if outlier := possible_outlier(run):
            self._possible_outliers.append(Candidate(run.id, run.name, day, outlier))


def _notable_failures(run: Run, has_judge: bool) -> list[Failure]:
    """What rests on wording alone is put to a judge at its full severity, and is kept only if the judge agrees."""
    failures = []
    for failure in failures_in(run):
        if has_judge and failure.name in BY_WORDING:
            failures.append(replace(failure, severity=CATALOGUE[failure.name]))
        elif failure.severity != "low":
            failures.append(failure)
    if not failures and not run.lost_nothing:
        return [_failure_of_whole_run(run)]
    return failures


def _failure_of_whole_run(run: Run) -> Failure:
    """For a run that did not finish although no attempt shows why."""
    if run.error:
        name = "script-error"
        what = f"The script threw: {mask(run.error)[:200]}"
    else:
        name = "unfinished"
        what = "It did not come to its end."
    lost_tokens = sum(attempt.tokens for attempt in run.attempts if not attempt.completed)
    return Failure(name, "medium", what, label="", quote="", file="", line=0, lost_tokens=lost_tokens)


def _summary(run: Run, failures: list[Failure]) -> Seen:
    agents = [attempt for call in run.calls if call.origin != "turn" for attempt in call.attempts]
    return Seen(
        touched=run.touched,
        name=run.name,
        seconds=seconds_at_work(agents),
        tool_calls=sum(len(attempt.tools) for attempt in agents),
        failures=tuple(failure.name for failure in failures),
    )


def _lesson(candidate: Candidate) -> Filing:
    return Filing(
        severity=candidate.failure.severity,
        failure=candidate.failure.name,
        run_id=candidate.run_id,
        name=candidate.name,
        day=candidate.day,
        what=candidate.failure.what,
        quote=candidate.failure.quote,
        cost=cost_of(candidate),
        lesson=candidate.lesson,
    )
