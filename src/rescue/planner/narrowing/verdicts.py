"""Read each call's fate off the rehearsal of a table."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from rescue.claude.api_errors import why_it_is_a_gap
from rescue.claude.transcripts.prompts import KEYED_OPTIONS
from rescue.journal.model import Call, holds_prompt, joined
from rescue.journal.narrowed import Identity
from rescue.planner.narrowing.draft import Draft
from rescue.planner.narrowing.model import Edit, Narrowing, Verdict, is_by_hand
from rescue.planner.narrowing.rehearsal import Rehearsal
from rescue.planner.replay.trace import Trace
from rescue.support.text import some


def conclude(draft: Draft, rehearsal: Rehearsal, numbers_shown: Mapping[str, int]) -> Narrowing:
    """Give each call its verdict.

    `numbers_shown` has the numbers that an earlier answer gave to calls that never started.
    """
    calls = _with_unmade_calls_joined(draft, rehearsal)
    outdated = {call.id for call in draft.outdated_checks(rehearsal)}
    verdicts = [_verdict(call, draft, rehearsal, call.id in outdated) for call in calls] + _never_started(rehearsal)
    if draft.past.edited:
        verdicts = [_with_what_the_edit_does(verdict, draft, rehearsal) for verdict in verdicts]
    highest_number = max([0, *numbers_shown.values(), *(call.number for call in draft.past.history.calls)])

    identities = dict(draft.identities)
    for verdict in verdicts:
        if verdict.call.id not in identities:
            identities[verdict.call.id] = Identity(verdict.call.label, verdict.call.fingerprint, same_label=True)

    return Narrowing(
        verdicts=_numbered(verdicts, numbers_shown, highest_number),
        table=rehearsal.table,
        identities=identities,
        fallbacks=draft.fallbacks_in(rehearsal, calls),
        distrusted=_distrusted(draft),
        trace=rehearsal.filled,
        certain_error=_error_of(rehearsal.certain),
        certain=frozenset(ask.fingerprint for ask in rehearsal.certain.asks),
        stale=draft.past.stale,
    )


def _error_of(trace: Trace) -> str:
    if trace.how != "threw":
        return ""
    if trace.error_line:
        return f"{trace.error} (line {trace.error_line})"
    return trace.error


def _with_what_the_edit_does(verdict: Verdict, draft: Draft, rehearsal: Rehearsal) -> Verdict:
    call = verdict.call
    old = draft.before_the_edit.get(call.id)
    new = rehearsal.filled.reached.get(call.id) or rehearsal.becomes.get(call.id)
    if not call.attempts and not old:
        return replace(verdict, edit="new")
    if not new and old and verdict.action == "skip":
        return replace(verdict, edit="dropped")
    if not new:
        return verdict

    known_prompts = [call.fingerprint]
    changed_options = []
    if old:
        known_prompts.append(old.fingerprint)
        changed_options = [name for name in KEYED_OPTIONS if old.options.get(name) != new.options.get(name)]
    is_set_aside = call.id in draft.rerun and draft.overrides.get(call.id) not in ("rerun", "redo")
    edit: Edit = "changed" if new.fingerprint not in known_prompts or is_set_aside else "kept"
    return replace(verdict, edit=edit, changed_options=tuple(changed_options))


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
    """Return what is done with the call, and what the rehearsal showed of it."""
    ask = draft.past.asks.get(call.id)
    relaunched_as = rehearsal.filled.reached.get(call.id)
    made_as = relaunched_as or rehearsal.becomes.get(call.id) or ask
    after_gap = call.completed and call.id not in rehearsal.undisturbed.reached and bool(ask or relaunched_as)
    return replace(
        _decision(call, draft, rehearsal),
        after_gap=after_gap and not draft.past.history.trace.broken,
        site=ask.site if ask else "",
        relaunched_as=relaunched_as,
        waits_for_a_gap=not _is_certain(call, rehearsal),
        saw_unfinished_work=is_outdated,
        options=made_as.options if made_as else {},
        becomes=rehearsal.becomes.get(call.id),
    )


def _is_certain(call: Call, rehearsal: Rehearsal) -> bool:
    """Return whether the script gets to it before any live result, under its old prompt or a new one."""
    if new_self := rehearsal.becomes.get(call.id):
        return any(ask.index == new_self.index and ask.prompt == new_self.prompt for ask in rehearsal.certain.asks)
    return call.id in rehearsal.certain.reached


def _decision(call: Call, draft: Draft, rehearsal: Rehearsal) -> Verdict:
    if why := _why_it_is_skipped(call, draft, rehearsal):
        return Verdict(call, "skip", why)
    if not call.completed and call.id not in draft.keep:
        return Verdict(call, "run", why_it_is_a_gap(call), unproven=not rehearsal.will_make(call))
    if call.id in draft.rerun:
        return Verdict(call, "run", draft.rerun[call.id])
    if call.id not in rehearsal.filled.reached:
        return _about_a_result_that_was_not_asked_for(call, draft, rehearsal)
    if is_by_hand(call):
        return Verdict(call, "reuse", "you supplied its result")
    return Verdict(call, "reuse", "you chose to keep it" if call.id in draft.keep else "completed")


def _why_it_is_skipped(call: Call, draft: Draft, rehearsal: Rehearsal) -> str:
    if call.id in draft.skip:
        return draft.skip[call.id]
    if rehearsal.will_make(call) or rehearsal.filled.how != "returned":
        return ""
    if call.id in draft.past.stale:
        return "it belongs to an earlier launch, and the script no longer makes it"
    if draft.past.edited and not rehearsal.filled.missing_children:
        return "the edited script no longer makes it"
    return ""


def _about_a_result_that_was_not_asked_for(call: Call, draft: Draft, rehearsal: Rehearsal) -> Verdict:
    filled = rehearsal.filled
    is_in_the_history = call.id in draft.past.asks
    if not call.fingerprint:
        return Verdict(call, "run", "its prompt is lost, so its result cannot be matched to a call", unproven=True)
    if filled.missing_children and not is_in_the_history:
        return Verdict(call, "run", f"the child workflow {some(sorted(filled.missing_children))} cannot be narrowed")
    if call.id in rehearsal.becomes and not filled.lacks:
        return Verdict(call, "run", "its prompt will be different")

    every_call_is_known = filled.how == "returned" and len(rehearsal.certain.asks) == len(filled.asks)
    if every_call_is_known and not is_in_the_history and not draft.past.history.trace.broken:
        why = "the script makes no call with its prompt, so its result cannot be reused"
        return Verdict(call, "run", why, unproven=True)
    return Verdict(call, "reuse", "completed, but the replay did not reach it", unproven=True)


def _never_started(rehearsal: Rehearsal) -> list[Verdict]:
    """Return the calls that the relaunch will make, and of which the run has no record."""
    filled = rehearsal.filled
    if filled.broken:
        return []
    old_calls_with_new_prompts = {ask.index for ask in rehearsal.becomes.values()}
    times_certain = Counter(ask.fingerprint for ask in rehearsal.certain.asks if not ask.call)
    times_asked: Counter[str] = Counter()
    verdicts = []
    for ask in filled.asks:
        if ask.call or ask.index in old_calls_with_new_prompts:
            continue
        foreseen = times_asked[ask.fingerprint] >= times_certain[ask.fingerprint]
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
    """Number the calls. Recorded calls keep their numbers, and so does a call that the user has already seen."""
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
    """Return the attempts whose results no later plan may reuse, unless it is told to keep them."""
    distrusted = set(draft.past.distrusted)
    for call in draft.calls:
        if call.standing and is_by_hand(call) and call.id not in draft.rerun:
            distrusted |= {attempt.id for attempt in call.attempts if attempt.completed} - {call.standing.id}
        elif call.id in draft.keep:
            distrusted -= {attempt.id for attempt in call.attempts}
        elif call.id in draft.rerun:
            distrusted |= {attempt.id for attempt in call.attempts if attempt.completed}
    return sorted(distrusted)
