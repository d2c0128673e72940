"""`rescue finish` in front of a person: the consent, the lines while it works, and the outcome."""

import shlex
from collections.abc import Callable, Iterator

import click
from msgspec.structs import replace

from rescue import recover
from rescue.cli.options import print_or_show
from rescue.cli.render.consent import show_preview
from rescue.cli.render.ending import show_removals
from rescue.cli.render.progress import TerminalProgress
from rescue.cli.render.screen import Screen
from rescue.finish.command import Preview, finish
from rescue.finish.model import FinishReport, Settings
from rescue.planner.choices import Choices
from rescue.support.documents import result_text
from rescue.support.text import count, one_line, some

EXIT_UNFINISHED = 5
_MAX_WARNINGS = 6


def finish_and_show(
    reference: str,
    choices: Choices,
    options: recover.Options,
    settings: Settings,
    *,
    yes: bool = False,
    as_json: bool = False,
    if_not_started: Callable[[], None] = lambda: None,
) -> None:
    is_asking = not yes and not settings.dry_run

    def consent(preview: Preview) -> Settings | None:
        show_preview(Screen(stderr=as_json), preview, is_asking)
        if is_asking:
            from rescue.cli.wizard.asking import choose

            return choose("Start?", list(_answers(preview, was_typed=settings.as_before)))
        return None if settings.dry_run else preview.settings

    # The screen shows what Enter will give.
    offered = replace(settings, as_before=True) if is_asking else settings
    progress = TerminalProgress()
    try:
        report = finish(reference, choices, options, offered, progress, consent)
    except KeyboardInterrupt:
        progress.say("Nothing is lost. The same command goes on from here.")
        raise
    finally:
        progress.show_agents([])
    print_or_show(as_json, report, _show_outcome)
    if report.stopped in ("dry_run", "declined"):
        if_not_started()
    elif not report.finished:
        raise click.exceptions.Exit(EXIT_UNFINISHED)


def _answers(preview: Preview, was_typed: bool) -> Iterator[tuple[str, Settings | None]]:
    settings = preview.settings
    if not preview.proposed:
        yield "Yes, as before: it goes on with nobody watching", settings
    else:
        yield "Yes, as before: an agent that needs what is proposed is stopped until you allow it", settings
        flags = (*settings.flags, "--allowedTools", *preview.proposed)
        yield (
            f"Yes, and allow what is proposed: {shlex.join(preview.proposed)}",
            replace(settings, flags=flags),
        )
    if preview.access.had.has_rights and not was_typed:
        yield (
            "Yes, without the run's rights: only what your settings allow",
            replace(settings, as_before=False),
        )
    yield "No: nothing is started", None


def _show_outcome(screen: Screen, report: FinishReport) -> None:
    if report.stopped in ("dry_run", "declined"):
        screen.heading(report.message, style="")
        return
    if report.finished:
        screen.heading(f"{report.chain[0]} has finished. Its result:", "bold green")
        screen.block(result_text(report.result))
    else:
        screen.heading(f"{report.chain[0]} has not finished. {report.message}", "bold yellow")
        if report.missing:
            screen.line(f"{count(len(report.missing), 'call')} missing: {some(report.missing, 8)}")
    screen.gap()
    for denial in report.denials:
        screen.warning(
            f"{one_line(denial.label, 40)} gave its result after it was denied {', '.join(denial.tools)}, so its work "
            f"may not be done. To repeat it, allow that and add: --rerun {shlex.quote(one_line(denial.label, 60))}"
        )
    for group in report.duplicates:
        screen.warning(f"Duplicates: {' and '.join(group)}")
    for warning in report.warnings[:_MAX_WARNINGS]:
        screen.warning(warning)
    if not report.finished:
        screen.heading("Next")
        screen.command(report.next.replace("\n", "\n  "), style="")
        return
    show_removals(screen, list(report.steps), report.out_dir, "If you like")
    if report.resume:
        screen.heading("To take the result back to the conversation that launched the run:")
        screen.command(report.resume)
