"""A plan on one screen: what died and why, what exists, what was saved, the count, the steps, and what to paste."""

import json
import time
from collections import defaultdict

from rescue.cli.render.screen import Screen
from rescue.journal.model import CAUSE_WORDS
from rescue.planner.carrying import describe
from rescue.planner.model import Plan, PlannedCall, Salvage, Step
from rescue.text import count, duration, local_time, one_line, shell_word, some

_ROWS_FOR_THE_REST = 26
_MAX_ROWS = 8  # more is a wall of wrapped paths, and the script that holds them reads better
_MAX_COMMANDS = 4
_IN_PLAN = " in plan.json"


def show_plan(screen: Screen, plan: Plan, written: bool) -> None:
    if plan.outcome == "nothing":
        by = f"its rescue {plan.run_id} finished it" if plan.chain[1:] else "no call is missing"
        screen.heading(f"Nothing to rescue in {one_line(plan.name, 60)} ({plan.chain[0]}): {by}.")
        show_duplicates(screen, plan)
    else:
        show_deaths(screen, plan)
        show_effects(screen, plan)
    show_salvage(screen, plan, written)
    show_count(screen, plan)
    show_ending(screen, plan, written)


def title_of(plan: Plan) -> str:
    gaps = sum(call.state != "completed" for call in plan.calls)
    what = f"{gaps} of {count(len(plan.calls), 'call')} did not finish" if gaps else "every call completed"
    return f"{one_line(plan.name, 40)} ({plan.run_id}): {what}"


def why(calls: list[PlannedCall]) -> str:
    """What became of calls that share a cause."""
    first = calls[0]
    resets_at = max(filter(None, (call.resets_at for call in calls)), default=None)
    if resets_at:
        verb = "resets" if resets_at > time.time() else "reset"
        return f"{CAUSE_WORDS[first.cause]} that {verb} at {local_time(resets_at)}"
    said = first.cause in ("api_error", "usage_limit") and first.detail
    return CAUSE_WORDS[first.cause] + (f" ({one_line(first.detail, 70)})" if said else "")


def show_deaths(screen: Screen, plan: Plan) -> None:
    screen.heading(title_of(plan))
    if plan.chain[1:]:
        screen.line(
            f"It continues {plan.chain[0]}; the plan covers {'both' if len(plan.chain) == 2 else 'all the'} runs."
        )
    by_cause = defaultdict(list)
    for call in plan.calls:
        if call.state != "completed":
            by_cause[call.cause].append(call)
    for calls in sorted(by_cause.values(), key=len, reverse=True):
        screen.line(f"{len(calls)} {why(calls)}: {some((call.label for call in calls), 4, 24)}")
    if plan.error:
        screen.line(f"The script threw: {one_line(plan.error, 160)}")


def show_effects(screen: Screen, plan: Plan, limit: int = 6) -> None:
    screen.heading("Already published")
    by_call = defaultdict(list)
    for effect in sorted(plan.effects, key=lambda effect: effect.kind not in ("pr", "issue")):
        by_call[effect.label].append(effect.describe())
    lines = (f"{one_line(label, 30)}: {some(dict.fromkeys(things), 3, 200)}" for label, things in by_call.items())
    screen.listing(lines, limit, where=_IN_PLAN)
    if not by_call:
        screen.line("Nothing that the transcripts show." if plan.not_checked else "Nothing.")
    if plan.unexplained:
        screen.line(f"From the same time, but by no agent: {some((it.describe() for it in plan.unexplained), 3, 200)}")
    by_reason = defaultdict(list)
    for what, reason in plan.not_checked.items():
        by_reason[reason].append(what)
    for reason, things in by_reason.items():
        screen.line(f"Not checked: {', '.join(things)} ({one_line(reason)}).", "yellow")
    show_duplicates(screen, plan)


def show_duplicates(screen: Screen, plan: Plan) -> None:
    screen.listing((f"Duplicates: {' and '.join(group)}" for group in plan.duplicates), 3, "yellow", _IN_PLAN)


def _salvage_line(item: Salvage) -> str:
    left = [file for file in item.files if not file.carried] if item.restore else []
    remarks = ["left in place" if item.kind == "checkout" else "for its successor" if item.restore else "copied only"]
    if secret := [file.path for file in left if file.secret]:
        remarks.append(f"not {some(secret, 2)}, which may be secret")
    if len(left) > len(secret):
        remarks.append(f"{len(left) - len(secret)} left out")
    if item.lost:
        remarks.append(f"lost: {some(item.lost, 3, 100)}")
    if item.may_be_more:
        remarks.append("a shell command may have written more")
    return f"{one_line(item.label, 30)}: {describe(item)}, {'; '.join(remarks)}"


def show_salvage(screen: Screen, plan: Plan, written: bool) -> None:
    items = [item for item in plan.salvage if item.has_work or item.lost or item.kind == "checkout"]
    if not (items or plan.stashes or plan.kept):
        return
    screen.heading("Saved" if written else "To be saved")
    screen.listing(map(_salvage_line, sorted(items, key=lambda item: -len(item.files))), 5, where=_IN_PLAN)
    if plan.other_changes:
        screen.line(f"Yours, and left alone: {some(plan.other_changes)}", "dim")
    screen.listing(
        (f"Stash {it.commit[:10]} stays: {one_line(it.message, 60)}" for it in plan.stashes), 2, where=_IN_PLAN
    )
    screen.listing((f"Kept {kept.path}: {kept.reason}" for kept in plan.kept), 2, where=_IN_PLAN)


def show_count(screen: Screen, plan: Plan) -> None:
    if plan.outcome != "nothing":
        reuse, run, skip = (plan.having(action) for action in ("reuse", "run", "skip"))
        screen.heading(f"Plan: reuse {len(reuse)}, run {len(run)}" + f", skip {len(skip)}" * bool(skip))
        costs = [f"Reuse saves {plan.tokens_saved:,} tokens."] * bool(plan.tokens_saved)
        costs += [f"The rest will take about {plan.tokens_remaining or 0:,}."] * bool(plan.tokens_remaining)
        if plan.launch and not run:
            costs.append("The relaunch starts no agent, and gives you the run's result.")
        if costs:
            screen.line(" ".join(costs))
        by_reason = defaultdict(list)
        for call in plan.calls:
            if call.action == "skip" or (call.action == "run" and call.state == "completed"):
                by_reason["Skipped" if call.action == "skip" else "Runs again", call.reason].append(call.label)
        screen.listing(
            (f"{what}: {some(labels)} ({reason})" for (what, reason), labels in by_reason.items()), 4, where=_IN_PLAN
        )
        if flagged := [call.label for call in reuse if call.after_gap]:
            screen.line(f"Reused, though made after a gap: {some(flagged)}")
        if foreseen := sum(call.foreseen for call in run):
            screen.line(f"The count may change: it includes {count(foreseen, 'call')} that later results decide.")
    warnings = [f"Doubtful result of {one_line(it.label, 30)} ({it.name}): {it.message}" for it in plan.findings[:3]]
    if plan.findings:
        warnings[-1] += f" See `rescue check {plan.run_id}`; --rerun runs a call again."
    if plan.resets_at and plan.resets_at > time.time() and plan.outcome != "nothing":
        wait = duration(plan.resets_at - time.time())
        warnings.append(f"The limit has not reset yet. Relaunch after {local_time(plan.resets_at)}, in {wait}.")
    warnings += plan.warnings[:6]
    warnings += [f"and {len(plan.warnings) - 6} more warnings{_IN_PLAN}"] * (len(plan.warnings) > 6)
    if warnings:
        screen.gap()
    for warning in warnings:
        screen.warning(warning)


def _show_steps(screen: Screen, steps: list[Step], script: str, style: str) -> None:
    rows = sum(len(step.command) // screen.console.width + 1 for step in steps) if screen.console.is_terminal else 0
    if len(steps) <= _MAX_COMMANDS and rows <= min(max(screen.console.height - _ROWS_FOR_THE_REST, 0) // 2, _MAX_ROWS):
        for step in steps:
            screen.command(step.command, style)
    else:
        screen.command(f"sh {shell_word(script)}", style)


def show_ending(screen: Screen, plan: Plan, written: bool) -> None:
    if plan.is_empty:
        return
    if not written:
        screen.heading(f"A dry run: nothing was written. Without --dry-run, the plan goes to {plan.out_dir}", "")
        return
    if frees := [step for step in plan.steps if not step.destructive]:
        screen.heading(f"First free {some(step.subject for step in frees)} (no file changes):")
        _show_steps(screen, frees, f"{plan.out_dir}/free-branches.sh", "cyan")
    if removals := [step for step in plan.steps if step.destructive]:
        when = "After the relaunch" if plan.outcome != "nothing" else "If you like"
        screen.heading(f"{when}, remove {count(len(removals), 'worktree')} (optional, DESTRUCTIVE, guarded):")
        _show_steps(screen, removals, f"{plan.out_dir}/clean-up.sh", "red")
    if plan.resume:
        screen.heading(
            "No agent had an effect, so the built-in resume is safe too. "
            f"In `claude --resume {plan.resume['session']}`:",
            "",
        )
        screen.command(f"Workflow({json.dumps(plan.resume['input'])})", "")
    if plan.launch_sentence and not plan.will_throw:
        screen.heading(f"Start Claude Code in {plan.launch_dir} and paste this, only once:")
        screen.command(plan.launch_sentence, "bold green")
    elif plan.outcome == "nothing":
        screen.heading(f"Written to {plan.out_dir}", "")
    else:
        missing = plan.outcome == "needs_script"
        problem = "The script is gone, so none was narrowed" if missing else "A relaunch would throw the same error"
        screen.heading(f"{problem}. The rest is in {plan.out_dir}. {'Give' if missing else 'Mend'} the script:")
        script = "FILE" if missing else shell_word(f"{plan.out_dir}/original.js")
        screen.command(f"rescue plan {plan.run_id} --script {script}")
