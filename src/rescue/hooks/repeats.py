"""What a resume or a second launch would repeat. By transcripts alone, so that no turn waits on a network."""

import json
from pathlib import Path
from typing import Any

from rescue.effects.model import Effect
from rescue.effects.published import published_by
from rescue.journal.agent_setup import agent_setup_of
from rescue.journal.chain import lineage
from rescue.journal.locate import Archive, RunFiles, modified
from rescue.journal.model import Call, Run
from rescue.journal.narrowed import continued_run
from rescue.journal.read import read_run
from rescue.journal.resume import goes_on_in_its_conversation, run_again_by_resume
from rescue.text import some


def what_could_repeat(script: str, args: Any, resumed: str, session: str) -> tuple[str, str]:
    """The run to plan, and the danger in a sentence if there is one."""
    archive = Archive()
    run_id = resumed or continued_run(script)
    own_files = archive.runs.get(run_id) or RunFiles(run_id)
    family = [read_run(files) for files in lineage(archive, own_files)]
    rescues = _rescues_of(run_id, family)
    if not resumed:
        return run_id, _danger_of_second_launch(rescues)

    calls = _calls_of(rescues)
    for run in family:
        if run.id == run_id:
            calls += _run_again_by_resume(run, script, args, session)
            break
    published = _describe_published(calls)
    if not published:
        return run_id, ""
    return run_id, f"resuming {run_id} can start agents again without telling them what exists: {published}."


def _rescues_of(run_id: str, family: list[Run]) -> list[Run]:
    """The runs that continue this one, directly or through one another."""
    rescues = []
    continued = {run_id}
    for run in family:
        if run.continues in continued:
            rescues.append(run)
            continued.add(run.id)
    return rescues


def _calls_of(runs: list[Run]) -> list[Call]:
    calls: list[Call] = []
    for run in runs:
        calls += run.calls
    return calls


def _danger_of_second_launch(rescues: list[Run]) -> str:
    if not rescues:
        return ""
    launched = f"this narrowed script was already launched, as {rescues[0].id}."
    published = _describe_published(_calls_of(rescues))
    if published:
        return f"{launched} Launching it again would repeat what that published: {published}."
    return f"{launched} Launching it again would start its agents a second time."


def _run_again_by_resume(run: Run, script: str, args: Any, session: str) -> list[Call]:
    """The calls that start afresh; all, when the input may have changed or the session is another."""
    script_changed = _script_may_have_changed(run, script)
    # The recorded args are JSON, and may hold a string that is JSON in turn.
    args_changed = _parsed(args) != _parsed(_parsed(run.args))
    other_session = bool(session) and session not in run.sessions
    if script_changed or args_changed or other_session:
        return list(run.calls)
    if not run.gaps:
        return []
    version = agent_setup_of(run.attempts[-1]).version if run.attempts else ()
    again = run_again_by_resume(list(run.calls), version)
    return [call for call in again if not goes_on_in_its_conversation(call, version)]


def _script_may_have_changed(run: Run, script: str) -> bool:
    recorded = run.script
    if not recorded:
        return False
    if recorded.origin == "file" and modified(Path(recorded.path)) > (run.started or 0) + 1:
        return True
    return bool(script) and script.strip() != recorded.text.strip()


def _parsed(args: Any) -> Any:
    """Some runtimes parse args that come as a string of JSON, so both spellings are the same input."""
    try:
        return json.loads(args)
    except (TypeError, ValueError):
        return args


def _describe_published(calls: list[Call]) -> str:
    effects: list[Effect] = []
    for call in calls:
        for attempt in call.attempts:
            effects += published_by(attempt).effects
    # Only a few are named, so those with a link come first.
    effects.sort(key=lambda effect: not effect.url)
    descriptions = dict.fromkeys(effect.describe() for effect in effects)
    return some(descriptions, 3, 200)
