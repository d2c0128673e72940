"""Find the later launch that has done a dead run's work, without reading every run of the machine."""

import json
from collections.abc import Mapping
from functools import cached_property

from rescue.claude.locate import Archive
from rescue.claude.runs.glance import Glance, Heading
from rescue.claude.runs.read import read_run
from rescue.errors import RescueError
from rescue.journal.chain import Chain, chain_of
from rescue.journal.model import Run
from rescue.journal.twins import has_redone, plain_args, time_of_death
from rescue.planner.what_is_left import is_finished
from rescue.support.grouping import grouped


class LaterLaunches:
    """Nothing is read until the first question, and nothing twice."""

    def __init__(self, archive: Archive, already_read: list[Run], headings: Mapping[str, Heading]) -> None:
        self._archive = archive
        self._known_headings = headings
        self._runs: dict[str, Run | None] = {run.id: run for run in already_read}
        self._finished: dict[str, bool] = {}

    def that_finished(self, chain: Chain) -> str:
        """Return the id of the newest run that launched the chain's work anew and has finished, or ""."""
        first = chain.runs[0]
        if first.kind != "workflow":
            return ""
        died = time_of_death(first)
        for run_id in self._first_launches_by_work.get(_work(first.name, first.args), ()):
            launched_last = self._launched_last[run_id]
            if launched_last <= died:
                break
            run = self._read(run_id)
            if run and has_redone(first, run, launched_last) and self._has_finished(run):
                return run_id
        return ""

    @cached_property
    def _headings(self) -> dict[str, Heading]:
        headings = {}
        for run_id, files in self._archive.runs.items():
            if files.plain:
                continue
            heading = self._known_headings.get(run_id)
            if not heading and run_id not in self._runs:
                heading = Glance(files).heading
            if heading:
                headings[run_id] = heading
            elif run := self._read(run_id):
                headings[run_id] = Heading(run.name, run.args, run.continues, run.started or 0)
        return headings

    @cached_property
    def _first_launches_by_work(self) -> dict[tuple[str, str], list[str]]:
        """The ids of each work's launches. The one that was launched or rescued last comes first."""
        headings = self._headings
        first_launches = sorted(self._launched_last, key=self._launched_last.__getitem__, reverse=True)
        return grouped(first_launches, lambda run_id: _work(headings[run_id].name, headings[run_id].args))

    @cached_property
    def _launched_last(self) -> dict[str, float]:
        """When each chain was last launched, by the id of its first run."""
        times = {}
        for run_id, heading in self._headings.items():
            if not heading.continues:
                times[run_id] = max(self._headings[it].started for it in self._family_of(run_id))
        return times

    def _family_of(self, run_id: str) -> list[str]:
        family = [run_id]
        for member in family:  # the list grows, and so the rescues of rescues are found too
            family += self._rescues_by_run.get(member, ())
        return family

    @cached_property
    def _rescues_by_run(self) -> dict[str, list[str]]:
        return grouped(self._headings, lambda run_id: self._headings[run_id].continues)

    def _read(self, run_id: str) -> Run | None:
        if run_id not in self._runs:
            try:
                self._runs[run_id] = read_run(self._archive.runs[run_id], "endings")
            except RescueError:
                self._runs[run_id] = None
        return self._runs[run_id]

    def _has_finished(self, first: Run) -> bool:
        if first.id not in self._finished:
            family = list(filter(None, map(self._read, self._family_of(first.id))))
            try:
                self._finished[first.id] = is_finished(chain_of(family), self._archive)
            except RescueError:
                self._finished[first.id] = False
        return self._finished[first.id]


def _work(name: str, args: str | None) -> tuple[str, str]:
    """Return what two launches of the same work have in common, whatever else differs."""
    return name, json.dumps(plain_args(args), sort_keys=True)
