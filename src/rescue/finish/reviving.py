"""Go on with the conversations of killed agents."""

import json
import signal
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rescue.errors import GitFailed
from rescue.finish.children import POLL_SECONDS, Children, keep_transcript, send
from rescue.finish.model import Voice
from rescue.finish.planning import Round
from rescue.folder.swap import keep_out_of_git
from rescue.generator.notes import effects_by_call
from rescue.generator.wake_up import wake_up_message
from rescue.inventory.workplace import Workplace
from rescue.journal.agent_types import TOOLS_OF_A_MAIN_SESSION
from rescue.journal.api_errors import trouble_of
from rescue.journal.guards import guards_in, lost_denials
from rescue.journal.headless import Headless, Start
from rescue.journal.locate import config_folder
from rescue.journal.model import Attempt, Call
from rescue.journal.resumable import write_resumable_copy
from rescue.journal.revivals import read_revival, revivals_folder
from rescue.narrowing.model import Verdict
from rescue.planner.model import PlannedCall
from rescue.text import one_line

_CONVERSATION = "conversation.jsonl"
# An agent's shell goes back to its folder after each command, and a main session's would not.
_AS_AN_AGENTS_SHELL = {"CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1"}


@dataclass
class _Revival:
    call: PlannedCall
    verdict: Verdict
    workplace: Workplace

    @property
    def options(self) -> dict[str, Any]:
        return self.verdict.relaunched_as.options if self.verdict.relaunched_as else {}


class Reviver:
    """Revives the agents that can go on now. Those that come after them wait for the next round."""

    def __init__(self, this_round: Round, children: Children, voice: Voice, refused: dict[str, str]) -> None:
        self.round = this_round
        self.children = children
        self.voice = voice
        self.refused = refused
        self.effects = effects_by_call(this_round.plan, this_round.case.inventory.effects.earlier)
        self.waiting = _first_wave(this_round)
        self.started: dict[Headless, _Revival] = {}
        self.type_unchecked: set[Headless] = set()

    def revive(self, check_limits: Callable[[], None]) -> None:
        while self.waiting or self.started:
            check_limits()
            while self.waiting and len(self.started) < self.round.plan.max_parallel:
                self._start(self.waiting.pop(0))
            time.sleep(POLL_SECONDS)
            self.children.stop_revivals_that_have_answered()
            running = self.children.running()
            for child in list(self.started):
                if child in running:
                    self._check_agent_type(child)
                else:
                    self._take_in(child, self.started.pop(child))

    def _start(self, revival: _Revival) -> None:
        attempt = revival.workplace.attempt
        guards_then, guards_now = guards_in(self.round.case.launch_dir), guards_in(Path(attempt.cwd))
        session = uuid.uuid4()
        start = Start(
            session=str(session),
            config=str(config_folder()),
            at=time.time(),
            attempt=f"r{session.hex[:16]}",
            revives=attempt.id,
            has_schema="schema" in revival.options,
        )
        folder = revivals_folder(self.round.case.launch_dir, attempt.run_id) / start.attempt
        try:
            _make_private(folder)
            write_resumable_copy(attempt, folder / _CONVERSATION)
            _take_branch_back(revival.workplace)
        except (OSError, GitFailed) as error:
            self._note_refusal(revival, str(error))
            return
        plan, notes = self.round.plan, self.round.prepared.notes
        message = wake_up_message(
            start.attempt, start.at, attempt, revival.call, plan, notes, self.effects[revival.call.id]
        )
        flags = ["--resume", str(folder / _CONVERSATION), "--fork-session"]
        flags += _as_it_was_set_up(revival, lost_denials(guards_then, guards_now))
        child = self.children.start(folder, start, message, Path(attempt.cwd), flags, _AS_AN_AGENTS_SHELL)
        self.started[child] = revival
        if revival.workplace.agent_type:
            self.type_unchecked.add(child)
        self.voice.say(f"{one_line(revival.call.label, 60)}: going on from where it was stopped")

    def _check_agent_type(self, child: Headless) -> None:
        """A session that does not know the type runs all the same, with every tool."""
        known_types = child.agent_types() if child in self.type_unchecked else None
        if known_types is None:
            return
        self.type_unchecked.remove(child)
        revival = self.started[child]
        if revival.workplace.agent_type not in known_types:
            send(child, signal.SIGKILL)
            why = f"it does not know the agent type {revival.workplace.agent_type}"
            self._note_refusal(revival, why)
            self.refused[child.start.attempt] = why

    def _take_in(self, child: Headless, revival: _Revival) -> None:
        tidy(child)
        attempt = read_revival(child, revival.workplace.attempt)
        label = one_line(revival.call.label, 60)
        if not attempt:
            self._note_refusal(revival, child.last_complaint())
        elif attempt.completed:
            self.voice.say(f"{label}: completed")
        elif trouble_of(attempt.ending.cause, attempt.ending.message):
            self.voice.say(f"{label}: stopped again ({one_line(attempt.ending.message, 120)})")
            self.waiting.clear()  # the others would only meet the same
        elif attempt.tools or _was_killed_by_chance(attempt, revival.verdict.call):
            self.voice.say(f"{label}: did not finish ({one_line(attempt.ending.message, 120)})")
        else:
            self._note_refusal(revival, attempt.ending.message)
            self.refused[attempt.id] = attempt.ending.message

    def _note_refusal(self, revival: _Revival, why: str) -> None:
        self.refused.setdefault(revival.workplace.attempt.id, why)
        self.voice.say(
            f"{one_line(revival.call.label, 60)}: cannot go on, and will start afresh ({one_line(why, 120)})"
        )


def _was_killed_by_chance(attempt: Attempt, call: Call) -> bool:
    """If it dies twice running before its first step, the conversation may be the cause."""
    previous = call.attempts[-1]
    died_so_before = previous.revives and not previous.tools and previous.ending.cause == "process_killed"
    return attempt.ending.cause == "process_killed" and not died_so_before


def tidy(revival: Headless) -> None:
    keep_transcript(revival)
    (revival.folder / _CONVERSATION).unlink(missing_ok=True)


def _first_wave(this_round: Round) -> list[_Revival]:
    verdicts = {verdict.call.id: verdict for verdict in this_round.prepared.narrowing.verdicts}
    workplaces = this_round.case.workplaces
    revivals = [_Revival(call, verdicts[call.id], workplaces[call.id]) for call in this_round.plan.to_revive]
    free_to_go = [revival for revival in revivals if not revival.verdict.waits_for_a_gap]
    if free_to_go:
        return free_to_go
    # They all come after a call that starts afresh, and a launch would start them afresh too. So they go first,
    # as they did in the run, and together only if they were at work together then.
    first_attempts = [revival.verdict.call.attempts[0] for revival in revivals]
    first_end = min(attempt.ended or 0 for attempt in first_attempts)
    together = [revival for revival in revivals if (revival.verdict.call.attempts[0].started or 0) <= first_end]
    return together or revivals[:1]


def _make_private(folder: Path) -> None:
    """With --out, this is the only thing in the run's usual folder."""
    plan_folder = folder.parent.parent
    plan_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    keep_out_of_git(plan_folder)
    folder.mkdir(parents=True)


def _take_branch_back(workplace: Workplace) -> None:
    """This undoes the step that freed it, and touches no file."""
    if worktree := workplace.freed:
        reason = f"checkout: moving from {worktree.head} to {worktree.branch}"
        worktree.git.run("symbolic-ref", "-m", reason, "HEAD", f"refs/heads/{worktree.branch}")


def _as_it_was_set_up(revival: _Revival, denials: list[str]) -> list[str]:
    workplace, setting = revival.workplace, revival.workplace.setting
    withheld = dict.fromkeys([*TOOLS_OF_A_MAIN_SESSION, *setting.withheld_tools, *denials])
    flags = [f"--disallowedTools={','.join(withheld)}"]
    if model := revival.call.changes.get("model") or setting.model:
        flags.append(f"--model={model}")
    if setting.effort:
        flags.append(f"--effort={setting.effort}")
    if workplace.agent_type:
        flags.append(f"--agent={workplace.agent_type}")
    if "schema" in revival.options:
        flags.append(f"--json-schema={json.dumps(revival.options['schema'])}")
        if workplace.definition and workplace.definition.tools is not None:
            # Older runtimes take StructuredOutput away from a main session whose type does not list it.
            with_the_tool = {workplace.agent_type: workplace.definition.as_json_with("StructuredOutput")}
            flags.append(f"--agents={json.dumps(with_the_tool, default=str)}")
    return flags
