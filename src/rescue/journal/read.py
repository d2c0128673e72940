"""Read one run: its calls, and what can be said of it as a whole."""

import json
import os
import re
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from rescue.journal.calls import read_calls
from rescue.journal.lines import moment
from rescue.journal.locate import RunFiles, project_name
from rescue.journal.model import Attempt, Call, Damage, Run, Script
from rescue.journal.narrowed import CALLS_ARE_MISSING, CUT_SHORT
from rescue.journal.origin import parent_of, read_script
from rescue.journal.paths import split_worktree_path
from rescue.journal.revivals import forks_of, with_revivals
from rescue.journal.session import first_folder_of
from rescue.journal.sources import Depth, Sources, read_sources
from rescue.journal.transcripts.pool import Progress
from rescue.journal.transcripts.reader import read_start
from rescue.support.text import count

# export const meta = { name: 'ship', …
_META_NAME = re.compile(r"""\bmeta\s*=\s*\{.{0,2000}?\bname["']?\s*:\s*["'`]([^"'`\n]+)""", re.DOTALL)


def read_run(
    files: RunFiles, depth: Depth = "all", progress: Progress | None = None, moved_to: Path | None = None
) -> Run:
    """The run that `files` tell of. Views over many runs pass a lesser `depth`, to read less.

    `moved_to` is where its launch folder is now, if that is not where it was.
    """
    run = _as_the_runtime_left_it(read_sources(files, depth), progress)
    if files.pack:
        run = _on_this_machine(run, files.unpacked_for)
    side_runs = [read_run(side_run, "all" if depth == "all" else "gaps") for side_run in files.side_runs]
    forks = forks_of(run.id, [files.pack or "", moved_to or run.cwd]) if run.gaps else []
    return with_revivals(run, side_runs, forks) if side_runs or forks else run


def _on_this_machine(run: Run, launch_dir: str) -> Run:
    """No folder that a pack names is used, even if there is one of that name here."""
    calls = []
    for call in run.calls:
        attempts = {attempt.id: replace(attempt, from_a_pack=True) for attempt in call.attempts}
        standing = attempts[call.standing.id] if call.standing else None
        calls.append(replace(call, attempts=tuple(attempts.values()), standing=standing))
    script = replace(run.script, path="") if run.script else None
    return replace(run, calls=tuple(calls), cwd=launch_dir, script=script)


def _as_the_runtime_left_it(sources: Sources, progress: Progress | None) -> Run:
    files = sources.files
    calls = read_calls(sources, progress)
    attempts = [attempt for call in calls for attempt in call.attempts]
    script = read_script(files, sources.records, sources.launches)
    record = sources.current_record
    args = _args(sources)
    superseded = _superseded_call_ids(sources, calls)
    return Run(
        id=files.id,
        kind="session" if files.plain else "workflow",
        name=_name(sources, script),
        calls=tuple(calls),
        cwd=_launch_folder(sources, attempts),
        sessions=tuple(os.path.basename(session).removesuffix(".jsonl") for session in files.sessions),
        script=script,
        args=None if args is UNSET else json.dumps(args),
        over=_is_over(sources, calls),
        stopped=_status(sources) in ("killed", "stopped"),
        error=_error(sources),
        held_back=record is not None and CALLS_ARE_MISSING in record.logs,
        cut_short=record is not None and CUT_SHORT in record.logs,
        default_model=record.default_model if record else "",
        started=_start_time(sources, attempts),
        ended=_end_time(sources, attempts),
        touched=files.touched,
        resumed=bool(superseded) or _shows_a_resume(sources),
        superseded=superseded,
        continues=parent_of(files, script, sources.launches),
        damage=tuple(sources.damage + _missing_files(sources, attempts, script)),
        result=record.result if record else None,
        args_are_lost=not files.plain and not sources.records and not sources.launches,
    )


def _name(sources: Sources, script: Script | None) -> str:
    record = sources.current_record
    if record and record.workflow_name:
        return record.workflow_name
    if script and (found := _META_NAME.search(script.text)):
        return found[1]
    if not sources.files.plain:
        return "workflow"
    return "subagents" if sources.files.folders else "session"


def _args(sources: Sources) -> Any:
    if sources.current_record:
        return sources.current_record.args
    if sources.last_launch:
        return sources.last_launch.args
    if sources.records:
        return sources.records[-1].args
    return UNSET


def _status(sources: Sources) -> str:
    if sources.current_record:
        return sources.current_record.status
    if sources.last_launch:
        return sources.last_launch.status
    return ""


def _error(sources: Sources) -> str:
    if _status(sources) != "failed":
        return ""
    record = sources.current_record
    if record and record.error:
        return str(record.error)
    return "the script failed"


def _is_over(sources: Sources, calls: list[Call]) -> bool:
    if sources.files.plain:
        # Nothing records the end of plain subagents, so they are over when none is in flight.
        return not any(call.standing and call.standing.ending.returned == "nothing" for call in calls)
    return sources.current_record is not None or bool(_status(sources))


def _start_time(sources: Sources, attempts: list[Attempt]) -> float | None:
    times = [moment(record.start_time) for record in sources.records]
    times += [launch.at for launch in sources.launches]
    times += [attempt.started for attempt in attempts]
    return min(filter(None, times), default=None)


def _end_time(sources: Sources, attempts: list[Attempt]) -> float | None:
    times = [attempt.ended for attempt in attempts]
    if sources.current_record:
        times.append(sources.current_record.ended)
    return max(filter(None, times), default=None)


def _shows_a_resume(sources: Sources) -> bool:
    if sources.journal.launches > 1 or len(sources.launches) > 1:
        return True
    return any(row.cached for row in sources.rows.values())


def _superseded_call_ids(sources: Sources, calls: list[Call]) -> frozenset[str]:
    """A call that the last launch's record does not list was made by an earlier launch only."""
    record = sources.current_record
    if not record or not record.rows:
        return frozenset()
    listed_agents = {row.agent_id for row in record.rows}
    superseded = set()
    for call in calls:
        is_listed = any(attempt.id in listed_agents for attempt in call.attempts)
        if call.attempts and not is_listed:
            superseded.add(call.id)
    return frozenset(superseded)


def _launch_folder(sources: Sources, attempts: list[Attempt]) -> str:
    if sources.last_launch and sources.last_launch.cwd:
        return sources.last_launch.cwd
    if sources.current_record and sources.current_record.cwd:
        return sources.current_record.cwd
    folder = _folder_of_an_agent(sources, attempts)
    worktree = split_worktree_path(folder)
    if worktree and sources.owns_worktree(worktree.name):
        folder = worktree.checkout + worktree.below
    return _named_by_its_project_folder(folder, sources.files) or folder


def _named_by_its_project_folder(agents_folder: str, files: RunFiles) -> str:
    """An agent may have worked below the folder that the session started in, or in a worktree somewhere else."""
    for session in map(Path, files.sessions):
        for folder in (Path(agents_folder), *Path(agents_folder).parents):
            if project_name(folder) == session.parent.name:
                return str(folder)
        if first_folder := first_folder_of(session):
            return first_folder
    return ""


def _folder_of_an_agent(sources: Sources, attempts: list[Attempt]) -> str:
    """An agent with no worktree is preferred, since it worked in the very folder of the launch."""
    folders = [attempt.cwd for attempt in attempts if attempt.cwd]
    isolated_folders = {attempt.cwd for attempt in attempts if attempt.worktree}
    for folder in folders:
        if folder not in isolated_folders:
            return folder
    if folders:
        return folders[0]
    if sources.transcript_paths:  # a quick view may have read none of them
        paths = next(iter(sources.transcript_paths.values()))
        return read_start(Path(paths[0])).cwd
    return ""


def _missing_files(sources: Sources, attempts: list[Attempt], script: Script | None) -> list[Damage]:
    is_workflow = not sources.files.plain
    ended_with_no_agent = sources.records and not sources.rows and not sources.transcript_paths
    lost_transcripts = sum(attempt.id not in sources.transcript_paths for attempt in attempts)

    damage = []
    if is_workflow and not sources.journal.entries and not ended_with_no_agent:
        damage.append(Damage("no_journal", "The journal is missing or empty, so results come from the transcripts."))
    if lost_transcripts:
        message = f"No transcript for {count(lost_transcripts, 'attempt')}: what they did is unknown."
        damage.append(Damage("no_transcript", message))
    if is_workflow and not script:
        damage.append(Damage("no_script", "The script is not in the record, in the main transcript or on disk."))
    return damage
