"""One table, revised until its rehearsal shows no more need."""

from collections.abc import Mapping

from msgspec.structs import replace

from rescue.claude.workflow_options import SCHEMA
from rescue.journal.model import Call
from rescue.journal.narrowed import Fallback, TableEntry
from rescue.planner.matching.fallbacks import Fallbacks
from rescue.planner.narrowing.model import CHOSE_TO_RERUN, REASON_OF_OVERRIDE, STOPPED_BY_YOU, Override
from rescue.planner.narrowing.rehearsal import Past, Rehearsal, rehearse
from rescue.planner.narrowing.schemas import why_it_no_longer_fits
from rescue.planner.replay.table import LIVE, as_a_failure, identities, with_its_result
from rescue.planner.replay.trace import Ask

_MAX_ROUNDS = 8
_SKIPPED_EARLIER = "an earlier plan left it as it failed; --rerun runs it"


class Draft:
    """By default a completed call is answered and a gap is live. `keep`, `skip` and `rerun` hold the exceptions."""

    def __init__(self, past: Past, calls: list[Call], overrides: Mapping[str, Override]) -> None:
        self.past = past
        self.calls = calls
        self.overrides = overrides
        self.identities = identities(calls, past.history.trace)
        self.fallbacks: dict[str, Fallback] = {}
        self.keep: set[str] = set()
        self.skip: dict[str, str] = {}  # call id -> the reason
        self.rerun: dict[str, str] = {}
        self._take_overrides()
        self._skip_what_is_settled()
        self._inherit_from_earlier_plan()
        self._rerun_stale_twins()
        self.before_the_edit = self._asks_before_the_edit()

    def settle(self) -> Rehearsal:
        """Return the rehearsal of the table that holds."""
        # A choice about a call that never started must not land on an earlier call with the same prompt.
        chosen = {call.fingerprint for call in self.calls if call.origin == "replayed"}
        in_place = any(
            call.fingerprint in chosen and not call.completed and call.id not in self.skip for call in self.calls
        )
        rehearsal = rehearse(self._entries(), self.calls, self.past, in_place)
        for _ in range(_MAX_ROUNDS - 1):
            if not self._revise(rehearsal):
                break
            rehearsal = rehearse(self._entries(), self.calls, self.past, rehearsal.in_place)
        return rehearsal

    def _asks_before_the_edit(self) -> dict[str, Ask]:
        """Return the agent() that each call was in the unedited script, by call id."""
        past = self.past
        was_steered = self.fallbacks or _SKIPPED_EARLIER in self.skip.values()
        if not past.edited or not was_steered:
            return past.asks
        # Under the same table and stand-ins as the edited script, so that only the edit can tell the two apart.
        unedited = rehearse(self._entries(), self.calls, past.without_the_edit(), in_place=False)
        return past.asks | unedited.filled.reached

    def _take_overrides(self) -> None:
        for call_id, override in self.overrides.items():
            if override == "keep":
                self.keep.add(call_id)
            elif override in ("skip", "hold"):
                self.skip[call_id] = REASON_OF_OVERRIDE[override]
            else:
                self.rerun[call_id] = REASON_OF_OVERRIDE[override]

    def _skip_what_is_settled(self) -> None:
        for call in self.calls:
            if call.cause == "skipped" and call.id not in self.overrides:
                self.skip[call.id] = STOPPED_BY_YOU
        names = {call.id: call.name for call in self.calls}
        for gap_id, retry_id in self.past.retried.items():
            if gap_id not in self.overrides and retry_id in names:
                self.skip[gap_id] = f"the script retried it, and {names[retry_id]} did the work"

    def _inherit_from_earlier_plan(self) -> None:
        """Take over what was decided for an earlier rescue of this run."""
        entries = {entry.attempt: entry for entry in self.past.earlier_table if not entry.answer.held}
        for call in self.calls:
            if call.id not in self.overrides:
                self._inherit(call, entries.get(_answering_id(call)))

        # A skipped call that never started is on record nowhere but in the earlier script.
        on_record = {call.id for call in self.calls} | {attempt.id for call in self.calls for attempt in call.attempts}
        for call_id, entry in entries.items():
            if entry.answer.failed and call_id not in on_record and call_id not in self.overrides:
                identity = entry.identity
                self.calls.append(Call(call_id, 0, identity.label, fingerprint=identity.prompt, origin="replayed"))
                self.identities[call_id] = identity
                self.skip[call_id] = _SKIPPED_EARLIER

    def _inherit(self, call: Call, entry: TableEntry | None) -> None:
        fallback = entry.identity.fallback if entry else None
        if call.completed and not self.past.trusts(call):
            self.rerun[call.id] = "an earlier plan set its result aside"
        elif entry and entry.answer.failed:
            self.skip.setdefault(call.id, _SKIPPED_EARLIER)
        elif entry and (fallback or not call.completed):  # only --keep puts such an entry into a table
            self.keep.add(call.id)
        if fallback:
            self.fallbacks[call.id] = fallback

    def _rerun_stale_twins(self) -> None:
        """Set aside the stale twins of each call that is run again.

        An older result with the same prompt would otherwise answer a call that is to run again.
        """
        prompts = {call.fingerprint for call in self.calls if call.id in self.rerun}
        for call in self.calls:
            if call.id in self.past.stale and call.fingerprint in prompts:
                self.rerun[call.id] = CHOSE_TO_RERUN

    def _entries(self) -> list[TableEntry]:
        return [self._entry(call) for call in self.calls if call.fingerprint or call.id in self.fallbacks]

    def _entry(self, call: Call) -> TableEntry:
        identity = self.identities[call.id]
        if call.id in self.skip:
            answer = replace(as_a_failure(call), held=self.overrides.get(call.id) == "hold")
        elif (call.completed or call.id in self.keep) and call.id not in self.rerun:
            answer = with_its_result(call)
        else:
            return TableEntry(call.id, identity, LIVE)
        if call.id in self.fallbacks:
            identity = replace(identity, fallback=self.fallbacks[call.id])
        arrived = self.past.history.arrived.get(call.id, len(self.calls) + 1)
        if call.id in self.past.late:  # as a live result would, it comes after all that the script has seen
            arrived += len(self.past.history.calls) + 1
        return TableEntry(call.id, identity, answer, _answering_id(call), arrived)

    def _revise(self, rehearsal: Rehearsal) -> bool:
        """Return whether the rehearsal showed that the table must change."""
        decisions_before = len(self.fallbacks) + len(self.rerun)
        self._add_fallbacks(rehearsal)
        if self.past.edited:
            self._rerun_what_no_longer_fits(rehearsal)
        for call in self.outdated_checks(rehearsal):
            if call.completed:
                self.rerun[call.id] = "it tested, reviewed or shipped the checkout before an earlier call had finished"
        return len(self.fallbacks) + len(self.rerun) > decisions_before

    def _rerun_what_no_longer_fits(self, rehearsal: Rehearsal) -> None:
        for call in self.calls:
            new, old = rehearsal.filled.reached.get(call.id), self.before_the_edit.get(call.id)
            if not new:
                continue
            schemas = old.options.get(SCHEMA) if old else None, new.options.get(SCHEMA)
            # An earlier --keep accepted the prompt as it was then, and says nothing of this edit.
            was_kept_earlier = call.id in self.keep and call.id not in self.overrides
            if call.completed and call.id not in self.rerun and (why := why_it_no_longer_fits(call.result, *schemas)):
                self.rerun[call.id] = f"its result does not fit the new schema: {why}"
                self.keep.discard(call.id)
            elif was_kept_earlier and old and new.fingerprint not in (old.fingerprint, call.fingerprint):
                self.rerun[call.id] = "its prompt will be different"
                self.keep.discard(call.id)

    def _add_fallbacks(self, rehearsal: Rehearsal) -> None:
        """Give each call that the person chose to keep or skip a way to be recognised even if its prompt changes."""
        fallbacks = self.fallbacks_in(rehearsal, self.calls)
        chosen = self.keep | (self.skip.keys() - self.past.retried.keys())
        for call in self.calls:
            prompt_may_change = call.id in rehearsal.becomes or call.id not in rehearsal.certain.reached
            if call.id not in chosen or call.id in self.fallbacks or not prompt_may_change:
                continue
            if fallback := fallbacks.of(call, rehearsal.becomes.get(call.id)):
                self.fallbacks[call.id] = fallback

    def fallbacks_in(self, rehearsal: Rehearsal, calls: list[Call]) -> Fallbacks:
        return Fallbacks(calls, rehearsal.filled, lambda: self.past.replayer.play_variants(rehearsal.table))

    def outdated_checks(self, rehearsal: Rehearsal) -> list[Call]:
        """Return calls with an unchanged prompt, whose real input was the state of the shared checkout."""
        asks = self.past.asks
        after_a_gap = rehearsal.filled.reached.keys() - rehearsal.undisturbed.reached.keys() - self.keep
        checks = [call for call in self.calls if call.id in after_a_gap and call.id in asks]
        if not checks:
            return []
        editing_gaps = self._gaps_that_edit_the_checkout()
        outdated = []
        for check in checks:
            ask = asks[check.id]
            follows_one = any((gap.settled or 0) <= ask.turn and gap.site != ask.site for gap in editing_gaps)
            if follows_one and all(map(self.past.activity.depends_on_the_checkout, check.attempts)):
                outdated.append(check)
        return outdated

    def _gaps_that_edit_the_checkout(self) -> list[Ask]:
        """Return the gaps that will edit the shared checkout.

        A gap may have died before its first edit, so the other calls from its place in the script speak for it.
        """
        asks = self.past.asks
        made = [call for call in self.calls if call.id in asks]
        gaps = []
        for call in made:
            will_run = not call.completed and call.id not in self.skip and call.id not in self.keep
            if (will_run or call.id in self.past.late) and asks[call.id].settled is not None:
                gaps.append(asks[call.id])
        sites_of_gaps = {gap.site for gap in gaps}
        editing_sites = set()
        for call in made:
            site = asks[call.id].site
            if site in sites_of_gaps and any(map(self.past.activity.edited_checkout, call.attempts)):
                editing_sites.add(site)
        return [gap for gap in gaps if gap.site in editing_sites]


def _answering_id(call: Call) -> str:
    """Return what a table entry is known by in a later plan, when the call's own id may have changed."""
    if call.standing:
        return call.standing.id
    return call.id
