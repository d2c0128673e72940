"""Many runs at a glance. It reads journals, records and the ends of a few transcripts, and replays nothing."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from msgspec import Struct

from rescue.errors import RescueError
from rescue.inventory.processes import live_process, open_sessions
from rescue.journal.locate import Archive, RunFiles
from rescue.journal.model import CAUSE_WORDS, Cause, Run
from rescue.journal.paths import checkout_root
from rescue.journal.read import Depth, read_run
from rescue.text import count, one_line

# interrupted and planned need attention. A continued run has a rescue that has not finished, which stands for it.
Standing = Literal["interrupted", "planned", "live", "continued", "rescued", "clean"]


class Summary(Struct, frozen=True):
    run_id: str
    kind: str
    name: str
    folder: str
    status: Standing
    reason: str
    next: str
    ended: float
    calls: int
    completed: int
    cause: Cause
    worktrees_at_risk: int
    resets_at: float | None

    @property
    def needs_attention(self) -> bool:
        return self.status in ("interrupted", "planned")


@dataclass
class Overview:
    runs: list[Summary] = field(default_factory=list)  # worst first
    unreadable: int = 0


def read_all(archive: Archive, chosen: Iterable[RunFiles], depth: Depth) -> tuple[list[Run], int]:
    """The runs that could be read, and a count of the files that could not."""
    runs, unreadable = [], len(archive.unreadable)
    for files in chosen:
        try:
            runs.append(run := read_run(files, depth))
            unreadable += sum(damage.is_unreadable_file for damage in run.damage)
        except RescueError:
            unreadable += 1
    return runs, unreadable


def is_here(folder: str, root: Path) -> bool:
    return bool(folder) and (folder + os.sep).startswith(f"{root}{os.sep}")


def overview(archive: Archive, since: float = 0.0, chosen: Iterable[RunFiles] | None = None) -> Overview:
    # A rescue is newer than its run, so a cut by time never hides one.
    recent = (it for it in (archive.runs.values() if chosen is None else chosen) if not since or it.touched >= since)
    runs, unreadable = read_all(archive, recent, "endings")
    live = live_among(runs, archive)
    heirs = {run.continues: run for run in sorted(runs, key=lambda run: run.started or run.touched) if run.continues}
    summaries = [_summary(run, _last_heir(run, heirs), run.id in live) for run in runs if run.calls or not run.finished]
    summaries.sort(key=_worst_first)
    return Overview(summaries, unreadable)


def _last_heir(run: Run, heirs: dict[str, Run]) -> Run | None:
    line = [run]
    while (heir := heirs.get(line[-1].id)) and all(heir is not it for it in line):
        line.append(heir)
    return line[-1] if line[1:] else None


def _worst_first(summary: Summary) -> tuple[object, ...]:
    lost = (summary.calls - summary.completed) / (summary.calls or 1) if summary.needs_attention else 0
    order = ("interrupted", "planned", "live", "continued", "rescued", "clean").index(summary.status)
    return order, not summary.worktrees_at_risk, -lost, -summary.ended


def main_cause(run: Run) -> Cause:
    causes = Counter(call.cause for call in run.gaps if call.cause)
    return (
        causes.most_common(1)[0][0] if causes else "script_error" if run.error else "" if run.over else "process_killed"
    )


def _summary(run: Run, heir: Run | None, live: bool) -> Summary:
    gaps, cause = run.gaps, main_cause(run)
    calls = len(gaps) + (completed := sum(call.completed for call in run.calls))
    worktrees = {attempt.worktree for call in gaps for attempt in call.attempts if attempt.worktree}
    root = checkout_root(Path(run.cwd)) if worktrees else ""
    at_risk = sum(os.path.isdir(f"{root}/.claude/worktrees/{name}") for name in worktrees)
    status: Standing
    if live:
        status, reason, command = "live", f"{completed} of {count(calls, 'call')} done so far", "watch"
    elif heir:
        status = "rescued" if heir.finished else "continued"
        reason, command = f"{status} by {heir.id}", "status"
    elif run.finished:
        status, reason, command = "clean", f"{count(calls, 'call')} completed", "show"
    else:
        planned = os.path.exists(f"{run.cwd}/.claude/rescue/{run.id}/plan.json")
        status, command = ("planned", "status") if planned else ("interrupted", "plan")
        reason = _what_went_wrong(run, cause, len(gaps), calls) + f"; {count(at_risk, 'worktree')} left" * bool(at_risk)
    return Summary(
        run_id=run.id,
        kind=run.kind,
        name=run.name,
        folder=run.cwd,
        status=status,
        reason=reason,
        next=f"rescue {command} {run.id}",
        ended=run.ended or run.touched,
        calls=calls,
        completed=completed,
        cause=cause,
        worktrees_at_risk=at_risk if status in ("interrupted", "planned") else 0,
        resets_at=run.resets_at,
    )


def _what_went_wrong(run: Run, cause: Cause, gaps: int, calls: int) -> str:
    if run.error:
        return f"the script threw: {one_line(run.error, 60)}"
    if not gaps:
        return "it ended before the script did" if calls else "its evidence is empty or unreadable"
    same = sum(call.cause == cause for call in run.gaps)
    return f"{same} of {count(calls, 'call')} {CAUSE_WORDS[cause]}" + f", {gaps - same} more unfinished" * (gaps > same)


def live_among(runs: list[Run], archive: Archive) -> set[str]:
    sessions = open_sessions(archive.config)
    unended = [run for run in runs if not run.over]
    git_dirs = {folder: checkout_root(Path(folder)) / ".git" for folder in {run.cwd for run in unended}}
    return {run.id for run in unended if live_process(run, sessions, git_dirs[run.cwd])}
