from pathlib import Path

import click

from rescue.cli import options
from rescue.cli.render.screen import Screen
from rescue.errors import BadUsage
from rescue.reports.prune.survey import Item, Pruning, deletion_script, survey
from rescue.support.text import one_line, shell_word, size

_MOST_COMMANDS_SHOWN = 3


@click.command("prune")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--script", "as_script", is_flag=True, help="Print the commands as one shell script, and nothing else.")
@options.json_option
@options.offline_option
@options.repo_option
def command(names: tuple[str, ...], as_script: bool, as_json: bool, offline: bool, repo: Path | None) -> None:
    """See what rescues have left in this repository: trash, pins, plans, first branches and worktrees.

    It deletes nothing. It gives the commands for what is no longer needed, which means that the chain is finished and
    a remote holds the content. For anything else, give its NAME.
    """
    if as_script and as_json:
        raise BadUsage("Give either --script or --json.\nSee `rescue prune --help`.")
    pruning = survey((repo or Path.cwd()).absolute(), names, offline)
    if as_json:
        options.print_json(pruning)
    elif as_script:
        click.echo(deletion_script(pruning), nl=False)
    else:
        _show_pruning(Screen(), pruning, _script_command(names, offline, repo))


def _script_command(names: tuple[str, ...], offline: bool, repo: Path | None) -> str:
    """Return the line that runs the script. It judges afresh, where a saved script could be out of date."""
    words = ["rescue", "prune", *names]
    if offline:
        words.append("--offline")
    if repo:
        words += ["--repo", str(repo)]
    return f"{' '.join(map(shell_word, words))} --script | sh"


def _show_pruning(screen: Screen, pruning: Pruning, script_command: str) -> None:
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
        if len(offered) > _MOST_COMMANDS_SHOWN:
            screen.command(script_command, "red")
            screen.line(f"Without `| sh`, that only prints its {len(offered)} commands.", "dim")
        else:
            for item in offered:
                screen.command(item.command, "red")
    if kept := [item for item in pruning.items if not item.command]:
        screen.heading(f"For one that is kept, give its name: rescue prune {shell_word(kept[0].name)}", style="")


def _describe(item: Item) -> str:
    amount = f" ({size(item.size)})" if item.size else ""
    verdict = f"keep, since {one_line(item.needed)}" if item.needed else "no longer needed"
    return f"{item.kind} {one_line(item.name)}{amount}: {verdict}"
