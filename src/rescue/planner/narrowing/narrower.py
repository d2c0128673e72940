"""The way in: replay a chain once, then narrow it under any choices."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rescue.claude.api_errors import why_it_is_a_gap
from rescue.claude.runs.child_scripts import ChildScripts
from rescue.claude.transcripts.prompts import fingerprint
from rescue.journal.chain import Chain
from rescue.journal.effects.activity import Activity
from rescue.journal.model import Attempt, Call, Ending, Input
from rescue.planner.narrowing.draft import Draft
from rescue.planner.narrowing.model import (
    BY_HAND,
    REASON_OF_OVERRIDE,
    STOPPED_BY_YOU,
    Narrowing,
    Override,
    Verdict,
)
from rescue.planner.narrowing.rehearsal import Past
from rescue.planner.narrowing.verdicts import conclude
from rescue.planner.replay.history import replay_history
from rescue.planner.replay.sandbox import Replayer


class Narrower:
    def __init__(self, chain: Chain, launch_dir: Path, config: Path, activity: Activity) -> None:
        run = chain.merged
        self.children = ChildScripts(launch_dir, run.cwd, config, chain.earlier.children if chain.earlier else {})
        self.past: Past | None = None  # without a script there is nothing to replay
        if run.script:
            self.children.find_those_named_in(run.script.text)
            ran = run.before_edit or Input(run.script.text, run.args)
            history = replay_history(chain, Replayer(ran.script, ran.args, self.children))
            args = history.replayer.args if run.args == ran.args else run.args
            replayer = replace(history.replayer, script=run.script.text, args=args)
            self.past = Past(chain, history, activity, replayer)
        self.by_default = self._narrow({}, {}, list(run.calls))

    def narrow(self, overrides: Mapping[str, Override], answers: Mapping[str, Any] | None = None) -> Narrowing:
        """Return the verdicts under these choices.

        `overrides`, and the results in `answers` that the person supplied, name calls of `by_default`.
        """
        if not overrides and not answers:
            return self.by_default
        return self._narrow(overrides, answers or {}, self.by_default.calls)

    def _narrow(self, overrides: Mapping[str, Override], answers: Mapping[str, Any], known: list[Call]) -> Narrowing:
        overrides = {**overrides, **dict.fromkeys(answers, "keep")}
        if not self.past:
            dead = {attempt.id for call in known for attempt in call.attempts if not attempt.completed}
            calls = [_answered(call, answers) for call in known]
            return Narrowing([_by_state_alone(call, overrides.get(call.id), dead) for call in calls])
        never_started = [call for call in known if call.origin == "replayed"]
        prompts = {call.fingerprint for call in never_started if overrides.get(call.id) in ("skip", "hold", "keep")}
        settled = [call for call in never_started if call.fingerprint in prompts]  # and those that share their prompts
        draft = Draft(self.past, [_answered(call, answers) for call in self.past.calls + settled], overrides)
        return conclude(draft, draft.settle(), {call.id: call.number for call in never_started})


def _answered(call: Call, answers: Mapping[str, Any]) -> Call:
    if call.id not in answers:
        return call
    result = answers[call.id]
    attempt = Attempt(BY_HAND + fingerprint(f"{call.id} {result!r}"), "", Ending(), result, journalled=True)
    return replace(call, attempts=(*call.attempts, attempt), standing=attempt)


def _by_state_alone(call: Call, override: Override | None, dead_attempts: set[str]) -> Verdict:
    if not override and call.cause == "skipped":
        return Verdict(call, "skip", STOPPED_BY_YOU)
    if not override and call.standing and not call.completed and call.standing.started_by in dead_attempts:
        return Verdict(call, "skip", "another subagent started it and died too, so it is a part of that one's task")
    if override in ("skip", "hold"):
        return Verdict(call, "skip", REASON_OF_OVERRIDE[override])
    if not call.completed:
        return Verdict(call, "run", why_it_is_a_gap(call))
    if override in ("rerun", "redo"):
        return Verdict(call, "run", REASON_OF_OVERRIDE[override])
    return Verdict(call, "reuse", "completed")
