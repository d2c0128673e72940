"""Speak up between two turns, once, if a run of this very session has just lost calls."""

import os

from rescue.claude.paths import RECORDS, RUN_FOLDERS, SUBAGENTS, names_in
from rescue.support.state import recall, remembering

_MEMORY = "announced-at-once"
_TAIL_BYTES = 2**15


def news_of(transcript: str) -> str:
    """A Workflow has a record once it has ended. One that a limit has only paused has none, and may yet go on."""
    session = transcript.removesuffix(".jsonl")
    run_ids = [name.removesuffix(".json") for name in names_in(f"{session}/{RECORDS}") if name.endswith(".json")]
    if os.path.isdir(f"{session}/{SUBAGENTS}") and _ends_at_a_limit(transcript):
        run_ids += [os.path.basename(session), *names_in(f"{session}/{RUN_FOLDERS}")]
    seen = recall(_MEMORY) if run_ids else {}
    unseen = [run_id for run_id in dict.fromkeys(run_ids) if run_id not in seen]
    return _announce(unseen) if unseen else ""


def _ends_at_a_limit(transcript: str) -> bool:
    with open(transcript, "rb") as file:
        file.seek(max(os.path.getsize(transcript) - _TAIL_BYTES, 0))
        return b'"rate_limit"' in file.read()


def _announce(run_ids: list[str]) -> str:
    from rescue.claude.locate import Archive
    from rescue.finish import armed
    from rescue.journal.finishes import finish_at_work_on
    from rescue.reports.overview import summary_of
    from rescue.support.text import one_line

    archive = Archive()
    with remembering(_MEMORY) as seen:
        for run_id in run_ids:
            if run_id not in archive.runs or run_id in seen:
                continue
            run = summary_of(archive, archive.runs[run_id])
            if finish_at_work_on(run_id):
                continue
            is_paused = run.status == "live" and run.cause == "usage_limit"
            if (run.needs_attention and run.cause != "stopped") or is_paused:
                seen[run_id] = True
                is_guarded = armed.read_followed(run_id) and armed.consent_for(armed.root_of(run.folder))
                advice = (
                    "See what the guard does: rescue guard" if is_guarded else f"To finish it: rescue finish {run_id}"
                )
                return f"rescue: {one_line(run.name, 40)}: {run.reason}. {advice}"
            if run.kind == "workflow" and run.status != "live":
                seen[run_id] = True
    return ""
