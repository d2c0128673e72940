from pathlib import Path
from typing import TYPE_CHECKING

import click

from rescue.cli import options
from rescue.text import count, one_line, some

if TYPE_CHECKING:
    from rescue.status.progress import RescueStatus


@click.command("status", short_help="See how far a rescue has come.")
@options.run_argument
@options.gate_option
@options.json_option
@options.offline_option
@options.repo_option
@options.plan_folder_option
def command(
    run: str | None, gates: tuple[str, ...], as_json: bool, offline: bool, repo: Path | None, out: Path | None
) -> None:
    """See how far a rescue has come: steps, relaunch, missing calls, duplicates, salvage and gates.

    It goes by evidence alone, and runs nothing.
    """
    from rescue.cli.looking import look_at
    from rescue.looking import gates_for
    from rescue.runs.default_run import or_newest, was_planned
    from rescue.status.progress import require_plan, status_of

    case = look_at(or_newest(run, was_planned), offline, repo, out)
    status = status_of(case, require_plan(case), gates_for(case, gates))
    options.print_json(status) if as_json else _show(status)


def _show(status: "RescueStatus") -> None:
    from rescue.cli.render.screen import Screen

    screen = Screen()

    def tick(done: bool, text: str) -> None:
        screen.line(text, "green" if done else "", mark="[x] " if done else "[ ] ")

    screen.heading(f"The rescue of {status.run_id} is {'done' if status.done else 'not done yet'}")
    for destructive, what in ((False, "branches freed"), (True, "worktrees removed (optional)")):
        if steps := [step for step in status.steps if step.destructive == destructive]:
            waiting = [step.title for step in steps if not step.done]
            left = f"; left: {some(waiting, 3, 60)}" if 0 < len(waiting) < len(steps) else ""
            tick(not waiting, f"{len(steps) - len(waiting)} of {len(steps)} {what}{left}")
    for relaunch in status.relaunches:
        tick(relaunch.state == "finished", f"Relaunch {relaunch.run_id}: {relaunch.state}")
    if status.error:
        tick(False, f"The script threw: {one_line(status.error, 300)}")
    if not status.relaunches and not status.done:
        tick(False, "No relaunch has been seen")
    tick(
        not status.missing,
        f"{count(len(status.missing), 'call')} missing: {some(status.missing, 7)}"
        if status.missing
        else "No call is missing",
    )
    for group in status.duplicates:
        tick(False, f"Duplicates: {' and '.join(group)}")
    if not status.duplicates:
        tick(True, "No duplicates" + " in the transcripts" * bool(status.not_checked))
    for it in status.salvage:
        absent = f", but no commit has {some(it.absent)}" if it.absent else ""
        tick(
            it.arrived, f"Salvage of {one_line(it.label, 40)}: {it.state}{f' ({it.branch})' * bool(it.branch)}{absent}"
        )
    for gate in status.gates:
        tick(
            gate.passed, f"Gate `{gate.command}`{f' for {one_line(gate.label, 40)}' * bool(gate.label)}: {gate.detail}"
        )
    for what, reason in status.not_checked.items():
        screen.line(f"Not checked: {what} ({one_line(reason)}).", "yellow")
    screen.gap()
    screen.command(status.next, "bold", indent=0)
