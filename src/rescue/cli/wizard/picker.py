"""The wizard's first question: which run."""

import time
from pathlib import Path

from rescue.cli.render.screen import progress
from rescue.cli.wizard.asking import choose
from rescue.journal.locate import Archive
from rescue.journal.model import CAUSE_WORDS
from rescue.journal.paths import checkout_root
from rescue.reports.overview import Summary, is_here, overview
from rescue.support.text import duration, one_line

_MAX_RUNS = 200


def pick_run() -> str:
    """The id of a run. Those that need attention are listed first, then this repository's, then the newest."""
    archive = Archive()
    root = checkout_root(Path.cwd())
    archive.require_runs()
    with progress():
        runs = overview(archive).runs
    if len(runs) == 1:
        return runs[0].run_id
    if not runs:
        # No run has a summary, so there are only ids to offer.
        return choose("Which run?", [(run_id, run_id) for run_id in archive.runs])
    runs.sort(key=lambda run: (not run.needs_attention, not is_here(run.folder, root), -run.ended))
    return choose("Which run?", [(_title(run, root), run.run_id) for run in runs[:_MAX_RUNS]])


def _title(run: Summary, root: Path) -> str:
    name = one_line(run.name, 20)
    if not is_here(run.folder, root):
        name += f" in {one_line(Path(run.folder).name, 16)}"
    standing: str = run.status
    if run.needs_attention and run.cause:
        standing = CAUSE_WORDS[run.cause]
    age = duration(time.time() - run.ended)
    return f"{name}, {age} ago, {run.completed}/{run.calls} done, {standing} ({run.run_id[:11]})"
