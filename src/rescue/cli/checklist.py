from collections.abc import Callable
from pathlib import Path

import click

from rescue.cli import options
from rescue.errors import RescueError


@click.command("checklist", short_help="Export a plan for a colleague or an issue.")
@options.run_argument
@click.option("--format", "form", type=click.Choice(["md", "json", "html"]), help="[md, or as the file's name ends]")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write it here.")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@options.share_option
@options.gate_option
@options.offline_option
@options.repo_option
@options.plan_folder_option
def command(
    run: str | None,
    form: str | None,
    output: Path | None,
    as_json: bool,
    share: bool,
    gates: tuple[str, ...],
    offline: bool,
    repo: Path | None,
    out: Path | None,
) -> None:
    """Export the plan as a task list, with what `rescue status` can prove already ticked."""

    from rescue.checklist.document import Checklist, checklist_for
    from rescue.checklist.markdown import to_markdown
    from rescue.checklist.page import to_html
    from rescue.cli.looking import look_at
    from rescue.documents import replace_file, to_json
    from rescue.looking import plan_as_it_stands
    from rescue.runs.default_run import or_newest, was_planned
    from rescue.status.share import shared_plan, shared_status

    case = look_at(or_newest(run, lambda it: was_planned(it) or it.needs_attention), offline, repo, out)
    plan, status, written = plan_as_it_stands(case, gates)
    if share:
        plan, status = shared_plan(plan), shared_status(status, plan)
    checklist = checklist_for(plan, status, written)
    writers: dict[str, Callable[[Checklist], str]] = {"html": to_html, "json": lambda it: to_json(it) + "\n"}
    text = writers.get("json" if as_json else form or (output.suffix[1:] if output else ""), to_markdown)(checklist)
    if output:
        try:
            replace_file(output, text)
        except OSError as error:
            raise RescueError(
                f"Cannot write {output}: {error.strerror}.\nGive -o a file in a folder that exists."
            ) from None
    else:
        click.echo(text, nl=False)
