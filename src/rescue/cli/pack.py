from pathlib import Path

import click

from rescue import recover
from rescue.claude.locate import find
from rescue.cli import options
from rescue.cli.render.screen import Screen, progress
from rescue.pack.packing import write_pack
from rescue.reports.overview import or_newest
from rescue.support.text import count, shell_word, size, some


@click.command("pack")
@options.run_argument
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="FILE", help="The file to write.")
@options.json_option
@options.offline_option
@options.repo_option
@click.option("--force", is_flag=True, help="Go on although the run may be live.")
def command(run: str | None, out: Path, as_json: bool, offline: bool, repo: Path | None, force: bool) -> None:
    """Put a run's evidence and the work that its agents left into one file.

    In a clone on another machine, `rescue plan FILE` and `rescue finish FILE` take it from there. The file holds the
    agents' transcripts, so treat it as private.
    """
    with progress() as report:
        reference = or_newest(run, lambda summary: summary.needs_attention)
        case = recover.open_case(reference, recover.Options(offline=offline, repo=repo, force=force), report)
        report("Packing")
        index = write_pack(case, find(reference, near=repo)[0], out.absolute())
    if as_json:
        options.print_json(index)
        return
    screen = Screen()
    screen.heading(f"{out} ({size(out.stat().st_size)}) holds, of {some(index.chain)}:")
    screen.line(f"{count(index.transcripts, 'agent transcript')}, with every prompt, command and output")
    screen.line("the script, its args and the results; of your own conversation, only the lines that launched it")
    screen.line(f"{count(index.saved_files, 'uncommitted file')} and {count(index.saved_commits, 'unpushed commit')}")
    if index.may_be_secret:
        screen.line(f"among them, and perhaps secret: {some(index.may_be_secret)}", "yellow")
    screen.gap()
    if index.left_out:
        screen.warning(f"Left out, and so only on this machine: {some(index.left_out, 6, 160)}")
    screen.warning("Nothing in it is masked or encrypted, so treat it as private.")
    # The agents' prompts take it for granted that they start where the run was launched.
    folder = f", in its folder {case.inventory.subfolder}" if case.inventory.subfolder else ""
    screen.heading(f"In a clone on the other machine{folder}, run:")
    screen.command(f"rescue finish {shell_word(out.name)}")
