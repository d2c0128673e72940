"""Join the journal, the record and the transcripts of one run."""

import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import Literal

from msgspec import UNSET, Struct
from msgspec.structs import replace

from rescue.journal.endings import Evidence, judge
from rescue.journal.entries import Journal, JournalEntry, read_journal
from rescue.journal.lines import moment, read_document, read_text
from rescue.journal.locate import RunFiles, modified, names_in
from rescue.journal.model import Attempt, Call, Damage, Run, Script
from rescue.journal.narrowed import CALLS_ARE_MISSING, continued_run
from rescue.journal.pool import Progress, read_transcripts
from rescue.journal.prompts import fingerprint, given_label, without_note
from rescue.journal.record import Record, Row, read_records
from rescue.journal.session import Launch, read_launches
from rescue.journal.subagents import continued_session, with_relaunches_joined
from rescue.journal.transcript import Transcript, read_end, read_start, read_transcript
from rescue.text import count

Depth = Literal["all", "gaps", "endings"]

_IN_WORKTREE = re.compile(r"(.*)[/\\]\.claude[/\\]worktrees[/\\]([^/\\]+)(.*)", re.DOTALL)
_RESTART_SUFFIX = re.compile(r" \(retry \d+\)$")
_META_NAME = re.compile(r"""\bmeta\s*=\s*\{.{0,2000}?\bname["']?\s*:\s*["'`]([^"'`\n]+)""", re.DOTALL)


class _Meta(Struct, rename="camel"):
    worktree_path: str = ""
    description: str = ""
    workflow_phase: str = ""
    model: str = ""


def read_run(files: RunFiles, depth: Depth = "all", progress: Progress | None = None) -> Run:
    """Views over many runs read less: only the transcripts of attempts with no result, or only how those end."""
    return _RunReader(files, depth, progress).read()


def read_script(files: RunFiles, records: list[Record], launches: list[Launch]) -> Script | None:
    """Files get edited after a run, so they are the last resort."""
    launch = launches[-1] if launches else None
    record = records[-1] if records else None
    if record and record.script and not (launch and launch.script and (launch.at or 0) > (record.ended or 0)):
        return Script(record.script, "record", record.script_path)
    if launch and launch.script:
        return Script(launch.script, "launch", launch.script_path)
    for path in (*(it.script_path for it in (launch, record) if it and it.script_path), *files.scripts):
        try:
            if (text := read_text(Path(path))).strip():
                return Script(text, "file", path)
        except (OSError, ValueError):
            continue
    return None


def parent_of(files: RunFiles, script: Script | None, launches: list[Launch]) -> str:
    """The run that this one continues. The plan folder's name still tells when the script itself is gone."""
    if files.plain:
        return continued_session(files)
    if script:
        return continued_run(script.text)
    found = re.search(r"[/\\]rescue[/\\]([\w-]+)[/\\]narrowed\.js$", launches[-1].script_path if launches else "")
    return found[1] if found and found[1] != files.id else ""


class _RunReader:
    def __init__(self, files: RunFiles, depth: Depth, progress: Progress | None) -> None:
        self.files, self.depth = files, depth
        self.skim = skim = depth != "all"
        self.journal: Journal = read_journal(sorted(files.journals, key=modified))
        self.damage = self.journal.damage
        self.records = read_records(files.records, self.damage)
        self.rows = {row.agent_id: row for record in self.records for row in record.rows if row.agent_id}
        self.paths: dict[str, list[str]] = {}
        for folder in files.folders:
            for name in names_in(folder):
                if name.startswith("agent-") and name.endswith(".jsonl"):
                    self.paths.setdefault(name[6:-6], []).append(f"{folder}/{name}")
        self.transcripts = {} if skim else read_transcripts(self.paths, progress)
        self.record = self._current_record()
        self.launches = [] if files.plain or (skim and self.record) else read_launches(files.sessions, files.id)
        if self.record and self.launches and (self.launches[-1].at or 0) > (self.record.ended or float("inf")) + 1:
            self.record = None

    def _current_record(self) -> Record | None:
        """The newest record, unless an agent started after it: then it lies beside a resume."""
        record = self.records[-1] if self.records else None
        if record and record.ended:
            for agent_id in self.paths.keys() - self.rows.keys():
                if (read_start(Path(self.paths[agent_id][0])).started or 0) > record.ended:
                    return None
        return record

    def read(self) -> Run:
        files, record = self.files, self.record
        calls = self._calls()
        attempts = [attempt for call in calls for attempt in call.attempts]
        script = read_script(files, self.records, self.launches)
        launch = self.launches[-1] if self.launches else None
        args = self.records[-1].args if self.records and (record or not launch) else launch.args if launch else UNSET
        named = _META_NAME.search(script.text) if script else None
        starts = [*(moment(it.start_time) for it in self.records), *(it.at for it in self.launches)]
        ends = [record.ended if record else None, *(attempt.ended for attempt in attempts)]
        listed = {row.agent_id for row in record.rows} if record else set()
        in_flight = any(call.standing and call.standing.ending.returned == "nothing" for call in calls)
        resumed = max(self.journal.launches, len(self.launches)) > 1 or any(row.cached for row in self.rows.values())
        unlisted = {call.id for call in calls if call.attempts and listed.isdisjoint(it.id for it in call.attempts)}
        status = record.status if record else launch.status if launch else ""
        self._note_what_is_missing(attempts, script)
        return Run(
            id=files.id,
            kind="session" if files.plain else "workflow",
            name=(record and record.workflow_name)
            or (named and named[1])
            or ("subagents" if files.plain else "workflow"),
            calls=tuple(calls),
            cwd=(launch and launch.cwd) or self._launch_folder(attempts),
            sessions=tuple(os.path.basename(session).removesuffix(".jsonl") for session in files.sessions),
            script=script,
            args=None if args is UNSET else json.dumps(args),
            over=not in_flight if files.plain else bool(record or (launch and launch.status)),
            stopped=status in ("killed", "stopped"),
            error=str((record and record.error) or "the script failed") if status == "failed" else "",
            held_back=record is not None and CALLS_ARE_MISSING in record.logs,
            started=min(filter(None, [*starts, *(attempt.started for attempt in attempts)]), default=None),
            ended=max(filter(None, ends), default=None),
            touched=files.touched,
            resumed=resumed or (bool(listed) and bool(unlisted)),
            superseded=frozenset(unlisted if listed else ()),
            continues=parent_of(files, script, self.launches),
            damage=tuple(self.damage),
        )

    def _launch_folder(self, attempts: list[Attempt]) -> str:
        folders = [attempt.cwd for attempt in attempts if attempt.cwd]
        folders = folders or [read_start(Path(paths[0])).cwd for paths in list(self.paths.values())[:1]]
        isolated = {attempt.cwd for attempt in attempts if attempt.worktree}
        for folder in sorted(folders, key=isolated.__contains__):
            found = _IN_WORKTREE.fullmatch(folder)
            return found[1] + found[3] if found and self._owns(found[2]) else folder
        return ""

    def _owns(self, worktree: str) -> bool:
        """The session itself may run in a worktree, which is the user's and not the run's."""
        if self.files.plain:
            return worktree.removeprefix("agent-") in self.paths and worktree.startswith("agent-")
        return re.fullmatch(rf"{re.escape(self.files.id)}-\d{{1,9}}", worktree) is not None

    def _note_what_is_missing(self, attempts: list[Attempt], script: Script | None) -> None:
        if not self.files.plain and not self.journal.entries and (self.paths or self.rows or not self.records):
            self.damage.append(
                Damage("no_journal", "The journal is missing or empty, so results come from the transcripts.")
            )
        if lost := sum(attempt.id not in self.paths for attempt in attempts):
            self.damage.append(
                Damage("no_transcript", f"No transcript for {count(lost, 'attempt')}: what they did is unknown.")
            )
        if not self.files.plain and not script:
            self.damage.append(
                Damage("no_script", "The script is not in the record, in the main transcript or on disk.")
            )

    def _calls(self) -> list[Call]:
        entries = dict(self.journal.entries)
        for agent_id in (*self.rows, *self.paths):
            entries.setdefault(agent_id, JournalEntry(agent_id))
        queued = [row for row in self.record.rows if not row.agent_id and not row.cached] if self.record else []
        groups: dict[str, list[JournalEntry]] = {}
        for entry in entries.values():
            traceless = not (entry.arrival or entry.agent_id in self.paths or entry.agent_id in self.rows)
            if not (traceless and queued):  # a stop journals the calls that were still queued as started
                groups.setdefault(entry.key or entry.agent_id, []).append(entry)
        calls = [self._call(group) for group in groups.values()]
        calls += [
            Call(
                f"{self.files.id}#{row.index}",
                row.index,
                given_label(row.label, row.prompt_preview),
                row.phase_title,
                preview=without_note(row.prompt_preview),
            )
            for row in queued
        ]
        if not self.journal.entries:
            calls.sort(key=lambda call: (call.standing.started or call.standing.ended or 0) if call.standing else 0)
        return numbered(with_relaunches_joined(calls) if self.files.plain else calls)

    def _call(self, entries: list[JournalEntry]) -> Call:
        attempts, prompt, meta, row = [], None, _Meta(), Row()
        for entry in entries:
            transcript = self._transcript(entry)
            prompt = transcript.prompt if prompt is None else prompt
            row = self.rows.get(entry.agent_id, row)
            if self.files.plain or not (self.skim or entry.label or row.label):
                meta = self._meta(entry.agent_id) or meta
            attempts.append(self._attempt(entry, transcript, meta, restarted=entry is not entries[-1]))
        last = attempts[-1]
        preview = without_note(row.prompt_preview)
        in_name = int(last.worktree.rpartition("-")[2]) if last.worktree and not self.files.plain else 0
        label = entries[0].label or row.label or meta.description
        return Call(
            id=attempts[0].id,
            number=row.index or in_name,
            label=given_label(_RESTART_SUFFIX.sub("", label) if entries[1:] else label, prompt or preview),
            phase=entries[-1].phase or row.phase_title or meta.workflow_phase,
            prompt=prompt,
            preview=preview,
            fingerprint="" if prompt is None else fingerprint(prompt),
            model=row.model or meta.model,
            attempts=tuple(attempts),
            standing=next((attempt for attempt in reversed(attempts) if attempt.completed), last),
        )

    def _meta(self, agent_id: str) -> _Meta | None:
        paths = self.paths.get(agent_id)
        return read_document(Path(paths[0].removesuffix(".jsonl") + ".meta.json"), _Meta) if paths else None

    def _transcript(self, entry: JournalEntry) -> Transcript:
        if entry.agent_id not in self.paths or (self.skim and entry.returned):
            return Transcript()
        paths = list(map(Path, self.paths[entry.agent_id]))
        reader = read_end if self.depth == "endings" else read_transcript
        transcript = self.transcripts.pop(entry.agent_id, None) or reader(paths)
        if transcript.unread:
            self.damage.append(
                Damage("unreadable_lines", f"Could not read {count(transcript.unread, 'line')} of {paths[0]}.")
            )
        elif not self.skim and transcript.prompt is None and transcript.last == "nothing":
            self.damage.append(
                Damage("no_transcript", f"The transcript {paths[0]} is empty: what that attempt did is unknown.")
            )
        return transcript

    def _attempt(self, entry: JournalEntry, transcript: Transcript, meta: _Meta, restarted: bool) -> Attempt:
        row = self.rows.get(entry.agent_id)
        ending, result = judge(Evidence(entry, transcript, row, self.record, restarted))
        folders = (_IN_WORKTREE.fullmatch(folder) for folder in (transcript.cwd, meta.worktree_path))
        names = [entry.worktree, *(found[2] for found in folders if found)]
        started = transcript.started or (moment(row.started_at) if row else None)
        return Attempt(
            id=entry.agent_id,
            run_id=self.files.id,
            ending=ending,
            result=result,
            journalled=entry.returned,
            key=entry.key,
            arrival=entry.arrival,
            transcripts=tuple(transcript.paths),
            cwd=transcript.cwd,
            worktree=next((name for name in names if name and self._owns(name)), ""),
            started=started,
            ended=transcript.ended or (moment(started + row.duration_ms / 1000) if started and row else None),
            tokens=transcript.tokens or (row.tokens if row else 0),
            tools=tuple(transcript.tools),
            last_words="" if transcript.last_words == result else transcript.last_words[-4000:],
            drafts=tuple(transcript.drafts),
        )


def numbered(calls: list[Call]) -> list[Call]:
    """Keep the runtime's numbers where it gave each call its own, and fill the rest in the order given."""
    uses = Counter(call.number for call in calls)
    taken = {number for number, times in uses.items() if times == 1 and number > 0}
    free = (number for number in range(1, 2 * len(calls) + 2) if number not in taken)
    calls = [call if call.number in taken else replace(call, number=next(free)) for call in calls]
    return sorted(calls, key=lambda call: call.number)
