"""`rescue run`: a run that has not begun is one that died before its first call, so `finish` can take it from there.

Its record is written into Claude Code's folder, where every command then finds it as the first run of a chain.
"""

import hashlib
import json
import os
import shutil
from pathlib import Path

from msgspec import Struct

from rescue.claude.api_errors import trouble_of
from rescue.claude.locate import Archive, config_folder
from rescue.claude.main_transcripts import is_a_launcher
from rescue.claude.paths import WORKFLOWS
from rescue.claude.runs.child_scripts import ChildScripts
from rescue.claude.runs.record import write_record_of_a_new_run
from rescue.claude.setup.access import dollars_in
from rescue.claude.setup.flags import BUDGET, MODEL, parse_flags
from rescue.claude.setup.session_notes import note_of_a_new_run, write_note
from rescue.errors import RescueError
from rescue.finish.history import read_history
from rescue.journal.chain import read_chain
from rescue.journal.finishes import chain_folder, finish_at_work_on, last_outcome
from rescue.journal.model import OWN_FAULTS, Call, Run
from rescue.planner.choices import Choices
from rescue.planner.user_input import read_given_script
from rescue.reports.overview import summaries_of_chain

# With these `finish` stops because the run itself has come to an end.
_STOPS_OF_ITS_OWN = ("keeps_failing", "script")
_CHOICES_OF_CALLS = ("tell", "model", "answer", "skip", "rerun", "keep")
_OWN_CAUSES = (*OWN_FAULTS, "", "stall", "script_error", "skipped")


class NewRun(Struct, frozen=True):
    run_id: str
    mended_script: str  # if it has changed since the run began
    session_folder: Path | None  # if it was begun just now
    failed_before: str = ""  # the id of the run before it, if that ended with a failed call or a throw

    def take_back(self) -> None:
        """Remove the record of a run that was only a dry run, or that the person declined."""
        if self.session_folder:
            shutil.rmtree(self.session_folder)


def begin_or_continue(name: str, args: str | None, flags: tuple[str, ...], choices: Choices, fresh: bool) -> NewRun:
    """Return the run of this script and these args that was cut short in this folder, or else begin a new one."""
    folder, archive = Path.cwd(), Archive()
    typed = parse_flags(flags)
    for budget in typed.only(BUDGET):
        dollars_in(budget)
    if os.path.isfile(name) or name.endswith(".js") or os.sep in name:
        script, name = read_given_script(Path(name)), os.path.abspath(name)
    else:
        script = _saved_workflow(name, folder)

    identity = json.dumps([str(folder), name, json.loads(args or "null")], sort_keys=True)
    stem = f"wf_{hashlib.sha256(identity.encode()).hexdigest()[:8]}-"
    last_id = _last_id(stem, archive)
    failed_before = ""
    if last_id and not fresh and not _has_finished(archive, last_id):
        if not _ended_by_itself(archive, last_id) or _names_its_calls(choices, last_id):
            return NewRun(last_id, _script_if_changed(archive, last_id, script), None)
        failed_before = last_id

    run_id = _next_id(stem, last_id)
    session_folder = write_record_of_a_new_run(config_folder(), folder, run_id, script, args, typed.last(MODEL))
    write_note(run_id, note_of_a_new_run(flags, str(folder)))
    return NewRun(run_id, "", session_folder, failed_before)


def _saved_workflow(name: str, folder: Path) -> str:
    if script := ChildScripts(folder, "", config_folder(), {})(name, by_name=True):
        return script
    raise RescueError(
        f"{name} is neither a file nor a saved workflow.\n"
        f"Give the path of a script, or the name of one in {WORKFLOWS}/ or {config_folder() / 'workflows'}."
    )


def _last_id(stem: str, archive: Archive) -> str:
    ids = [run_id for run_id in archive.runs if run_id.startswith(stem) and run_id.removeprefix(stem).isdecimal()]
    return max(ids, key=lambda run_id: int(run_id.removeprefix(stem)), default="")


def _next_id(stem: str, last_id: str) -> str:
    """Return an id that has never been used, even by a run that Claude Code has since deleted."""
    number = int(last_id.removeprefix(stem) or 0) + 1
    while chain_folder(f"{stem}{number:03}").exists():
        number += 1
    return f"{stem}{number:03}"


def _has_finished(archive: Archive, run_id: str) -> bool:
    """Return whether nothing is left to do, or to report."""
    newest = summaries_of_chain(archive, archive.runs[run_id])[-1]
    if newest.verdict == "redone":
        return True
    return newest.status == "clean" and not _owes_its_result(archive, run_id)


def _owes_its_result(archive: Archive, run_id: str) -> bool:
    """Return whether a launcher finished the run just as `rescue` was killed, so that nobody has had the result."""
    history = read_history(chain_folder(run_id))
    if history.given is None or history.delivered:
        return False
    return any(map(is_a_launcher, read_chain(archive, archive.runs[run_id]).newest.sessions))


def _script_if_changed(archive: Archive, run_id: str, script: str) -> str:
    had = read_chain(archive, archive.runs[run_id]).merged.script
    return "" if had and had.text == script else script


def _ended_by_itself(archive: Archive, run_id: str) -> bool:
    """Return whether the run's script returned or threw, with a failure that was not caused from outside."""
    if finish_at_work_on(run_id):
        return False
    newest = read_chain(archive, archive.runs[run_id]).newest
    outcome = last_outcome(run_id)
    if outcome and outcome.stopped and outcome.at >= (newest.ended or 0):
        return outcome.stopped in _STOPS_OF_ITS_OWN and not _lost_a_call_from_outside(newest)
    if not newest.over or newest.stopped or _lost_a_call_from_outside(newest):
        return False
    # No outcome is stored if `rescue` was killed just then, or was of an earlier release.
    gave_up_on_a_call = newest.held_back and bool(read_history(chain_folder(run_id)).excused)
    return not newest.cut_short and bool(newest.error or newest.gaps or gave_up_on_a_call)


def _lost_a_call_from_outside(run: Run) -> bool:
    return any(map(_was_cut_short, run.gaps))


def _was_cut_short(call: Call) -> bool:
    if not call.standing:
        return False
    return call.cause not in _OWN_CAUSES or bool(trouble_of(call.standing.ending))


def _names_its_calls(choices: Choices, run_id: str) -> bool:
    """Return whether the person has just added a choice such as --tell 2=…, as the run's last stop advised."""
    before = read_history(chain_folder(run_id)).given or Choices()
    return any(set(getattr(choices, name)) - set(getattr(before, name)) for name in _CHOICES_OF_CALLS)
