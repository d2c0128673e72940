"""One line about an interrupted run of this repository, once for each run."""

import time
from pathlib import Path

from rescue.journal.locate import Archive, RunFiles, project_name
from rescue.journal.paths import checkout_root
from rescue.state import recall, remembering

_TOLD = "told"
_LOOK_BACK_SECONDS = 30 * 86_400  # as long as Claude Code keeps transcripts
_READ_AT_ONCE = 40  # newest first; the rest wait for the next session


def news(cwd: str) -> str:
    root = checkout_root(Path(cwd))
    archive = Archive(project_prefix=project_name(root)[:150])
    # For each run: that the user was told, or the time of its files when there was nothing to tell.
    seen = recall("announced")
    since = time.time() - _LOOK_BACK_SECONDS
    touched = {name: files.touched for name, files in archive.runs.items() if seen.get(name) != _TOLD}
    new = [name for name in sorted(touched, key=lambda it: -touched[it]) if since < touched[name] != seen.get(name)]
    return _announce(archive, [archive.runs[name] for name in new[:_READ_AT_ONCE]], root) if new else ""


def _announce(archive: Archive, new: list[RunFiles], root: Path) -> str:
    from rescue.journal.chain import lineage
    from rescue.runs.overview import is_here, overview
    from rescue.text import duration, one_line

    runs = {run.run_id: run for run in overview(archive, chosen=new).runs}
    waiting = {name for name, run in runs.items() if run.needs_attention and is_here(run.folder, root)}
    with remembering("announced") as seen:
        for files in new:
            if files.id not in waiting and not (files.id in runs and runs[files.id].status == "live"):
                seen[files.id] = files.touched
        for files in (it for it in new if it.id in waiting and seen.get(it.id) != _TOLD):
            seen[files.id] = _TOLD
            if lineage(archive, files)[-1] is files:  # its rescue may have been read in an earlier session
                run = runs[files.id]
                age = duration(time.time() - run.ended)
                what = f"{one_line(run.name, 40)} was interrupted {age} ago ({run.reason})"
                return f"rescue: {what}. Before running it again, see: {run.next}"
    return ""
