"""What a session is told at its start, once each: that a run was interrupted, or that the guard gave up."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from rescue.claude.locate import Archive, RunFiles, config_folder, project_name
from rescue.claude.paths import checkout_root
from rescue.finish import armed
from rescue.support.state import recall, remembering

if TYPE_CHECKING:
    from rescue.reports.overview import Summary

# For each run this holds _TOLD, or the time of its files when there was nothing to tell.
_MEMORY = "announced"
_TOLD = "told"
_LOOK_BACK_SECONDS = 30 * 86_400  # as long as Claude Code keeps transcripts
_READ_AT_ONCE = 40  # newest first; the rest wait for the next session


def news(cwd: str) -> list[str]:
    """Return the lines for the start of a session, and pick up each guard that a reboot has cut off."""
    if open_runs := armed.open_runs():
        _pick_up(open_runs, cwd)
    lines = [line for original_id in armed.take_news() if (line := _why_the_guard_gave_up(original_id))]
    root = checkout_root(Path(cwd))
    archive = Archive(project_prefix=project_name(root)[:150])
    if (unseen := _unseen_runs(archive)) and (line := _announce(archive, unseen[:_READ_AT_ONCE], root)):
        lines.append(line)
    return lines


def _pick_up(open_runs: dict[str, armed.Followed], cwd: str) -> None:
    from rescue.plugin.after_launch import pick_up_the_guard
    from rescue.support.system import is_locked

    for run_id, followed in open_runs.items():
        is_of_this_account = followed.get("config") == str(config_folder())
        if is_of_this_account and Path(followed["root"]).is_dir() and not is_locked(armed.file_of(run_id, ".lock")):
            pick_up_the_guard(run_id, followed, cwd)


def _why_the_guard_gave_up(original_id: str) -> str:
    from rescue.reports.overview import summary_of
    from rescue.support.text import one_line

    archive = Archive()
    if original_id not in archive.runs:
        return ""
    run = summary_of(archive, archive.runs[original_id])
    if not run.outcome or not run.outcome.stopped:  # it has gone on since
        return ""
    with remembering(_MEMORY) as seen:
        seen |= dict.fromkeys(run.chain, _TOLD)
    where = one_line(Path(run.folder).name, 40)
    return f"rescue: {one_line(run.name, 40)} in {where}: {one_line(run.reason, 500)}. Next: {run.next}"


def _unseen_runs(archive: Archive) -> list[RunFiles]:
    """Return the recent runs that were never announced and have changed since the last look, newest first."""
    seen = recall(_MEMORY)
    since = time.time() - _LOOK_BACK_SECONDS
    touched_at = {}
    for run_id, files in archive.runs.items():
        if seen.get(run_id) == _TOLD:
            continue
        touched = files.touched
        if touched > since and touched != seen.get(run_id):
            touched_at[run_id] = touched
    newest_first = sorted(touched_at, key=lambda run_id: -touched_at[run_id])
    return [archive.runs[run_id] for run_id in newest_first]


def _announce(archive: Archive, unseen: list[RunFiles], root: Path) -> str:
    from rescue.reports.overview import is_here, overview, summary_of

    runs = overview(archive, chosen=unseen).runs
    waiting = {run.run_id: run for run in runs if run.needs_attention and is_here(run.folder, root)}
    live = {run.run_id for run in runs if run.status == "live"}
    with remembering(_MEMORY) as seen:
        for files in unseen:
            if files.id not in waiting and files.id not in live:
                seen[files.id] = files.touched
        for files in unseen:
            if files.id not in waiting or seen.get(files.id) == _TOLD:
                continue
            seen[files.id] = _TOLD
            if summary_of(archive, files).needs_attention:  # its rescue may have been read in an earlier session
                return _announcement(waiting[files.id])
    return ""


def _announcement(run: "Summary") -> str:
    from rescue.support.text import duration, one_line

    age = duration(time.time() - run.ended)
    what = f"{one_line(run.name, 40)} was interrupted {age} ago ({run.reason})"
    return f"rescue: {what}. Before running it again, see: {run.next}"
