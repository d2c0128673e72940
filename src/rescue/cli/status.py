from pathlib import Path

import click

from rescue.cli import options

NOT_DONE = 4


@click.command("status", short_help="See how far a rescue has come.")
@options.run_argument
@options.gate_option
@click.option("--strict", is_flag=True, help=f"Exit with status {NOT_DONE} until the rescue is done.")
@options.json_option
@options.offline_option
@options.repo_option
@options.plan_folder_option
def command(
    run: str | None,
    gates: tuple[str, ...],
    strict: bool,
    as_json: bool,
    offline: bool,
    repo: Path | None,
    out: Path | None,
) -> None:
    """See how far a rescue has come: steps, relaunch, missing calls, duplicates, salvage and gates.

    It goes by evidence alone, and runs nothing.
    """
    from rescue.cli.open_run import look_at
    from rescue.cli.render.screen import Screen
    from rescue.cli.render.status import show_status
    from rescue.generator.progress.status import require_plan, status_of
    from rescue.reports.default_run import or_newest, was_planned
    from rescue.reports.views import gates_for

    case = look_at(or_newest(run, was_planned), offline, repo, out)
    status = status_of(case, require_plan(case), gates_for(case, gates))
    if as_json:
        options.print_json(status)
    else:
        show_status(Screen(), status)
    if strict and not status.done:
        raise click.exceptions.Exit(NOT_DONE)
