"""`rescue finish --all` in front of a person: one screen, one question, and a line for each run at the end."""

import time
from datetime import datetime
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from rescue.cli.finish_flow import EXIT_UNFINISHED
from rescue.cli.options import print_json
from rescue.cli.render.consent import show_what_finishing_all_does
from rescue.cli.render.progress import TerminalProgress
from rescue.cli.render.screen import Screen
from rescue.finish.command import signals_as_interrupts
from rescue.finish.conversation import prompt_for
from rescue.finish.everything import conversation_of, finish_all, interrupted_runs, why_it_is_left_out
from rescue.finish.model import Settings
from rescue.reports.overview import Summary
from rescue.support.text import count, duration, one_line


def finish_all_and_show(settings: Settings, offline: bool, *, yes: bool, as_json: bool) -> None:
    screen = Screen(stderr=as_json)
    runs = interrupted_runs()
    reasons = {run.run_id: why_it_is_left_out(run) for run in runs}
    chosen = [run for run in runs if not reasons[run.run_id]]
    is_asking = bool(runs) and not yes and not settings.dry_run
    if is_asking:
        settings = replace(settings, as_before=True, in_conversation=True)
    if chosen or is_asking:
        show_what_finishing_all_does(screen, settings)
    if is_asking:
        chosen, settings = _ask(screen, runs, reasons, settings)
    else:
        for run in chosen:
            screen.line(_described(run), mark="- ")

    reports = []
    if chosen and not settings.dry_run:
        with signals_as_interrupts():
            reports = finish_all(chosen, _as_words(settings, offline), TerminalProgress())
    left_out = [run for run in runs if run not in chosen]
    if as_json:
        skipped = [{"run_id": run.run_id, "why": reasons[run.run_id], "next": run.next} for run in left_out]
        print_json({"chosen": [run.run_id for run in chosen], "runs": reports, "left_out": skipped})
    else:
        _show_outcomes(screen, chosen, reports)
        _show_left_out(screen, left_out, reasons)
    if any(report["stopped"] for report in reports):
        raise click.exceptions.Exit(EXIT_UNFINISHED)


def _described(run: Summary) -> str:
    where = one_line(Path(run.folder).name, 30)
    return f"{one_line(run.name, 30)} in {where}, {duration(time.time() - run.ended)} ago: {run.reason}"


def _ask(
    screen: Screen, runs: list[Summary], reasons: dict[str, str], settings: Settings
) -> tuple[list[Summary], Settings]:
    from rescue.cli.wizard.asking import choose, tick

    boxes = []
    for run in runs:
        if why := reasons[run.run_id]:
            boxes.append((f"({why}) {_described(run)}", False))
        else:
            boxes.append((_described(run), True))
    chosen = [runs[place] for place in sorted(tick("Which runs?", boxes))]
    if not chosen:
        return [], settings
    _show_the_requests(screen, chosen)
    answers = [
        ("Yes: and each conversation goes on with your whole request", settings),
        ("Only the runs: their conversations are told the results", replace(settings, in_conversation=False)),
        ("No: nothing is started", None),
    ]
    agreed = choose(f"Finish {count(len(chosen), 'run')}?", answers)
    if not agreed:
        return [], settings
    return chosen, agreed


def _show_the_requests(screen: Screen, runs: list[Summary]) -> None:
    for run in runs:
        conversation = conversation_of(run)
        if conversation and conversation.is_from_a_terminal and not conversation.written_since_the_launch:
            screen.heading(f"{one_line(run.name, 30)}: if its conversation is reopened, this is given as your message")
            screen.block(prompt_for(conversation))
    screen.gap()


def _as_words(settings: Settings, offline: bool) -> list[str]:
    """Return the flags that give each run's own `finish` these settings."""
    switches = {
        "--as-before": settings.as_before,
        "--in-conversation": settings.in_conversation,
        "--now": settings.now,
        "--allow-sleep": settings.allow_sleep,
        "--despite-refusals": settings.despite_refusals,
        "--change-payer": settings.change_payer,
        "--offline": offline,
    }
    words = [name for name, is_on in switches.items() if is_on]
    words.append(f"--asked-at={settings.asked_at}")
    if settings.until:
        words += ["--until", datetime.fromtimestamp(settings.until).astimezone().isoformat()]
    if settings.max_tokens:
        words += ["--max-tokens", str(settings.max_tokens)]
    if settings.notify:
        words += ["--notify", settings.notify]
    return [*words, "--claude", settings.claude, "--", *settings.flags]


def _show_outcomes(screen: Screen, chosen: list[Summary], reports: list[dict[str, Any]]) -> None:
    if not reports:
        screen.heading("Nothing was started." if chosen else "There is no run to finish.", style="")
        return
    for run, report in zip(chosen, reports, strict=True):
        name = f"{one_line(run.name, 30)} in {one_line(Path(run.folder).name, 30)}"
        if report["stopped"]:
            screen.heading(f"{name} stopped short. {report['message']}", "bold yellow")
            screen.command(report["next"].replace("\n", "\n  "), style="")
        else:
            screen.heading(f"{name} has finished", "bold green")
            screen.command(report["attach"] or f"rescue results {report['run_id']}")
    screen.heading("`rescue --all` tells what each run published, what is in doubt, and what it cost.", style="")


def _show_left_out(screen: Screen, runs: list[Summary], reasons: dict[str, str]) -> None:
    if runs:
        screen.heading("Left out")
    for run in runs:
        screen.line(f"{one_line(run.name, 30)}: {reasons[run.run_id] or 'you chose so'}")
        screen.command(run.next, indent=4)
