import click

from rescue.claude.locate import find
from rescue.cli import options
from rescue.plugin.settings import permit


@click.command("allow")
@options.required_run_argument
def command(run: str) -> None:
    """Let the next resume of RUN, or the next launch of its narrowed script, past the plugin's hook."""
    _, files = find(run)
    permit(files.id)
    click.echo(f"The next such Workflow call for {files.id} will be allowed, once.")
