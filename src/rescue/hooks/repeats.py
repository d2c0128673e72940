"""What a resume or a second launch would repeat. By transcripts alone, so that no turn waits on a network."""

import json
from pathlib import Path
from typing import Any

from rescue.effects.published import published_by
from rescue.journal.chain import lineage
from rescue.journal.locate import Archive, RunFiles, modified
from rescue.journal.model import Call, Run
from rescue.journal.narrowed import continued_run
from rescue.journal.read import read_run
from rescue.text import some


def what_could_repeat(script: str, args: Any, resumed: str, session: str) -> tuple[str, str]:
    """The run to plan, and the danger in a sentence if there is one."""
    archive, run_id = Archive(), resumed or continued_run(script)
    family = [read_run(files) for files in lineage(archive, archive.runs.get(run_id) or RunFiles(run_id))]
    later: list[Run] = []
    for run in family:
        later += [run] if run.continues in (run_id, *(it.id for it in later)) else []
    calls = [call for run in later for call in run.calls]
    if not resumed:
        if not later:
            return run_id, ""
        published = _published(calls)
        repeat = f"repeat what that published: {published}" if published else "start its agents a second time"
        return (
            run_id,
            f"this narrowed script was already launched, as {later[0].id}. Launching it again would {repeat}.",
        )
    calls += next((_run_again_by_resume(run, script, args, session) for run in family if run.id == run_id), [])
    published = _published(calls)
    return (
        run_id,
        published and f"resuming {run_id} can start agents again without telling them what exists: {published}.",
    )


def _run_again_by_resume(run: Run, script: str, args: Any, session: str) -> list[Call]:
    """From the first unfinished call on; or all, when the input may have changed or the session is another."""
    ran = run.script
    edited = ran and ran.origin == "file" and modified(Path(ran.path)) > (run.started or 0) + 1
    changed = script and ran and script.strip() != ran.text.strip()
    if edited or changed or _parsed(args) != _parsed(_parsed(run.args)) or (session and session not in run.sessions):
        return list(run.calls)
    first_gap = min((call.number for call in run.gaps), default=None)
    return [call for call in run.calls if first_gap is not None and call.number >= first_gap]


def _parsed(args: Any) -> Any:
    """Some runtimes parse args that come as a string of JSON, so both spellings are the same input."""
    try:
        return json.loads(args)
    except (TypeError, ValueError):
        return args


def _published(calls: list[Call]) -> str:
    effects = [effect for call in calls for attempt in call.attempts for effect in published_by(attempt).effects]
    effects.sort(key=lambda effect: not effect.url)
    return some(dict.fromkeys(effect.describe() for effect in effects), 3, 200)
