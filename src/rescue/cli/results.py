from pathlib import Path

import click

from rescue.cli import options
from rescue.reports.overview import or_newest
from rescue.reports.results.collect import collect
from rescue.reports.results.markdown import as_files, to_markdown, write_files
from rescue.reports.results.page import to_html
from rescue.support.documents import to_json
from rescue.support.text import count, printable

_FORMATS = click.Choice(["md", "json", "html"])
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command("results")
@options.run_argument
@click.argument("calls", nargs=-1, metavar="[CALL]...")
@click.option("--format", "form", type=_FORMATS, default="md", help="html is one page that loads nothing. [md]")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("--out", type=_FOLDER, metavar="DIR", help="Write each result to a file of its own here.")
def command(run: str | None, calls: tuple[str, ...], form: str, as_json: bool, out: Path | None) -> None:
    """Print what the script returned, each call's result, and what unfinished agents had found so far.

    It covers the run and its rescues, and needs no repository and no plan. CALL is a label, a number or a glob,
    and comes after RUN. For a page to read: rescue results --format html > results.html
    """
    results = collect(or_newest(run), calls)
    if as_json:
        form = "json"
    if form == "json":
        text = to_json(results) + "\n"
    elif form == "html":
        text = to_html(results)
    else:
        text = to_markdown(results)
    if not out:
        click.echo(text, nl=False)
        return
    files = as_files(results)
    if form != "md":
        files[f"results.{form}"] = text
    write_files(files, out)
    click.echo(printable(f"Wrote {count(len(files), 'file')} to {out}"))
