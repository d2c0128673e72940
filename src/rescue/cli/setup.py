import os
import sys
from pathlib import Path

import click

from rescue import __version__
from rescue.claude import marketplace, plugins
from rescue.claude.hooks import is_inside_claude_code
from rescue.claude.marketplace import Installed
from rescue.claude.plugins import Checkup, Problem
from rescue.claude.tested import untested_version_notice
from rescue.claude.versions import continues_staged_agents, version_numbers
from rescue.cli import guard
from rescue.cli.finish_options import claude_option
from rescue.cli.options import in_a_terminal
from rescue.cli.render.screen import Screen
from rescue.errors import BadUsage
from rescue.finish import armed
from rescue.finish.command import find_claude
from rescue.support.subprocesses import answer_of
from rescue.support.system import IS_WINDOWS

_OLDEST_GIT = (2, 34)


@click.command("setup")
@click.option("--yes", "-y", is_flag=True, help="Make the changes without asking. It never arms the guard.")
@claude_option
@click.option("--check", is_flag=True, help="Only check, and change nothing.")
@click.option("--remove", is_flag=True, help="Turn every guard off, and remove the plugin.")
@click.pass_context
def command(context: click.Context, yes: bool, claude: str | None, check: bool, remove: bool) -> None:
    """Install the Claude Code plugin, and check that all is ready. Run it again after an upgrade.

    No check makes a request to the model. The status is 1 if a check fails.
    """
    if check and remove:
        raise BadUsage("--check changes nothing, so it cannot go with --remove.\nGive one of them.")
    screen = Screen()
    if remove:
        _remove(context, screen, claude, yes)
        return
    program = find_claude(claude)
    if not check and not _install(screen, program, yes):
        return
    if not _passes_the_checks(screen, program):
        context.exit(1)
    if not check:
        _offer_the_guard(context, screen, program, yes)


def _install(screen: Screen, claude: str, yes: bool) -> bool:
    """Install the plugin unless it is up to date. Return False if the person declines."""
    installed = marketplace.look(claude)
    if installed.is_current:
        screen.heading(f"The plugin of rescue {__version__} is installed, and up to date.")
        return True
    screen.heading("It will")
    for change in _changes_to_install(installed):
        screen.line(change, mark="- ")
    if not yes and not _agrees(screen, "Install the plugin?"):
        return False
    marketplace.install(claude, installed)
    screen.heading("The plugin is installed. A session that is open now gets it after /reload-plugins.")
    return True


def _changes_to_install(installed: Installed) -> list[str]:
    folder = marketplace.copy_folder()
    changes = [f"write the plugin to {folder}, with hooks that run the rescue in {sys.prefix}"]
    if installed.source and installed.source != str(folder):
        changes.append(f"replace the plugin that you installed from {installed.source}")
    changes.append(
        f"have Claude Code install it and turn it on for all your projects, in {marketplace.settings_file()}"
    )
    return changes


def _remove(context: click.Context, screen: Screen, claude: str | None, yes: bool) -> None:
    screen.heading("It will")
    screen.line("turn the guard off everywhere, and stop its work", mark="- ")
    screen.line(f"have Claude Code remove the plugin from {marketplace.settings_file()}", mark="- ")
    screen.line(f"delete the plugin's copy in {marketplace.copy_folder()}", mark="- ")
    screen.line("Your plans, saved files and results stay.")
    if not yes and not _agrees(screen, "Remove it?"):
        return
    screen.gap()
    context.invoke(guard.off, everywhere=True)  # first, so that nothing is spent even if Claude Code has gone
    program = find_claude(claude)
    installed = marketplace.look(program)
    marketplace.remove(program, installed)
    if installed.has_plugin or installed.source:
        click.echo("The plugin is removed.")
    else:
        click.echo("The plugin was not installed.")


def _agrees(screen: Screen, question: str) -> bool:
    if not in_a_terminal():
        raise BadUsage("There is no terminal to ask you in, so nothing was changed.\nPass --yes to go ahead.")
    from rescue.cli.wizard.asking import choose

    screen.gap()
    agrees = choose(question, [("No: nothing changes", False), ("Yes", True)])
    screen.gap(always=True)
    return agrees


def _passes_the_checks(screen: Screen, claude: str) -> bool:
    screen.heading("Checks")
    git_version = answer_of(["git", "--version"], dict(os.environ))
    checkup = plugins.check_up(claude, (), Path.cwd(), dict(os.environ))
    checks = [(git_version, _about_git(git_version))]
    if checkup.start:
        checks.append(("", checkup.start))
    else:
        checks.append((f"Claude Code {checkup.version}, with Workflows", checkup.workflows))
        checks.append(("You are logged in", checkup.login))
        checks.append((f"The plugin's hook runs rescue {__version__}", checkup.hooks))

    for passed, problem in checks:
        if problem:
            screen.line(problem.fact, "red", mark="no  ")
            screen.line(problem.mend, mark="    ")
        else:
            screen.line(passed, mark="ok  ")
    for note in _notes(checkup):
        screen.gap()
        screen.warning(note)
    return not any(problem for _, problem in checks)


def _about_git(version: str) -> Problem | None:
    mend = "Install git {}.{} or later.".format(*_OLDEST_GIT)
    if not version:
        return Problem("git is not on PATH, or does not start.", mend)
    if version_numbers(version) < _OLDEST_GIT:
        return Problem(f"{version} is too old.", mend)
    return None


def _notes(checkup: Checkup) -> list[str]:
    """Return what is worth knowing, and keeps nothing from working."""
    notes = []
    version = version_numbers(checkup.version)
    if notice := untested_version_notice(version):
        notes.append(notice)
    if version and not continues_staged_agents(version):
        notes.append(
            f"On Claude Code {checkup.version}, fewer killed agents can be revived. `claude update` mends that."
        )
    if _runs_from_a_cache():
        notes.append(
            "This rescue runs from a cache, as with uvx, and the plugin stops working when that is emptied. "
            "Install rescue with `uv tool install` or `pipx install`, and run `rescue setup` again."
        )
    return notes


def _runs_from_a_cache() -> bool:
    return any(os.path.exists(folder / "CACHEDIR.TAG") for folder in Path(sys.prefix).parents)


def _offer_the_guard(context: click.Context, screen: Screen, claude: str, yes: bool) -> None:
    screen.heading("All is ready. When a run dies, `rescue finish` takes it to its end.")
    if IS_WINDOWS:
        return
    if armed.consent_everywhere():
        screen.line("The guard is armed for this machine, and does that for you while you are away.", indent=0)
        return
    if not yes and in_a_terminal() and not is_inside_claude_code():
        screen.line("The guard can do that for you, in every repository, while you are away.", indent=0)
        if _agrees(screen, "See what the guard would do?"):
            with guard.on.make_context("on", ["--all", "--claude", claude], parent=context) as arming:
                guard.on.invoke(arming)
            return
    screen.line("To have runs finished while you are away: rescue guard on --all", indent=0)
