"""`rescue run`: a run that has not begun is one that died before its first call, so `finish` can take it from there.

Its record is written into Claude Code's folder, where every command then finds it as the first run of a chain.
"""

import hashlib
import itertools
import json
import os
import shutil
import time
import uuid
from pathlib import Path

from msgspec import Struct

from rescue.claude.locate import Archive, config_folder, project_name
from rescue.claude.paths import RECORDS, WORKFLOWS
from rescue.claude.runs.child_scripts import ChildScripts
from rescue.claude.setup.access import MODE_OF_THE_SETTINGS
from rescue.claude.setup.flags import parse_flags, values_of
from rescue.claude.setup.session_notes import note_of_launch, write_note
from rescue.errors import RescueError
from rescue.finish.history import read_history
from rescue.journal.finishes import chain_folder
from rescue.journal.narrowed import CUT_SHORT
from rescue.planner.user_input import read_given_script
from rescue.reports.overview import summaries_of_chain
from rescue.support.documents import replace_file


class NewRun(Struct, frozen=True):
    run_id: str
    script: str
    session_folder: Path | None  # if it was begun just now

    def take_back(self) -> None:
        """For a dry run, or one that the person declined."""
        if self.session_folder:
            shutil.rmtree(self.session_folder)


def begin_or_continue(name: str, args: str | None, flags: tuple[str, ...], fresh: bool) -> NewRun:
    """The unfinished run of this script and these args in this folder, or else a new one."""
    folder, archive = Path.cwd(), Archive()
    is_a_path = os.path.isfile(name) or name.endswith(".js") or os.sep in name
    script = read_given_script(Path(name)) if is_a_path else _saved_workflow(name, folder)
    identity = [str(folder), os.path.abspath(name) if is_a_path else name, json.loads(args or "null")]
    stem = "wf_" + hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]
    ids = (f"{stem}-{number:03}" for number in itertools.count(1))
    earlier = sorted(run_id for run_id in archive.runs if run_id.startswith(f"{stem}-"))
    if earlier and not fresh and not _is_over(archive, earlier[-1]):
        return NewRun(earlier[-1], script, None)

    # A number is never used twice, even if Claude Code has deleted its run.
    run_id = next(it for it in ids if it > max(earlier, default="") and not chain_folder(it).exists())
    typed = parse_flags(flags)
    record = {
        "runId": run_id,
        "script": script,
        "status": "completed",
        "logs": [CUT_SHORT],
        "cwd": str(folder),
        "defaultModel": "".join(values_of(typed, "--model")[-1:]),
        "startTime": time.time(),
        "timestamp": time.time(),
    }
    if args is not None:
        record["args"] = json.loads(args)
    session_folder = config_folder() / "projects" / project_name(folder)[:200] / str(uuid.uuid4())
    (session_folder / RECORDS).mkdir(parents=True)
    replace_file(session_folder / RECORDS / f"{run_id}.json", json.dumps(record))
    mode = "".join(values_of(typed, "--permission-mode")[-1:]) or MODE_OF_THE_SETTINGS
    write_note(run_id, note_of_launch(flags, str(folder), mode))
    return NewRun(run_id, script, session_folder)


def _saved_workflow(name: str, folder: Path) -> str:
    if script := ChildScripts(folder, "", config_folder(), {})(name, by_name=True):
        return script
    raise RescueError(
        f"{name} is neither a file nor a saved workflow.\n"
        f"Give the path of a script, or the name of one in {WORKFLOWS}/ or {config_folder() / 'workflows'}."
    )


def _is_over(archive: Archive, run_id: str) -> bool:
    """A run that finished just as `rescue` was killed still owes its result."""
    history = read_history(chain_folder(run_id))
    owes_its_result = history.given is not None and not history.delivered
    return not owes_its_result and summaries_of_chain(archive, archive.runs[run_id])[-1].status == "clean"
