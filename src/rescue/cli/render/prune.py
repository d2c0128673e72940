"""What rescues have left, and the commands that delete it."""

from rescue.cli.render.screen import Screen
from rescue.reports.prune.survey import Item, Pruning
from rescue.support.text import one_line, shell_word, size


def show_pruning(screen: Screen, pruning: Pruning) -> None:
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
