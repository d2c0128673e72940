import os
from pathlib import Path

import click

from rescue.claude.setup.flags import as_words, parse_flags, with_absolute_paths
from rescue.cli import finish_options as shared
from rescue.cli.finish_flow import finish_and_show
from rescue.cli.options import in_a_terminal, json_option, print_json, seconds_in
from rescue.cli.render.consent import show_what_the_guard_does
from rescue.cli.render.progress import TerminalProgress
from rescue.cli.render.screen import Screen
from rescue.errors import BadUsage, RescueError
from rescue.finish import armed
from rescue.finish.command import find_claude
from rescue.finish.guard import guards_at_work, wait_for_a_death
from rescue.planner.choices import Choices
from rescue.recover import Options
from rescue.support import system
from rescue.support.documents import replace_file, to_json
from rescue.support.system import IS_WINDOWS, end_processes
from rescue.support.text import duration, printable

_LOG_LINES = 8


@click.group("guard", invoke_without_command=True)
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Show whether the guard is armed for this repository, and what it is at work on.

    Once armed, the plugin has each Workflow followed in the background, and finished if it dies.
    """
    if context.invoked_subcommand:
        return
    root = armed.root_of(Path.cwd())
    consent, at_work = armed.consent_for(root), guards_at_work(root)
    logs = {run: armed.file_of(run, ".log") for run, it in armed.followed_runs().items() if it["root"] == str(root)}
    newest = sorted((run for run in logs if logs[run].exists()), key=lambda run: logs[run].stat().st_mtime)[-1:]
    shown = list(dict.fromkeys([*at_work, *newest]))
    if as_json:
        runs = [{"run_id": run, "pid": at_work[run].pid if run in at_work else None, "log": logs[run]} for run in shown]
        print_json({"repository": root, "armed": consent is not None, "all_armed": armed.all_armed(), "runs": runs})
        return
    if consent:
        caps = f"{duration(consent['max_seconds'])} and {consent['max_tokens']:,} tokens"
        click.echo(printable(f"The guard is armed for {root}, with at most {caps} for a run."))
    else:
        click.echo(printable(f"The guard is off for {root}. To arm it: rescue guard on"))
    for other in (other for other in armed.all_armed() if other != str(root)):
        click.echo(printable(f"It is armed for {other}."))
    for run in shown:
        state = f"At work on {run}, as pid {at_work[run].pid}" if run in at_work else f"It last followed {run}"
        lines = logs[run].read_text(errors="replace").strip().splitlines()[-_LOG_LINES:]
        click.echo(printable("\n  ".join([f"\n{state}. From {logs[run]}:", *lines])))


def _span(_context: click.Context, _parameter: click.Parameter, text: str) -> float:
    if not (seconds := seconds_in(text)):
        raise click.BadParameter("give a number and a unit, such as 90m, 12h or 2d")
    return seconds


@command.command("on", cls=shared.WithFlagsForClaude)
@shared.yes_option
@shared.claude_option
@click.option("--until", metavar="SPAN", default="12h", callback=_span, help="Stop this long after a run died. [12h]")
@click.option("--max-tokens", type=click.IntRange(1), default=2_000_000, metavar="N", help="For a run. [2,000,000]")
@shared.notify_option
@shared.allow_sleep_option
def on(yes: bool, claude: str | None, until: float, max_tokens: int, notify: str | None, allow_sleep: bool) -> None:
    """Arm the guard for this repository. Each FLAG after `--` goes to every Claude Code that it starts."""
    root = armed.root_of(Path.cwd())
    if os.environ.get("CLAUDECODE"):
        raise RescueError("The guard spends your money, so only you can arm it.\nRun this in a terminal of your own.")
    if IS_WINDOWS:
        raise RescueError(
            "On Windows the guard cannot tell a closed terminal from a quit.\nUse `rescue run` or `finish`."
        )
    if armed.is_inside(root):
        raise RescueError(f"The state folder lies inside {root}.\nGo to a repository, or set XDG_STATE_HOME elsewhere.")
    if not yes and not in_a_terminal():
        raise BadUsage("There is no terminal to ask for your consent in.\nPass --yes to arm the guard.")
    flags = as_words(with_absolute_paths(parse_flags(shared.flags_for_claude()), os.getcwd()))
    consent = armed.Consent(
        claude=find_claude(claude),
        flags=flags,
        max_seconds=until,
        max_tokens=max_tokens,
        notify=notify,
        allow_sleep=allow_sleep,
    )
    show_what_the_guard_does(Screen(), root, consent)
    if not yes:
        from rescue.cli.wizard.asking import choose

        if not choose("Arm it?", [("No: nothing changes", False), ("Yes: it may spend while you are away", True)]):
            return
    armed.set_consent(root, consent)
    click.echo("The guard is armed. See it with `rescue guard`, and disarm it with `rescue guard off`.")


@command.command("off")
def off() -> None:
    """Disarm the guard for this repository, and stop its work. Its agents can be revived later."""
    root = armed.root_of(Path.cwd())
    armed.set_consent(root, None)
    at_work = guards_at_work(root)
    end_processes(list(at_work.values()), patience=30)
    click.echo(printable(f"The guard is off for {root}."))
    for run_id in at_work:
        click.echo(f"It has let go of {run_id}. If that is unfinished: rescue finish {run_id}")


@command.command("follow", hidden=True)
@click.argument("run_id")
def follow(run_id: str) -> None:
    """The plugin starts this, with its output going to the run's log."""
    consent = armed.consent_for(armed.root_of(Path.cwd()))
    if not consent or not armed.read_followed(run_id):
        raise RescueError(f"The guard was not asked to follow {run_id}.\nTo finish it: rescue finish {run_id}")
    with system.lock(armed.file_of(run_id, ".lock")):  # after a resume, the guard of the earlier launch may hold it
        replace_file(armed.file_of(run_id, ".pid"), to_json(system.ProcessId.current()))
        with system.kept_awake(not consent["allow_sleep"]):
            settings = wait_for_a_death(run_id, TerminalProgress())
        if settings:
            finish_and_show(run_id, Choices(), Options(), settings, yes=True)
