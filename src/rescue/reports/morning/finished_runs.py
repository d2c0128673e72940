"""The runs that have finished with no rescue. They are remembered, so that the page need not read them again."""

from contextlib import suppress

from msgspec import Struct

from rescue.claude.locate import Archive, RunFiles
from rescue.claude.runs.glance import Glance, Heading
from rescue.support.documents import load, replace_file, to_json
from rescue.support.state import make_private, state_folder

_FILE = "finished.json"


class _Finished(Struct, frozen=True, array_like=True):
    last_activity: float  # of its files. A run whose files have changed since is looked at again.
    heading: Heading | None


class FinishedRuns:
    def __init__(self, archive: Archive) -> None:
        self._stored = load(state_folder() / _FILE, dict[str, _Finished]) or {}
        self._finished: dict[str, _Finished] = {}
        for files in archive.runs.values():
            last_activity = files.last_activity
            stored = self._stored.get(files.id)
            if stored and stored.last_activity == last_activity:
                self._finished[files.id] = stored
            elif (glance := Glance(files)).plainly_lost_nothing:
                self._finished[files.id] = _Finished(last_activity, glance.heading)

    def __contains__(self, files: RunFiles) -> bool:
        return files.id in self._finished

    @property
    def headings(self) -> dict[str, Heading]:
        return {run_id: run.heading for run_id, run in self._finished.items() if run.heading}

    def add(self, files: RunFiles, found_at: float) -> None:
        """Note a run that a reading which began at `found_at` showed to have finished."""
        last_activity = files.last_activity
        if files.id not in self._finished and last_activity <= found_at:
            self._finished[files.id] = _Finished(last_activity, Glance(files).heading)

    def save(self) -> None:
        if self._finished != self._stored:
            with suppress(OSError):  # it only saves time
                replace_file(make_private(state_folder()) / _FILE, to_json(self._finished, indent=None))
