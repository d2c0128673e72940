"""`rescue finish` in front of a person: the consent, the lines while it works, and the outcome."""

import shlex
from collections.abc import Callable, Iterator

import click
from msgspec.structs import replace

from rescue import recover
from rescue.claude.setup.flags import ALLOW
from rescue.cli.options import print_or_show
from rescue.cli.render.consent import show_preview
from rescue.cli.render.ending import show_removals
from rescue.cli.render.progress import TerminalProgress
from rescue.cli.render.screen import Screen
from rescue.finish.command import Preview, finish
from rescue.finish.model import FinishReport, Settings
from rescue.finish.reporting import denial_in_words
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

    def ask(preview: Preview) -> Settings | None:
        show_preview(Screen(stderr=as_json), preview, is_asking, conversation_was_asked_for=settings.in_conversation)
        if is_asking:
            from rescue.cli.wizard.asking import choose

            return choose("Start?", list(_answers(preview, was_typed=settings.as_before)))
        return None if settings.dry_run else preview.seen.settings

    offered = settings
    if is_asking:  # the screen shows what Enter will give
        offered = replace(settings, as_before=True, in_conversation=True)
    progress = TerminalProgress()
    try:
        report = finish(reference, choices, options, offered, progress, ask)
    except KeyboardInterrupt:
        progress.say("Nothing is lost. The same command goes on from here.")
        raise
    finally:
        progress.show_agents([])
    if report.stopped == "guard_stays_out":
        progress.say(f"{report.message} {report.next}")
        return
    print_or_show(as_json, report, _show_outcome)
    if report.stopped in ("dry_run", "declined"):
        if_not_started()
    elif report.stopped:
        raise click.exceptions.Exit(EXIT_UNFINISHED)


def _answers(preview: Preview, was_typed: bool) -> Iterator[tuple[str, Settings | None]]:
    offered = preview.seen.settings
    only_the_run = replace(offered, in_conversation=False)
    if preview.is_in_the_conversation:
        yield "Yes: your conversation goes on with the whole request", offered
        if preview.start.only_to_answer:
            yield "No: nothing is started", None
            return
        yield "Only the run: your conversation is told its result", only_the_run
    elif preview.proposed:
        yield "Yes, as before: an agent that needs what is proposed is stopped until you allow it", only_the_run
    else:
        yield "Yes, as before: it goes on with nobody watching", only_the_run

    if preview.proposed:
        allowing = replace(only_the_run, flags=(*offered.flags, ALLOW, *preview.proposed))
        yield f"Yes, and allow what is proposed: {shlex.join(preview.proposed)}", allowing
    if preview.seen.access.had.has_rights and not was_typed:
        yield "Yes, with only the permissions in your settings", replace(only_the_run, as_before=False)
    conversation = preview.seen.facts.conversation
    if conversation and conversation.person_wrote and not conversation.obstacle:
        yield "Yes, in the conversation: all that you wrote is repeated", replace(offered, words_seen_at=preview.at)
    yield "No: nothing is started", None


def _show_outcome(screen: Screen, report: FinishReport) -> None:
    if report.stopped in ("dry_run", "declined"):
        screen.heading(report.message, style="")
        return
    if report.last_words:
        screen.heading(f"{report.chain[0]} has finished, and Claude has answered:", "bold green")
        screen.block(report.last_words)
    elif report.finished:
        screen.heading(f"{report.chain[0]} has finished. Its result:", "bold green")
        screen.block(result_text(report.result))
    else:
        screen.heading(f"{report.chain[0]} has not finished. {report.message}", "bold yellow")
    if report.missing:
        screen.line(f"{count(len(report.missing), 'call')} missing: {some(report.missing, 8)}")
    screen.gap()
    _show_doubts(screen, report)
    if report.finished and report.stopped:
        screen.heading(f"Claude has not got to the end of your request. {report.message}", "bold yellow")
    if report.stopped:
        screen.heading("Next")
        screen.command(report.next.replace("\n", "\n  "), style="")
        return
    show_removals(screen, list(report.steps), report.out_dir, "If you like")
    if report.attach:
        screen.heading("To open the conversation:")
        screen.command(report.attach)
    elif report.resume:
        screen.heading("To take the result back to the conversation that launched the run:")
        screen.command(report.resume)


def _show_doubts(screen: Screen, report: FinishReport) -> None:
    for denial in report.denials:
        rerun = f"--rerun {shlex.quote(one_line(denial.label, 60))}"
        screen.warning(f"{denial_in_words(denial)} To repeat it, allow that and add: {rerun}")
    for group in report.duplicates:
        screen.warning(f"Duplicates: {' and '.join(group)}")
    for warning in report.warnings[:_MAX_WARNINGS]:
        screen.warning(warning)
    if len(report.warnings) > _MAX_WARNINGS:
        screen.line(f"--json has {count(len(report.warnings) - _MAX_WARNINGS, 'more warning')}.")
