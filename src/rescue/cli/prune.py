from pathlib import Path

import click

from rescue.cli import options


@click.command("prune", short_help="See what rescues have left, and how to delete it.")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@options.json_option
@options.offline_option
@options.repo_option
def command(names: tuple[str, ...], as_json: bool, offline: bool, repo: Path | None) -> None:
    """See what rescues have left in this repository: trash, pins, plans, first branches and worktrees.

    It deletes nothing. It prints the commands for what is no longer needed, which means that the chain is finished and
    a remote holds the content. For anything else, give its NAME.
    """
    from rescue.cli.render.prune import show_pruning
    from rescue.cli.render.screen import Screen
    from rescue.reports.prune.survey import survey

    pruning = survey((repo or Path.cwd()).absolute(), names, offline)
    if as_json:
        options.print_json(pruning)
    else:
        show_pruning(Screen(), pruning)
