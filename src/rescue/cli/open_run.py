"""Open a run behind a spinner, for a command that only looks at it."""

from pathlib import Path

from rescue import recover
from rescue.cli.options import scratch_folder
from rescue.cli.render.screen import progress
from rescue.pack.unpacking import is_pack
from rescue.planner.case import Case


def look_at(run: str, offline: bool, repo: Path | None, out: Path | None = None) -> Case:
    scratch = None
    if is_pack(run):  # in the plan's folder, it would stand in for the run from then on
        scratch = scratch_folder()
    options = recover.Options(offline=offline, repo=repo, out=out, only_looking=True, unpack_in=scratch)
    with progress() as announce:
        return recover.open_case(run, options, announce)
