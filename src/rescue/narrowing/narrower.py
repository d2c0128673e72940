"""The way in: replay a chain once, then narrow it under any choices."""

from collections.abc import Mapping
from pathlib import Path

from rescue.effects.conduct import Conduct
from rescue.journal.chain import Chain
from rescue.journal.child_scripts import ChildScripts
from rescue.journal.model import CAUSE_WORDS, Call
from rescue.narrowing.draft import Draft
from rescue.narrowing.model import CHOSE_TO_RERUN, CHOSE_TO_SKIP, HELD, WORK_IS_GONE, Narrowing, Override, Verdict
from rescue.narrowing.past import Past
from rescue.narrowing.verdicts import conclude
from rescue.replay.history import replay_history
from rescue.replay.sandbox import Replayer


class Narrower:
    def __init__(self, chain: Chain, launch_dir: Path, config: Path, conduct: Conduct) -> None:
        run = chain.merged
        self.children = ChildScripts(launch_dir, run.cwd, config, chain.earlier.children if chain.earlier else {})
        self.past: Past | None = None  # without a script there is nothing to replay
        if run.script:
            self.children.find_those_named_in(run.script.text)
            history = replay_history(chain, Replayer(run.script.text, run.args, self.children))
            self.past = Past(chain, history, conduct)
        self.by_default = self._narrow({}, list(run.calls))

    def narrow(self, overrides: Mapping[str, Override]) -> Narrowing:
        """`overrides` name calls of `by_default`."""
        if not overrides:
            return self.by_default
        return self._narrow(overrides, self.by_default.calls)

    def _narrow(self, overrides: Mapping[str, Override], known_calls: list[Call]) -> Narrowing:
        if not self.past:
            return Narrowing([_by_state_alone(call, overrides.get(call.id)) for call in known_calls])
        never_started = [call for call in known_calls if call.origin == "replayed"]
        skipped = [call for call in never_started if overrides.get(call.id) in ("skip", "hold")]
        draft = Draft(self.past, self.past.calls + skipped, overrides)
        return conclude(draft, draft.settle(), {call.id: call.number for call in never_started})


def _by_state_alone(call: Call, override: Override | None) -> Verdict:
    if override == "skip":
        return Verdict(call, "skip", CHOSE_TO_SKIP)
    if override == "hold":
        return Verdict(call, "skip", HELD)
    if not call.completed:
        return Verdict(call, "run", CAUSE_WORDS[call.cause])
    if override == "rerun":
        return Verdict(call, "run", CHOSE_TO_RERUN)
    if override == "redo":
        return Verdict(call, "run", WORK_IS_GONE)
    return Verdict(call, "reuse", "completed")
