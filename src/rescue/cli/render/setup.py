"""The part of the consent screen that sets what the run had beside what it will have."""

import shlex

from rescue.claude.launch.model import Host
from rescue.claude.probe import Probe
from rescue.claude.setup.access import BYPASS, Access
from rescue.claude.setup.flags import Flag, as_words, masked
from rescue.cli.render.screen import Screen, TableRow
from rescue.journal.model import Setup
from rescue.support.text import one_line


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
        _row("model", setup.model or "not known", model or "your default"),
        _row("effort", had.effort or "not known", access.effort or "your default"),
        _row("mode", had.mode or "not known", access.mode),
    ]
    screen.table(rows, widest=60)
    if had.flags:
        screen.line(f"It had: {shown_flags(had.flags)}")
    elif not had.flags_are_known:
        screen.line(
            "Its command line is not on record. If it had flags, such as --disallowedTools, give them after `--`."
        )
    if flags := [flag for flag in access.flags if flag.name not in ("--permission-mode", "--model", "--effort")]:
        screen.line(f"It will have: {shown_flags(flags)}")
    if setup.request:
        screen.line(f"Every agent is told your request: {one_line(setup.request, 200)}")
    if access.withholds_rights:
        screen.line("To give it the rights that it had, add --as-before.", "yellow")
    if had.mode == BYPASS and access.mode != BYPASS:
        screen.line(f"That mode is never passed on. To have it, add: -- --permission-mode {BYPASS}", "yellow")
    screen.line("Nobody is there to approve anything, so whatever would ask is denied. No destructive step is run.")
    if proposed:
        lead = "Proposed" if is_asking else "To allow that, add after `--`"
        screen.line(f"The agents did things that nothing on record allows. {lead}:", "yellow")
        screen.command(shlex.join(["--allowedTools", *proposed]), indent=4)


def _row(what: str, then: str, now: str) -> TableRow:
    return TableRow([what, then, now], "" if then in (now, "not known") else "yellow")


def shown_flags(flags: list[Flag]) -> str:
    return shlex.join(as_words(masked(flags)))
