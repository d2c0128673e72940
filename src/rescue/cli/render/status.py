"""A rescue's progress on the screen, as boxes that are ticked or not."""

from rescue.cli.render.screen import Screen
from rescue.generator.progress.arrival import Arrival
from rescue.generator.progress.gates import Gate
from rescue.generator.progress.status import RescueStatus, StepState
from rescue.support.text import count, one_line, some


def show_status(screen: Screen, status: RescueStatus) -> None:
    standing = "done" if status.done else "not done yet"
    screen.heading(f"The rescue of {status.run_id} is {standing}")
    for step in status.steps:
        if step.kind not in ("free", "remove"):
            _box(screen, step.title, ticked=step.done)
    _show_steps(screen, [step for step in status.steps if step.kind == "free"], "branches freed")
    _show_steps(screen, [step for step in status.steps if step.kind == "remove"], "worktrees removed (optional)")
    _show_relaunches(screen, status)
    _show_missing_calls(screen, status)
    _show_duplicates(screen, status)
    for arrival in status.salvage:
        _box(screen, _describe_arrival(arrival), ticked=arrival.arrived)
    for gate in status.gates:
        _box(screen, _describe_gate(gate), ticked=gate.passed)
    for what, reason in status.not_checked.items():
        screen.line(f"Not checked: {what} ({one_line(reason)}).", "yellow")
    if status.left_behind:
        kinds = ", ".join(f"{kind} ({number})" for kind, number in status.left_behind.items())
        screen.line(f"Left behind: {kinds}. `rescue prune` shows what can go.")
    screen.gap()
    screen.command(status.next, "bold", indent=0)


def _box(screen: Screen, text: str, ticked: bool) -> None:
    if ticked:
        screen.line(text, "green", mark="[x] ")
    else:
        screen.line(text, mark="[ ] ")


def _show_steps(screen: Screen, steps: list[StepState], achievement: str) -> None:
    if not steps:
        return
    waiting = [step.title for step in steps if not step.done]
    done = len(steps) - len(waiting)
    text = f"{done} of {len(steps)} {achievement}"
    if done and waiting:
        text += f"; left: {some(waiting, 3, 60)}"
    _box(screen, text, ticked=not waiting)


def _show_relaunches(screen: Screen, status: RescueStatus) -> None:
    for relaunch in status.relaunches:
        _box(screen, f"Relaunch {relaunch.run_id}: {relaunch.state}", ticked=relaunch.state == "finished")
    if status.error:
        _box(screen, f"The script threw: {one_line(status.error, 300)}", ticked=False)
    if not status.relaunches and not status.done:
        _box(screen, "No relaunch has been seen", ticked=False)


def _show_missing_calls(screen: Screen, status: RescueStatus) -> None:
    if status.missing:
        _box(screen, f"{count(len(status.missing), 'call')} missing: {some(status.missing, 7)}", ticked=False)
    else:
        _box(screen, "No call is missing", ticked=True)


def _show_duplicates(screen: Screen, status: RescueStatus) -> None:
    if status.duplicates:
        for group in status.duplicates:
            _box(screen, f"Duplicates: {' and '.join(group)}", ticked=False)
    elif status.not_checked:
        _box(screen, "No duplicates in the transcripts", ticked=True)
    else:
        _box(screen, "No duplicates", ticked=True)


def _describe_arrival(arrival: Arrival) -> str:
    text = f"Salvage of {one_line(arrival.label, 40)}: {arrival.state}"
    if arrival.branch:
        text += f" ({arrival.branch})"
    if arrival.absent:
        text += f", but no commit has {some(arrival.absent)}"
    return text


def _describe_gate(gate: Gate) -> str:
    subject = f"Gate `{gate.command}`"
    if gate.label:
        subject += f" for {one_line(gate.label, 40)}"
    return f"{subject}: {gate.detail}"
