"""A plan on one screen: what died and why, what exists, what was saved, and the count."""

import time
from collections.abc import Iterable, Iterator

from rescue.claude.api_errors import cause_in_words
from rescue.claude.workflow_options import stall_seconds
from rescue.cli.render.ending import show_ending
from rescue.cli.render.screen import Screen
from rescue.generator import names
from rescue.journal.model import latest
from rescue.planner.carry_salvage import describe
from rescue.planner.model import NOTHING_TO_LAUNCH, Plan, PlannedCall, Salvage
from rescue.planner.warnings import TO_KEEP_THAT
from rescue.support.grouping import grouped
from rescue.support.text import count, duration, local_time, one_line, some

_IN_PLAN = f" in {names.PLAN}"
_MAX_DOUBTS = 3
_MAX_WARNINGS = 6


def show_plan(screen: Screen, plan: Plan, written: bool) -> None:
    if plan.outcome == "nothing":
        _show_nothing_to_rescue(screen, plan)
    else:
        show_deaths(screen, plan)
        show_effects(screen, plan)
    show_salvage(screen, plan, written)
    show_count(screen, plan)
    show_ending(screen, plan, written)


def labels_of(calls: Iterable[PlannedCall], limit: int = 4, width: int = 24) -> str:
    return some((call.label for call in calls), limit, width)


def title_of(plan: Plan) -> str:
    run = f"{one_line(plan.name, 40)} ({plan.run_id})"
    gaps = plan.gaps
    if not gaps:
        return f"{run}: every call completed"
    return f"{run}: {len(gaps)} of {count(len(plan.calls), 'call')} did not finish"


def _show_nothing_to_rescue(screen: Screen, plan: Plan) -> None:
    reason = "no call is missing"
    if len(plan.chain) > 1:
        reason = f"its rescue {plan.run_id} finished it"
    screen.heading(f"Nothing to rescue in {one_line(plan.name, 60)} ({plan.chain[0]}): {reason}.")
    _show_duplicates(screen, plan)


def show_deaths(screen: Screen, plan: Plan) -> None:
    screen.heading(title_of(plan))
    if len(plan.chain) > 1:
        which = "both" if len(plan.chain) == 2 else "all the"
        screen.line(f"It continues {plan.chain[0]}; the plan covers {which} runs.")
    gaps_by_cause = grouped(plan.gaps, lambda call: (call.cause, call.limit))
    for calls in sorted(gaps_by_cause.values(), key=len, reverse=True):
        screen.line(f"{len(calls)} {_cause_in_words(calls)}: {labels_of(calls)}")
    if plan.error:
        screen.line(f"The script threw: {one_line(plan.error, 160)}")


def _cause_in_words(calls: list[PlannedCall]) -> str:
    """Return what became of calls that share a cause."""
    first = calls[0]
    cause = cause_in_words(first.cause, first.limit)
    if resets_at := latest(*(call.resets_at for call in calls)):
        verb = "resets" if resets_at > time.time() else "reset"
        return f"{cause} that {verb} at {local_time(resets_at)}"
    if first.cause in ("api_error", "usage_limit") and first.detail:
        return f"{cause} ({one_line(first.detail, 70)})"
    return cause


def show_effects(screen: Screen, plan: Plan, limit: int = 6) -> None:
    screen.heading("Already published")
    if plan.effects:
        screen.listing(_effect_lines(plan), limit, where=_IN_PLAN)
    elif plan.not_checked or plan.unexplained:
        screen.line("Nothing that the transcripts show.")
    else:
        screen.line("Nothing.")
    if plan.unexplained:
        descriptions = [effect.describe() for effect in plan.unexplained]
        screen.line(f"From the same time, and perhaps by an agent: {some(descriptions, 3, 200)}")
    for reason, things in grouped(plan.not_checked, lambda what: plan.not_checked[what]).items():
        screen.line(f"Not checked: {', '.join(things)} ({one_line(reason)}).", "yellow")
    _show_duplicates(screen, plan)


def _effect_lines(plan: Plan) -> Iterator[str]:
    """Yield one line for each call. Pull requests and issues come first, since the rest may be cut off."""
    in_order = sorted(plan.effects, key=lambda effect: effect.kind not in ("pr", "issue"))
    for label, effects in grouped(in_order, lambda effect: effect.label).items():
        yield f"{one_line(label, 30)}: {some(dict.fromkeys(effect.describe() for effect in effects), 3, 200)}"


def _show_duplicates(screen: Screen, plan: Plan) -> None:
    lines = [f"Duplicates: {' and '.join(group)}" for group in plan.duplicates]
    screen.listing(lines, 3, "yellow", _IN_PLAN)


def show_salvage(screen: Screen, plan: Plan, written: bool) -> None:
    items = [item for item in plan.salvage if item.has_work or item.lost or item.kind == "checkout"]
    if not (items or plan.stashes or plan.kept):
        return
    screen.heading("Saved" if written else "To be saved")
    finished = [item for item in items if item.completed and item.kind == "checkout"]
    items = sorted((item for item in items if item not in finished), key=lambda item: len(item.files), reverse=True)
    screen.listing(map(_salvage_line, items), 5, where=_IN_PLAN)
    if paths := {file.path for item in finished for file in item.files}:
        labels = some(dict.fromkeys(item.label for item in finished), 3, 24)
        screen.line(f"{count(len(paths), 'uncommitted file')} of calls that completed: {labels}")
    if plan.other_changes:
        screen.line(f"Yours, and left alone: {some(plan.other_changes)}", "dim")
    stashes = [f"Stash {stash.commit[:10]} stays: {one_line(stash.message, 60)}" for stash in plan.stashes]
    screen.listing(stashes, 2, where=_IN_PLAN)
    kept = [f"Kept {worktree.path}: {worktree.reason}" for worktree in plan.kept]
    screen.listing(kept, 2, where=_IN_PLAN)


def _salvage_line(item: Salvage) -> str:
    if item.lost and not item.has_work:
        return f"{one_line(item.label, 30)}: its worktree is gone, and with it {some(item.lost, 3, 100)}"
    remarks = [_destination(item)]
    if item.restore:
        remarks += _left_out_remarks(item)
    if item.lost:
        remarks.append(f"gone with its worktree: {some(item.lost, 3, 100)}")
    if item.may_be_more:
        remarks.append("a shell command may have written more")
    return f"{one_line(item.label, 30)}: {describe(item)}, {'; '.join(remarks)}"


def _destination(item: Salvage) -> str:
    if item.restore:
        return "for its successor"
    if item.in_place:
        return "left in place"
    if item.kind == "checkout":
        return "kept as a copy"
    return "kept as a copy, which no agent is given"


def _left_out_remarks(item: Salvage) -> list[str]:
    left_out = [file for file in item.files if not file.carried]
    secret = [file.path for file in left_out if file.secret]
    remarks = []
    if secret:
        remarks.append(f"not {some(secret, 2)}, which may be secret")
    if len(left_out) > len(secret):
        remarks.append(f"{len(left_out) - len(secret)} left out")
    return remarks


def show_count(screen: Screen, plan: Plan) -> None:
    """Show how many calls are reused, run and skipped, and then the warnings."""
    if plan.outcome not in NOTHING_TO_LAUNCH:
        skipped = f", skip {len(plan.having('skip'))}" if plan.having("skip") else ""
        screen.heading(f"Plan: reuse {len(plan.having('reuse'))}, run {len(plan.having('run'))}{skipped}")
        _show_costs(screen, plan)
        _show_revivals(screen, plan)
        _show_surprises(screen, plan)
    warnings = _warnings(plan)
    if warnings:
        screen.gap()
    for warning in warnings:
        fact, lead_in, command = warning.partition(f"{TO_KEEP_THAT} ")
        screen.warning((fact + lead_in).rstrip())
        if command:
            screen.command(command, "yellow")


def _show_costs(screen: Screen, plan: Plan) -> None:
    sentences = []
    if plan.tokens_saved:
        sentences.append(f"Reuse saves {plan.tokens_saved:,} tokens.")
    if plan.tokens_remaining:
        unit = "" if plan.tokens_saved else " tokens"
        sentences.append(f"The rest will take about {plan.tokens_remaining:,}{unit}.")
    if plan.launch and not plan.having("run"):
        sentences.append("The relaunch starts no agent, and gives you the run's result.")
    if sentences:
        screen.line(" ".join(sentences))


def _show_revivals(screen: Screen, plan: Plan) -> None:
    if plan.to_revive:
        screen.line(f"`rescue finish` continues {labels_of(plan.to_revive, 3)} from the last step.")
    show_why_afresh(screen, plan)


def show_why_afresh(screen: Screen, plan: Plan) -> None:
    """Say why a killed agent that had done some work is not revived, since the person would expect it to be."""
    afresh = [call for call in plan.calls if call.start == "afresh" and call.state == "killed" and call.handoff]
    by_reason = grouped(afresh, lambda call: call.start_reason)
    lines = [f"Cannot be revived: {labels_of(calls, 3)} ({reason})" for reason, calls in by_reason.items()]
    screen.listing(lines, 3, where=_IN_PLAN)


def _show_surprises(screen: Screen, plan: Plan) -> None:
    """Show where the plan is more than reusing what completed and running what did not."""
    unusual = [it for it in plan.calls if it.action == "skip" or (it.action == "run" and it.state == "completed")]
    by_fate = grouped(unusual, lambda call: ("Skipped" if call.action == "skip" else "Runs again", call.reason))
    lines = [f"{fate}: {labels_of(calls, width=40)} ({reason})" for (fate, reason), calls in by_fate.items()]
    screen.listing(lines, 4, where=_IN_PLAN)
    for change, calls in grouped(plan.calls, _describe_changes).items():
        if change:
            screen.line(f"Changed: {labels_of(calls, width=30)} ({change})")
    if plan.launch and plan.choices.max_calls and plan.choices.max_calls < len(plan.having("run")):
        screen.line(f"Only {plan.choices.max_calls} will be started, because of --max-calls.")
    if after_gap := [call.label for call in plan.having("reuse") if call.after_gap]:
        screen.line(f"Reused, though made after a gap: {some(after_gap)}")
    if foreseen := [call for call in plan.having("run") if call.foreseen]:
        screen.line(f"The count may change: it includes {count(len(foreseen), 'call')} that later results decide.")


def _describe_changes(call: PlannedCall) -> str:
    changes = [f"is told: {one_line(call.told, 50)}"] if call.told else []
    if "model" in call.changes:
        changes.append(f"runs on {one_line(call.changes['model'], 40)}")
    if seconds := stall_seconds(call.changes):
        changes.append(f"may be silent for {duration(seconds)}")
    return "; ".join(changes)


def doubts(plan: Plan) -> list[str]:
    warnings = []
    for finding in plan.findings[:_MAX_DOUBTS]:
        warnings.append(f"Doubtful result of {one_line(finding.label, 30)} ({finding.name}): {finding.message}")
    if plan.findings:
        warnings[-1] += f" See `rescue check {plan.run_id}`; --rerun runs a call again."
    return warnings


def _warnings(plan: Plan) -> list[str]:
    warnings = doubts(plan)
    if plan.resets_at and plan.resets_at > time.time() and plan.outcome != "nothing":
        wait = duration(plan.resets_at - time.time())
        warnings.append(f"The limit has not reset yet. Relaunch after {local_time(plan.resets_at)}, in {wait}.")
    warnings += plan.warnings[:_MAX_WARNINGS]
    if len(plan.warnings) > _MAX_WARNINGS:
        warnings.append(f"and {len(plan.warnings) - _MAX_WARNINGS} more warnings{_IN_PLAN}")
    return warnings
