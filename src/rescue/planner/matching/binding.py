"""Say which recorded call each agent() of a replay was."""

from collections.abc import Mapping, Sequence

from rescue.claude.transcripts.prompts import MADE_UP_LABEL_LENGTH, journal_key, normalise
from rescue.claude.workflow_options import MODEL, SCHEMA, asks_for_a_worktree
from rescue.journal.model import Call
from rescue.journal.narrowed import Fallback
from rescue.planner.matching.fallbacks import fits
from rescue.planner.replay.trace import Ask

# For each prompt's fingerprint, the recorded calls in the order to hand them out. A lost prompt has the empty one.
Preference = dict[str, list[Call]]
# A call that an earlier plan kept although its prompt changed, and how the relaunch knew it.
KeptCall = tuple[Call, Fallback]

_LOST_PROMPT = ""
_SURELY_IN_PREVIEW = 350  # the record cuts a prompt at about 400 characters


class Binder:
    """Picks the recorded call for each ask: by prompt, or when its transcript is gone by key, preview or label."""

    def __init__(self, preference: Preference, relaunched: bool, kept: Sequence[KeptCall] = ()) -> None:
        self.kept = kept
        self.to_let_pass = {call.id: fallback.place for call, fallback in kept}
        self.relaunched = relaunched
        self.unused = {prompt: list(calls) for prompt, calls in preference.items()}
        # Hashing every prompt is slow, and helps only where prompts are equal or lost.
        self.keys_matter = _LOST_PROMPT in preference or any(len(calls) > 1 for calls in preference.values())
        self.key = ""

    def __call__(self, ask: Ask) -> str:
        """Return the id of the call, or nothing if the run has no record of it."""
        if self.keys_matter:
            self.key = journal_key(self.key, ask.prompt, ask.all_options)
        candidates = self.unused.get(ask.fingerprint, []) + self._candidates_without_prompt(ask)
        candidates = candidates or self._kept_for(ask)
        if not candidates:
            return ""
        call = candidates[0]
        if len(candidates) > 1:
            options = ask.options
            call = min(candidates, key=lambda candidate: self._mismatches(candidate, ask, options))
        self.unused[call.fingerprint].remove(call)
        return call.id

    def _kept_for(self, ask: Ask) -> list[Call]:
        """Return the call whose result the relaunch gave to this ask in spite of its prompt, as prelude.js picks it."""
        for call, fallback in self.kept:
            if not fits(fallback, ask) or call not in self.unused[call.fingerprint]:
                continue
            if not self.to_let_pass[call.id]:
                return [call]
            self.to_let_pass[call.id] -= 1
        return []

    def _candidates_without_prompt(self, ask: Ask) -> list[Call]:
        calls = self.unused.get(_LOST_PROMPT)
        if not calls:
            return []
        opening = _squeezed(ask.prompt[:1000])
        return [call for call in calls if self._has_key(call) or _describes(call, ask, opening)]

    def _has_key(self, call: Call) -> bool:
        return any(attempt.key == self.key for attempt in call.attempts)

    def _mismatches(self, call: Call, ask: Ask, options: Mapping[str, object]) -> tuple[int, ...]:
        """Return the ways in which a call differs from an ask, weightiest first, so that the smallest tuple is the best
        fit.
        """
        other_label = call.label.split() != ask.label.split()
        other_model = bool(call.model) and str(options.get(MODEL, "")) not in call.model
        other_kind_of_result = call.completed and isinstance(call.result, str) == (SCHEMA in options)
        folder_is_known = bool(call.standing and call.standing.cwd)
        was_isolated = any(attempt.worktree for attempt in call.attempts)
        other_isolation = folder_is_known and was_isolated != asks_for_a_worktree(options)
        mismatches = (other_label, other_model, other_kind_of_result, other_isolation)
        if self.relaunched:
            # Among several launches the order of preference decides, whichever of them has this key.
            return mismatches
        return (not self._has_key(call), *mismatches, call.number)


def _squeezed(text: str) -> str:
    return " ".join(normalise(text).split())


def _describes(call: Call, ask: Ask, opening: str) -> bool:
    """Return whether what the record or the journal says of `call` fits this ask."""
    if not call.preview:
        return bool(call.label) and call.label.split() == (ask.label or ask.prompt[:MADE_UP_LABEL_LENGTH]).split()
    if call.label not in ("", ask.label):
        return False
    preview = _squeezed(call.preview)
    if len(call.preview) > _SURELY_IN_PREVIEW:
        return opening.startswith(preview[:_SURELY_IN_PREVIEW])
    return opening == preview
