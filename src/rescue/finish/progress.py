"""Tell the person what the agents are doing, from their transcripts."""

import time
from collections.abc import Set

from rescue import recover
from rescue.claude.api_errors import cause_in_words, limit_of, trouble_of
from rescue.claude.locate import RunFiles, find
from rescue.claude.runs.read import read_run
from rescue.finish.model import AgentAtWork, Progress
from rescue.journal.chain import lineage
from rescue.journal.model import Attempt, Call, Run
from rescue.support.text import count, duration, one_line

SILENCE_SECONDS = 600  # a line for each so long that an agent says nothing
_SECONDS_BETWEEN_LOOKS = 1
_IDLE_TO_BUSY = 10  # so that watching a large run takes little of the machine


class Watcher:
    def __init__(self, reference: str, options: recover.Options, known: Set[str], progress: Progress) -> None:
        """`known` are the runs and attempts that were there before."""
        self.reference = reference
        self.options = options
        self.known = known
        self.progress = progress
        self.told: set[tuple[str, str]] = set()
        self.seen_to_end: set[str] = set()
        self.runs: list[Run] = []
        self.has_met_trouble = False
        self.next_look_at = 0.0

    def look_now_and_then(self) -> bool:
        """Look, if it is time to. Return whether it was."""
        began = time.monotonic()
        if began < self.next_look_at:
            return False
        self._look()
        self.next_look_at = began + max(_SECONDS_BETWEEN_LOOKS, (time.monotonic() - began) * _IDLE_TO_BUSY)
        return True

    def sees_another_launch(self, our_sessions: set[str]) -> bool:
        return any(run.id not in self.known and our_sessions.isdisjoint(run.sessions) for run in self.runs)

    def close(self) -> None:
        self._look(is_over=True)

    def _look(self, is_over: bool = False) -> None:
        family = lineage(*find(self.reference, self.options.config, self.options.repo))
        self.runs = [self._read(files) for files in family]
        calls = [call for run in self.runs for call in run.calls]
        new = [(call, attempt) for call in calls for attempt in call.attempts if attempt.id not in self.known]
        self.has_met_trouble = any(trouble_of(it.ending) or it.ending.cause == "lacked_tool" for _, it in new)
        at_work = []
        for call, attempt in sorted(new, key=lambda pair: pair[1].started or 0):
            if attempt.started is None:
                continue
            self._tell(call, attempt, "going on from where it was stopped" if attempt.revives else "started")
            if is_over or attempt.ending.cause not in ("process_killed", "no_structured_output"):
                # The runtime journals a result a moment before it has written the last lines of the transcript.
                if is_over or attempt.id in self.seen_to_end:
                    self._tell(call, attempt, _how_it_ended(attempt), event="ended")
                self.seen_to_end.add(attempt.id)
                continue
            silence = time.time() - (attempt.ended or attempt.started)
            at_work.append(AgentAtWork(call.name, attempt.tokens, time.time() - attempt.started, silence))
            if periods := int(silence // SILENCE_SECONDS):
                self._tell(call, attempt, f"silent for {duration(silence)}", event=f"{attempt.ended} {periods}")
        self.progress.show_agents(at_work)

    def _read(self, files: RunFiles) -> Run:
        """Read a run as far as it can hold news. Only an agent's whole transcript gives its tokens."""
        may_hold_news = files.id not in self.known or files.side_runs
        return read_run(files, "all" if may_hold_news else "gaps", moved_to=self.options.repo)

    def _tell(self, call: Call, attempt: Attempt, news: str, event: str = "started") -> None:
        if (attempt.id, event) not in self.told:
            self.told.add((attempt.id, event))
            self.progress.say(f"{one_line(call.name, 60)}: {news}")


def _how_it_ended(attempt: Attempt) -> str:
    ending = attempt.ending
    spent = f"{count(attempt.tokens, 'token')}, {duration(attempt.seconds)}"
    if attempt.completed:
        return f"completed ({spent})"
    return f"{cause_in_words(ending.cause, limit_of(ending))} ({spent}): {one_line(ending.message, 120)}"
