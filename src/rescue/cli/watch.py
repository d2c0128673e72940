import time

import click

from rescue.cli import options
from rescue.text import one_line


@click.command("watch", short_help="Follow a live run.")
@options.run_argument
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
def command(run: str | None, as_json: bool) -> None:
    """Follow a live run: a line when an agent finishes, is killed or is restarted, and the next command at the end."""
    from rescue.documents import to_json
    from rescue.runs.default_run import or_newest
    from rescue.runs.follow import follow

    for event in follow(or_newest(run, lambda it: it.status == "live")):
        if as_json:
            click.echo(to_json(event, indent=None))
            continue
        what = ": ".join(filter(None, [one_line(event.label, 60), event.message]))
        click.echo(f"{time.strftime('%H:%M:%S', time.localtime(event.at))}  {event.event:9}  {what}")
        if event.next:
            click.echo(f"Next: {event.next}")
