"""Bare `rescue`: what has happened since the last look."""

import time
from collections.abc import Sequence
from pathlib import Path

from rescue.claude.locate import Archive
from rescue.claude.paths import checkout_root
from rescue.cli import options
from rescue.cli.render.screen import Screen
from rescue.cli.render.standing import ago, folder_name, restarts_of, title_of
from rescue.journal.standing import Verdict
from rescue.reports.morning.details import Cost, Details
from rescue.reports.morning.looks import note_look
from rescue.reports.morning.page import MOST_IN_DETAIL, Entry, Page, morning_page
from rescue.reports.sessions import CutOffConversation
from rescue.support.secrets import mask
from rescue.support.text import count, duration, local_time

_COLOURS: dict[Verdict, str] = {
    "waiting": "yellow",
    "gave_up": "red",
    "interrupted": "red",
    "planned": "yellow",
    "being_finished": "",
    "live": "",
    "rescued": "green",
    "redone": "",
    "finished": "green",
}
_MOST_OF_A_KIND = 3  # lines about one run
_MOST_IN_BRIEF = 5


def tell_the_morning(whole_machine: bool, since: float, as_json: bool) -> None:
    looked_at = time.time()
    archive = Archive()
    root = None if whole_machine else _repository_here()
    page = morning_page(archive, root, since)
    if as_json:  # a program that asks must not use up the person's news
        options.print_json(page)
        return
    _show_page(Screen(), page, archive)
    if not since:
        note_look(root, looked_at)


def _repository_here() -> Path | None:
    root = checkout_root(Path.cwd())
    return root if (root / ".git").exists() else None


def _show_page(screen: Screen, page: Page, archive: Archive) -> None:
    news = [entry for entry in page.runs if entry.is_new]
    earlier = [entry for entry in page.runs if not entry.is_new]
    where = f"in {folder_name(page.repository)}" if page.repository else "on this machine"
    if not archive.runs and not page.conversations:
        screen.line(f"There are no runs under {archive.config}.", indent=0)
        screen.line("`rescue demo` shows what rescue does, and `rescue --help` lists its commands.", indent=0)
        return

    if news or any(conversation.ended > page.since for conversation in page.conversations):
        screen.heading(f"What has happened {where} {_period(page)}")
    else:
        screen.heading(f"Nothing has happened {where} {_period(page)}.")
    for entry in news[:MOST_IN_DETAIL]:
        _show_entry(screen, entry)
    _show_in_brief(screen, "Also new", news[MOST_IN_DETAIL:])
    _show_conversations(screen, page.conversations)
    _show_in_brief(screen, "Still unfinished from before", earlier)

    footer = _footer(page, has_news=bool(news))
    if footer:
        screen.gap()
    for line in footer:
        screen.line(line, indent=0)


def _period(page: Page) -> str:
    if page.since == page.last_look:
        return f"since you last looked, {ago(page.since)}"
    return f"in the last {duration(time.time() - page.since)}"


def _show_entry(screen: Screen, entry: Entry) -> None:
    screen.heading(title_of(entry))
    screen.line(f"{entry.sentence}.", _COLOURS[entry.verdict])
    if entry.resets_at and entry.resets_at > time.time() and not entry.is_under_way and not entry.is_settled:
        screen.line(f"The limit resets at {local_time(entry.resets_at)}.")
    if entry.restarts:
        screen.line(f"{restarts_of(entry)}.")
    if entry.details:
        _show_details(screen, entry.details, entry.run_id)
    else:
        screen.line(f"What it published could not be read: `rescue show {entry.run_id}` says why.", "yellow")
    if entry.outcome and entry.outcome.result_file:
        screen.command(f"Result: {entry.outcome.result_file}", style="")
    screen.command(f"Next: {entry.next_step.command}")


def _show_details(screen: Screen, details: Details, run_id: str) -> None:
    def show(label: str, lines: Sequence[str], style: str, command: str) -> None:
        labelled = [f"{label}: {line}" for line in lines]
        screen.listing(labelled, _MOST_OF_A_KIND, style, where=f" in `rescue {command} {run_id}`")

    show("Published", [mask(effect.describe()) for effect in details.published], "", "show")
    show("Refused", details.refused, "yellow", "check")
    show("Doubted", details.doubts, "yellow", "check")
    show("Unknown", details.missing_evidence, "yellow", "show")
    show("Waits for you", details.waits_for_you, "yellow", "show")
    if details.cost and (details.cost.tokens or details.cost.tokens_saved):
        screen.line(_cost_in_words(details.cost))


def _cost_in_words(cost: Cost) -> str:
    used = f"The rescue used {count(cost.tokens, 'token')}"
    if not cost.tokens_saved:
        return f"{used}."
    return f"{used}, and saved {cost.tokens_saved:,} against starting over."


def _show_in_brief(screen: Screen, heading: str, entries: list[Entry]) -> None:
    if not entries:
        return
    screen.heading(heading)
    for entry in entries[:_MOST_IN_BRIEF]:
        screen.line(f"{title_of(entry)}. {entry.sentence}.")
        screen.command(entry.next_step.command, indent=4)
    if len(entries) > _MOST_IN_BRIEF:
        screen.line(f"and {len(entries) - _MOST_IN_BRIEF:,} more in `rescue list --all`", "dim")


def _show_conversations(screen: Screen, conversations: list[CutOffConversation]) -> None:
    if not conversations:
        return
    screen.heading("Conversations that a limit cut off")
    for conversation in conversations[:MOST_IN_DETAIL]:
        screen.line(f"In {folder_name(conversation.folder)}, {ago(conversation.ended)}: {conversation.message}")
        screen.command(conversation.next_step.command, indent=4)
    if len(conversations) > MOST_IN_DETAIL:
        screen.line(f"and {len(conversations) - MOST_IN_DETAIL:,} more with --json", "dim")


def _footer(page: Page, has_news: bool) -> list[str]:
    lines = []
    if page.more_finished:
        lines.append("More runs have finished with every call answered: `rescue list --all` shows them.")
    if sum(entry.next_step.action == "finish" for entry in page.runs) > 1:
        lines.append("To finish several runs with one command: rescue finish --all")
    if page.unfinished_elsewhere:
        lines.append(f"Unfinished in other folders: {count(page.unfinished_elsewhere, 'run')}. See: rescue --all")
    if page.unreadable:
        lines.append(f"{count(page.unreadable, 'file')} could not be read.")
    if page.since == page.last_look and not has_news:
        lines.append("To see the last day again: rescue --since 24h")
    return lines
