"""Speak up between two turns, once, if a run of this very session has just lost calls."""

import os
from typing import TYPE_CHECKING

from rescue.claude.hooks import HookInput
from rescue.claude.paths import RECORDS, RUN_FOLDERS, SUBAGENTS, names_in
from rescue.support.state import recall, remembering

if TYPE_CHECKING:
    from rescue.reports.overview import Summary

_MEMORY = "announced-at-once"


def news_of(given: HookInput) -> str:
    """Return the line for the person. A Workflow that a limit has only paused has no record, and may yet go on."""
    session = given.session_folder
    run_ids = [name.removesuffix(".json") for name in names_in(f"{session}/{RECORDS}") if name.endswith(".json")]
    if os.path.isdir(f"{session}/{SUBAGENTS}") and given.may_have_met_a_limit():
        run_ids += [os.path.basename(session), *names_in(f"{session}/{RUN_FOLDERS}")]
    seen = recall(_MEMORY) if run_ids else {}
    unseen = [run_id for run_id in dict.fromkeys(run_ids) if run_id not in seen]
    return _announce(unseen) if unseen else ""


def _announce(run_ids: list[str]) -> str:
    from rescue.claude.locate import Archive
    from rescue.journal.finishes import finish_at_work_on
    from rescue.reports.overview import summary_of
    from rescue.support.text import one_line

    archive = Archive()
    with remembering(_MEMORY) as seen:
        for run_id in run_ids:
            if run_id not in archive.runs or run_id in seen or finish_at_work_on(run_id):
                continue
            run = summary_of(archive, archive.runs[run_id])
            is_paused = run.status == "live" and run.cause == "usage_limit"
            if (run.needs_attention and run.cause != "stopped") or is_paused:
                seen[run_id] = True
                return f"rescue: {one_line(run.name, 40)}: {run.reason}. {_advice(run, is_paused)}"
            if run.kind == "workflow" and run.status != "live":
                seen[run_id] = True
    return ""


def _advice(run: "Summary", is_paused: bool) -> str:
    from rescue.finish.guard import will_take_over
    from rescue.plugin.settings import resumes_are_rescued

    if will_take_over(run.run_id):
        return "See what the guard does: rescue guard"
    if run.kind == "workflow" and not is_paused and resumes_are_rescued():
        return f"To finish it, say 'go on', or run: rescue finish {run.run_id}"
    return f"To finish it: rescue finish {run.run_id}"
