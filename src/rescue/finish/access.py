"""Work out the rights and restrictions of a chain's next launch."""

import os
import shlex

from rescue.claude.setup import flags as claude_flags
from rescue.claude.setup.access import Access, RunHad
from rescue.claude.setup.flags import Flag, parse_flags, values_of
from rescue.claude.setup.session_notes import read_note
from rescue.finish.model import Settings
from rescue.planner.case import Case


def access_for(case: Case, settings: Settings) -> Access:
    """Return the access of the next launch. It is read again before each round."""
    typed = claude_flags.with_absolute_paths(parse_flags(settings.flags), os.getcwd())
    return Access(_what_the_run_had(case), typed, settings.as_before)


def _what_the_run_had(case: Case) -> RunHad:
    setup = case.chain.setup
    note = read_note("" if case.run.is_from_a_pack else case.chain.original_id)
    flags = claude_flags.with_absolute_paths(parse_flags(note.flags or ()), note.cwd)
    if folders := tuple(folder for folder in setup.folders if folder not in values_of(flags, "--add-dir")):
        flags.append(Flag("--add-dir", folders))
    effort = setup.effort or "".join(values_of(flags, "--effort")[-1:])
    return RunHad(note.mode or setup.mode, effort, flags, note.flags is not None)


def command_line(settings: Settings, *more: Flag, without: tuple[str, ...] = (), as_before: bool = False) -> str:
    """The command that was typed, with these changes, and with inline JSON masked."""
    flags = [flag for flag in parse_flags(settings.flags) if flag.name not in without]
    words = list(settings.command)
    if (as_before or settings.as_before) and "--as-before" not in words and words[1] == "finish":
        words.append("--as-before")
    after = claude_flags.as_words(claude_flags.masked([*flags, *more]))
    return shlex.join([*words, "--", *after] if after else words)
