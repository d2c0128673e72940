"""The part of the consent screen that sets what the run had beside what it will have."""

import shlex
from collections.abc import Iterable, Iterator

from rescue.claude.launch.model import Host
from rescue.claude.launch.options import hooks_that_a_launcher_runs
from rescue.claude.probe import Probe
from rescue.claude.requests import as_typed
from rescue.claude.setup import flags, modes
from rescue.claude.setup.access import Access
from rescue.claude.setup.flags import Flag, as_words, masked
from rescue.cli.render.screen import Screen, TableRow
from rescue.finish.access import AS_BEFORE, CHANGE_PAYER
from rescue.finish.rules import classifier_lacks_the_request
from rescue.journal.model import Setup
from rescue.support.text import one_line, some

_UNKNOWN = "not known"
_DEFAULT = "your default"


def show_setup(
    screen: Screen,
    setup: Setup,
    access: Access,
    probe: Probe,
    model: str,
    host: Host,
    proposed: list[str],
    is_asking: bool,
) -> None:
    had = access.had
    screen.heading("Set-up")
    rows = [
        TableRow(["", "The run had", "It will have"], "dim"),
        _row("model", setup.model, model or _DEFAULT),
        _row("effort", had.effort, access.effort or _DEFAULT),
        _row("mode", had.mode, access.mode),
        _row("paid by", had.payer.in_words, probe.payer.in_words or _UNKNOWN),
    ]
    screen.table(rows, widest=60)
    _show_flags(screen, access)
    if setup.request:
        screen.line(f"Every agent is told your request: {one_line(as_typed(setup.request), 200)}")
    for difference in _differences(setup, access, probe, host):
        screen.line(difference, "yellow")
    screen.line(f"{_about_prompts(access, host)} No destructive step is run.")
    if proposed and host == "launcher":
        lead = "To allow that, add after `--`"
        if is_asking:
            lead = "Proposed"
        screen.line(f"The agents did things that nothing on record allows. {lead}:", "yellow")
        screen.command(shlex.join([flags.ALLOW, *proposed]), indent=4)


def _row(what: str, then: str, now: str) -> TableRow:
    if then and then != now:
        return TableRow([what, then, now], "yellow")
    return TableRow([what, then or _UNKNOWN, now], "")


def _show_flags(screen: Screen, access: Access) -> None:
    if access.had.flags:
        screen.line(f"It had: {shown_flags(access.had.flags)}")
    if not access.had.flags_are_known:
        screen.line(f"Its command line is not on record. If it had flags, such as {flags.DENY}, give them after `--`.")
    if not_in_the_table := access.flags.without(flags.MODE, flags.MODEL, flags.EFFORT):
        screen.line(f"It will have: {shown_flags(not_in_the_table)}")


def _differences(setup: Setup, access: Access, probe: Probe, host: Host) -> Iterator[str]:
    if probe.failure:
        yield f"Claude Code could not be checked: {probe.failure}. Its login, tools and hooks are not known."
    if access.withholds_rights:
        yield f"To give it the rights that it had, add {AS_BEFORE}."
    if access.had.mode == modes.BYPASS and access.mode != modes.BYPASS:
        yield f"That mode is never passed on. To have it, add: -- {flags.MODE} {modes.BYPASS}"
    if access.mode == modes.AUTO and classifier_lacks_the_request(setup.request, host):
        yield (
            "Auto mode's classifier will not have your words: neither what you allowed in them, nor what you forbade. "
            "An agent that it blocks is stopped, and can go on later."
        )
    if host != "launcher":
        return
    if dropped := access.dropped_variables():
        yield (
            f"{some(dropped)} did not pay for the run, so Claude Code and its agents' commands go without it. "
            f"To pay with it, add {CHANGE_PAYER}."
        )
    if turned_off := access.servers_turned_off():
        yield f"Nobody has approved the project's MCP server {some(turned_off)}, so it is not started."
    if events := hooks_that_a_launcher_runs(access, probe):
        yield f"Your hooks for {some(events)} also run in each session that it starts."


def _about_prompts(access: Access, host: Host) -> str:
    if host != "launcher":
        return "A permission prompt waits for you."
    if access.despite_refusals:
        return "Nobody is there to approve anything, so whatever would ask is denied, and the agent goes on without it."
    return "Nobody is there to approve anything, so whatever would ask is denied."


def shown_flags(given: Iterable[Flag]) -> str:
    return shlex.join(as_words(masked(given)))
