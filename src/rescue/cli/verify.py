from pathlib import Path

import click

from rescue.errors import RescueError


@click.command("verify", short_help="Fail unless a worktree can be removed without loss.")
@click.argument("worktree", type=click.Path(path_type=Path))
@click.option(
    "--plan", "plan_folder", type=click.Path(path_type=Path), metavar="DIR", help="The plan with its saved copy."
)
def command(worktree: Path, plan_folder: Path | None) -> None:
    """Fail if WORKTREE holds anything that neither its saved copy nor a remote has.

    Every removal that `rescue plan` prints starts with this.
    """
    from rescue.salvage.verify import unsaved_work
    from rescue.text import printable

    if problems := unsaved_work(worktree, plan_folder):
        listed = [*problems[:20], *[f"and {len(problems) - 20} more"] * (len(problems) > 20)]
        raise RescueError(
            f"{worktree} holds work that would be lost:\n"
            + "".join(f"  {line}\n" for line in listed)
            + "Run `rescue plan` again to save it, or keep the worktree."
        )
    click.echo(printable(f"{worktree.name}: all that it holds is saved or pushed."))
