"""The end of a plan's screen: the steps to run, and what to paste."""

import json
from collections.abc import Sequence
from pathlib import Path

from rescue.cli.render.screen import Screen
from rescue.generator import names
from rescue.planner.model import REFUSED, Plan, Step, why_there_is_no_script
from rescue.support.text import count, shell_word, some

_ROWS_FOR_THE_REST = 26
_MAX_ROWS = 8  # more is a wall of wrapped paths, and the script that holds them reads better
_MAX_COMMANDS = 4
_MAX_CHARACTERS = 600


def show_ending(screen: Screen, plan: Plan, written: bool) -> None:
    if plan.is_empty:
        return
    if not written:
        screen.heading(f"A dry run: nothing was written. Without --dry-run, the plan goes to {plan.out_dir}", style="")
        return
    _show_harmless_steps(screen, plan)
    _show_checkout_steps(screen, plan)
    when = "If you like" if plan.outcome == "nothing" else "Afterwards"
    show_removals(screen, plan.steps, plan.out_dir, when)
    _show_built_in_resume(screen, plan)
    _show_launch(screen, plan)


def _show_harmless_steps(screen: Screen, plan: Plan) -> None:
    steps = [step for step in plan.steps if not step.destructive]
    if not steps:
        return
    deeds = [step.title[0].lower() + step.title[1:] for step in steps if step.changes_the_checkout]
    if freed := [step.subject for step in steps if step.kind == "free"]:
        deeds.append(f"free {some(freed)}")
    deeds = deeds or ["keep the agents' commits safe from `git gc`"]
    how_safe = "nothing is lost" if any(step.changes_the_checkout for step in steps) else "no file changes"
    screen.heading(f"First {' and '.join(deeds)} ({how_safe}):")
    _show_steps(screen, steps, f"{plan.out_dir}/{names.HARMLESS_STEPS}", "cyan")


def _show_checkout_steps(screen: Screen, plan: Plan) -> None:
    for step in plan.steps:
        if step.needs_the_person:
            screen.heading(f"{step.title}, before the relaunch (CHANGES YOUR CHECKOUT):")
            screen.command(step.command, "yellow")


def show_removals(screen: Screen, steps: Sequence[Step], out_dir: str, when: str) -> None:
    removals = [step for step in steps if step.kind == "remove"]
    if not removals:
        return
    worktrees = count(len(removals), "worktree")
    screen.heading(f"{when}, remove {worktrees} (optional, DESTRUCTIVE; undo: {names.UNDO}):")
    _show_steps(screen, removals, f"{out_dir}/{names.REMOVALS}", "red")


def _show_steps(screen: Screen, steps: list[Step], script: str, style: str) -> None:
    if _fit_on_screen(screen, steps):
        for step in steps:
            screen.command(step.command, style)
    else:
        screen.command(f"sh {shell_word(script)}", style)


def _fit_on_screen(screen: Screen, steps: list[Step]) -> bool:
    if len(steps) > _MAX_COMMANDS or any(len(step.command) > _MAX_CHARACTERS for step in steps):
        return False
    console = screen.console
    if not console.is_terminal:
        return True
    rows_needed = sum(len(step.command) // console.width + 1 for step in steps)
    spare_rows = max(console.height - _ROWS_FOR_THE_REST, 0)
    # The two kinds of step share the spare rows.
    return rows_needed <= min(spare_rows // 2, _MAX_ROWS)


def _show_built_in_resume(screen: Screen, plan: Plan) -> None:
    if plan.resume:
        where = f"claude --resume {plan.resume['session']}"
        screen.heading(f"The built-in resume is safe too, and costs no more. In `{where}`:", style="")
        screen.command(f"Workflow({json.dumps(plan.resume['input'])})", style="")


def _show_launch(screen: Screen, plan: Plan) -> None:
    if plan.launch_sentence and not plan.will_throw:
        session = "Claude Code" if plan.launch_command == "claude" else f"`{plan.launch_command}`"
        where = "here" if Path(plan.launch_dir) == Path.cwd() else f"in {plan.launch_dir}"
        screen.heading(f"Run `rescue finish`, or start {session} {where} and paste, only once:")
        screen.command(plan.launch_sentence, "bold green")
    elif plan.outcome == "nothing":
        screen.heading(f"Written to {plan.out_dir}", style="")
    elif plan.outcome in REFUSED:
        fact, next_step = why_there_is_no_script(plan)
        screen.heading(fact)
        screen.command(next_step)
    elif plan.outcome == "needs_script":
        screen.heading(f"The script is gone, so none was narrowed. The rest is in {plan.out_dir}. Give the script:")
        screen.command(f"rescue plan {plan.run_id} --script FILE")
    else:
        script = shell_word(f"{plan.out_dir}/{names.ORIGINAL}")
        screen.heading(f"A relaunch would throw the same error. The rest is in {plan.out_dir}. Mend the script:")
        screen.command(f"rescue edit {plan.run_id}    # or mend the copy yourself, and then:")
        screen.command(f"rescue plan {plan.run_id} --script {script}")
