import click


@click.command("hook", hidden=True)
@click.argument("event")
def command(event: str) -> None:
    """Answer the Claude Code hook EVENT, given its JSON on stdin. It always exits 0."""
    from rescue.plugin import run_hook

    run_hook(event)
