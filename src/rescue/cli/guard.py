import os
import time
from pathlib import Path

import click

from rescue.claude import plugins
from rescue.claude.hooks import is_inside_claude_code
from rescue.claude.setup.flags import as_words, parse_flags, with_absolute_paths
from rescue.cli import finish_options as shared
from rescue.cli.finish_flow import finish_and_show
from rescue.cli.options import in_a_terminal, json_option, seconds_in
from rescue.cli.render.consent import show_what_the_guard_does
from rescue.cli.render.guard import show_the_guard
from rescue.cli.render.progress import TerminalProgress
from rescue.cli.render.screen import Screen
from rescue.errors import BadUsage, GitFailed, MayBeLive, RescueError
from rescue.finish import armed, guard
from rescue.finish.armed import Consent
from rescue.finish.command import find_claude
from rescue.finish.disarm import stop_guards
from rescue.finish.reporting import tell_that_the_guard_failed
from rescue.planner.choices import Choices
from rescue.recover import Options
from rescue.support import system
from rescue.support.documents import replace_file, to_json
from rescue.support.text import printable

_everywhere_option = click.option("--all", "everywhere", is_flag=True, help="For every repository of this machine.")


@click.group("guard", invoke_without_command=True)
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Show whether the guard is armed for this repository, and what it is at work on.

    Once armed, the plugin has each Workflow followed in the background, and finished if it dies.
    """
    if not context.invoked_subcommand:
        show_the_guard(armed.root_of(Path.cwd()), as_json)


def _span(_context: click.Context, _parameter: click.Parameter, text: str) -> float:
    if not (seconds := seconds_in(text)):
        raise click.BadParameter("give a number and a unit, such as 90m, 12h or 2d")
    return seconds


@command.command("on", cls=shared.WithFlagsForClaude)
@_everywhere_option
@shared.in_conversation_option
@shared.yes_option
@shared.claude_option
@click.option("--until", metavar="SPAN", default="12h", callback=_span, help="Stop this long after a takeover. [12h]")
@click.option(
    "--max-tokens",
    type=click.IntRange(1),
    default=2_000_000,
    metavar="N",
    help="For a run, or with --all for all of them together. [2,000,000]",
)
@shared.notify_option
@shared.allow_sleep_option
def on(
    everywhere: bool,
    in_conversation: bool,
    yes: bool,
    claude: str | None,
    until: float,
    max_tokens: int,
    notify: str | None,
    allow_sleep: bool,
) -> None:
    """Arm the guard for this repository. Each FLAG after `--` goes to every Claude Code that it starts."""
    root = None if everywhere else armed.root_of(Path.cwd())
    _require_the_person(root, yes)
    consent = Consent(
        claude=find_claude(claude),
        flags=as_words(with_absolute_paths(parse_flags(shared.flags_for_claude()), os.getcwd())),
        max_seconds=until,
        max_tokens=max_tokens,
        notify=notify,
        allow_sleep=allow_sleep,
        in_conversation=in_conversation or not yes,  # the screen shows what Enter will give
    )
    if problems := plugins.problems(consent["claude"], consent["flags"], root or Path.home()):
        lines = [f"{problem.fact} {problem.mend}" for problem in problems]
        raise RescueError("\n".join(["The guard could not act, so nothing was changed.", *lines]))
    show_what_the_guard_does(Screen(), root, consent)
    agreed = consent if yes else _ask(consent)
    if not agreed:
        return
    if root:
        armed.arm(root, agreed)
        click.echo("The guard is armed. See it with `rescue guard`, and disarm it with `rescue guard off`.")
        return
    armed.arm_everywhere(agreed)
    click.echo(
        "The guard is armed for this machine. `rescue guard off` leaves one repository out, or with --all ends it."
    )
    for own in armed.all_armed():
        click.echo(printable(f"{own} keeps what you agreed to there. To change that, run `rescue guard on` in it."))
    for left_out in armed.left_out():
        click.echo(printable(f"{left_out} stays left out. To change that, run `rescue guard on` in it."))


def _require_the_person(root: Path | None, yes: bool) -> None:
    if is_inside_claude_code():
        raise RescueError("The guard spends your money, so only you can arm it.\nRun this in a terminal of your own.")
    if system.IS_WINDOWS:
        raise RescueError(
            "On Windows the guard cannot tell a closed terminal from a quit.\nUse `rescue run` or `finish`."
        )
    if root and armed.is_inside(root):
        raise RescueError(
            f"The state folder lies inside {root}.\nGo to a repository, add --all, or set XDG_STATE_HOME elsewhere."
        )
    if not yes and not in_a_terminal():
        raise BadUsage("There is no terminal to ask for your consent in.\nPass --yes to arm the guard.")


def _ask(consent: Consent) -> Consent | None:
    from rescue.cli.wizard.asking import choose

    answers: list[tuple[str, Consent | None]] = [
        ("Yes: Claude goes on with your whole request, and spends while you are away", consent),
        ("Only the runs: the guard finishes them, and your conversation waits", consent | {"in_conversation": False}),
        ("No: nothing changes", None),
    ]
    return choose("Arm it?", answers)


@command.command("off")
@_everywhere_option
def off(everywhere: bool) -> None:
    """Disarm the guard for this repository, and stop its work. Its agents can be revived later."""
    root = None if everywhere else armed.root_of(Path.cwd())
    consent = armed.consent_for(root) if root else armed.consent_everywhere()
    if root:
        armed.disarm(root)
    else:
        armed.disarm_everywhere()
    let_go = stop_guards(root, consent["claude"] if consent else "")
    click.echo(printable(f"The guard is off for {root or 'this machine'}."))
    if armed.consent_everywhere():
        click.echo("It is still armed for the rest of this machine. To end that too: rescue guard off --all")
    for run_id in let_go:
        click.echo(f"It has let go of {run_id}. If that is unfinished: rescue finish {run_id}")


@command.command("follow", hidden=True)
@click.argument("run_id")
@click.option("--picked-up", is_flag=True)
def follow(run_id: str, picked_up: bool) -> None:
    """The plugin starts this, with its output going to the run's log."""
    consent = armed.consent_for(armed.root_of(Path.cwd()))
    if not consent or not armed.read_followed(run_id):
        armed.set_open(run_id, False)
        raise RescueError(f"The guard was not asked to follow {run_id}.\nTo finish it: rescue finish {run_id}")
    with system.lock(armed.file_of(run_id, ".lock")):  # after a resume, the guard of the earlier launch may hold it
        if picked_up and run_id not in armed.open_runs():
            return
        armed.set_open(run_id, True)
        replace_file(armed.file_of(run_id, ".pid"), to_json(system.ProcessId.current()))
        try:
            _guard(run_id, consent, picked_up)
        except KeyboardInterrupt:  # as at a shutdown, after which the next session picks it up
            raise
        except BaseException:
            armed.set_open(run_id, False)
            raise
        armed.set_open(run_id, False)


def _guard(run_id: str, consent: Consent, picked_up: bool) -> None:
    progress, began = TerminalProgress(), time.time()
    if picked_up and not guard.has_time_left(run_id, consent):
        progress.say(f"Its time has run out. To finish it all the same: rescue finish {run_id}")
        return
    try:
        with system.kept_awake(not consent["allow_sleep"]):
            settings = guard.wait_for_a_death(run_id, progress)
        if settings:
            finish_and_show(run_id, Choices(), Options(), settings, yes=True)
    except MayBeLive:  # somebody else has it
        raise
    except (RescueError, GitFailed, OSError) as error:
        tell_that_the_guard_failed(run_id, str(error), since=began)
        raise
