import click

from rescue.cli import options


@click.command("allow", short_help="Let one Workflow call through that the plugin denied.")
@options.required_run_argument
def command(run: str) -> None:
    """Let the next resume of RUN, or the next launch of its narrowed script, past the plugin's hook."""
    from rescue.journal.locate import find
    from rescue.plugin.launch import permit

    _, files = find(run)
    permit(files.id)
    click.echo(f"The next such Workflow call for {files.id} will be allowed, once.")
