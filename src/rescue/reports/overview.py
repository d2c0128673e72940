"""Many runs at a glance, and which of them a command means when none is named. It reads little of each."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.api_errors import why_it_is_a_gap
from rescue.claude.locate import Archive, RunFiles, modified
from rescue.claude.paths import WORKTREES, checkout_root, plan_folder
from rescue.claude.runs.launches import first_folder_of
from rescue.claude.runs.read import read_run
from rescue.claude.runs.sources import Depth
from rescue.claude.runs.turns import with_own_turns
from rescue.errors import RescueError
from rescue.generator import names
from rescue.inventory.liveness import live_among, standstill_of
from rescue.journal.chain import lineage
from rescue.journal.finishes import finishes_at_work
from rescue.journal.model import Cause, Run
from rescue.planner.what_is_left import is_finished
from rescue.support.text import count, one_line

# What `list` files a run under, worst first. A continued run has a rescue that has not finished, which stands for it.
Heading = Literal["interrupted", "planned", "live", "continued", "rescued", "clean"]
_NEXT_COMMAND: dict[Heading, str] = {
    "interrupted": "plan",
    "planned": "finish",
    "live": "watch",
    "continued": "status",
    "rescued": "status",
    "clean": "show",
}
_NEED_ATTENTION = ("interrupted", "planned")


class Summary(Struct, frozen=True):
    run_id: str
    kind: str
    name: str
    folder: str
    status: Heading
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
        return self.status in _NEED_ATTENTION

    @property
    def is_open(self) -> bool:
        return self.needs_attention or self.status == "live"


class Overview(Struct):
    runs: list[Summary] = []  # worst first
    unreadable: int = 0


def read_all(
    archive: Archive, chosen: Iterable[RunFiles], depth: Depth, own_turns: bool = False
) -> tuple[list[Run], int]:
    """The runs that could be read, and a count of the files that could not."""
    runs = []
    unreadable = len(archive.unreadable)
    for files in chosen:
        try:
            run = read_run(files, depth)
        except RescueError:
            unreadable += 1
        else:
            runs.append(with_own_turns(run, files) if own_turns else run)
            unreadable += sum(damage.is_unreadable_file for damage in run.damage)
    return runs, unreadable


def is_here(folder: str, root: Path) -> bool:
    return bool(folder) and (folder + os.sep).startswith(f"{root}{os.sep}")


def overview(archive: Archive, since: float = 0.0, chosen: Iterable[RunFiles] | None = None) -> Overview:
    if chosen is None:
        chosen = archive.runs.values()
    if since:  # a rescue is newer than its run, so a cut by time never hides one
        chosen = [files for files in chosen if files.touched >= since]
    runs, unreadable = read_all(archive, chosen, "endings")
    summaries = _summaries(runs, archive)
    worth_listing = [summary for summary in summaries if summary.calls or summary.status != "clean"]
    return Overview(sorted(worth_listing, key=_worst_first), unreadable)


def summary_of(archive: Archive, files: RunFiles) -> Summary:
    """One run, seen with the rest of its chain."""
    return next(summary for summary in summaries_of_chain(archive, files) if summary.run_id == files.id)


def summaries_of_chain(archive: Archive, files: RunFiles) -> list[Summary]:
    return _summaries([read_run(member, "endings") for member in lineage(archive, files)], archive)


def _summaries(runs: list[Run], archive: Archive) -> list[Summary]:
    live = live_among(runs, archive)
    at_work = {run_id: activity for activity in finishes_at_work() for run_id in activity.runs}
    summaries = []
    for family in _families(runs):
        newest = family[-1]
        finished = newest.id not in live and is_finished(newest, archive)
        for run in family:
            summaries.append(_summary(run, _heading_for(run, newest, run.id in live, finished), newest))
        activity = next((at_work[run.id] for run in family if run.id in at_work), None)
        if activity and activity.has_taken_over and not finished:
            status = f"rescue status {newest.id}"
            summaries[-1] = replace(summaries[-1], status="live", reason=activity.sentence, next=status)
    return summaries


def _families(runs: list[Run]) -> Iterable[list[Run]]:
    """The runs of each chain, oldest first."""
    parents = {run.id: run.continues for run in runs}
    families: dict[str, list[Run]] = {}
    for run in sorted(runs, key=lambda run: (bool(run.continues), run.started or run.touched)):
        ancestors = [run.id]
        while (parent := parents.get(ancestors[-1])) and parent not in ancestors:
            ancestors.append(parent)
        families.setdefault(ancestors[-1], []).append(run)
    return families.values()


def _heading_for(run: Run, newest: Run, live: bool, chain_is_finished: bool) -> Heading:
    if live:
        return "live"
    if run is not newest:
        return "rescued" if chain_is_finished else "continued"
    if chain_is_finished:
        return "clean"
    if os.path.exists(plan_folder(run.cwd, run.id) / names.PLAN):
        return "planned"
    return "interrupted"


def _worst_first(summary: Summary) -> tuple[object, ...]:
    share_lost = 0.0
    if summary.needs_attention and summary.calls:
        share_lost = (summary.calls - summary.completed) / summary.calls
    return get_args(Heading).index(summary.status), not summary.worktrees_at_risk, -share_lost, -summary.ended


def main_cause(run: Run) -> Cause:
    causes = Counter(call.cause for call in run.gaps if call.cause)
    if causes:
        return causes.most_common(1)[0][0]
    if run.error:
        return "script_error"
    return "" if run.over else "process_killed"


def _summary(run: Run, heading: Heading, newest: Run) -> Summary:
    completed = sum(call.completed for call in run.calls)
    calls = completed + len(run.gaps)
    at_risk = 0
    if heading == "live":
        reason = f"{completed} of {count(calls, 'call')} done so far"
        if standstill := standstill_of(run):
            reason += f"; {standstill}"
    elif heading == "clean":
        reason = f"{count(completed, 'call')} completed"
    elif heading in _NEED_ATTENTION:
        reason = _what_went_wrong(run, calls)
        at_risk = _worktrees_of_gaps(run)
        if at_risk:
            reason += f"; {count(at_risk, 'worktree')} left"
    else:
        reason = f"{heading} by {newest.id}"
    return Summary(
        run_id=run.id,
        kind=run.kind,
        name=run.name,
        folder=run.cwd,
        status=heading,
        reason=reason,
        next=f"rescue {_NEXT_COMMAND[heading]} {run.id}",
        ended=run.ended or run.touched,
        calls=calls,
        completed=completed,
        cause=main_cause(run),
        worktrees_at_risk=at_risk,
        resets_at=run.resets_at,
    )


def _worktrees_of_gaps(run: Run) -> int:
    worktrees = {attempt.worktree for call in run.gaps for attempt in call.attempts if attempt.worktree}
    folder = checkout_root(Path(run.cwd)) / WORKTREES if worktrees else Path()
    return sum(os.path.isdir(folder / name) for name in worktrees)


def _what_went_wrong(run: Run, calls: int) -> str:
    if run.error and main_cause(run) != "stall":  # the watchdog ends a call with a throw
        return f"the script threw: {one_line(run.error, 60)}"
    if not calls and not run.cut_short:
        return "its evidence is empty or unreadable"
    if not run.gaps:
        return "it ended before the script did"
    started = [call for call in run.gaps if call.standing]
    words, with_that_cause = Counter(map(why_it_is_a_gap, started or run.gaps)).most_common(1)[0]
    reason = f"{with_that_cause} of {count(calls, 'call')} {words}"
    if len(run.gaps) > with_that_cause:
        reason += f", {len(run.gaps) - with_that_cause} more unfinished"
    return reason


class Session(Struct, frozen=True):
    run_id: str
    folder: str
    ended: float
    next: str


def sessions_in(archive: Archive, since: float = 0.0) -> Iterator[Session]:
    """Newest first."""
    for ended, path in sorted(((modified(path), Path(path)) for path in archive.sessions), reverse=True):
        if ended >= since and not path.name.startswith("agent-"):
            yield Session(path.stem, first_folder_of(path), ended, f"rescue show {path.stem}")


def or_newest(run: str | None, preferred: Callable[[Summary], bool] = lambda _: True) -> str:
    """The newest preferred run of this repository, or failing that its newest."""
    if run is not None:
        return run
    archive = Archive()
    archive.require_runs()
    root = checkout_root(Path.cwd())
    ours = [summary for summary in overview(archive).runs if is_here(summary.folder, root)]
    if not ours:
        raise RescueError(
            f"No run was launched in {root}.\nGo to its repository, or name it: `rescue list --all` shows the ids."
        )
    return max(ours, key=lambda summary: (preferred(summary), summary.ended)).run_id


def or_newest_session(run: str | None) -> str:
    """For commands that can read a whole session: in a repository with no run, its newest session."""
    try:
        return or_newest(run)
    except RescueError:
        root = checkout_root(Path.cwd())
        for session in sessions_in(Archive()):
            if is_here(session.folder, root):
                return session.run_id
        raise


def was_planned(run: Summary) -> bool:
    return run.status in ("planned", "continued", "rescued")
