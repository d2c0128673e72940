"""Open a run behind a spinner, for a command that only looks at it."""

import tempfile
from pathlib import Path

import click

from rescue import recover
from rescue.cli.render.screen import progress
from rescue.pack.unpacking import is_pack
from rescue.planner.case import Case


def look_at(run: str, offline: bool, repo: Path | None, out: Path | None = None) -> Case:
    scratch = None
    if is_pack(run):  # in the plan's folder, it would stand in for the run from then on
        scratch = Path(click.get_current_context().with_resource(tempfile.TemporaryDirectory(prefix="rescue-")))
    options = recover.Options(offline=offline, repo=repo, out=out, only_looking=True, unpack_in=scratch)
    with progress() as announce:
        return recover.open_case(run, options, announce)
