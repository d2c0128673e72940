"""Bind each choice once to the call that the person saw, and find that call again in each later plan."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from rescue.finish.history import BoundChoice, History
from rescue.planner.call_changes import split_pair
from rescue.planner.case import Case
from rescue.planner.choices import (
    CALL_FIELDS,
    DECIDE_A_CALL,
    PAIR_FIELDS,
    Choices,
    calls_named,
    laid_over,
    overrides_for,
)
from rescue.planner.matching.marks import find_marked, mark_of
from rescue.planner.narrowing.model import Verdict

_OF_A_RESULT = ("rerun", "keep")  # these are about a recorded result, and so about no call that comes later


class MatchedChoice(NamedTuple):
    choice: BoundChoice
    verdicts: list[Verdict]  # of the calls that it names now
    rivals: list[Verdict]  # if it cannot be told which of these it names


def bind(choices: Choices, case: Case, history: History) -> None:
    """Add the choices to the history. Where two name one call, however they spell it, the newer wins."""
    overrides_for(choices, case.calls)  # which refuses a choice that makes no sense
    new = [choice for flag in (*CALL_FIELDS, *PAIR_FIELDS) for choice in _bound(flag, choices, case)]
    replaced = {subject for choice in new for subject in _subjects(choice, case, [])}
    kept = [
        choice for choice in history.bound if replaced.isdisjoint(_subjects(choice, case, find(choice, case).rivals))
    ]
    history.bound = kept + new
    general = laid_over(choices, history.general)
    history.general = replace(general, max_calls=None, **dict.fromkeys((*CALL_FIELDS, *PAIR_FIELDS), ()))


def _bound(flag: str, choices: Choices, case: Case) -> Iterator[BoundChoice]:
    verdicts = case.by_default.verdicts
    for typed in getattr(choices, flag):
        if flag in PAIR_FIELDS:
            calls, value = split_pair(f"--{flag}", typed, case.calls)
            pattern = typed.removesuffix(f"={value}")
        else:
            calls, value, pattern = calls_named(typed, case.calls), "", typed
        if flag == "answer":
            value = os.path.abspath(os.path.expanduser(value))
        is_glob = all(pattern.removeprefix("#") not in (str(call.number), call.name) for call in calls)
        if is_glob and flag not in _OF_A_RESULT:
            yield BoundChoice(flag, pattern, value, is_glob=True)
            continue
        for verdict in verdicts:
            if verdict.call in calls:
                yield BoundChoice(flag, pattern, value, **asdict(mark_of(verdict, case)))


def _subjects(choice: BoundChoice, case: Case, rivals: list[Verdict]) -> set[tuple[str, str]]:
    """Return what the choice decides: each of its calls, or its glob, with the kind of decision."""
    kind = "fate" if choice.flag in DECIDE_A_CALL else choice.flag
    verdicts = []
    if not choice.is_glob:
        verdicts = find(choice, case).verdicts + rivals
    if not verdicts:
        return {(kind, choice.pattern)}
    return {(kind, verdict.call.id) for verdict in verdicts}


def find(choice: BoundChoice, case: Case) -> MatchedChoice:
    verdicts = case.by_default.verdicts
    if choice.is_glob:
        named = calls_named(choice.pattern, case.calls)
        return MatchedChoice(choice, [verdict for verdict in verdicts if verdict.call in named], [])
    match = find_marked(choice, case)
    if match.verdict:
        return MatchedChoice(choice, [match.verdict], [])
    return MatchedChoice(choice, [], list(match.rivals))


def in_force(history: History, case: Case) -> list[MatchedChoice]:
    """Return each choice with the calls on which it still has an effect. One that has had its effect is left out."""
    found = [find(choice, case) for choice in history.bound]
    reruns = {verdict.call.id for it in found if it.choice.flag == "rerun" for verdict in it.verdicts}
    still_open = []
    for it in found:
        affected = [verdict for verdict in it.verdicts if _has_an_effect(it.choice, verdict, reruns)]
        may_yet_name_one = it.choice.is_glob or not (it.verdicts or it.choice.attempts)
        if affected or may_yet_name_one:
            still_open.append(it._replace(verdicts=affected))
    return still_open


def _has_an_effect(choice: BoundChoice, verdict: Verdict, reruns: set[str]) -> bool:
    call = verdict.call
    has_run_since = any(attempt.id not in choice.attempts for attempt in call.attempts) and not choice.is_glob
    if choice.flag == "keep":
        return not has_run_since and call.standing is not None and (call.completed or call.standing.journalled)
    if choice.flag == "rerun":
        return not has_run_since
    if choice.flag == "answer":
        return not (has_run_since and call.completed)
    if choice.flag == "skip":
        return not call.completed
    return verdict.action == "run" or call.id in reruns


def as_choices(found: list[MatchedChoice], general: Choices) -> Choices:
    """Spell the choices with the numbers that their calls have now."""
    spelt: dict[str, Any] = {flag: [] for flag in (*CALL_FIELDS, *PAIR_FIELDS)}
    fates = {verdict.call.id: it.choice for it in found if it.choice.flag in DECIDE_A_CALL for verdict in it.verdicts}
    for choice, verdicts, _ in found:
        if choice.flag in DECIDE_A_CALL:
            patterns = [str(verdict.call.number) for verdict in verdicts if fates[verdict.call.id] is choice]
        elif choice.is_glob and verdicts:
            patterns = [choice.pattern]
        else:
            patterns = [str(verdict.call.number) for verdict in verdicts]
        spelt[choice.flag] += [f"{pattern}={choice.value}" if choice.value else pattern for pattern in patterns]
    return replace(general, **{flag: tuple(values) for flag, values in spelt.items()})


def can_be_told_in_a_launch(found: MatchedChoice, certain: frozenset[str], case: Case) -> bool:
    """Return whether the narrowed script will know the choice's calls, whatever the earlier results are."""
    choice = found.choice
    if choice.flag in _OF_A_RESULT or choice.pattern == "*" or case.chain.merged.kind == "session":
        return True
    if choice.is_glob and any(ask.fingerprint not in certain for ask in case.by_default.trace.asks):
        return False  # it may fit a call that is still to come
    is_known = [_is_known(verdict, certain, case) for verdict in found.verdicts]
    return all(is_known) and (bool(is_known) or choice.is_glob)


def _is_known(verdict: Verdict, certain: frozenset[str], case: Case) -> bool:
    """Return whether the script can tell the call: not if an unfinished call before it has the same prompt."""
    earlier = case.by_default.verdicts[: case.by_default.verdicts.index(verdict)]
    has_a_twin = any(it.action == "run" and it.fingerprint == verdict.fingerprint for it in earlier)
    if has_a_twin and (verdict.foreseen or verdict.waits_for_a_gap):
        return False
    return verdict.fingerprint in certain or _is_written_out(verdict, case)


def _is_written_out(verdict: Verdict, case: Case) -> bool:
    """Return whether the script has the call's prompt, or a label that only it has, as a literal."""
    script = case.chain.merged.script.text if case.chain.merged.script else ""
    label = verdict.label
    is_unique = sum(other.label == label for other in case.by_default.verdicts) == 1
    if verdict.ask and _has_the_literal(script, verdict.ask.prompt):
        return True
    return is_unique and _has_the_literal(script, label)


def _has_the_literal(script: str, text: str) -> bool:
    return bool(text) and any(f"{quote}{text}{quote}" in script for quote in "'\"`")


def after_a_launch(history: History, launched_with: list[BoundChoice]) -> None:
    """Forget the choices that the narrowed script carries from now on."""
    carried = [choice for choice in launched_with if choice.flag in DECIDE_A_CALL]
    history.bound = [choice for choice in history.bound if choice not in carried]
    history.general = replace(history.general, leave=(), carry=(), restore_from=())
