"""Read one run: its calls, and what can be said of it as a whole."""

import json
import os
import re
from pathlib import Path

from msgspec import UNSET
from msgspec.structs import replace

from rescue.claude.locate import RunFiles, project_name
from rescue.claude.markers import script_copy_name
from rescue.claude.paths import split_worktree_path
from rescue.claude.runs.calls import read_calls
from rescue.claude.runs.launches import RecordedLaunch, first_folder_of, read_launches
from rescue.claude.runs.record import Record, read_records
from rescue.claude.runs.revivals import forks_of, with_revivals
from rescue.claude.runs.sources import CLOCK_SLACK_SECONDS, Depth, Sources, read_sources
from rescue.claude.runs.subagents import continued_session
from rescue.claude.transcripts.pool import Progress
from rescue.claude.transcripts.reader import read_start
from rescue.journal.model import Attempt, Call, Damage, Run, Script, earliest, latest
from rescue.journal.narrowed import CALLS_ARE_MISSING, CUT_SHORT, continued_run
from rescue.support.lines import moment, text_or_empty
from rescue.support.patterns import regex
from rescue.support.text import count

# export const meta = { name: 'ship', …
_META_NAME = regex(r"""\bmeta\s*=\s*\{.{0,2000}?\bname["']?\s*:\s*["'`]([^"'`\n]+)""", re.DOTALL)
# /repo/.claude/rescue/wf_1c9e/narrowed.js, with either kind of slash
_NARROWED_SCRIPT_PATH = regex(r"[/\\]rescue[/\\](?P<run_id>[\w-]+)[/\\](?:launch[/\\])?narrowed\.js$")


def read_run(
    files: RunFiles, depth: Depth = "all", progress: Progress | None = None, moved_to: Path | None = None
) -> Run:
    """Return the run that `files` tell of. Views over many runs pass a lesser `depth`, to read less.

    `moved_to` is where its launch folder is now, if that is not where it was.
    """
    run = _as_the_runtime_left_it(read_sources(files, depth), progress)
    if files.pack:
        run = _on_this_machine(run, files.unpacked_for)
    if depth == "endings":  # a revived agent's own part of its transcript can be longer than the end
        depth = "gaps"
    side_runs = [read_run(side_run, depth) for side_run in files.side_runs]
    forks = []
    if run.gaps:
        forks = forks_of(run.id, [files.pack or "", moved_to or run.cwd])
    if side_runs or forks:
        return with_revivals(run, side_runs, forks)
    return run


def _on_this_machine(run: Run, launch_dir: str) -> Run:
    """Return a packed run without the folders that it names, even if there is one of that name here."""
    calls = []
    for call in run.calls:
        attempts = {attempt.id: replace(attempt, from_a_pack=True) for attempt in call.attempts}
        if call.standing:
            call = replace(call, standing=attempts[call.standing.id])
        calls.append(replace(call, attempts=tuple(attempts.values())))
    if run.script:
        run = replace(run, script=replace(run.script, path=""))
    return replace(run, calls=tuple(calls), cwd=launch_dir)


def _as_the_runtime_left_it(sources: Sources, progress: Progress | None) -> Run:
    files = sources.files
    script = read_script(files, sources.records, sources.launches)
    parent = _parent_of(files, script, sources.launches)
    calls = read_calls(sources, progress, is_a_rescue=bool(parent))
    attempts = [attempt for call in calls for attempt in call.attempts]
    run = Run(
        id=files.id,
        kind="session",
        name=_name(files, script),
        calls=tuple(calls),
        cwd=_launch_folder(sources, attempts),
        sessions=tuple(os.path.basename(session).removesuffix(".jsonl") for session in files.sessions),
        script=script,
        started=earliest(*(attempt.started for attempt in attempts)),
        ended=latest(*(attempt.ended for attempt in attempts)),
        touched=files.touched,
        continues=parent,
        damage=tuple(sources.damage + _missing_files(sources, attempts, script)),
    )
    if files.plain:
        return replace(run, over=_none_is_in_flight(calls), stopped=_only_cancelled_ones_are_left(calls))
    return _as_a_workflow(run, sources)


def _as_a_workflow(run: Run, sources: Sources) -> Run:
    """Add what the record and the launches say of the run as a whole."""
    record = sources.current_record or Record()
    if not sources.current_record and sources.last_launch:
        record.status = sources.last_launch.status
    error = ""
    if record.status == "failed":
        error = str(record.error or "the script failed")
    superseded = _superseded_call_ids(record, run.calls)
    was_launched_again = sources.journal.launches > 1 or len(sources.launches) > 1
    starts = [moment(each.start_time) for each in sources.records] + [launch.at for launch in sources.launches]
    return replace(
        run,
        kind="workflow",
        name=record.workflow_name or run.name,
        args=_args_as_json(sources),
        over=bool(sources.current_record or record.status),
        stopped=record.status in ("killed", "stopped"),
        error=error,
        held_back=CALLS_ARE_MISSING in record.logs,
        cut_short=CUT_SHORT in record.logs,
        default_model=record.default_model,
        started=earliest(run.started, *starts),
        ended=latest(run.ended, record.ended),
        resumed=bool(superseded) or was_launched_again or any(row.cached for row in sources.rows.values()),
        superseded=superseded,
        result=record.result,
        args_are_lost=not sources.records and not sources.launches,
    )


def _name(files: RunFiles, script: Script | None) -> str:
    if script and (found := _META_NAME.search(script.text)):
        return found[1]
    if not files.plain:
        return "workflow"
    if files.folders:
        return "subagents"
    return "session"


def _args_as_json(sources: Sources) -> str | None:
    source = sources.current_record or sources.last_launch or next(reversed(sources.records), None)
    if not source or source.args is UNSET:
        return None
    return json.dumps(source.args)


def _none_is_in_flight(calls: list[Call]) -> bool:
    """Return whether every plain subagent has ended. One that is at work looks like one that was killed."""
    return not any(call.cause == "process_killed" for call in calls)


def _only_cancelled_ones_are_left(calls: list[Call]) -> bool:
    return {call.cause for call in calls if not call.completed} == {"stopped"}


def _superseded_call_ids(record: Record, calls: tuple[Call, ...]) -> frozenset[str]:
    """Return the calls that the last launch's record does not list, and so only an earlier launch made."""
    listed = {row.agent_id for row in record.rows}
    if not listed:
        return frozenset()
    superseded = set()
    for call in calls:
        if call.attempts and listed.isdisjoint(attempt.id for attempt in call.attempts):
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
    """Return the folder that the session started in.

    An agent may have worked below the folder that the session started in, or in a worktree somewhere else.
    """
    for session in map(Path, files.sessions):
        for folder in (Path(agents_folder), *Path(agents_folder).parents):
            if project_name(folder) == session.parent.name:
                return str(folder)
        if first_folder := first_folder_of(session):
            return first_folder
    return ""


def _folder_of_an_agent(sources: Sources, attempts: list[Attempt]) -> str:
    """Return a folder in which an agent worked.

    An agent with no worktree is preferred, since it worked in the very folder of the launch.
    """
    isolated = {attempt.cwd for attempt in attempts if attempt.worktree}
    if folders := [attempt.cwd for attempt in attempts if attempt.cwd]:
        return min(folders, key=lambda folder: folder in isolated)
    paths = next(iter(sources.transcript_paths.values()), None)  # a quick view may have read none of them
    if not paths:
        return ""
    return read_start(Path(paths[0])).cwd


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


def read_script(files: RunFiles, records: list[Record], launches: list[RecordedLaunch]) -> Script | None:
    """Return the script as it ran. Files get edited after a run, so they are the last resort."""
    launch = launches[-1] if launches else RecordedLaunch("", None, "", "")
    record = records[-1] if records else Record()
    # Where our hook changed a launch, the main transcript still has the script that Claude gave.
    for path in files.scripts:
        if not record.script and os.path.basename(path) == script_copy_name(files.id):
            return Script(text_or_empty(path), "launch", path)
    # A run with no agent can end before its own launch is written down.
    launch_has_a_newer_one = launch.script and (launch.at or 0) > (record.ended or 0) + CLOCK_SLACK_SECONDS
    if record.script and not launch_has_a_newer_one:
        return Script(record.script, "record", record.script_path)
    if launch.script:
        return Script(launch.script, "launch", launch.script_path)
    paths = files.scripts
    if not files.pack:
        paths = [launch.script_path, record.script_path, *paths]
    for path in paths:
        if (text := text_or_empty(path)).strip():
            return Script(text, "file", path)
    return None


def parent_run_id(files: RunFiles) -> str:
    """Return the id of the run that this one continues, or an empty string, reading as little as will tell."""
    records = read_records(files.records, [])
    launches = []
    if not files.plain and not (records and records[-1].script):
        launches = read_launches(files.sessions, files.id)
    return _parent_of(files, read_script(files, records, launches), launches)


def _parent_of(files: RunFiles, script: Script | None, launches: list[RecordedLaunch]) -> str:
    if files.plain:
        return continued_session(files)
    if script:
        return continued_run(script.text)
    # The plan folder's name still tells when the script itself is gone.
    found = _NARROWED_SCRIPT_PATH.search(launches[-1].script_path) if launches else None
    if found and found["run_id"] != files.id:
        return found["run_id"]
    return ""
