"""Read each call's fate off the rehearsal of a table."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from rescue.journal.api_errors import why_it_is_a_gap
from rescue.journal.model import Call, holds_prompt, joined
from rescue.journal.narrowed import Identity
from rescue.journal.prompts import KEYED_OPTIONS
from rescue.narrowing.counterparts import Fallbacks
from rescue.narrowing.draft import Draft
from rescue.narrowing.model import BY_HAND, Action, Edit, Narrowing, Verdict
from rescue.narrowing.rehearsal import Rehearsal
from rescue.replay.trace import Trace
from rescue.text import some


def conclude(draft: Draft, rehearsal: Rehearsal, numbers_shown: Mapping[str, int]) -> Narrowing:
    """`numbers_shown` has the numbers that an earlier answer gave to calls that never started."""
    calls = _with_unmade_calls_joined(draft, rehearsal)
    outdated = {call.id for call in draft.outdated_checks(rehearsal)}
    verdicts = [_verdict(call, draft, rehearsal, call.id in outdated) for call in calls] + _never_started(rehearsal)
    if draft.past.edited:
        verdicts = [_with_what_the_edit_does(verdict, draft, rehearsal) for verdict in verdicts]
    highest_number = max([0, *numbers_shown.values(), *(call.number for call in draft.past.history.calls)])

    # A note must find its call even if the prompt changes.
    identities = dict(draft.identities)
    fallbacks = Fallbacks(calls, rehearsal.filled)
    for call in calls:
        if fallback := fallbacks.of(call, rehearsal.becomes.get(call.id)):
            identities[call.id] = replace(identities[call.id], fallback=fallback)
    for verdict in verdicts:
        if verdict.call.id not in identities:
            fallback = fallbacks.of(verdict.call, verdict.relaunched_as) if verdict.foreseen else None
            identities[verdict.call.id] = Identity(verdict.call.label, verdict.call.fingerprint, True, "", fallback)

    return Narrowing(
        verdicts=_numbered(verdicts, numbers_shown, highest_number),
        table=rehearsal.table,
        identities=identities,
        distrusted=_distrusted(draft),
        trace=rehearsal.filled,
        certain_error=_error_of(rehearsal.certain),
        stale=draft.past.stale,
    )


def _error_of(trace: Trace) -> str:
    if trace.how != "threw":
        return ""
    return f"{trace.error} (line {trace.error_line})" if trace.error_line else trace.error


def _with_what_the_edit_does(verdict: Verdict, draft: Draft, rehearsal: Rehearsal) -> Verdict:
    call, old = verdict.call, draft.before_the_edit.get(verdict.call.id)
    new = rehearsal.filled.reached.get(call.id) or rehearsal.becomes.get(call.id)
    is_reworded = new and new.fingerprint not in (call.fingerprint, old.fingerprint if old else None)
    is_set_aside = call.id in draft.rerun and draft.overrides.get(call.id) not in ("rerun", "redo")
    edit: Edit = "kept"
    if not call.attempts and not old:
        edit = "new"
    elif not new:
        edit = "dropped" if old and verdict.action == "skip" else ""
    elif is_reworded or is_set_aside:
        edit = "changed"
    changed = [name for name in KEYED_OPTIONS if old and new and old.options.get(name) != new.options.get(name)]
    return replace(verdict, edit=edit, changed_options=tuple(changed))


def _with_unmade_calls_joined(draft: Draft, rehearsal: Rehearsal) -> list[Call]:
    """Give what an unmade call left behind to the call that does its job: a failed retry's to the first try."""
    made = {call.id: call for call in draft.calls if rehearsal.will_make(call)}
    without_heir = []
    for call in draft.calls:
        if call.id in made:
            continue
        if heir := _heir_of(call, list(made.values()), draft):
            made[heir.id] = joined(heir, call)
        else:
            without_heir.append(call)
    return [*made.values(), *without_heir]


def _heir_of(call: Call, made: list[Call], draft: Draft) -> Call | None:
    past = draft.past
    if past.may_be_a_repeat(call):
        same_prompt = [other for other in made if other.fingerprint == call.fingerprint]
        if same_prompt:
            return same_prompt[0]
        same_label = [other for other in made if other.label == call.label]
        if call.label and call.id in past.stale and len(same_label) == 1:
            return same_label[0]
    elif not call.completed and call.id in past.asks and call.id not in draft.skip:
        for first_try in made:
            failed = not first_try.completed or first_try.id in past.late
            if failed and holds_prompt(call.prompt, first_try.prompt):
                return first_try
    return None


def _verdict(call: Call, draft: Draft, rehearsal: Rehearsal, is_outdated: bool) -> Verdict:
    past = draft.past
    ask = past.asks.get(call.id)
    reached = call.id in rehearsal.filled.reached
    stale = call.id in past.stale
    after_gap = call.completed and call.id not in rehearsal.undisturbed.reached and (ask is not None or reached)

    made_as = rehearsal.filled.reached.get(call.id) or rehearsal.becomes.get(call.id) or ask
    unnarrowed_children = rehearsal.filled.missing_children

    def verdict(action: Action, reason: str, unproven: bool = False) -> Verdict:
        return Verdict(
            call,
            action,
            reason,
            after_gap=after_gap and not past.history.trace.broken,
            unproven=unproven,
            site=ask.site if ask else "",
            relaunched_as=rehearsal.filled.reached.get(call.id),
            waits_for_a_gap=call.id not in rehearsal.certain.reached,
            saw_unfinished_work=is_outdated,
            options=made_as.options if made_as else {},
        )

    if call.id in draft.skip:
        return verdict("skip", draft.skip[call.id])
    if stale and not rehearsal.will_make(call) and rehearsal.filled.how == "returned":
        return verdict("skip", "it belongs to an earlier launch, and the script no longer makes it")
    if past.edited and not rehearsal.will_make(call) and rehearsal.filled.how == "returned" and not unnarrowed_children:
        return verdict("skip", "the edited script no longer makes it")
    if not call.completed and call.id not in draft.keep:
        return verdict("run", why_it_is_a_gap(call), unproven=not rehearsal.will_make(call))
    if call.id in draft.rerun:
        return verdict("run", draft.rerun[call.id])
    if reached and call.standing and call.standing.id.startswith(BY_HAND):
        return verdict("reuse", "you supplied its result")
    if reached:
        return verdict("reuse", "you chose to keep it" if call.id in draft.keep else "completed")
    if not call.fingerprint:
        return verdict("run", "its prompt is lost, so its result cannot be matched to a call", unproven=True)
    if unnarrowed_children and not ask:
        return verdict("run", f"the child workflow {some(sorted(unnarrowed_children))} cannot be narrowed")
    if call.id in rehearsal.becomes and not rehearsal.filled.lacks:
        return verdict("run", "its prompt will be different")
    if not ask and not rehearsal.filled.broken and not past.history.trace.broken and rehearsal.filled.how == "returned":
        is_certain = len(rehearsal.certain.asks) == len(rehearsal.filled.asks)
        if is_certain:
            return verdict("run", "the script makes no call with its prompt, so its result cannot be reused", True)
    return verdict("reuse", "completed, but the replay did not reach it", unproven=True)


def _never_started(rehearsal: Rehearsal) -> list[Verdict]:
    """The calls that the relaunch will make, and of which the run has no record."""
    filled = rehearsal.filled
    if filled.broken:
        return []
    old_calls_with_new_prompts = {ask.index for ask in rehearsal.becomes.values()}
    certain_prompts = {ask.fingerprint for ask in rehearsal.certain.asks}
    times_asked: Counter[str] = Counter()
    verdicts = []
    for ask in filled.asks:
        if ask.call or ask.index in old_calls_with_new_prompts:
            continue
        foreseen = ask.fingerprint not in certain_prompts
        if foreseen and filled.how == "runaway":  # stand-ins keep such a loop going, and real results may not
            continue
        times_asked[ask.fingerprint] += 1
        call_id = f"new:{ask.fingerprint}:{times_asked[ask.fingerprint]}"
        call = Call(call_id, 0, ask.label, ask.phase, ask.prompt, fingerprint=ask.fingerprint, origin="replayed")
        reason = "follows a call that has yet to run" if foreseen else "never started"
        verdicts.append(
            Verdict(call, "run", reason, foreseen=foreseen, site=ask.site, relaunched_as=ask, options=ask.options)
        )
    return verdicts


def _numbered(verdicts: list[Verdict], numbers_shown: Mapping[str, int], highest_number: int) -> list[Verdict]:
    """Recorded calls keep their numbers, and so does a call that the user has already seen."""
    taken: set[int] = set()
    numbered = []
    for verdict in verdicts:
        number = verdict.call.number or numbers_shown.get(verdict.call.id, 0)
        if not number or number in taken:
            highest_number += 1
            number = highest_number
        taken.add(number)
        numbered.append(replace(verdict, call=replace(verdict.call, number=number)))
    return sorted(numbered, key=lambda verdict: verdict.call.number)


def _distrusted(draft: Draft) -> list[str]:
    """The attempts whose results no later plan may reuse, unless it is told to keep them."""
    distrusted = set(draft.past.distrusted)
    for call in draft.calls:
        if call.standing and call.standing.id.startswith(BY_HAND) and call.id not in draft.rerun:
            distrusted |= {attempt.id for attempt in call.attempts if attempt.completed} - {call.standing.id}
        elif call.id in draft.keep:
            distrusted -= {attempt.id for attempt in call.attempts}
        elif call.id in draft.rerun:
            distrusted |= {attempt.id for attempt in call.attempts if attempt.completed}
    return sorted(distrusted)
