"""Rank the new runs that struggled. Fit for cron: a run counts as seen only once its outcome is safe."""

import subprocess
import time
from datetime import date
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.locate import Archive, RunFiles
from rescue.claude.paths import checkout_root
from rescue.inventory.liveness import live_among
from rescue.journal.model import Attempt, Run
from rescue.reports.overview import read_all
from rescue.reports.retro.evidence import candidates_in
from rescue.reports.retro.failures import CaughtFailure, failure_of_whole_run, failures_in
from rescue.reports.retro.judge import Judge
from rescue.reports.retro.ledger import add_to_ledger, filed_in
from rescue.reports.retro.outliers import confirmed_outliers, possible_outlier, seconds_at_work
from rescue.reports.retro.shortlist import Candidate, LeftOut, Seen, shortlist_by_judge, shortlist_by_rules
from rescue.support.documents import to_json
from rescue.support.grouping import grouped
from rescue.support.secrets import mask
from rescue.support.state import remembering
from rescue.support.subprocesses import run_within
from rescue.support.text import one_line

_REMEMBERED_SECONDS = 90 * 86_400
_NOTIFY_SECONDS = 60


class Sweep(Struct, frozen=True):
    read: int  # runs
    unreadable: int  # files
    kept: tuple[Candidate, ...]
    left_out: tuple[LeftOut, ...]
    waiting: int  # candidates, for the next sweep's judge
    filed: int  # of those kept, how many the ledger did not have


def sweep(archive: Archive, since: float, most: int, ledger: Path | None, judge: Judge | None) -> Sweep:
    with remembering("sweep") as remembered:
        # Each ledger has its own memory, so that a look without one takes nothing from it.
        key = str(ledger.resolve()) if ledger else ""
        seen = _parse_seen(remembered.get(key, {}))

        reader = _Reader(seen, has_judge=judge is not None)
        reader.read_new_runs(archive, since)
        candidates = reader.candidates()
        if judge:
            kept, left_out, waiting = shortlist_by_judge(candidates, seen.values(), most, judge, filed_in(ledger))
            _note_what_was_judged(seen, candidates, waiting)
        else:
            kept, left_out, waiting = shortlist_by_rules(candidates, seen.values(), most, ledger is not None)
        filed = add_to_ledger(ledger, kept, left_out) if ledger else 0

        oldest = min(since, time.time() - _REMEMBERED_SECONDS)
        recent = {run_id: run for run_id, run in seen.items() if run.touched >= oldest}
        remembered[key] = msgspec.to_builtins(recent)
    return Sweep(reader.runs_read, reader.unreadable_files, tuple(kept), tuple(left_out), len(waiting), filed)


def notify(command: str, swept: Sweep) -> str:
    """Run the person's command with the sweep as JSON on stdin. Return what went wrong with it, if anything."""
    report = f"{to_json(swept)}\n".encode()
    try:
        done = run_within(_NOTIFY_SECONDS, command, report, shell=True, stdout=subprocess.DEVNULL)
    except subprocess.TimeoutExpired:
        return f"--notify gave no answer in {_NOTIFY_SECONDS} s."
    if done.returncode:
        return f"--notify failed with status {done.returncode}: {one_line(mask(done.stderr))}"
    return ""


def _parse_seen(stored: object) -> dict[str, Seen]:
    try:
        return msgspec.convert(stored, dict[str, Seen])
    except msgspec.ValidationError:
        return {}


def _note_what_was_judged(seen: dict[str, Seen], candidates: list[Candidate], waiting: list[Candidate]) -> None:
    waiting_by_run = grouped(waiting, lambda candidate: candidate.run_id)
    for run_id, own in grouped(candidates, lambda candidate: candidate.run_id).items():
        waiting_keys = {candidate.key for candidate in waiting_by_run.get(run_id, [])}
        settled = [candidate.key for candidate in own if candidate.key not in waiting_keys]
        run = seen[run_id]
        seen[run_id] = replace(run, judged=(*(run.judged or ()), *settled), waiting=len(waiting_keys))


class _Reader:
    """Reads one run at a time, since a day's transcripts need not fit in memory, and adds each to `seen`."""

    def __init__(self, seen: dict[str, Seen], has_judge: bool) -> None:
        self.seen = seen
        self.has_judge = has_judge
        self.runs_read = 0
        self.unreadable_files = 0
        self._failed: list[Candidate] = []
        self._possible_outliers: list[Candidate] = []

    def read_new_runs(self, archive: Archive, since: float) -> None:
        for files in sorted(archive.with_whole_sessions(), key=lambda files: -files.last_activity):
            if not self._is_due(files, since):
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
        """Return all that no judge has settled. An outlier can be told only once all its peers are read."""
        candidates = self._failed + confirmed_outliers(self._possible_outliers, self.seen)
        return [it for it in candidates if it.key not in (self.seen[it.run_id].judged or ())]

    def _is_due(self, files: RunFiles, since: float) -> bool:
        known = self.seen.get(files.id)
        if self.has_judge and known and known.waiting:
            return True
        if files.last_activity < since:
            return False
        if not known or known.touched != files.last_activity:
            return True
        return self.has_judge and known.judged is None

    def _add(self, run: Run) -> None:
        if self.has_judge:
            failures = candidates_in(run)
        else:
            failures = [failure for failure in failures_in(run) if failure.severity != "low"]
        if not run.lost_nothing and all(failure.severity == "low" for failure in failures):
            failures.append(failure_of_whole_run(run))
        self.seen[run.id] = self._summary(run, failures)
        self.runs_read += 1

        name = mask(run.name)
        day = date.fromtimestamp(run.ended or run.touched).isoformat()
        self._failed += [Candidate(run.id, name, day, failure) for failure in failures]
        if outlier := possible_outlier(run):
            self._possible_outliers.append(Candidate(run.id, name, day, outlier))

    def _summary(self, run: Run, failures: list[CaughtFailure]) -> Seen:
        agents: list[Attempt] = []
        for call in run.calls:
            if call.origin != "turn":
                agents += call.attempts
        summary = Seen(
            touched=run.touched,
            name=run.name,
            seconds=seconds_at_work(agents),
            tool_calls=sum(len(attempt.tools) for attempt in agents),
            failures=tuple(dict.fromkeys(failure.name for failure in failures)),
            project=str(checkout_root(Path(run.cwd.replace("\0", "")))) if run.cwd else "",
        )
        known = self.seen.get(run.id, summary)
        if self.has_judge:
            return replace(summary, judged=known.judged or ())
        # What has changed since a judge last saw it waits for one too.
        return replace(summary, judged=known.judged, waiting=known.waiting or int(known.judged is not None))
