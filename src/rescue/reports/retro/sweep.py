"""Rank the new runs that struggled. Fit for cron: a run counts as seen only once its outcome is safe."""

import time
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from statistics import median

import msgspec
from msgspec.structs import replace

from rescue.claude.locate import Archive
from rescue.findings.attempts import last_trace
from rescue.findings.check import safe_quote
from rescue.findings.model import BY_WORDING, CATALOGUE
from rescue.inventory.liveness import live_among
from rescue.journal.model import Attempt, Run
from rescue.reports.overview import read_all
from rescue.reports.retro.failures import Failure, failures_in
from rescue.reports.retro.ledger import add_to_ledger, filed_in
from rescue.reports.retro.shortlist import Candidate, Seen, Sweep, shortlist
from rescue.support.grouping import grouped
from rescue.support.secrets import mask
from rescue.support.state import remembering
from rescue.support.text import duration

_REMEMBERED_SECONDS = 90 * 86_400
_FACTOR = 3
_PEERS_NEEDED = 3
_NOTICEABLE_SECONDS = 60
_NOTICEABLE_TOOL_CALLS = 20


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
            add_to_ledger(ledger, kept, left_out)

        oldest = min(since, time.time() - _REMEMBERED_SECONDS)
        recent = {run_id: run for run_id, run in seen.items() if run.touched >= oldest}
        remembered[key] = msgspec.to_builtins(recent)
    return Sweep(reader.runs_read, reader.unreadable_files, tuple(kept), tuple(left_out))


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
        usual = _usual_by_name(self.seen.values())
        for candidate in self._possible_outliers:
            outlier = _confirmed_outlier(candidate.failure, self.seen[candidate.run_id], usual)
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
        if outlier := _possible_outlier(run):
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
    name = "script-error" if run.error else "unfinished"
    what = f"The script threw: {mask(run.error)[:200]}" if run.error else "It did not come to its end."
    lost_tokens = sum(attempt.tokens for attempt in run.attempts if not attempt.completed)
    return Failure(name, "medium", what, label="", quote="", file="", line=0, lost_tokens=lost_tokens)


def _summary(run: Run, failures: list[Failure]) -> Seen:
    agents = [attempt for call in run.calls if call.origin != "turn" for attempt in call.attempts]
    return Seen(
        touched=run.touched,
        name=run.name,
        seconds=_seconds_at_work(agents),
        tool_calls=sum(len(attempt.tools) for attempt in agents),
        failures=tuple(failure.name for failure in failures),
    )


def _possible_outlier(run: Run) -> Failure | None:
    """The run's longest attempt, which is the evidence should the run prove to be an outlier."""
    attempts = [(attempt, call.name) for call in run.calls if call.origin == "recorded" for attempt in call.attempts]
    if not attempts:
        return None

    attempts.sort(key=lambda pair: (pair[0].seconds, len(pair[0].tools)))
    longest, label = attempts[-1]
    quote, spot = last_trace(longest)
    return Failure("outlier", "medium", what="", label=label, quote=safe_quote(quote), file=spot.file, line=spot.line)


def _seconds_at_work(attempts: Iterable[Attempt]) -> float:
    """For how long at least one of them was at work. The pauses between them do not count."""
    total = covered_until = 0.0
    for started, ended in sorted((one.started, one.ended) for one in attempts if one.started and one.ended):
        total += max(ended - max(started, covered_until), 0)
        covered_until = max(covered_until, ended)
    return total


def _usual_by_name(all_runs: Iterable[Seen]) -> dict[str, tuple[float, float]]:
    """The median seconds and tool calls, for each name that enough runs have."""
    by_name = grouped(all_runs, lambda run: run.name)
    return {
        name: (median(run.seconds for run in runs), median(run.tool_calls for run in runs))
        for name, runs in by_name.items()
        if len(runs) > _PEERS_NEEDED
    }


def _confirmed_outlier(possible: Failure, run: Seen, usual: Mapping[str, tuple[float, float]]) -> Failure | None:
    if run.name not in usual:
        return None
    usual_seconds, usual_tool_calls = usual[run.name]
    if run.seconds >= max(_FACTOR * usual_seconds, _NOTICEABLE_SECONDS):
        what = f"It took {duration(run.seconds)}, not the usual {duration(usual_seconds)}."
    elif run.tool_calls >= max(_FACTOR * usual_tool_calls, _NOTICEABLE_TOOL_CALLS):
        what = f"It took {run.tool_calls} tool calls, not the usual {usual_tool_calls:.0f} tool calls."
    else:
        return None
    lost_seconds = max(round(run.seconds - usual_seconds), 0)
    return replace(possible, what=what, lost_seconds=lost_seconds)
