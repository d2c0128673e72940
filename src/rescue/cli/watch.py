import time

import click

from rescue.cli import options
from rescue.reports.overview import or_newest
from rescue.reports.watch import Event, follow
from rescue.support.documents import to_json
from rescue.support.text import one_line


@click.command("watch")
@options.run_argument
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
def command(run: str | None, as_json: bool) -> None:
    """Follow a live run: a line when an agent ends or is restarted, or has done harm, and the next command."""
    reference = or_newest(run, lambda summary: summary.status == "live")
    for event in follow(reference):
        if as_json:
            click.echo(to_json(event, indent=None))
        else:
            _show(event)


def _show(event: Event) -> None:
    clock = time.strftime("%H:%M:%S", time.localtime(event.at))
    label = one_line(event.label, 60)
    what = ": ".join(part for part in (label, event.message) if part)
    click.echo(f"{clock}  {event.event:9}  {what}")
    if event.next:
        click.echo(f"Next: {event.next}")
