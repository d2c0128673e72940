from pathlib import Path

import click

from rescue.errors import MayBeLive, RescueError
from rescue.journal.finishes import finishes_at_work
from rescue.salvage.verify import unsaved_work
from rescue.support.text import printable

_MAX_LISTED = 20


@click.command("verify")
@click.argument("worktree", type=click.Path(path_type=Path))
@click.option(
    "--plan", "plan_folder", type=click.Path(path_type=Path), metavar="DIR", help="The plan with its saved copy."
)
@click.option("--move", is_flag=True, help="Also fail if it cannot be moved to the trash in one step.")
def command(worktree: Path, plan_folder: Path | None, move: bool) -> None:
    """Fail if WORKTREE holds anything that neither its saved copy nor a remote has.

    Every removal that `rescue plan` prints starts with this.
    """
    for activity in finishes_at_work() if move else ():
        if worktree.name in activity.worktrees:
            raise MayBeLive(f"{activity.sentence}, and its agents may need {worktree.name}.\nRemove it afterwards.")
    if problems := unsaved_work(worktree, plan_folder, move):
        if len(problems) > _MAX_LISTED:
            problems[_MAX_LISTED:] = [f"and {len(problems) - _MAX_LISTED} more"]
        fact = "\n  ".join([f"{worktree} holds work that would be lost:", *problems])
        raise RescueError(f"{fact}\nRun `rescue plan` again to save it, or keep the worktree.")
    click.echo(printable(f"{worktree.name}: all that it holds is saved or pushed."))
