from pathlib import Path

import click

from rescue.cli import options
from rescue.cli.options import print_or_show
from rescue.cli.render.screen import Screen
from rescue.reports.prune.survey import Item, Pruning, survey
from rescue.support.text import one_line, shell_word, size


@click.command("prune")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@options.json_option
@options.offline_option
@options.repo_option
def command(names: tuple[str, ...], as_json: bool, offline: bool, repo: Path | None) -> None:
    """See what rescues have left in this repository: trash, pins, plans, first branches and worktrees.

    It deletes nothing. It prints the commands for what is no longer needed, which means that the chain is finished and
    a remote holds the content. For anything else, give its NAME.
    """
    pruning = survey((repo or Path.cwd()).absolute(), names, offline)
    print_or_show(as_json, pruning, _show_pruning)


def _show_pruning(screen: Screen, pruning: Pruning) -> None:
    if not pruning.items:
        screen.heading(f"No rescue has left anything in {pruning.repository}.")
        return
    screen.heading(f"Left in {pruning.repository}")
    for item in pruning.items:
        screen.line(_describe(item), "" if item.needed else "green")
    if pruning.not_checked:
        screen.line(f"Not checked: the remotes ({one_line(pruning.not_checked)}).", "yellow")

    if offered := [item for item in pruning.items if item.command]:
        screen.heading(f"To delete {size(sum(item.size for item in offered))} (DESTRUCTIVE, and for good):")
        for item in offered:
            screen.command(item.command, "red")
    if kept := [item for item in pruning.items if not item.command]:
        screen.heading(f"For one that is kept, give its name: rescue prune {shell_word(kept[0].name)}", style="")


def _describe(item: Item) -> str:
    amount = f" ({size(item.size)})" if item.size else ""
    verdict = f"keep, since {one_line(item.needed)}" if item.needed else "no longer needed"
    return f"{item.kind} {one_line(item.name)}{amount}: {verdict}"
