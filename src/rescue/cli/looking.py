"""Open a run behind a spinner, for a command that only looks at it."""

from pathlib import Path

from rescue import looking
from rescue.cli.render.screen import progress
from rescue.planner.case import Case


def look_at(run: str, offline: bool, repo: Path | None, out: Path | None = None) -> Case:
    with progress() as announce:
        return looking.look_at(run, offline, repo, out, announce)
