from pathlib import Path

import click

from rescue.cli import options
from rescue.cli.open_run import look_at
from rescue.errors import RescueError
from rescue.generator.checklist.document import checklist_for
from rescue.generator.checklist.markdown import to_markdown
from rescue.generator.checklist.page import to_html
from rescue.reports.overview import or_newest, was_planned
from rescue.reports.share import shared_plan, shared_status
from rescue.reports.views import plan_as_it_stands
from rescue.support.documents import replace_file, to_json


@click.command("checklist")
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
    reference = or_newest(run, lambda summary: was_planned(summary) or summary.needs_attention)
    case = look_at(reference, offline, repo, out)
    plan, status, written = plan_as_it_stands(case, gates)
    if share:
        status = shared_status(status, plan)  # first, since it needs the real labels
        plan = shared_plan(plan)

    if as_json:
        form = "json"
    elif output and not form:
        form = output.suffix.removeprefix(".")
    checklist = checklist_for(plan, status, written)
    if form == "json":
        text = to_json(checklist) + "\n"
    elif form == "html":
        text = to_html(checklist)
    else:
        text = to_markdown(checklist)
    if not output:
        click.echo(text, nl=False)
        return
    try:
        replace_file(output, text)
    except OSError as error:
        raise RescueError(
            f"Cannot write {output}: {error.strerror}.\nGive -o a file in a folder that exists."
        ) from None
