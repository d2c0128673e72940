from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click

from rescue.cli import options
from rescue.cli.open_run import look_at
from rescue.cli.options import print_or_show
from rescue.cli.render.screen import Screen
from rescue.generator.checklist.progress import RescueStatus
from rescue.reports.overview import or_newest, was_planned
from rescue.reports.status.progress import require_plan, status_of
from rescue.reports.views import gates_for
from rescue.support.text import count, one_line, some

NOT_DONE = 4
_COUNTED_STEPS = {"free": "branches freed", "remove": "worktrees removed (optional)"}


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
    if status.standing:
        screen.line(f"{status.standing.sentence}.")
    for box in (*_step_boxes(status), *_relaunch_boxes(status), *_result_boxes(status)):
        if box.is_ticked:
            screen.line(box.text, "green", mark="[x] ")
        else:
            screen.line(box.text, mark="[ ] ")
    for what, reason in status.not_checked.items():
        screen.line(f"Not checked: {what} ({one_line(reason)}).", "yellow")
    if status.left_behind:
        kinds = ", ".join(f"{kind} ({number})" for kind, number in status.left_behind.items())
        screen.line(f"Left behind: {kinds}. `rescue prune` shows what can go.")
    screen.gap()
    screen.command(status.next, "bold", indent=0)


class _Box(NamedTuple):
    text: str
    is_ticked: bool


def _step_boxes(status: RescueStatus) -> Iterator[_Box]:
    """Yield a box for each step, but only one for all steps of a kind that every worktree has."""
    for step in status.steps:
        if step.kind not in _COUNTED_STEPS:
            yield _Box(step.title, step.done)
    for kind, achievement in _COUNTED_STEPS.items():
        steps = [step for step in status.steps if step.kind == kind]
        if not steps:
            continue
        waiting = [step.title for step in steps if not step.done]
        text = f"{len(steps) - len(waiting)} of {len(steps)} {achievement}"
        if 0 < len(waiting) < len(steps):
            text += f"; left: {some(waiting, 3, 60)}"
        yield _Box(text, not waiting)


def _relaunch_boxes(status: RescueStatus) -> Iterator[_Box]:
    for relaunch in status.relaunches:
        yield _Box(f"Relaunch {relaunch.run_id}: {relaunch.state}", relaunch.state == "finished")
    if status.error:
        yield _Box(f"The script threw: {one_line(status.error, 300)}", False)
    if not status.relaunches and not status.done:
        yield _Box("No relaunch has been seen", False)
    if status.missing:
        yield _Box(f"{count(len(status.missing), 'call')} missing: {some(status.missing, 7)}", False)
    else:
        yield _Box("No call is missing", True)


def _result_boxes(status: RescueStatus) -> Iterator[_Box]:
    for group in status.duplicates:
        yield _Box(f"Duplicates: {' and '.join(group)}", False)
    if not status.duplicates:
        yield _Box("No duplicates in the transcripts" if status.not_checked else "No duplicates", True)
    for arrival in status.salvage:
        text = f"Salvage of {one_line(arrival.label, 40)}: {arrival.state}"
        if arrival.branch:
            text += f" ({arrival.branch})"
        if arrival.absent:
            text += f", but no commit has {some(arrival.absent)}"
        yield _Box(text, arrival.arrived)
    for gate in status.gates:
        text = f"Gate `{gate.command}`"
        if gate.label:
            text += f" for {one_line(gate.label, 40)}"
        yield _Box(f"{text}: {gate.detail}", gate.passed)
