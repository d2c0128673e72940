"""Join what the journal, the record and the transcripts say of each agent into attempts, and those into calls."""

import os
from functools import cached_property
from pathlib import Path

from rescue.claude.locate import modified
from rescue.claude.markers import owners_of_side_run, split_label
from rescue.claude.paths import call_of_worktree, split_worktree_path
from rescue.claude.runs.endings import Evidence, judge
from rescue.claude.runs.entries import JournalEntry
from rescue.claude.runs.notices import TaskNotice, prompt_given_in, read_notices
from rescue.claude.runs.record import Record, Row
from rescue.claude.runs.refusals import may_have_given_up, refusal_it_gave_up_at
from rescue.claude.runs.sources import Sources
from rescue.claude.runs.subagents import with_relaunches_joined
from rescue.claude.setup.agent import AgentMeta, meta_path, read_meta
from rescue.claude.transcripts.model import Transcript, with_what_it_did
from rescue.claude.transcripts.pool import Progress, read_transcripts
from rescue.claude.transcripts.prompts import fingerprint, given_label, without_note
from rescue.claude.transcripts.reader import read_end, read_transcript
from rescue.journal.model import Attempt, Call, Damage, Ending
from rescue.journal.numbering import numbered
from rescue.support.lines import moment
from rescue.support.patterns import regex
from rescue.support.text import count

_RESTART_SUFFIX = regex(r" \(retry \d+\)$")  # build:a (retry 2)
_SLACK_SECONDS = 5  # an agent that is stopped writes its last lines after the runtime has noted that


def read_calls(sources: Sources, progress: Progress | None, is_a_rescue: bool) -> list[Call]:
    """Return the run's calls, by number. What is wrong with their transcripts is added to `sources.damage`."""
    queued_rows = [row for row in (sources.current_record or Record()).rows if not row.agent_id and not row.cached]
    reader = _CallReader(sources, progress, is_a_rescue or bool(owners_of_side_run(sources.files.id)))
    calls = [reader.read_call(entries) for entries in _entries_of_each_call(sources, queued_rows)]
    calls += [_queued_call(sources.files.id, row) for row in queued_rows]
    if not sources.journal.entries:
        calls.sort(key=_start_of)
    if sources.files.plain:
        calls = with_relaunches_joined(calls)
    return numbered(calls)


def _start_of(call: Call) -> float:
    if not call.standing:
        return 0
    return call.standing.started or call.standing.ended or 0


def _queued_call(run_id: str, row: Row) -> Call:
    return Call(
        id=f"{run_id}#{row.index}",
        number=row.index,
        label=given_label(row.label, row.prompt_preview),
        phase=row.phase_title,
        preview=without_note(row.prompt_preview),
    )


def _entries_of_each_call(sources: Sources, queued_rows: list[Row]) -> list[list[JournalEntry]]:
    """Group the journal's entries by call.

    Agents that share a key are attempts at one call. One that the journal lacks gets a blank entry.
    """
    entries = dict(sources.journal.entries)
    for agent_id in (*sources.rows, *sources.transcript_paths):
        entries.setdefault(agent_id, JournalEntry(agent_id))

    by_key: dict[str, list[JournalEntry]] = {}
    for entry in entries.values():
        left_a_trace = entry.arrival or entry.agent_id in sources.transcript_paths or entry.agent_id in sources.rows
        if queued_rows and not left_a_trace:
            continue  # a stop journals the calls that were still queued as started
        by_key.setdefault(entry.key or entry.agent_id, []).append(entry)
    return list(by_key.values())


class _CallReader:
    def __init__(self, sources: Sources, progress: Progress | None, is_a_rescue: bool) -> None:
        self.sources = sources
        self.is_plain = sources.files.plain
        self.reads_all = sources.depth == "all"
        # In a rescue our hook stops an agent at a refusal that the rescue caused, and any other is its own business.
        self.minds_refusals = not is_a_rescue
        self.read_ahead: dict[str, Transcript] = {}
        if self.reads_all:
            self.read_ahead = read_transcripts(sources.transcript_paths, progress)

    def read_call(self, entries: list[JournalEntry]) -> Call:
        attempts = []
        prompt = None
        skill = ""
        # An attempt with no row or meta file of its own keeps that of the attempt before.
        row = Row()
        meta = AgentMeta()
        for entry in entries:
            transcript = self._transcript(entry)
            if prompt is None:
                prompt = transcript.prompt
                skill = transcript.skill
            row = self.sources.rows.get(entry.agent_id, row)
            if self.is_plain or (self.reads_all and (not row.label or row.isolation == "worktree")):
                meta = read_meta(self.sources.transcript_paths.get(entry.agent_id, ())) or meta
            attempts.append(self._attempt(entry, transcript, meta, restarted=entry is not entries[-1]))
        if prompt is None and meta.tool_use_id and self.sources.depth != "endings":
            prompt = prompt_given_in(self.sources.files.sessions, meta.tool_use_id)

        preview = without_note(row.prompt_preview)
        label, follows = split_label(entries[0].label or row.label or meta.description)
        if len(entries) > 1:
            label = _RESTART_SUFFIX.sub("", label)
        if skill and not label:
            label = f"/{skill}"
        number = row.index
        if not number and not self.is_plain:
            number = call_of_worktree(attempts[-1].worktree).number
        completed = [attempt for attempt in attempts if attempt.completed]
        return Call(
            id=attempts[0].id,
            number=number,
            label=given_label(label, prompt or preview),
            phase=entries[-1].phase or row.phase_title or meta.workflow_phase,
            prompt=prompt,
            preview=preview,
            fingerprint="" if prompt is None else fingerprint(prompt),
            model=row.model or meta.model,
            attempts=tuple(attempts),
            standing=(completed or attempts)[-1],
            follows=follows,
        )

    def _transcript(self, entry: JournalEntry) -> Transcript:
        """Return the agent's transcript, or a blank one if it is gone or this depth passes over it."""
        names = self.sources.transcript_paths.get(entry.agent_id)
        if not names:
            return Transcript()
        has_a_result = entry.returned and entry.result not in (None, "")  # a hook that stops an agent leaves ""
        if self.reads_all:
            transcript = self.read_ahead.pop(entry.agent_id)
        elif has_a_result and not self._may_have_given_up(entry.result, names):
            return Transcript()
        elif has_a_result or self.sources.depth == "gaps":
            transcript = read_transcript(names)
        else:
            transcript = read_end(list(map(Path, names)))
            if transcript.last == "text" and self._may_have_given_up(transcript.last_words, names):
                transcript = read_transcript(names)
        self._note_damage(transcript, Path(names[0]))
        return transcript

    def _may_have_given_up(self, result: object, transcripts: list[str]) -> bool:
        return self.minds_refusals and may_have_given_up(result, transcripts[-1])

    @cached_property
    def _notices(self) -> dict[str, TaskNotice]:
        return read_notices(self.sources.files.sessions)

    def _notice_of_its_end(self, agent_id: str, transcript: Transcript, meta: AgentMeta) -> TaskNotice | None:
        """Return what the runtime noted of a plain subagent's end, where its transcript leaves that open."""
        has_answered = transcript.last == "text" and not transcript.mid_turn
        if not self.is_plain or not transcript.paths or has_answered or transcript.last in ("limit", "error"):
            return None
        if meta.stopped_by_user:
            notice: TaskNotice | None = TaskNotice(
                modified(meta_path(transcript.paths[-1])), was_stopped=True, stall=""
            )
        else:
            notice = self._notices.get(agent_id)
        if notice and notice.at and notice.at < (transcript.ended or 0) - _SLACK_SECONDS:
            return None  # Claude has sent it another message since
        return notice

    def _note_damage(self, transcript: Transcript, path: Path) -> None:
        if transcript.unread:
            message = f"Could not read {count(transcript.unread, 'line')} of {path}."
            self.sources.damage.append(Damage("unreadable_lines", message))
        elif self.reads_all and transcript.prompt is None and transcript.last == "nothing":
            message = f"The transcript {path} is empty: what that attempt did is unknown."
            self.sources.damage.append(Damage("no_transcript", message))

    def _attempt(self, entry: JournalEntry, transcript: Transcript, meta: AgentMeta, restarted: bool) -> Attempt:
        row = self.sources.rows.get(entry.agent_id)
        notice = self._notice_of_its_end(entry.agent_id, transcript, meta)
        ending, result = judge(Evidence(entry, transcript, row, self.sources.current_record, restarted, notice))
        if not ending.cause and self.minds_refusals and (refusal := refusal_it_gave_up_at(result, transcript.tools)):
            ending = Ending("refused", refusal, spot=ending.spot, at_a_refusal=True)
        if entry.is_staged and not transcript.revives:  # its transcript was not read, or only its end
            transcript.revives = split_label(entry.label)[1]

        started, ended = transcript.started, transcript.ended
        if row:
            started = started or moment(row.started_at)
        if row and started:
            ended = ended or moment(started + row.duration_ms / 1000)
        attempt = Attempt(
            id=entry.agent_id,
            run_id=self.sources.files.id,
            ending=ending,
            result=result,
            journalled=entry.returned,
            key=entry.key,
            arrival=entry.arrival,
            cwd=transcript.cwd,
            worktree=self._worktree_name(entry, transcript, meta, row),
            started=started,
            ended=ended,
            tokens=row.tokens if row else 0,
            started_by=meta.parent_agent_id,
        )
        return with_what_it_did(attempt, transcript)

    def _worktree_name(self, entry: JournalEntry, transcript: Transcript, meta: AgentMeta, row: Row | None) -> str:
        if self.sources.owns_worktree(entry.worktree):
            return entry.worktree
        for folder in (transcript.cwd, meta.worktree_path):
            worktree = split_worktree_path(folder)
            if worktree and self.sources.owns_worktree(worktree.name):
                return worktree.name
        # A WorktreeCreate hook can put it anywhere, under any name.
        name = os.path.basename(meta.worktree_path or transcript.cwd)
        is_isolated = meta.worktree_path or (row and row.isolation == "worktree") or self.sources.owns_worktree(name)
        is_in_the_sessions_own = split_worktree_path(transcript.cwd) and not meta.spawned_with_worktree
        if is_isolated and not is_in_the_sessions_own:
            return name
        return ""
