"""Open the files that tell of one run, and work out which of them speak of its last launch."""

import math
from pathlib import Path
from typing import Literal

from msgspec import Struct

from rescue.claude.locate import RunFiles, is_agents_transcript, modified
from rescue.claude.paths import call_of_worktree, names_in
from rescue.claude.runs.entries import Journal, read_journal
from rescue.claude.runs.launches import RecordedLaunch, read_launches
from rescue.claude.runs.record import Record, Row, read_records
from rescue.claude.setup.agent import meta_path
from rescue.claude.transcripts.reader import read_start
from rescue.journal.model import Damage

# How much of the transcripts is read: all of them, those of attempts with no result, or only how those end.
Depth = Literal["all", "gaps", "endings"]

CLOCK_SLACK_SECONDS = 1


class Sources(Struct):
    files: RunFiles
    depth: Depth
    journal: Journal
    records: list[Record]  # oldest first
    current_record: Record | None  # None unless the last launch wrote one
    launches: list[RecordedLaunch]  # oldest first
    rows: dict[str, Row]  # by agent id, from every record
    transcript_paths: dict[str, list[str]]  # by agent id
    damage: list[Damage]  # grows as more is read

    @property
    def last_launch(self) -> RecordedLaunch | None:
        if not self.launches:
            return None
        return self.launches[-1]

    def owns_worktree(self, name: str) -> bool:
        """Return whether a worktree was made for an agent of this run.

        The session itself may run in a worktree, which is the user's and not the run's.
        """
        if self.files.plain:
            return name.startswith("agent-") and name.removeprefix("agent-") in self.transcript_paths
        return call_of_worktree(name).run_id == self.files.id


def read_sources(files: RunFiles, depth: Depth) -> Sources:
    journal = read_journal(sorted(files.journals, key=modified))
    damage = list(journal.damage)
    records = read_records(files.records, damage)
    rows: dict[str, Row] = {}
    for each in records:
        rows |= {row.agent_id: row for row in each.rows if row.agent_id}
    transcript_paths = _transcript_paths_by_agent(files)

    # The record of an earlier launch can lie beside a resume that has not written its own.
    record = None
    if records and not _an_agent_started_after(records[-1], rows, transcript_paths):
        record = records[-1]

    # The main transcript is long, so a quick view makes do with the record.
    record_is_enough = depth != "all" and record is not None
    launches: list[RecordedLaunch] = []
    if not files.plain and not record_is_enough:
        launches = read_launches(files.sessions, files.id)
        if not launches and not records and depth == "all":
            launches = read_launches(files.sessions_that_may_have_launched_it(), files.id)
    if record and record.ended and launches and (launches[-1].at or 0) > record.ended + CLOCK_SLACK_SECONDS:
        record = None

    return Sources(files, depth, journal, records, record, launches, rows, transcript_paths, damage)


def _transcript_paths_by_agent(files: RunFiles) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for folder in files.folders:
        names = set(names_in(folder))
        for name in sorted(filter(is_agents_transcript, names)):
            path = f"{folder}/{name}"
            if files.plain and meta_path(name).name not in names and _only_warms_the_cache(path):
                continue
            agent_id = name.removeprefix("agent-").removesuffix(".jsonl")
            paths.setdefault(agent_id, []).append(path)
    return paths


def _only_warms_the_cache(transcript: str) -> bool:
    """Return whether this is one of the agents that older runtimes start by themselves, and that have no task."""
    return read_start(Path(transcript)).prompt == "Warmup"


def _an_agent_started_after(record: Record, rows: dict[str, Row], transcript_paths: dict[str, list[str]]) -> bool:
    unlisted = [Path(paths[0]) for agent_id, paths in transcript_paths.items() if agent_id not in rows]
    return any((read_start(path).started or 0) > (record.ended or math.inf) for path in unlisted)
