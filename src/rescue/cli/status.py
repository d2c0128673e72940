from collections.abc import Iterator
from pathlib import Path

import click

from rescue.cli import options
from rescue.cli.open_run import look_at
from rescue.cli.options import print_or_show
from rescue.cli.render.screen import Screen
from rescue.generator.progress.status import RescueStatus, require_plan, status_of
from rescue.reports.overview import or_newest, was_planned
from rescue.reports.views import gates_for
from rescue.support.text import count, one_line, some

NOT_DONE = 4


@click.command("status")
@options.run_argument
@options.gate_option
@click.option("--strict", is_flag=True, help=f"Exit with status {NOT_DONE} until the rescue is done.")
@options.json_option
@options.offline_option
@options.repo_option
@options.plan_folder_option
def command(
    run: str | None,
    gates: tuple[str, ...],
    strict: bool,
    as_json: bool,
    offline: bool,
    repo: Path | None,
    out: Path | None,
) -> None:
    """See how far a rescue has come: steps, relaunch, missing calls, duplicates, salvage and gates.

    It goes by evidence alone, and runs nothing.
    """
    case = look_at(or_newest(run, was_planned), offline, repo, out)
    status = status_of(case, require_plan(case), gates_for(case, gates))
    print_or_show(as_json, status, _show_status)
    if strict and not status.done:
        raise click.exceptions.Exit(NOT_DONE)


def _show_status(screen: Screen, status: RescueStatus) -> None:
    screen.heading(f"The rescue of {status.run_id} is {'done' if status.done else 'not done yet'}")
    for text, is_ticked in _boxes(status):
        screen.line(text, "green" if is_ticked else "", mark="[x] " if is_ticked else "[ ] ")
    for what, reason in status.not_checked.items():
        screen.line(f"Not checked: {what} ({one_line(reason)}).", "yellow")
    if status.left_behind:
        kinds = ", ".join(f"{kind} ({number})" for kind, number in status.left_behind.items())
        screen.line(f"Left behind: {kinds}. `rescue prune` shows what can go.")
    screen.gap()
    screen.command(status.next, "bold", indent=0)


def _boxes(status: RescueStatus) -> Iterator[tuple[str, bool]]:
    """Each thing that a rescue needs, and whether it is done."""
    yield from ((step.title, step.done) for step in status.steps if step.kind not in ("free", "remove"))
    for kind, achievement in (("free", "branches freed"), ("remove", "worktrees removed (optional)")):
        if steps := [step for step in status.steps if step.kind == kind]:
            waiting = [step.title for step in steps if not step.done]
            left = f"; left: {some(waiting, 3, 60)}" if 0 < len(waiting) < len(steps) else ""
            yield f"{len(steps) - len(waiting)} of {len(steps)} {achievement}{left}", not waiting
    for relaunch in status.relaunches:
        yield f"Relaunch {relaunch.run_id}: {relaunch.state}", relaunch.state == "finished"
    if status.error:
        yield f"The script threw: {one_line(status.error, 300)}", False
    if not status.relaunches and not status.done:
        yield "No relaunch has been seen", False
    if status.missing:
        yield f"{count(len(status.missing), 'call')} missing: {some(status.missing, 7)}", False
    else:
        yield "No call is missing", True
    for group in status.duplicates:
        yield f"Duplicates: {' and '.join(group)}", False
    if not status.duplicates:
        yield "No duplicates in the transcripts" if status.not_checked else "No duplicates", True
    for arrival in status.salvage:
        branch = f" ({arrival.branch})" if arrival.branch else ""
        absent = f", but no commit has {some(arrival.absent)}" if arrival.absent else ""
        yield f"Salvage of {one_line(arrival.label, 40)}: {arrival.state}{branch}{absent}", arrival.arrived
    for gate in status.gates:
        whose = f" for {one_line(gate.label, 40)}" if gate.label else ""
        yield f"Gate `{gate.command}`{whose}: {gate.detail}", gate.passed
