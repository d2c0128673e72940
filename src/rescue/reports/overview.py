"""Many runs at a glance, and which of them a command means when none is named. It reads little of each."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import asdict

from rescue.claude.locate import Archive, RunFiles
from rescue.claude.paths import checkout_root
from rescue.claude.runs.read import read_run
from rescue.claude.runs.sources import Depth
from rescue.claude.runs.turns import with_own_turns
from rescue.errors import RescueError
from rescue.journal.chain import lineage
from rescue.journal.model import Run
from rescue.journal.standing import Standing, Verdict
from rescue.reports.sessions import sessions_in
from rescue.reports.standing import standings_of

# Of one run in its chain, worst first. A continued run has a rescue that has not finished, which stands for it.
Status = Literal["interrupted", "planned", "live", "continued", "rescued", "clean"]
_STATUS_OF_THE_NEWEST: dict[Verdict, Status] = {
    "waiting": "live",
    "gave_up": "interrupted",
    "interrupted": "interrupted",
    "planned": "planned",
    "being_finished": "live",
    "live": "live",
    "redone": "rescued",
}
_WORST_FIRST = get_args(Status)


class Summary(Standing, frozen=True, kw_only=True):
    """One run, with the standing of its chain. Only `run_id` and `status` are the run's own."""

    status: Status
    next: str  # the command of `next_step`

    @property
    def is_the_newest(self) -> bool:
        return self.run_id == self.chain[-1]

    @property
    def needs_attention(self) -> bool:
        return self.status in ("interrupted", "planned")

    @property
    def is_open(self) -> bool:
        return self.needs_attention or self.status == "live"


class Overview(Struct):
    runs: list[Summary] = []  # worst first
    unreadable: int = 0


def read_all(
    archive: Archive, chosen: Iterable[RunFiles], depth: Depth, own_turns: bool = False
) -> tuple[list[Run], int]:
    """Return the runs that could be read, and a count of the files that could not."""
    runs = []
    unreadable = len(archive.unreadable)
    for files in chosen:
        try:
            run = read_run(files, depth)
        except RescueError:
            unreadable += 1
            continue
        if own_turns:
            run = with_own_turns(run, files)
        runs.append(run)
        unreadable += sum(damage.is_unreadable_file for damage in run.damage)
    return runs, unreadable


def with_ancestors(runs: list[Run], archive: Archive) -> list[Run]:
    """Add the runs that these continue, since a chain is judged as a whole."""
    found = list(runs)
    known = {run.id for run in runs}
    for run in found:  # the list grows, and so grandparents are found too
        if run.continues in archive.runs and run.continues not in known:
            known.add(run.continues)
            parents, _ = read_all(archive, [archive.runs[run.continues]], "endings")
            found += parents
    return found


def is_here(folder: str, root: Path) -> bool:
    return bool(folder) and (folder + os.sep).startswith(f"{root}{os.sep}")


def overview(archive: Archive, since: float = 0.0, chosen: Iterable[RunFiles] | None = None) -> Overview:
    if chosen is None:
        chosen = archive.runs.values()
    if since:  # a rescue is newer than its run, so a cut by time never hides one
        chosen = [files for files in chosen if files.touched >= since]
    runs, unreadable = read_all(archive, chosen, "endings")

    chosen_ids = {run.id for run in runs}
    summaries = []
    for summary in _summaries(with_ancestors(runs, archive), archive):
        did_nothing = summary.finished and not summary.calls
        if summary.run_id in chosen_ids and not did_nothing:
            summaries.append(summary)
    return Overview(sorted(summaries, key=_worst_first), unreadable)


def summary_of(archive: Archive, files: RunFiles) -> Summary:
    """Return one run, seen with the rest of its chain."""
    return next(summary for summary in summaries_of_chain(archive, files) if summary.run_id == files.id)


def summaries_of_chain(archive: Archive, files: RunFiles) -> list[Summary]:
    """Return each run of the chain, oldest first."""
    return _summaries([read_run(member, "endings") for member in lineage(archive, files)], archive)


def _summaries(runs: list[Run], archive: Archive) -> list[Summary]:
    summaries = []
    for standing in standings_of(runs, archive):
        for run_id in standing.chain:
            fields = asdict(standing)
            fields["run_id"] = run_id
            summaries.append(Summary(**fields, status=_status_of(run_id, standing), next=standing.next_step.command))
    return summaries


def _status_of(run_id: str, standing: Standing) -> Status:
    if run_id != standing.run_id:
        return "rescued" if standing.is_settled else "continued"
    if standing.finished:
        return "clean"
    return _STATUS_OF_THE_NEWEST[standing.verdict]


def _worst_first(summary: Summary) -> tuple[object, ...]:
    share_lost = 0.0
    if summary.needs_attention and summary.calls:
        share_lost = (summary.calls - summary.completed) / summary.calls
    return _WORST_FIRST.index(summary.status), not summary.worktrees_at_risk, -share_lost, -summary.ended


def or_newest(run: str | None, preferred: Callable[[Summary], bool] = lambda _: True) -> str:
    """Return `run`, or without one the newest preferred run of this repository, or failing that its newest."""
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
    return max(ours, key=lambda summary: (preferred(summary), summary.ended, summary.is_the_newest)).run_id


def or_newest_session(run: str | None) -> str:
    """Do as `or_newest`, but in a repository with no run return its newest session."""
    try:
        return or_newest(run)
    except RescueError:
        root = checkout_root(Path.cwd())
        for session in sessions_in(Archive()):
            if is_here(session.folder, root):
                return session.run_id
        raise


def was_planned(run: Summary) -> bool:
    return run.status in ("planned", "continued", "rescued") or run.verdict in ("gave_up", "being_finished")
